"""OpenLLMetry (Traceloop): decorator spans, and the indexed `gen_ai.prompt.N` messages of older versions."""

from typing import Any

from spanfold.mapping.content.envelopes import arguments
from spanfold.mapping.content.flattened import unflatten
from spanfold.mapping.content.json_values import decode_any_json, decode_json
from spanfold.mapping.facts import Kind
from spanfold.mapping.reading import Dialect, Reading
from spanfold.mapping.scalars import as_dict, dig
from spanfold.mapping.source import Source
from spanfold.mapping.traits import Traits
from spanfold.mapping.vocabulary import provider_name

_PROPERTY = "traceloop.association.properties."
_SESSION_KEYS = tuple(_PROPERTY + key for key in ("session_id", "conversation_id", "thread_id"))
_ENTITY_KINDS = {"agent": Kind.AGENT, "workflow": Kind.WORKFLOW, "tool": Kind.TOOL}
_REQUEST_KINDS = {"chat": Kind.CHAT, "completion": Kind.CHAT, "embedding": Kind.EMBEDDING}
_INDEXED = ("gen_ai.prompt.0.role", "gen_ai.prompt.0.content", "gen_ai.completion.0.content")


def read(source: Source, reading: Reading) -> None:
    get = source.attributes.get
    reading.session_id = reading.session_id or next(filter(None, map(get, _SESSION_KEYS)), None)
    if entity_kind := get("traceloop.span.kind"):
        _read_entity(source, reading, _ENTITY_KINDS.get(str(entity_kind), Kind.OTHER))
        return
    reading.kind = _REQUEST_KINDS.get(str(get("llm.request.type")), reading.kind)
    if reading.kind is Kind.CHAT:
        if not provider_name(reading.provider):
            reading.provider = get(_PROPERTY + "ls_provider")
        reading.request_model = reading.request_model or get("llm.request.model")
        reading.finish_reason = reading.finish_reason or get("llm.response.finish_reason")
        reading.input = reading.input or _messages(source, "gen_ai.prompt.")
        reading.output = reading.output or _messages(source, "gen_ai.completion.")


def parameters(source: Source) -> dict[str, Any]:
    streaming = source.attributes.get("llm.is_streaming", source.attributes.get("gen_ai.is_streaming"))
    return {} if streaming is None else {"stream": streaming}


def _read_entity(source: Source, reading: Reading, kind: Kind) -> None:
    get = source.attributes.get
    if reading.kind in (Kind.CHAT, Kind.EMBEDDING) and kind is Kind.OTHER:
        return
    # The JavaScript instrumentor calls a tool a task.
    kind = Kind.TOOL if reading.kind is Kind.TOOL else kind
    reading.kind = Kind.AGENT if reading.kind is Kind.AGENT else kind
    name = get("traceloop.entity.name")
    if kind is Kind.TOOL:
        reading.tool_name = get("gen_ai.tool.name") or name or reading.tool_name
    elif kind is not Kind.OTHER:
        reading.agent_name = name or reading.agent_name
    if (value := get("traceloop.entity.input")) is not None:
        reading.input = arguments(decode_any_json(value))
    if (value := get("traceloop.entity.output")) is not None:
        reading.output = decode_any_json(value)


def _messages(source: Source, prefix: str) -> list[Any]:
    messages = [as_dict(message) for message in unflatten(source.attributes, prefix)]
    for message in messages:
        # Content that is not plain text was written as JSON: an empty text, or a list of parts.
        content = message.get("content") or message.get("user")
        parts = decode_json(content)
        if content in ('""', "null"):
            content = None
        message["content"] = parts if isinstance(dig(parts, 0, "type"), str) else content
    return messages


_TRAITS = Traits(
    metadata=("traceloop.association.properties.",),
    namespaces=("traceloop",),
    first_token_events=("llm.content.completion.chunk", "gen_ai.content.completion.chunk"),
)
DIALECT = Dialect(
    read,
    markers=("traceloop.span.kind", "llm.request.type", "gen_ai.is_streaming", *_INDEXED, *_SESSION_KEYS),
    parameters=parameters,
    traits=_TRAITS,
)
