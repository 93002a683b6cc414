"""Phoenix's spans and annotations, from a dataframe, the REST API or the UI's download."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from google.protobuf.message import DecodeError
from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status, TracesData

from spanfold.evaluation.foreign import ForeignScore
from spanfold.importer.items import Bad, Converted, Row, guarded
from spanfold.importer.phoenix_attributes import flat_attributes, from_cell
from spanfold.importer.phoenix_origins import as_sent, likely_scope
from spanfold.mapping.content.flattened import unflatten
from spanfold.mapping.content.json_values import decode_json, to_text
from spanfold.mapping.scalars import as_dict, as_label, as_list, as_number, dig, first_of
from spanfold.model.evaluation import NewAnnotation
from spanfold.otlp import foreign
from spanfold.otlp.json_request import document_to_protobuf
from spanfold.otlp.signals import TRACES
from spanfold.otlp.values import read_attributes, write_attributes

_KIND = "openinference.span.kind"
_STATUSES = {"OK": Status.STATUS_CODE_OK, "ERROR": Status.STATUS_CODE_ERROR}
# The UI's download puts annotations among a span's attributes.
_OF_THE_SPAN, _OF_THE_TRACE = "annotations.", "trace.annotations."


def recognises(fields: dict[str, Any]) -> bool:
    return _is_span(fields) or _is_otlp_span(fields) or "annotator_kind" in fields


def downloaded_spans(document: dict[str, Any]) -> list[Any] | None:
    """The UI's download as OTLP JSON, which has no resource or scope and spells out every null."""
    groups = document.get("resource_spans")
    spans = as_list(dig(groups, 0, "scope_spans", 0, "spans"))
    is_bare = groups == [{"scope_spans": [{"spans": spans}]}]
    return spans if is_bare and as_dict(dig(spans, 0)).get("flags", 0) is None else None


def _is_span(fields: dict[str, Any]) -> bool:
    has_ids = "context.trace_id" in fields or ("context" in fields and "span_kind" in fields)
    return has_ids and "start_time" in fields


def _is_otlp_span(fields: dict[str, Any]) -> bool:
    return {"trace_id", "span_id", "start_time_unix_nano"} <= fields.keys()


class Export:
    """A span's annotation does not name its trace, so it waits until all the spans have been read."""

    def __init__(self) -> None:
        self._trace_ids: dict[bytes, bytes] = {}
        self._annotations: list[tuple[str, ForeignScore]] = []

    def add(self, row: Row) -> Iterator[Converted | Bad]:
        fields = {key: from_cell(key, cell) for key, cell in row.fields.items()}
        if _is_span(fields) or _is_otlp_span(fields):
            span = _span(fields) if _is_span(fields) else _otlp_span(row.fields)
            attributes = read_attributes(span.attributes)
            self._trace_ids[span.span_id] = span.trace_id
            yield Converted(row.place, span, likely_scope(span.name, attributes))
            yield from guarded(row.place, _annotations_within(row.place, span, attributes))
        # A dataframe of spans may have been joined with that of their annotations.
        if fields.get("annotator_kind") or not (_is_span(fields) or _is_otlp_span(fields)):
            self._annotations.append((row.place, _annotation(fields)))

    def finish(self) -> Iterator[Converted | Bad]:
        for place, score in self._annotations:
            if trace_id := score.trace_id or self._trace_ids.get(score.span_id):
                yield Converted(place, replace(score, trace_id=trace_id))
            else:
                reason = f"the span {score.span_id.hex()} is in none of these files: give its file as well"
                yield Bad(place, reason)


def _span(fields: dict[str, Any]) -> Span:
    fields = fields | {f"context.{key}": value for key, value in as_dict(fields.get("context")).items()}
    columns = {
        key[len("attributes.") :]: cell for key, cell in fields.items() if key.startswith("attributes.")
    }
    attributes = flat_attributes(as_dict(fields.get("attributes")) | columns)
    if (kind := as_label(fields.get("span_kind"))) not in (None, "UNKNOWN"):
        attributes.setdefault(_KIND, kind)
    if isinstance(events := fields.get("events"), str):
        attributes["phoenix.events"] = events
    start = foreign.nanos(fields["start_time"], "start_time")
    return Span(
        trace_id=foreign.trace_id(fields.get("context.trace_id")),
        span_id=foreign.span_id(first_of(fields, "context.span_id", "span_id", "index")),
        parent_span_id=foreign.span_id(fields["parent_id"]) if fields.get("parent_id") else b"",
        name=to_text(fields.get("name") or ""),
        start_time_unix_nano=start,
        end_time_unix_nano=foreign.nanos(fields.get("end_time") or start, "end_time"),
        status=Status(
            code=_STATUSES.get(str(fields.get("status_code")), Status.STATUS_CODE_UNSET),
            message=to_text(fields.get("status_message") or ""),
        ),
        attributes=write_attributes(as_sent(attributes)),
        events=[_event(as_dict(event), start) for event in as_list(events)],
    )


def _event(event: dict[str, Any], default_time: int) -> Span.Event:
    return Span.Event(
        name=to_text(event.get("name") or ""),
        time_unix_nano=foreign.nanos(event.get("timestamp") or default_time, "an event's timestamp"),
        attributes=write_attributes(flat_attributes(as_dict(event.get("attributes")))),
    )


def _otlp_span(fields: dict[str, Any]) -> Span:
    document = {"resource_spans": [{"scope_spans": [{"spans": [fields]}]}]}
    body = document_to_protobuf(document, TRACES.request_type, TRACES.record_type)
    try:
        span = TracesData.FromString(body).resource_spans[0].scope_spans[0].spans[0]
    except DecodeError:
        raise ValueError("not a valid OTLP span") from None
    attributes = flat_attributes(read_attributes(span.attributes))
    del span.attributes[:]
    span.attributes.extend(write_attributes(as_sent(attributes)))
    return span


def _annotations_within(place: str, span: Span, attributes: dict[str, Any]) -> Iterator[Converted]:
    for prefix, span_id in ((_OF_THE_SPAN, span.span_id), (_OF_THE_TRACE, b"")):
        for item in unflatten(attributes, prefix):
            fields = as_dict(dig(item, "annotation"))
            yield Converted(place, _score(fields, span.trace_id, span_id, span.end_time_unix_nano))


def _annotation(fields: dict[str, Any]) -> ForeignScore:
    result = as_dict(fields.get("result")) | {
        key.removeprefix("result."): value for key, value in fields.items() if key.startswith("result.")
    }
    trace_id = fields.get("trace_id")
    span_id = None if trace_id else first_of(fields, "span_id", "context.span_id", "index")
    if not trace_id and not span_id:
        raise ValueError(
            "the annotation is of a session: Spanfold keeps those of traces and spans"
            if "session_id" in fields
            else "the annotation names no span: call reset_index() on the dataframe before saving it"
        )
    return _score(
        fields | result,
        foreign.trace_id(trace_id) if trace_id else b"",
        foreign.span_id(span_id) if span_id else b"",
        foreign.nanos(first_of(fields, "updated_at", "created_at"), "updated_at"),
    )


def _score(fields: dict[str, Any], trace_id: bytes, span_id: bytes, time: int) -> ForeignScore:
    if not (name := as_label(first_of(fields, "annotation_name", "name"))):
        raise ValueError("the annotation has no name")
    value, label = as_number(fields.get("score")), as_label(fields.get("label"))
    if value is None and fields.get("score") is not None:
        raise ValueError(
            f"the annotation {name!r} has the score {str(fields['score'])[:40]}: expected a number"
        )
    reason = to_text(fields["explanation"]) if fields.get("explanation") else None
    is_note = reason and value is None and label is None
    # Phoenix keeps one annotation for each name and identifier, and Spanfold one for each name and source.
    identifier = as_label(fields.get("identifier"))
    return ForeignScore(
        trace_id=trace_id,
        span_id=span_id,
        time=time,
        source=f"phoenix:{identifier}" if identifier else "phoenix",
        source_label="Phoenix",
        name=name,
        value=value,
        label=label,
        reason=reason,
        metadata=as_dict(decode_json(fields.get("metadata"))),
        annotation=NewAnnotation.model_validate({"notes": reason}) if is_note else None,
    )
