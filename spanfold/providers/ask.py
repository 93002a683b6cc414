"""One request to a provider. Nothing that it returns or raises holds the credential."""

import time
from collections import deque
from dataclasses import replace
from threading import BoundedSemaphore
from typing import Any

from spanfold.errors import InvalidError
from spanfold.mapping.content.json_values import decode_json, to_text
from spanfold.mapping.redaction.credentials import MASK
from spanfold.mapping.scalars import as_dict, dig
from spanfold.model.message import Message, ToolDefinition
from spanfold.model.provider import PROVIDERS
from spanfold.providers import anthropic, google, openai
from spanfold.providers.shapes import Answer, Prompt

_FORMATS: dict[str, Any] = {"openai": openai, "anthropic": anthropic, "google": google}
_TIMEOUT_SECONDS = 300
# Each holds one of the threads that also serve the API.
_AT_ONCE = BoundedSemaphore(8)


def ask(url: str, secret: str, prompt: Prompt) -> Answer:
    # Loaded here so that a start does not wait for it.
    import httpx

    form, name = _FORMATS[prompt.choice.provider], PROVIDERS[prompt.choice.provider]
    if not (prompt := _completed(prompt)).messages:
        raise InvalidError("Write a message first.")
    path, headers, body = form.request(prompt, secret)
    if not _AT_ONCE.acquire(blocking=False):
        raise InvalidError("Too many Playground calls are running. Try again in a moment.")
    began = time.monotonic()
    try:
        response = httpx.post(url + path, headers=headers, content=to_text(body), timeout=_TIMEOUT_SECONDS)
    except httpx.HTTPError as error:
        raise InvalidError(f"{name} could not be reached ({type(error).__name__}).") from None
    finally:
        _AT_ONCE.release()
    # A provider may quote a part of the key that it refuses.
    if response.status_code == 401:
        raise InvalidError(f"{name} refused your key. Replace it under Settings, Model credentials.")
    reply = as_dict(_masked(decode_json(response.text), secret))
    if response.status_code != 200:
        reason = to_text(dig(reply, "error", "message") or reply.get("error") or response.reason_phrase)
        raise InvalidError(f"{name} answered {response.status_code}: {reason.replace(secret, MASK)[:1000]}")
    answer: Answer | None = form.answer(reply)
    if not answer:
        raise InvalidError(f"{name} sent no answer that Spanfold can read.")
    return replace(answer, latency_ms=round((time.monotonic() - began) * 1000))


def _masked(value: Any, secret: str) -> Any:
    # A local server takes any word for a key, and masking that word would spoil the answer.
    return decode_json(to_text(value).replace(to_text([secret])[2:-2], MASK)) if len(secret) >= 12 else value


def _completed(prompt: Prompt) -> Prompt:
    """Providers want ids on tool calls and results, and each tool's definition. Traces may lack them."""
    messages: list[Message] = []
    waiting: deque[tuple[str | None, str, str]] = deque()
    tools = {tool.name: tool for tool in prompt.tools}
    for index, message in enumerate(prompt.messages):
        if message.role == "tool" and waiting:
            answered = next((each for each in waiting if each[0] == message.tool_call_id), waiting[0])
            waiting.remove(answered)
            message = replace(message, tool_call_id=answered[1], name=answered[2])
        elif message.role not in ("system", "developer", "assistant"):
            message = replace(message, role="user")
        calls = [replace(call, id=f"call_{index}_{place}") for place, call in enumerate(message.tool_calls)]
        for old, new in zip(message.tool_calls, calls, strict=True):
            waiting.append((old.id, str(new.id), old.name))
            tools.setdefault(old.name, ToolDefinition(old.name, "", {}))
        messages.append(
            replace(message, tool_calls=calls, media=[each for each in message.media if each.is_inline_image])
        )
    # A call whose result was taken out goes with it.
    unanswered = {each[1] for each in waiting}
    for message in messages:
        message.tool_calls = [call for call in message.tool_calls if call.id not in unanswered]
    messages = [
        each for each in messages if each.content or each.tool_calls or each.media or each.role == "tool"
    ]
    whole = [
        tool._replace(parameters=tool.parameters or {"type": "object", "properties": {}})
        for tool in tools.values()
    ]
    return Prompt(prompt.choice, messages, whole)
