"""Jaeger's traces, as its query API returns them and its UI downloads them."""

from collections.abc import Iterator
from typing import Any

from opentelemetry.proto.trace.v1.trace_pb2 import Span

from spanfold.importer.items import Bad, Converted, Row, guarded
from spanfold.mapping.content.json_values import to_text
from spanfold.mapping.scalars import as_dict, as_flag, as_label, as_list, as_number
from spanfold.otlp import foreign
from spanfold.otlp.span_tags import EVENT_NAME, take_fields
from spanfold.otlp.values import Attributes, as_attribute, write_attributes


def recognises(fields: dict[str, Any]) -> bool:
    return {"traceID", "spans", "processes"} <= fields.keys()


def convert(row: Row) -> Iterator[Converted | Bad]:
    if not (spans := as_list(row.fields["spans"])):
        raise ValueError("the Jaeger trace has no spans")
    for number, fields in enumerate(spans, 1):
        place = f"{row.place}, span {number}"
        yield from guarded(place, _span(place, as_dict(fields), row.fields))


def _span(place: str, fields: dict[str, Any], trace: dict[str, Any]) -> Iterator[Converted]:
    start, end = foreign.start_and_end(fields.get("startTime"), fields.get("duration"), "startTime")
    span = Span(
        trace_id=foreign.hex_id(fields.get("traceID") or trace["traceID"], 16, "traceID"),
        span_id=foreign.hex_id(fields.get("spanID"), 8, "spanID"),
        name=to_text(fields.get("operationName") or ""),
        start_time_unix_nano=start,
        end_time_unix_nano=end,
        events=[_event(as_dict(log), start) for log in as_list(fields.get("logs"))],
    )
    _add_references(span, fields)
    scope = take_fields(tags := _tags(fields.get("tags")), span)
    span.attributes.extend(write_attributes(tags))
    process = as_dict(fields.get("process") or as_dict(trace["processes"]).get(str(fields.get("processID"))))
    service = as_label(process.get("serviceName"))
    yield Converted(place, span, scope.name, service, scope.version, _tags(process.get("tags")))


def _add_references(span: Span, fields: dict[str, Any]) -> None:
    """As in Jaeger, the parent is the first span of this trace that it is a child of, or else follows."""
    references = [as_dict(each) for each in as_list(fields.get("references"))]
    if fields.get("parentSpanID"):
        references.append({"refType": "CHILD_OF", "spanID": fields["parentSpanID"]})
    for each in sorted(references, key=lambda each: each.get("refType") != "CHILD_OF"):
        trace_id = foreign.hex_id(each.get("traceID") or span.trace_id.hex(), 16, "a reference's traceID")
        span_id = foreign.hex_id(each.get("spanID"), 8, "a reference's spanID")
        if not any(span_id) or span_id == span.parent_span_id:
            continue
        if trace_id == span.trace_id and not span.parent_span_id:
            span.parent_span_id = span_id
        else:
            span.links.add(trace_id=trace_id, span_id=span_id)


def _event(log: dict[str, Any], span_start: int) -> Span.Event:
    fields = _tags(log.get("fields"))
    return Span.Event(
        name=to_text(fields.pop(EVENT_NAME, "")),
        time_unix_nano=foreign.nanos(log.get("timestamp") or span_start, "a log's timestamp"),
        attributes=write_attributes(fields),
    )


def _tags(tags: Any) -> Attributes:
    listed = map(as_dict, as_list(tags))
    return {to_text(tag["key"]): _value(tag) for tag in listed if None not in map(tag.get, ("key", "value"))}


def _value(tag: dict[str, Any]) -> Any:
    """Jaeger writes an integer as text if JavaScript would round it, and a whole float as an integer."""
    value, kind = tag["value"], str(tag.get("type")).lower()
    if kind == "int64" and isinstance(value, str) and value.removeprefix("-").isdecimal():
        value = int(value)
    elif kind == "float64" and (number := as_number(value)) is not None:
        value = number
    elif kind == "bool" and (flag := as_flag(value)) is not None:
        value = flag
    return as_attribute(value)
