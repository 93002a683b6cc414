"""Spans in Zipkin's v2 JSON."""

import re
from collections.abc import Iterator
from typing import Any

from opentelemetry.proto.trace.v1.trace_pb2 import Span
from xxhash import xxh3_64_digest

from spanfold.importer.items import Converted, Row
from spanfold.mapping.content.json_values import decode_json, to_text
from spanfold.mapping.scalars import as_dict, as_label, as_list, dig
from spanfold.otlp import foreign
from spanfold.otlp.span_tags import KINDS, take_fields
from spanfold.otlp.values import as_attribute, write_attributes

# An annotation is one text, into which each of OpenTelemetry's exporters packs an event in its own way.
_PACKED_EVENTS = [
    re.compile(pattern, re.DOTALL)
    for pattern in (
        r"([^|]*)\|(\{.*\})\|\d+",  # The Collector's.
        r'\{"([^"]*)": ?(\{.*\})\}',  # Python's.
        r'"?([^"{]*)"?: ?(\{.*\})',  # Java's and Go's.
    )
]
# Zipkin has no resource, so exporters put its attributes among each span's tags.
_OF_THE_RESOURCE = ("service.", "deployment.", "telemetry.", "host.", "process.", "os.", "k8s.", "cloud.")


def recognises(fields: dict[str, Any]) -> bool:
    is_v2 = {"traceId", "id"} <= fields.keys() and "binaryAnnotations" not in fields
    return is_v2 and ("localEndpoint" in fields or type(fields.get("timestamp")) is int)


def convert(row: Row) -> Iterator[Converted]:
    fields = row.fields
    start, end = foreign.start_and_end(fields.get("timestamp"), fields.get("duration"), "timestamp")
    span = Span(
        trace_id=foreign.hex_id(fields["traceId"], 16, "traceId"),
        span_id=foreign.hex_id(fields["id"], 8, "id"),
        parent_span_id=foreign.hex_id(fields["parentId"], 8, "parentId") if fields.get("parentId") else b"",
        name=to_text(fields.get("name") or ""),
        kind=KINDS.get(str(fields.get("kind")).lower(), Span.SPAN_KIND_INTERNAL),
        start_time_unix_nano=start,
        end_time_unix_nano=end,
        events=[_event(as_dict(each), start) for each in as_list(fields.get("annotations"))],
    )
    # In Zipkin a server may use its client's span id. In OTLP it is that span's child.
    if fields.get("shared") is True:
        span.parent_span_id, span.span_id = span.span_id, xxh3_64_digest(span.span_id)
    tags = {key: as_attribute(value) for key, value in as_dict(fields.get("tags")).items()}
    scope = take_fields(tags, span)
    resource = {key: tags.pop(key) for key in list(tags) if key.startswith(_OF_THE_RESOURCE)}
    if peer := as_label(dig(fields, "remoteEndpoint", "serviceName")):
        tags.setdefault("peer.service", peer)
    span.attributes.extend(write_attributes(tags))
    # Zipkin puts an endpoint's name in lower case, and leaves a tag as it is.
    service = as_label(resource.get("service.name") or dig(fields, "localEndpoint", "serviceName"))
    yield Converted(row.place, span, scope.name, service, scope.version, resource)


def _event(annotation: dict[str, Any], span_start: int) -> Span.Event:
    time = foreign.nanos(annotation.get("timestamp") or span_start, "an annotation's timestamp")
    text = to_text(annotation.get("value") or "")
    for pattern in _PACKED_EVENTS:
        if (found := pattern.fullmatch(text)) and isinstance(stated := decode_json(found[2]), dict):
            attributes = {key: as_attribute(value) for key, value in stated.items()}
            return Span.Event(name=found[1], time_unix_nano=time, attributes=write_attributes(attributes))
    return Span.Event(name=text, time_unix_nano=time)
