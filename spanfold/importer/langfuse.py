"""Langfuse's traces, observations and scores, from its API, its UI or its blob storage exports."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any

from opentelemetry.proto.trace.v1.trace_pb2 import Span

from spanfold.evaluation.foreign import ForeignScore
from spanfold.evaluation.langfuse import read_score, snake_case
from spanfold.importer.items import Bad, Converted, Row, guarded
from spanfold.importer.langfuse_originals import SDK_SCOPE, Original, original_of
from spanfold.importer.langfuse_spans import add_trace, observation_span, plain_fields, trace_span
from spanfold.mapping.content.json_values import decode_json
from spanfold.mapping.scalars import as_dict, as_list
from spanfold.otlp import foreign

_OF_A_TRACE = {"observations", "project_id", "html_path", "bookmarked", "public", "release"}
_NOT_SCORES = {
    "input", "output", "metadata", "tags", "trace_tags", "observations", "scores", "comments", "tool_calls",
    "tool_call_names", "name", "status_message",
}  # fmt: skip


def recognises(fields: dict[str, Any]) -> bool:
    return _kind(fields) is not None


def _kind(fields: dict[str, Any]) -> str | None:
    keys = set(map(snake_case, fields))
    if {"id", "trace_id", "start_time", "type"} <= keys:
        return "observation"
    if {"name", "value"} <= keys and ("data_type" in keys or {"trace_id", "timestamp"} <= keys):
        return "score"
    # The UI downloads one trace with its observations beside it.
    if "observations" in keys and "id" not in keys and not keys.isdisjoint({"trace", "scores"}):
        return "download"
    return "trace" if {"id", "timestamp"} <= keys and not keys.isdisjoint(_OF_A_TRACE) else None


@dataclass(slots=True)
class _Trace:
    row: Row | None = None
    roots: dict[bytes, tuple[Span, Converted]] = field(default_factory=dict)
    end: int = 0
    """Of the latest observation, and 0 if there is none."""
    has_agent: bool = False
    has_otel_root: bool = False
    """Before Langfuse used OpenTelemetry, ids were UUIDs and the trace itself was the root."""
    scored: set[str] = field(default_factory=set)
    column_scores: list[tuple[str, ForeignScore]] = field(default_factory=list)


class Export:
    """A trace's name, session and content belong on its root span, so roots wait until all has been read."""

    def __init__(self) -> None:
        self._traces: defaultdict[bytes, _Trace] = defaultdict(_Trace)

    def add(self, row: Row) -> Iterator[Converted | Bad]:
        kind = _kind(row.fields)
        if kind == "observation":
            yield from self._observation(row)
        elif kind == "score":
            yield from self._score(row)
        else:
            yield from self._trace(row, is_download=kind == "download")

    def finish(self) -> Iterator[Converted | Bad]:
        for trace in self._traces.values():
            if trace.row:
                yield from guarded(trace.row.place, _join(trace, trace.row))
            yield from (converted for _, converted in trace.roots.values())
            # A column holds less than the score's own row, and a trace's column repeats its steps' scores.
            of_steps = {score.name for _, score in trace.column_scores if score.span_id}
            for place, score in trace.column_scores:
                if score.name not in trace.scored and (score.span_id or score.name not in of_steps):
                    yield Converted(place, score)

    def traces_without_observations(self) -> int:
        return sum(1 for trace in self._traces.values() if trace.row and not trace.end)

    def _trace(self, row: Row, is_download: bool) -> Iterator[Converted | Bad]:
        stated = as_dict(row.fields.get("trace")) | row.fields if is_download else row.fields
        fields = plain_fields(stated)
        owner = {"trace_id": fields.get("id")}
        if is_download and not fields.get("observations") and "id" not in fields:
            raise ValueError("it holds no Langfuse trace and no observations")
        for key, add in (("observations", self._observation), ("scores", self._score)):
            for number, item in enumerate(as_list(decode_json(fields.pop(key, None))), 1):
                # A list of traces gives only their ids.
                if not isinstance(item, str):
                    place = f"{row.place}, {key[:-1]} {number}"
                    yield from guarded(place, add(Row(place, owner | as_dict(item))))
        if "id" in fields or not is_download:
            trace = self._traces[foreign.trace_id(fields.get("id"))]
            time = foreign.nanos(fields.get("timestamp"), "timestamp")
            trace.row = Row(row.place, fields)
            trace.column_scores += _column_scores(Row(row.place, stated), owner, time)

    def _observation(self, row: Row) -> Iterator[Converted]:
        fields = plain_fields(row.fields)
        span = observation_span(fields)
        trace = self._traces[span.trace_id]
        trace.end = max(trace.end, span.end_time_unix_nano)
        trace.has_agent |= str(fields.get("type")).upper() == "AGENT"
        owner = {"trace_id": fields["trace_id"], "observation_id": fields["id"]}
        trace.column_scores += _column_scores(row, owner, span.start_time_unix_nano)
        converted = _with_its_origin(row.place, span, original_of(fields))
        if span.parent_span_id:
            yield converted
        else:
            trace.has_otel_root = span.span_id.hex() == fields["id"]
            trace.roots[span.span_id] = (span, converted)

    def _score(self, row: Row) -> Iterator[Converted]:
        score = read_score(plain_fields(row.fields))
        self._traces[score.trace_id].scored.add(score.name)
        yield Converted(row.place, score)


def _join(trace: _Trace, row: Row) -> Iterator[Converted]:
    """Puts the trace's own fields on its root. Without one root that stands for the trace, makes one."""
    roots = [span for span, _ in trace.roots.values()]
    if len(roots) == 1 and (trace.has_otel_root or row.fields.get("name") in (None, roots[0].name)):
        add_trace(roots[0], row.fields)
        return
    span = trace_span(row.fields, trace.end, "span" if trace.has_agent else "agent")
    for root in roots:
        root.parent_span_id = span.span_id
    yield Converted(row.place, span, SDK_SCOPE, original_of(row.fields).service)


def _with_its_origin(place: str, span: Span, original: Original) -> Converted:
    if not original.attributes:
        return Converted(place, span, SDK_SCOPE, original.service)
    return Converted(place, span, original.scope, original.service, original.scope_version, original.resource)


def _column_scores(row: Row, owner: dict[str, Any], time: int) -> Iterator[tuple[str, ForeignScore]]:
    """The UI's tables have a column for each score's name, with a list of its values."""
    for name, cell in row.fields.items():
        if not name or snake_case(name) in _NOT_SCORES or not isinstance(cell, str | list):
            continue
        values = as_list(decode_json(cell))
        if values and all(type(value) in (int, float) for value in values):
            yield row.place, read_score(owner | {"name": name, "value": fmean(values)}, time)
        elif values and all(value and isinstance(value, str) for value in values):
            yield row.place, read_score(owner | {"name": name, "value": values[-1]}, time)
