"""Makes a recorded conversation one that a provider takes."""

from dataclasses import replace

from spanfold.display.turns import turns
from spanfold.model.message import Message, ToolDefinition


def completed_history(
    recorded: list[Message], offered: list[ToolDefinition]
) -> tuple[list[Message], list[ToolDefinition]]:
    """Providers want an id on each tool call, its result straight after it, and each tool's definition."""
    messages: list[Message] = []
    tools = {tool.name: tool for tool in offered}
    for number, (message, exchanges) in enumerate(turns(recorded)):
        # A call whose result was taken out goes with it. The results take the order of their calls.
        answered = [
            (f"call_{number}_{place}", each.request, each.result)
            for place, each in enumerate(exchanges)
            if each.result
        ]
        role = message.role if message.role in ("system", "developer", "assistant") else "user"
        calls = [replace(request, id=call_id) for call_id, request, _ in answered]
        images = [each for each in message.media if each.is_inline_image]
        if message.content or calls or images:
            messages.append(Message(role, message.content, calls, media=images))
        for call_id, request, result in answered:
            tools.setdefault(request.name, ToolDefinition(request.name, "", {}))
            images = [each for each in result.media if each.is_inline_image]
            messages.append(
                Message("tool", result.content, tool_call_id=call_id, name=request.name, media=images)
            )
    whole = [
        tool._replace(parameters=tool.parameters or {"type": "object", "properties": {}})
        for tool in tools.values()
    ]
    return messages, whole
