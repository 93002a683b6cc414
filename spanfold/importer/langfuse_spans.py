"""A Langfuse observation or trace as the span that Langfuse's SDK would have sent."""

from typing import Any

from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status
from pydantic_core import to_json

from spanfold.evaluation.langfuse import snake_case
from spanfold.importer.langfuse_originals import Original, is_of_the_original, original_of
from spanfold.mapping.content.json_values import decode_any_json, decode_json, to_text
from spanfold.mapping.facts import Kind
from spanfold.mapping.scalars import as_count, as_dict, as_label, as_list, as_number, first_of
from spanfold.model.record import from_micros
from spanfold.otlp import foreign
from spanfold.otlp.values import write_attributes

_OBSERVATION = "langfuse.observation."
_TEXTS = {
    "input": "input",
    "output": "output",
    "level": "level",
    "status_message": "status_message",
    "model_parameters": "model.parameters",
    "prompt_name": "prompt.name",
}
_TYPES = {Kind.AGENT: "agent", Kind.CHAT: "generation", Kind.EMBEDDING: "embedding", Kind.TOOL: "tool"}
_SHARED_TEXTS = {
    "session_id": "session.id",
    "user_id": "user.id",
    "trace_name": "langfuse.trace.name",
    "environment": "langfuse.environment",
    "release": "langfuse.release",
    "version": "langfuse.version",
}


def plain_fields(row: dict[str, Any]) -> dict[str, Any]:
    """With keys in snake case, and without empty values. The UI's CSV writes some text as quoted JSON."""
    fields = {}
    for key, value in row.items():
        if isinstance(value, str) and value.startswith('"'):
            value = decode_any_json(value)
        # A score's column may have the name of a field in another case.
        if value not in (None, "") and (name := snake_case(key)) and (name not in fields or key[0].islower()):
            fields[name] = value
    return fields


def observation_span(fields: dict[str, Any]) -> Span:
    original = original_of(fields)
    start = foreign.nanos(fields.get("start_time"), "startTime")
    if first_token := fields.get("completion_start_time"):
        first_token = from_micros(foreign.nanos(first_token, "completionStartTime") // 1000)
    own = {name: to_text(fields[key]) for key, name in _TEXTS.items() if key in fields} | {
        "type": str(fields.get("type", "span")).lower(),
        "model.name": as_label(first_of(fields, "model", "provided_model_name")),
        "usage_details": _json(_usage(fields)),
        "cost_details": _json(_cost(fields)),
        "prompt.version": as_count(fields.get("prompt_version")),
        "completion_start_time": _json(first_token),
    }
    span_name = to_text(fields.get("name", own["type"]))
    if original.attributes:
        span_name = _as_the_original_says(span_name, own, original)
    attributes: dict[str, Any] = {_OBSERVATION + name: value for name, value in own.items()}
    attributes |= _metadata(_OBSERVATION, fields) | _shared(fields)
    attributes = original.attributes | {key: value for key, value in attributes.items() if value is not None}
    parent = fields.get("parent_observation_id")
    failure = Status(code=Status.STATUS_CODE_ERROR, message=to_text(fields.get("status_message", "")))
    return Span(
        trace_id=foreign.trace_id(fields.get("trace_id")),
        span_id=foreign.span_id(fields.get("id")),
        parent_span_id=foreign.span_id(parent) if parent else b"",
        name=span_name,
        start_time_unix_nano=start,
        end_time_unix_nano=foreign.nanos(fields.get("end_time", start), "endTime"),
        status=failure if fields.get("level") == "ERROR" else None,
        attributes=write_attributes(attributes),
    )


def trace_span(fields: dict[str, Any], end: int, observation_type: str) -> Span:
    """A root for a trace that has none of its own."""
    start = foreign.nanos(fields["timestamp"], "timestamp")
    latency = min(max(as_number(fields.get("latency")) or 0, 0), 10**8)
    span = observation_span(
        {key: fields[key] for key in ("input", "output", "level") if key in fields}
        | {
            "id": f"t-{fields['id']}",
            "trace_id": fields["id"],
            "name": fields.get("name", "trace"),
            "type": observation_type,
            "start_time": start,
            "end_time": max(start, end or start + round(latency * 1e9)),
        }
    )
    add_trace(span, fields)
    return span


def add_trace(root: Span, fields: dict[str, Any]) -> None:
    attributes = _shared(fields | {"trace_name": fields.get("name")}) | _metadata("langfuse.trace.", fields)
    attributes |= {
        f"langfuse.trace.{key}": to_text(fields[key]) for key in ("input", "output") if key in fields
    }
    present = {pair.key for pair in root.attributes}
    root.attributes.extend(
        write_attributes({key: attributes[key] for key in attributes if key not in present})
    )


def _as_the_original_says(span_name: str, own: dict[str, Any], original: Original) -> str:
    """Lets the tracer's own words outrank Langfuse's reading of them, and returns the step's name."""
    reading = original.reading(span_name)
    if reading.counts:
        own["usage_details"] = None
    own["type"] = _TYPES.get(reading.kind, own["type"])
    names = {Kind.TOOL: reading.tool_name, Kind.AGENT: reading.agent_name}
    return as_label(names.get(reading.kind)) or span_name


def _shared(fields: dict[str, Any]) -> dict[str, Any]:
    tags = as_list(decode_json(first_of(fields, "tags", "trace_tags")))
    texts = {name: as_label(fields.get(key)) for key, name in _SHARED_TEXTS.items()}
    return texts | {"langfuse.trace.tags": [to_text(tag) for tag in tags] or None}


def _metadata(prefix: str, fields: dict[str, Any]) -> dict[str, Any]:
    metadata = decode_json(fields.get("metadata"))
    if not isinstance(metadata, dict):
        return {f"{prefix}metadata": _json(metadata)}
    is_restored = bool(original_of(fields).attributes)
    return {
        f"{prefix}metadata.{key}": to_json(decode_json(value), inf_nan_mode="null").decode()
        for key, value in metadata.items()
        if value is not None and not (is_restored and is_of_the_original(key))
    }


def _usage(fields: dict[str, Any]) -> dict[str, Any]:
    if details := as_dict(decode_json(fields.get("usage_details"))):
        # ClickHouse writes large integers as text.
        return {
            key: count if (count := as_count(each)) is not None else each for key, each in details.items()
        }
    # Langfuse 2 has only these, as zeros where nothing was counted, and not always in tokens.
    older = as_dict(decode_json(fields.get("usage")))
    counts = {
        "input": as_count(older.get("input", fields.get("prompt_tokens"))),
        "output": as_count(older.get("output", fields.get("completion_tokens"))),
    }
    in_tokens = (older.get("unit") or fields.get("unit")) in (None, "TOKENS")
    return {key: count for key, count in counts.items() if count and in_tokens}


def _cost(fields: dict[str, Any]) -> dict[str, Any]:
    """Langfuse exports a total of 0 for a call that it has no price for."""
    total = as_number(first_of(fields, "total_cost", "calculated_total_cost", "total_price"))
    details = as_dict(decode_json(fields.get("cost_details")))
    if not any(map(as_number, details.values())):
        details = as_dict(decode_json(fields.get("provided_cost_details")))
    return ({"total": total} if total else {}) | details


def _json(value: Any) -> str | None:
    return to_json(value, inf_nan_mode="null").decode() if value else None
