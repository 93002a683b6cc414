"""Tells a run from another product's JSON, which a default agent's name would otherwise make a valid run."""

from dataclasses import fields
from typing import Any

from spanfold.mapping.scalars import as_dict, as_list
from spanfold.model.trace import RunTrace

# Keys that together mark each product's export.
_READ_BY_THE_COMMAND = {
    "a Langfuse trace": {"observations"},
    "a Langfuse observation": {"traceId", "startTime", "type"},
    "a Phoenix span": {"span_kind", "start_time"},
}
_OTHER_PRODUCTS = _READ_BY_THE_COMMAND | {
    "a Phoenix trace summary": {"trace_id", "project_id", "token_count_total"},
    "a LangSmith run": {"run_type"},
    "a span from OpenTelemetry's console exporter": {"context", "kind", "start_time"},
    "a Jaeger trace": {"traceID"},
    "a Zipkin span": {"traceId", "localEndpoint"},
    "an MLflow trace": {"info", "data"},
    "a Braintrust span": {"root_span_id", "span_attributes"},
    "a Weave call": {"op_name"},
}
_RUN_KEYS = {field.name for field in fields(RunTrace)} | {"annotations"}
_SAID = {"user_input", "user_input_preview", "final_output", "final_output_preview", "llm_calls"}
_SPAN_KEYS = {"span_type", "started_at", "input_preview", "output_preview"}


def foreign_shape(item: dict[str, Any], has_default_agent: bool) -> str | None:
    """Why the object is not a run, if it is not."""
    has_steps = any(_SPAN_KEYS & as_dict(span).keys() for span in as_list(item.get("spans")))
    if has_steps or any(item.get(key) for key in _SAID):
        return None
    listed = as_list(item.get("data"))
    for candidate in (item, as_dict(listed[0]) if listed else {}):
        for name, marks in _OTHER_PRODUCTS.items():
            if marks <= candidate.keys():
                if name in _READ_BY_THE_COMMAND:
                    return f"this looks like {name}: `spanfold import` reads those that have ids and times"
                return (
                    f"this looks like {name}, which Spanfold does not read: send it as OTLP or as a RunTrace"
                )
    unknown = sorted(item.keys() - _RUN_KEYS)
    if unknown and has_default_agent and not item.get("agent_name"):
        named = ", ".join(key[:40] for key in unknown[:8])
        return f"this is not a RunTrace: it has no input, output or steps, and has the unknown keys {named}"
    return None


def problems_in_words(detail: list[dict[str, Any]]) -> str:
    """Takes the items of a 422."""
    return "; ".join(
        f"{place}: {problem['msg']}"
        if (place := ".".join(map(str, problem["loc"][1:])))
        else "a run must be a JSON object"
        for problem in detail
    )
