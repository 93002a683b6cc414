"""Pydantic AI's own messages, as a tracer that wraps its models writes them."""

from typing import Any

from spanfold.mapping.scalars import as_dict, as_label, as_list, dig

_ROLES = {"system-prompt": "system", "tool-return": "tool"}
_TYPES = {"thinking": "reasoning", "tool-call": "tool_call"}


def is_pydantic_ais(message: Any) -> bool:
    return dig(message, "parts", 0, "part_kind") is not None


def as_messages(turns: list[Any]) -> list[dict[str, Any]]:
    """A request's parts are messages, and a response's are the parts of one."""
    messages: list[dict[str, Any]] = []
    for turn in turns:
        parts = [as_dict(part) for part in as_list(dig(turn, "parts"))]
        if dig(turn, "kind") == "response":
            typed = [part | {"type": _TYPES.get(_kind_of(part), _kind_of(part))} for part in parts]
            messages.append({"role": "assistant", "parts": typed})
        else:
            messages += map(_as_message, parts)
    return messages


def _as_message(part: dict[str, Any]) -> dict[str, Any]:
    # A prompt to try again stands for a tool's result if it names the tool.
    role = "tool" if part.get("tool_name") else _ROLES.get(_kind_of(part), "user")
    return {
        "role": role,
        "content": part.get("content"),
        "name": part.get("tool_name"),
        "tool_call_id": part.get("tool_call_id"),
    }


def _kind_of(part: dict[str, Any]) -> str:
    return as_label(part.get("part_kind")) or ""
