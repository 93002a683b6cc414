"""A request to a model: OpenAI's two APIs, Anthropic, Gemini, Bedrock Converse, LangChain and Pydantic AI."""

from typing import Any, NamedTuple

from spanfold.mapping.content.envelopes import arguments
from spanfold.mapping.payloads.pydantic_ai import as_messages, is_pydantic_ais
from spanfold.mapping.scalars import as_dict, as_label, as_list, dig, first_of

_MESSAGE_KEYS = ("messages", "contents", "input", "prompt")
_SYSTEM_KEYS = ("system", "instructions", "system_instruction", "systemInstruction")
_SETTINGS = (
    "temperature", "top_p", "top_k", "max_tokens", "max_output_tokens", "max_completion_tokens", "stop",
    "stop_sequences", "seed", "frequency_penalty", "presence_penalty", "stream", "response_format",
    "reasoning_effort",
)  # fmt: skip


class Request(NamedTuple):
    fields: dict[str, Any]
    messages: Any
    system: Any
    model: Any


def read_request(value: Any) -> Request | None:
    """None for a value that is a message, or messages, and no more."""
    value = arguments(value)
    fields = value if isinstance(value, dict) else {"messages": value}
    if "role" in fields or (messages := first_of(fields, *_MESSAGE_KEYS)) is None:
        return None
    # LangChain takes a batch of conversations, and traces one at a time.
    if len(as_list(messages)) == 1 and isinstance(dig(messages, 0, 0), dict):
        messages = messages[0]
    system = first_of(fields, *_SYSTEM_KEYS) or first_of(as_dict(fields.get("config")), *_SYSTEM_KEYS)
    if is_pydantic_ais(dig(messages, 0)):
        system, messages = dig(messages, -1, "instructions"), as_messages(messages)
    return Request(fields, messages, system, as_label(first_of(fields, "model", "modelId", "model_name")))


def settings_in(request: Any) -> dict[str, Any]:
    fields = as_dict(request)
    return {name: fields[name] for name in _SETTINGS if fields.get(name) is not None}
