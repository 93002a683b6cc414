"""OpenInference: `openinference.span.kind`, flattened `llm.*` messages, `input.value` and `output.value`."""

from typing import Any

from spanfold.mapping.attribute_names import INPUT_MESSAGES, OPERATION
from spanfold.mapping.content.flattened import flattened_messages, unflatten
from spanfold.mapping.content.json_values import decode_json
from spanfold.mapping.facts import Kind
from spanfold.mapping.inference.inside import decoded
from spanfold.mapping.payloads.requests import read_request
from spanfold.mapping.reading import CountNames, Dialect, Reading
from spanfold.mapping.scalars import as_dict, dig, first_of
from spanfold.mapping.source import Source
from spanfold.mapping.traits import Traits
from spanfold.model.trace import SpanType

_SPAN_KIND = "openinference.span.kind"
_KINDS = {
    "LLM": Kind.CHAT,
    "EMBEDDING": Kind.EMBEDDING,
    "TOOL": Kind.TOOL,
    "AGENT": Kind.AGENT,
    "CHAIN": Kind.WORKFLOW,
}
_SPAN_TYPES: dict[str, SpanType] = {
    "RETRIEVER": "retrieval",
    "RERANKER": "retrieval",
    "GUARDRAIL": "guardrail",
    "EVALUATOR": "judge",
}
_COUNTS = CountNames(
    {
        "input": ["llm.token_count.prompt"],
        "output": ["llm.token_count.completion"],
        "reasoning": ["llm.token_count.completion_details.reasoning"],
        "total": ["llm.token_count.total"],
    }
)
_NOT_PARAMETERS = frozenset(
    {"model", "model_name", "messages", "tools", "functions", "instructions", "id", "created_at", "_type"}
)


def read(source: Source, reading: Reading) -> None:
    attributes = source.attributes
    get = attributes.get
    span_kind = str(get(_SPAN_KIND, "LLM")).upper()
    if span_kind in _KINDS or span_kind in _SPAN_TYPES:
        reading.kind = _KINDS.get(span_kind, Kind.OTHER)
        reading.span_type = _SPAN_TYPES.get(span_kind)
    reading.counts |= _COUNTS.read(attributes)
    if reading.kind in (Kind.CHAT, Kind.EMBEDDING):
        _read_call(source, reading)
        return
    reading.input = _value(source, "input") or reading.input
    reading.output = _value(source, "output") or reading.output
    if reading.kind is Kind.AGENT:
        reading.agent_name = get("agent.name") or reading.agent_name or get("graph.node.id") or source.name
        # The processor for Vercel's SDK copies any step's error to the agent, though that went on to answer.
        reading.is_control_flow = (
            get("llm.finish_reason") == "stop"
            and OPERATION in attributes
            and not (source.events or reading.failed)
        )
        reading.request_model = reading.request_model or get("llm.model_name")
    elif reading.kind is Kind.TOOL:
        reading.tool_name = get("tool.name") or reading.tool_name
        reading.tool_call_id = get("tool.id") or get("tool_call.id") or reading.tool_call_id
    elif reading.span_type == "retrieval":
        documents = unflatten(attributes, "retrieval.documents.") or unflatten(
            attributes, "reranker.output_documents."
        )
        reading.output = documents or reading.output


def parameters(source: Source) -> dict[str, Any]:
    stated = as_dict(decode_json(source.attributes.get("llm.invocation_parameters")))
    return {key: value for key, value in stated.items() if key not in _NOT_PARAMETERS and value is not None}


def _value(source: Source, side: str) -> Any:
    value = source.attributes.get(f"{side}.value")
    return value if source.attributes.get(f"{side}.mime_type") == "text/plain" else decode_json(value)


def _read_call(source: Source, reading: Reading) -> None:
    attributes = source.attributes
    get = attributes.get
    invocation = decoded(get("llm.invocation_parameters") or get("embedding.invocation_parameters"))
    response = _value(source, "output")
    reading.provider = get("llm.provider") or get("llm.system") or reading.provider
    reading.request_model = (
        get("llm.request.model_name")
        or dig(invocation, "model")
        or dig(invocation, "model_name")
        or reading.request_model
    )
    named = get("llm.response.model_name") or get("llm.model_name") or get("embedding.model_name")
    if named and not (reading.response_model and named == reading.request_model):
        reading.response_model = named
    reading.finish_reason = (
        get("llm.finish_reason")
        or dig(response, "choices", 0, "finish_reason")
        or first_of(as_dict(response), "stop_reason", "finish_reason")
        or reading.finish_reason
    )
    # The provider's response is the only place that has the id.
    reading.response_id = reading.response_id or dig(response, "id") or dig(response, "response_id")
    reading.response = response if isinstance(response, dict | list) else reading.response
    reading.address = reading.address or first_of(
        as_dict(invocation), "base_url", "api_base", "openai_api_base"
    )
    # Where a span has the conventions' messages too, these were made from them, and may have lost some.
    if not (reading.input and INPUT_MESSAGES in attributes):
        prompts = [dig(prompt, "prompt", "text") for prompt in unflatten(attributes, "llm.prompts.")]
        sent = flattened_messages(attributes, "llm.input_messages.")
        reading.input = sent or prompts or get("llm.prompts") or reading.input
    reading.output = flattened_messages(attributes, "llm.output_messages.") or reading.output
    if dig(response, "choices", 0, "message", "tool_calls") and not dig(reading.output, 0, "tool_calls"):
        # Portkey's flattened reply lacks its requests for tools, so the response is read in its place.
        reading.output = None
    # A hand-made span may have only the plain values.
    if not reading.input or source.lost_attributes:
        # The flattened messages are the first to go when a span has too many attributes.
        request = _value(source, "input")
        is_whole = isinstance(request, list) or (isinstance(request, dict) and read_request(request))
        reading.truncated |= source.lost_attributes and not is_whole
        if is_whole or not (reading.input or isinstance(request, dict)):
            reading.input = request
    if not reading.output and reading.kind is Kind.CHAT:
        reading.output = response if isinstance(response, str) else dig(response, "choices", 0, "text")


_TRAITS = Traits(
    tags=("tag.tags",),
    namespaces=("openinference", "phoenix"),
    first_token_events=("First Token Stream Event",),
)
DIALECT = Dialect(
    read,
    markers=(_SPAN_KIND, "llm.model_name", "llm.token_count.prompt", "llm.input_messages.0.message.role"),
    parameters=parameters,
    traits=_TRAITS,
)
