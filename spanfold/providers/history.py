"""Makes a recorded conversation one that a provider takes."""

import re
from collections.abc import Callable
from dataclasses import replace
from operator import attrgetter

from xxhash import xxh32_hexdigest

from spanfold.display.turns import turns
from spanfold.model.message import Media, Message, ToolDefinition

# What OpenAI, Anthropic and Google all take.
_ACCEPTED_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_-]{0,63}")


def completed_history(
    recorded: list[Message],
    offered: list[ToolDefinition],
    is_kept: Callable[[Media], object] = attrgetter("is_inline_image"),
) -> tuple[list[Message], list[ToolDefinition]]:
    """Providers want an id on each tool call, its result straight after it, and each tool's definition.

    They also refuse most characters in a tool's name.
    """
    messages: list[Message] = []
    called = (request.name for message in recorded for request in message.tool_calls)
    names = _accepted_names([*(tool.name for tool in offered), *called])
    tools = {tool.name: tool for tool in offered}
    for number, (message, exchanges) in enumerate(turns(recorded)):
        # A call whose result was taken out goes with it. The results take the order of their calls.
        answered = [
            (f"call_{number}_{place}", each.request, each.result)
            for place, each in enumerate(exchanges)
            if each.result
        ]
        role = message.role if message.role in ("system", "developer", "assistant") else "user"
        calls = [replace(request, id=call_id, name=names[request.name]) for call_id, request, _ in answered]
        images = [*filter(is_kept, message.media)]
        if message.content or calls or images:
            messages.append(Message(role, message.content, calls, media=images))
        for call_id, request, result in answered:
            tools.setdefault(request.name, ToolDefinition(request.name, "", {}))
            images = [*filter(is_kept, result.media)]
            messages.append(
                Message("tool", result.content, tool_call_id=call_id, name=names[request.name], media=images)
            )
    whole = [
        tool._replace(
            name=names[tool.name], parameters=tool.parameters or {"type": "object", "properties": {}}
        )
        for tool in tools.values()
    ]
    return messages, whole


def _accepted_names(recorded: list[str]) -> dict[str, str]:
    """By the recorded name. Different names stay different."""
    names = {name: name for name in recorded if _ACCEPTED_NAME.fullmatch(name)}
    for name in recorded:
        if name not in names:
            plain = re.sub(r"^(?=[0-9-])|[^A-Za-z0-9_-]", "_", name) if name.isascii() else ""
            if not _ACCEPTED_NAME.fullmatch(plain) or plain in names.values():
                plain = f"{plain[:55] or 'tool'}_{xxh32_hexdigest(name.encode(errors='replace'))}"
            names[name] = plain
    return names
