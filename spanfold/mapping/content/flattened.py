"""Rebuilds nested values from attributes such as `llm.input_messages.0.message.role`."""

from typing import Any

from spanfold.mapping.content.json_values import decode_json
from spanfold.mapping.scalars import as_dict, as_list, dig
from spanfold.otlp.values import Attributes

_MAX_DEPTH = 12


def unflatten(attributes: Attributes, prefix: str) -> list[Any]:
    """The list under `prefix`, in index order. Missing indexes are closed up."""
    tree: dict[str, Any] = {}
    skip = len(prefix)
    for key, value in attributes.items():
        if key.startswith(prefix):
            *path, leaf = key[skip:].split(".", _MAX_DEPTH)
            node = tree
            for step in path:
                child = node.get(step)
                if type(child) is not _Branch:
                    child = node[step] = _Branch()
                node = child
            node.setdefault(leaf, value)
    return _items(tree)


class _Branch(dict[str, Any]):
    """Tells the levels made here from an attribute whose own value is a map."""


def _items(node: dict[str, Any]) -> list[Any]:
    indexes = sorted((key for key in node if key.isdecimal()), key=lambda key: (len(key), key))
    return [_settle(node[index]) for index in indexes]


def _settle(node: Any) -> Any:
    if type(node) is not _Branch:
        return node
    if next(iter(node)).isdecimal():
        return _items(node)
    return {key: _settle(value) for key, value in node.items()}


def flattened_messages(attributes: Attributes, prefix: str) -> list[Any]:
    """As OpenInference writes them."""
    return [
        _results(item) or _message(as_dict(dig(item, "message"))) for item in unflatten(attributes, prefix)
    ]


def _results(item: Any) -> dict[str, Any] | None:
    """AutoGen's results of one turn stand beside an empty message."""
    results = [
        as_dict(decode_json(each)) | {"type": "tool_result"} for each in as_list(dig(item, "function"))
    ]
    return {"role": "tool", "content": results} if results else None


def _message(message: dict[str, Any]) -> dict[str, Any]:
    # Text may be in both `content` and `contents`, and tool calls in both `tool_calls` and `contents`.
    parts = [dig(item, "message_content") for item in as_list(message.get("contents"))]
    parts = [part for part in parts if part and dig(part, "type") != "tool_use"]
    if not any(dig(part, "text") and dig(part, "type") != "reasoning" for part in parts):
        parts.append(message.get("content"))
    calls = [dig(item, "tool_call") for item in as_list(message.get("tool_calls") or message.get("contents"))]
    if name := message.get("function_call_name"):
        calls.append({"name": name, "arguments": message.get("function_call_arguments_json")})
    return {
        **message,
        "content": parts[0] if len(parts) == 1 and not as_dict(parts[0]) else parts,
        "tool_calls": [call for call in calls if call],
    }
