"""Builders of OTLP requests."""

import json
import os
from base64 import b64decode

from google.protobuf.json_format import MessageToDict
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue
from opentelemetry.proto.logs.v1.logs_pb2 import LogRecord
from opentelemetry.proto.trace.v1.trace_pb2 import Span

T0 = 1_790_000_000 * 10**9
MS = 10**6


def value(item):
    if isinstance(item, AnyValue):
        return item
    if isinstance(item, list):
        return AnyValue(array_value={"values": [value(each) for each in item]})
    if isinstance(item, dict):
        return AnyValue(kvlist_value={"values": pairs(item)})
    if item is None:
        return AnyValue()
    field = {bool: "bool", int: "int", float: "double", str: "string", bytes: "bytes"}[type(item)]
    return AnyValue(**{f"{field}_value": item})


def pairs(attributes):
    return [KeyValue(key=key, value=value(item)) for key, item in (attributes or {}).items()]


def says(role, text):
    return {"role": role, "parts": [{"type": "text", "content": text}]}


class Trace:
    """Spans are known by small numbers, and times are milliseconds from a fixed moment."""

    def __init__(self, trace_id=None):
        self.id = trace_id or os.urandom(16)

    def span(self, number, parent=None, attributes=None, *, name="step", at=(0, 1000), error=None, events=()):
        return Span(
            trace_id=self.id,
            span_id=span_id(number),
            parent_span_id=span_id(parent) if parent else b"",
            name=name,
            start_time_unix_nano=T0 + at[0] * MS,
            end_time_unix_nano=T0 + at[1] * MS,
            attributes=pairs(attributes),
            status=None if error is None else {"code": 2, "message": error},
            events=[{"name": event, "attributes": pairs(fields)} for event, fields in events],
        )

    def agent(self, number, parent=None, agent="helper", attributes=None, **span):
        own = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": agent}
        return self.span(number, parent, own | (attributes or {}), **span)

    def tool(self, number, parent=None, tool="lookup", attributes=None, **span):
        own = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": tool}
        return self.span(number, parent, own | (attributes or {}), **span)

    def chat(self, number, parent=None, tokens=(100, 10), attributes=None, *, ask=None, answer=None, **span):
        own = {
            "gen_ai.operation.name": "chat",
            "gen_ai.provider.name": "openai",
            "gen_ai.request.model": "gpt-4o",
        }
        if tokens:
            own |= {"gen_ai.usage.input_tokens": tokens[0], "gen_ai.usage.output_tokens": tokens[1]}
        if ask:
            own["gen_ai.input.messages"] = json.dumps([says("user", ask)])
        if answer:
            own["gen_ai.output.messages"] = json.dumps([says("assistant", answer)])
        return self.span(number, parent, own | (attributes or {}), **span)

    def log(self, number, event, body=None, attributes=None, *, at=0):
        return LogRecord(
            trace_id=self.id,
            span_id=span_id(number),
            event_name=event,
            observed_time_unix_nano=T0 + at,
            body=value(body),
            attributes=pairs(attributes),
        )


def span_id(number):
    return number.to_bytes(8)


def traces(*spans, scope="app", resource=None):
    resource = {"attributes": pairs(resource or {"service.name": "shop"})}
    scopes = [{"scope": {"name": scope}, "spans": spans}]
    return ExportTraceServiceRequest(
        resource_spans=[{"resource": resource, "scope_spans": scopes}]
    ).SerializeToString()


def logs(*records, scope="app", resource=None):
    group = {"scope_logs": [{"scope": {"name": scope}, "log_records": records}]}
    group |= {"resource": {"attributes": pairs(resource)}} if resource else {}
    return ExportLogsServiceRequest(resource_logs=[group]).SerializeToString()


def as_json(body, request_type=ExportTraceServiceRequest):
    """The same request as an OTLP/JSON document."""

    def with_hex_ids(item):
        if isinstance(item, list):
            return [with_hex_ids(each) for each in item]
        if not isinstance(item, dict):
            return item
        ids = ("traceId", "spanId", "parentSpanId")
        return {
            key: b64decode(each).hex() if key in ids else with_hex_ids(each) for key, each in item.items()
        }

    return with_hex_ids(MessageToDict(request_type.FromString(body), use_integers_for_enums=True))
