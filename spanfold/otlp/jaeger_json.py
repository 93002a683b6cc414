"""Spans in the JSON of Jaeger's query API, a piece at a time."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from math import isfinite
from typing import Any, NamedTuple

from opentelemetry.proto.common.v1.common_pb2 import KeyValue
from opentelemetry.proto.trace.v1.trace_pb2 import ResourceSpans, Span
from pydantic_core import to_json

from spanfold.model.span_query import UNKNOWN_SERVICE
from spanfold.otlp.span_tags import EVENT_NAME, field_tags
from spanfold.otlp.values import Attributes, read_attributes

_TYPES = {str: "string", bool: "bool", int: "int64", float: "float64"}
_SERVICE = "service.name"
_EXACT_IN_JAVASCRIPT = range(1 - 2**53, 2**53)


class SentSpan(NamedTuple):
    span: Span
    origin: ResourceSpans
    """The span's resource and scope. Spans with equal ones share the object."""

    def tags(self) -> Attributes:
        return flat_attributes(self.span.attributes) | field_tags(self.span, self.origin.scope_spans[0].scope)

    def process_tags(self) -> Attributes:
        return flat_attributes(self.origin.resource.attributes)

    def log_fields(self) -> list[Attributes]:
        return [{EVENT_NAME: event.name} | flat_attributes(event.attributes) for event in self.span.events]


def flat_attributes(pairs: Iterable[KeyValue]) -> Attributes:
    """Jaeger has no lists or maps, so those become JSON text, as do the numbers that JSON lacks."""
    return {
        key: value if _is_plain(value) else to_json(value).decode()
        for key, value in read_attributes(pairs).items()
    }


def _is_plain(value: Any) -> bool:
    return isfinite(value) if type(value) is float else type(value) in _TYPES


def traces_json(spans: Iterable[SentSpan]) -> Iterator[bytes]:
    """The reply of `/api/traces`. The spans of one trace must come together."""
    yield b'{"data":['
    for number, (trace_id, of_the_trace) in enumerate(groupby(spans, lambda each: each.span.trace_id)):
        yield b'%s{"traceID":"%s","spans":[' % (b"," if number else b"", trace_id.hex().encode())
        processes: dict[bytes, tuple[str, dict[str, Any]]] = {}
        for place, sent in enumerate(of_the_trace):
            if (resource := sent.origin.resource.SerializeToString()) not in processes:
                processes[resource] = f"p{len(processes) + 1}", _process(sent.process_tags())
            yield (b"," if place else b"") + to_json(_span(sent, processes[resource][0]))
        yield b'],"processes":%s,"warnings":null}' % to_json(dict(processes.values()))
    yield b'],"total":0,"limit":0,"offset":0,"errors":null}'


def _span(sent: SentSpan, process_id: str) -> dict[str, Any]:
    span = sent.span
    references = [("CHILD_OF", span.trace_id, span.parent_span_id)] if span.parent_span_id else []
    references += [("FOLLOWS_FROM", link.trace_id, link.span_id) for link in span.links]
    return {
        "traceID": span.trace_id.hex(),
        "spanID": span.span_id.hex(),
        "operationName": span.name,
        "references": [
            {"refType": kind, "traceID": trace_id.hex(), "spanID": span_id.hex()}
            for kind, trace_id, span_id in references
        ],
        "startTime": span.start_time_unix_nano // 1000,
        "duration": (span.end_time_unix_nano - span.start_time_unix_nano) // 1000,
        "tags": _typed(sent.tags()),
        "logs": [
            {
                "timestamp": (event.time_unix_nano or span.start_time_unix_nano) // 1000,
                "fields": _typed(fields),
            }
            for event, fields in zip(span.events, sent.log_fields(), strict=True)
        ],
        "processID": process_id,
        "warnings": None,
    }


def _process(tags: Attributes) -> dict[str, Any]:
    return {"serviceName": str(tags.pop(_SERVICE, "") or UNKNOWN_SERVICE), "tags": _typed(tags)}


def _typed(tags: Attributes) -> list[dict[str, Any]]:
    return [
        {
            "key": key,
            "type": _TYPES[type(value)],
            "value": str(value) if type(value) is int and value not in _EXACT_IN_JAVASCRIPT else value,
        }
        for key, value in tags.items()
    ]


def v3_json(spans: Iterable[SentSpan]) -> Iterator[bytes]:
    """The reply of `/api/v3/traces`, which is OTLP JSON."""
    yield b'{"result":{"resourceSpans":['
    for number, sent in enumerate(spans):
        scope = sent.origin.scope_spans[0].scope
        resource = sent.process_tags()
        resource[_SERVICE] = resource.get(_SERVICE) or UNKNOWN_SERVICE
        scopes = [{"scope": {"name": scope.name, "version": scope.version}, "spans": [_v3_span(sent.span)]}]
        group = {"resource": {"attributes": _v3_pairs(resource)}, "scopeSpans": scopes}
        yield (b"," if number else b"") + to_json(group)
    yield b"]}}"


def _v3_span(span: Span) -> dict[str, Any]:
    return {
        "traceId": span.trace_id.hex(),
        "spanId": span.span_id.hex(),
        "parentSpanId": span.parent_span_id.hex(),
        "name": span.name,
        "kind": span.kind,
        "startTimeUnixNano": str(span.start_time_unix_nano),
        "endTimeUnixNano": str(span.end_time_unix_nano),
        "attributes": _v3_pairs(flat_attributes(span.attributes)),
        "events": [
            {
                "timeUnixNano": str(event.time_unix_nano or span.start_time_unix_nano),
                "name": event.name,
                "attributes": _v3_pairs(flat_attributes(event.attributes)),
            }
            for event in span.events
        ],
        "links": [{"traceId": link.trace_id.hex(), "spanId": link.span_id.hex()} for link in span.links],
        "status": {"code": span.status.code, "message": span.status.message},
    }


def _v3_pairs(tags: Attributes) -> list[dict[str, Any]]:
    """Grafana fails on a value that is not a JSON string. OTLP allows one for a number, not for a flag."""
    fields = {int: "intValue", float: "doubleValue"}
    return [
        {"key": key, "value": {fields.get(type(value), "stringValue"): tag_text(value)}}
        for key, value in tags.items()
    ]


def tag_text(value: Any) -> str:
    """Gives the value as a person would type it in a search."""
    return str(value).lower() if isinstance(value, bool) else str(value)
