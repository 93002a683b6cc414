"""Anthropic's Messages API."""

from spanfold.mapping.scalars import as_count, as_dict, as_label, dig
from spanfold.model.message import Message
from spanfold.providers.shapes import Answer, Prompt
from spanfold.providers.wire import (
    JSON_HEADERS,
    Json,
    Request,
    instructions,
    models_message,
    stated,
    turns,
)

# The API has no default.
_MAX_TOKENS = 4096
_INPUT_COUNTS = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")


def request(prompt: Prompt, secret: str) -> Request:
    body = stated(
        model=prompt.choice.model,
        temperature=prompt.choice.temperature,
        max_tokens=prompt.choice.max_tokens or _MAX_TOKENS,
        **prompt.choice.sampling.model_dump(),
        system=instructions(prompt.messages),
        messages=[
            {"role": "assistant" if is_models else "user", "content": blocks}
            for is_models, blocks in turns(prompt.messages, _blocks)
        ],
        tools=[
            {"name": tool.name, "description": tool.description, "input_schema": tool.parameters}
            for tool in prompt.tools
        ],
    )
    return "/messages", JSON_HEADERS | {"x-api-key": secret, "anthropic-version": "2023-06-01"}, body


def answer(reply: Json) -> Answer | None:
    if "content" not in reply:
        return None
    return Answer(
        models_message({"content": reply["content"]}),
        as_label(reply.get("stop_reason")),
        sum(as_count(dig(reply, "usage", name)) or 0 for name in _INPUT_COUNTS) or None,
        as_count(dig(reply, "usage", "output_tokens")),
    )


def _blocks(message: Message) -> list[Json]:
    blocks: list[Json] = [{"type": "text", "text": message.content}] if message.content else []
    blocks += [
        {"type": "image", "source": {"type": "base64", "media_type": image.image_type, "data": image.data}}
        for image in message.media
    ]
    if message.role == "tool":
        return [{"type": "tool_result", "tool_use_id": message.tool_call_id, "content": blocks}]
    return blocks + [
        {"type": "tool_use", "id": call.id, "name": call.name, "input": as_dict(call.arguments)}
        for call in message.tool_calls
    ]
