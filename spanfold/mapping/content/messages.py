"""Reads messages in the shapes of the conventions, OpenAI, Anthropic, Gemini, Bedrock, and the frameworks."""

import re
from typing import Any

from spanfold.mapping.content.json_values import decode_json, to_text
from spanfold.mapping.content.media import MEDIA_TYPES, read_media
from spanfold.mapping.scalars import as_dict, as_label, as_list, dig, first_of
from spanfold.model.message import Message, ToolRequest

_ROLES = {
    "system": "system", "developer": "developer",
    "user": "user", "human": "user",
    "assistant": "assistant", "model": "assistant", "ai": "assistant", "aimessagechunk": "assistant",
    "tool": "tool", "function": "tool",
}  # fmt: skip
_TEXT_TYPES = frozenset({"text", "input_text", "output_text", "summary_text", "refusal"})
_REASONING_TYPES = frozenset({"reasoning", "thinking", "reasoningContent"})
_CALL_TYPES = frozenset(
    {
        "tool_call", "tool-call", "tool_use", "toolUse", "function_call", "functionCall", "custom_tool_call",
        "toolRequest",
    }
)  # fmt: skip
_RESULT_TYPES = frozenset(
    {
        "tool_call_response", "tool-result", "tool_result", "toolResult", "function_response",
        "functionResponse", "function_call_output", "custom_tool_call_output", "toolResponse",
        "tool_call_result",
    }
)  # fmt: skip
_PART_TYPES = _TEXT_TYPES | _REASONING_TYPES | _CALL_TYPES | _RESULT_TYPES | MEDIA_TYPES
_CALL_ID_KEYS = ("call_id", "tool_call_id", "tool_use_id", "toolCallId", "toolUseId", "tool_id", "id", "ref")
_VERCEL_OUTPUT_TYPES = ("text", "json", "error-text", "error-json", "content")
_RESULT_KEYS = {"content", "isError", "is_error", "state", "status", "id", "metadata"}
_SAYS_FAILED = re.compile(r'"(?:is_?[eE]rror": ?true|stat(?:e|us)": ?"error")')


def read_messages(value: Any, default_role: str) -> list[Message]:
    """A conversation, from a list of messages or from a single one."""
    messages: list[Message] = []
    for item in as_items(value):
        for message in read_message(item, default_role):
            # The Responses API lists each function call of a turn as an item of its own.
            if (
                messages
                and messages[-1].role == message.role == "assistant"
                and _continues(messages[-1], message)
            ):
                _absorb(messages[-1], message)
            else:
                messages.append(message)
    return messages


def as_items(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]


def named_requests(value: Any) -> list[Any]:
    """Makes a reply's `tool_calls` from requests, from a list of names, or from names with commas between."""
    value = decode_json(value)
    items = [name.strip() for name in value.split(",")] if isinstance(value, str) else as_items(value)
    return [{"name": item} if isinstance(item, str) else item for item in items if item]


def read_message(item: Any, default_role: str) -> list[Message]:
    """One message as sent. Tool results that are packed in it become messages of their own."""
    if not isinstance(item, dict):
        if isinstance(item, list) and len(item) == 2 and isinstance(item[0], str) and item[0] in _ROLES:
            return read_message({"role": item[0], "content": item[1]}, default_role)
        return [] if item is None else [Message(default_role, to_text(item))]
    if "role" not in item:
        item = unwrap_message(item)
    content = item.get("parts")
    if content is None:
        content = item.get("content", item.get("blocks"))
    stated_role, item_type = item.get("role"), as_label(item.get("type"))
    if isinstance(content, dict) and "parts" in content:
        stated_role, content = content.get("role") or stated_role, content["parts"]
    if stated_role is None and item_type in _PART_TYPES:
        # A part that stands alone, as the items of the Responses API do.
        stated_role = "assistant" if item_type in _CALL_TYPES | _REASONING_TYPES else None
        content, item = [item], {}
    role = as_label(stated_role) or _ROLES.get((item_type or "").lower()) or default_role
    role = _ROLES.get(role) or _ROLES.get(role.lower()) or role

    if (
        role == "assistant"
        and "tool_call_id" in item
        and "arguments" in (asked := as_dict(decode_json(content)))
    ):
        # Some tracers write a request for a tool as the text of the message.
        content, item = None, {"tool_calls": [{"id": item["tool_call_id"]} | asked]}
    turn = _Turn(role, as_label(item.get("name")))
    if role == "tool" and not any(_part_type(part) in _PART_TYPES for part in as_list(content)):
        turn.add_text(None if content is None else to_text(content))
    else:
        for part in as_items(content):
            turn.add_part(part)
    turn.add_requests(item)
    messages = turn.finish()
    if role == "tool" and len(messages) == 1 and messages[0].tool_call_id is None:
        call_id = first_of(item, *_CALL_ID_KEYS) or dig(item, "additional_kwargs", "tool_call_id")
        messages[0].tool_call_id = as_label(call_id)
    return messages


def unwrap_message(item: dict[str, Any]) -> dict[str, Any]:
    """Look inside a choice, and inside LangChain's two serialised forms."""
    for wrapper in ("message", "kwargs", "data"):
        inner = item.get(wrapper)
        if isinstance(inner, dict) and (wrapper == "message" or "content" in inner):
            # LangChain.js gives the speaker only as the name of the class.
            speaker = as_label(dig(item, "id", -1)) if "type" not in inner else None
            return inner | {"type": speaker.removesuffix("Message").lower()} if speaker else inner
    return item


def tool_output(value: Any) -> Any:
    """A tool's result without the envelope that a framework put around it."""
    if isinstance(value, dict):
        if value.get("type") in _VERCEL_OUTPUT_TYPES and "value" in value:
            return value["value"]
        message = unwrap_message(value)
        if "tool_call_id" in message and (message.get("type") == "tool" or "lc" in value):
            value = message.get("content")
        elif value.keys() <= _RESULT_KEYS and not value.get("metadata") and _are_texts(value.get("content")):
            value = value["content"]
    if type(value) is list and len(value) == 1 and as_dict(value[0]).keys() == {"json"}:
        # Bedrock's block for a structured result.
        return value[0]["json"]
    return "\n".join(block["text"] for block in value) if _are_texts(value) else value


def failure_in(result: Any) -> str | None:
    """The message, if a result in MCP's shape or the like says that its tool failed."""
    if type(result) is str and result.startswith("{") and _SAYS_FAILED.search(result):
        result = decode_json(result)
    if type(fields := result) is not dict:
        return None
    has_failed = first_of(fields, "isError", "is_error") is True or "error" in map(
        fields.get, ("state", "status")
    )
    return tool_output(fields["content"]) if has_failed and _are_texts(fields.get("content")) else None


class _Turn:
    """Collects the parts of one message, keeping tool results in their place between the other parts."""

    __slots__ = ("_messages", "_name", "_open", "_role", "_texts")

    def __init__(self, role: str, name: str | None) -> None:
        self._role = role
        self._name = name
        self._messages: list[Message] = []
        self._open: Message | None = None
        self._texts: list[str] = []

    def add_text(self, text: str | None) -> None:
        if text:
            self._current()
            self._texts.append(text)

    def add_part(self, part: Any) -> None:
        if not isinstance(part, dict):
            self.add_text(None if part is None else to_text(part))
            return
        part_type = _part_type(part)
        if part_type in _REASONING_TYPES or (part_type == "text" and part.get("thought")):
            self._add_reasoning(part)
        elif part_type in _TEXT_TYPES:
            text = first_of(part, "content", "text", "refusal")
            self.add_text(None if text is None else to_text(text))
        elif part_type in _CALL_TYPES:
            self._current().tool_calls.append(_request(_fields(part_type, part)))
        elif part_type == "function" and dig(part, "function", "arguments") is not None:
            self._current().tool_calls.append(_request(part))
        elif part_type in _RESULT_TYPES:
            self._close()
            self._messages.append(_result(_fields(part_type, part)))
        elif part_type in MEDIA_TYPES:
            self._current().media.append(read_media(part_type, part))
        elif part:
            self._current().other_parts.append(part)

    def add_requests(self, item: dict[str, Any]) -> None:
        """OpenAI's shape lists tool calls beside the content. Some emitters repeat them there."""
        calls = item.get("tool_calls") or item.get("function_call")
        if calls and not (self._open and self._open.tool_calls):
            listed = map(decode_json, as_items(decode_json(calls)))
            requests = [_request(call) for call in listed if isinstance(call, dict)]
            self._current().tool_calls.extend(requests)

    def finish(self) -> list[Message]:
        if not self._messages:
            self._current()
        self._close()
        return self._messages

    def _add_reasoning(self, part: dict[str, Any]) -> None:
        text = first_of(part, "content", "text", "thinking", "reasoning", "summary", "reasoningContent")
        if text := dig(text, "reasoningText", "text") or as_dict(text).get("reasoning_text", text):
            message = self._current()
            message.reasoning = _join(message.reasoning, to_text(tool_output(text)))

    def _current(self) -> Message:
        if self._open is None:
            self._open = Message(self._role, name=self._name)
            self._messages.append(self._open)
        return self._open

    def _close(self) -> None:
        if self._open and self._texts:
            self._open.content = "\n".join(self._texts)
            self._texts = []
        self._open = None


def _part_type(part: Any) -> str:
    if not isinstance(part, dict):
        return ""
    if isinstance(stated := part.get("type") or part.get("block_type"), str):
        return stated
    # Gemini and Bedrock name a part by its one field that is set.
    return next((key for key, value in part.items() if value is not None and key in _PART_TYPES), "")


def _fields(part_type: str, part: dict[str, Any]) -> dict[str, Any]:
    return as_dict(part.get(part_type)) or part


def _request(call: dict[str, Any]) -> ToolRequest:
    function = as_dict(call.get("function")) or call
    return ToolRequest(
        as_label(first_of(call, *_CALL_ID_KEYS)),
        as_label(first_of(function, "name", "toolName", "tool_name")) or "unknown",
        decode_json(first_of(function, "arguments", "input", "args", "tool_kwargs")),
    )


def _result(part: dict[str, Any]) -> Message:
    # Haystack names the request under `origin`.
    asked = as_dict(part.get("origin")) or part
    message = Message(
        "tool",
        tool_call_id=as_label(first_of(asked, *_CALL_ID_KEYS)),
        name=as_label(first_of(asked, "name", "toolName", "tool_name")),
    )
    value = tool_output(first_of(part, "response", "result", "output", "content"))
    if isinstance(value, list) and any(map(_is_media_block, value)):
        message.media = [read_media(_part_type(block), block) for block in value if _is_media_block(block)]
        value = tool_output([block for block in value if not _is_media_block(block)]) or None
    message.content = None if value is None else to_text(value)
    return message


def _are_texts(blocks: Any) -> bool:
    return isinstance(blocks, list) and bool(blocks) and all(map(_is_text_block, blocks))


def _is_text_block(block: Any) -> bool:
    return (
        _part_type(block) in _TEXT_TYPES
        and isinstance(block.get("text"), str)
        and ("type" in block or len(block) == 1)
    )


def _is_media_block(block: Any) -> bool:
    """Stricter than for a message's parts: a tool's own data may well have a field called `image`."""
    part_type = _part_type(block)
    if part_type not in ("image", "image_url", "input_image", "document", "media"):
        return False
    media = read_media(part_type, block)
    return bool(media.data or (media.uri and "type" in block))


def _continues(earlier: Message, later: Message) -> bool:
    """Whether two assistant messages are items of one turn, and not two turns or two choices."""
    if later.content is None:
        return bool(later.tool_calls)
    return earlier.content is None and not earlier.tool_calls and not earlier.media


def _absorb(earlier: Message, later: Message) -> None:
    earlier.content = _join(earlier.content, later.content)
    earlier.reasoning = _join(earlier.reasoning, later.reasoning)
    earlier.tool_calls += later.tool_calls
    earlier.media += later.media
    earlier.other_parts += later.other_parts


def _join(earlier: str | None, later: str | None) -> str | None:
    return f"{earlier}\n{later}" if earlier and later else earlier or later
