"""The Vercel AI SDK: `ai.*` attributes up to version 6, and the conventions with a few extras from 7."""

import re
from typing import Any

from spanfold.mapping.content.json_values import decode_any_json, decode_json
from spanfold.mapping.facts import Kind
from spanfold.mapping.reading import CountNames, Dialect, Reading
from spanfold.mapping.scalars import as_count, as_dict, dig, first_of
from spanfold.mapping.source import Source
from spanfold.mapping.traits import Traits

_SESSION_KEYS = tuple(
    prefix + key
    for prefix in ("ai.telemetry.metadata.", "ai.settings.context.")
    for key in (
        "sessionId",
        "session_id",
        "conversationId",
        "conversation_id",
        "threadId",
        "thread_id",
        "chatId",
    )
)
_COUNTS = CountNames(
    {
        "input": ["ai.usage.inputTokens", "ai.usage.promptTokens"],
        "output": ["ai.usage.outputTokens", "ai.usage.completionTokens"],
        "cache_read": ["ai.usage.inputTokenDetails.cacheReadTokens", "ai.usage.cachedInputTokens"],
        "cache_write": ["ai.usage.inputTokenDetails.cacheWriteTokens"],
        "reasoning": ["ai.usage.outputTokenDetails.reasoningTokens", "ai.usage.reasoningTokens"],
        "total": ["ai.usage.totalTokens"],
    }
)
_GENERATIONS = ("ai.generateText", "ai.streamText", "ai.generateObject", "ai.streamObject")


def read(source: Source, reading: Reading) -> None:
    attributes = source.attributes
    reading.session_id = reading.session_id or first_of(attributes, *_SESSION_KEYS)
    operation = attributes.get("ai.operationId")
    if isinstance(operation, str):
        _read_operation(source, reading, operation)
    if reading.kind is Kind.TOOL:
        reading.output = decode_any_json(reading.output)
    elif reading.kind is Kind.CHAT:
        reading.counts = _COUNTS.read(attributes) | reading.counts
        if operation:
            _add_provider_counts(source, reading)


def parameters(source: Source) -> dict[str, Any]:
    settings = {
        re.sub(r"(?=[A-Z])", "_", key.removeprefix("ai.settings.")).lower(): value
        for key, value in source.attributes.items()
        if key.startswith("ai.settings.") and not key.startswith("ai.settings.context.")
    }
    if operation := source.attributes.get("ai.operationId"):
        settings["stream"] = str(operation).endswith(".doStream")
    return settings


def _read_operation(source: Source, reading: Reading, operation: str) -> None:
    get = source.attributes.get
    reading.agent_name = get("ai.telemetry.functionId") or reading.agent_name
    reading.provider = get("ai.model.provider") or reading.provider
    reading.request_model = get("ai.model.id") or reading.request_model
    text = get("ai.response.text") or get("ai.response.object") or get("ai.result.text")
    if operation == "ai.toolCall":
        reading.kind = Kind.TOOL
        reading.tool_name = get("ai.toolCall.name")
        reading.tool_call_id = get("ai.toolCall.id")
        reading.input = first_of(source.attributes, "ai.toolCall.args", "ai.toolCall.input")
        reading.output = first_of(source.attributes, "ai.toolCall.result", "ai.toolCall.output")
    elif operation.endswith((".doGenerate", ".doStream")):
        reading.kind = Kind.CHAT
        reading.response_model = get("ai.response.model") or reading.response_model
        reading.response_id = get("ai.response.id") or reading.response_id
        reading.finish_reason = get("ai.response.finishReason") or reading.finish_reason
        reading.input = reading.decode(get("ai.prompt.messages"))
        calls = reading.decode(get("ai.response.toolCalls"))
        if text or calls:
            parts = [{"type": "reasoning", "text": get("ai.response.reasoning")}, text]
            reading.output = [{"role": "assistant", "content": parts, "tool_calls": calls}]
    elif operation.endswith(".doEmbed"):
        reading.kind = Kind.EMBEDDING
        if (tokens := as_count(get("ai.usage.tokens"))) is not None:
            reading.counts["input"] = tokens
    elif operation in _GENERATIONS:
        # Its own counts are left unread: in version 5 they are the last step's, not the sum.
        reading.kind = Kind.AGENT
        prompt = as_dict(reading.decode(get("ai.prompt")))
        reading.input = prompt.get("messages") or prompt.get("prompt")
        reading.output = text


def _add_provider_counts(source: Source, reading: Reading) -> None:
    """Before version 6, the cache counts are only in the provider's metadata, and not always in the input."""
    metadata = reading.response = decode_json(source.attributes.get("ai.response.providerMetadata"))
    if "ai.usage.inputTokenDetails.noCacheTokens" in source.attributes:
        return
    anthropic = as_dict(dig(metadata, "anthropic"))
    counts = reading.counts
    found = {
        "cache_read": (
            dig(anthropic, "usage", "cache_read_input_tokens"),
            anthropic.get("cacheReadInputTokens"),
            dig(metadata, "bedrock", "usage", "cacheReadInputTokens"),
            dig(metadata, "openai", "cachedPromptTokens"),
        ),
        "cache_write": (
            dig(anthropic, "usage", "cache_creation_input_tokens"),
            anthropic.get("cacheCreationInputTokens"),
            dig(metadata, "bedrock", "usage", "cacheWriteInputTokens"),
        ),
    }
    for name, values in found.items():
        for value in values:
            if (count := as_count(value)) is not None:
                counts.setdefault(name, count)
    provider = str(reading.provider)
    if "input" in counts and ("anthropic" in provider or "bedrock" in provider):
        provider_input = as_count(dig(anthropic, "usage", "input_tokens"))
        if provider_input in (None, counts["input"]):
            counts["input"] += counts.get("cache_read", 0) + counts.get("cache_write", 0)
            counts.pop("total", None)


_TRAITS = Traits(
    metadata=("ai.telemetry.metadata.", "ai.settings.context.", "ai.settings.runtimeContext."),
    namespaces=("ai",),
    first_token_ms=("ai.response.msToFirstChunk", "ai.stream.msToFirstChunk"),
    first_token_events=("ai.stream.firstChunk",),
)
DIALECT = Dialect(
    read,
    scopes=("gen_ai", "@ai-sdk/"),
    markers=("ai.operationId", *_SESSION_KEYS),
    parameters=parameters,
    traits=_TRAITS,
)
