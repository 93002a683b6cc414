"""Finds the question and the answer in whatever a span took in and gave out."""

import re
from itertools import filterfalse
from typing import Any

from spanfold.mapping.content.json_values import to_text, without_escapes
from spanfold.mapping.content.media import json_without_media, without_media
from spanfold.mapping.content.messages import as_items, read_message, read_messages, unwrap_message
from spanfold.mapping.content.reprs import decode_repr
from spanfold.mapping.scalars import as_dict, as_label, dig, first_of

_QUESTION_KEYS = (
    "question", "query", "user_input", "user_message", "user_prompt", "input", "prompt", "task", "message",
    "text",
)  # fmt: skip
_ANSWER_KEYS = ("answer", "final_output", "output", "response", "result", "text")
_PLAIN_KEYS = {"role", "parts", "name", "finish_reason"}
_PLAIN_PART_KEYS = {"type", "content", "id", "name", "arguments"}
_CREWAI_TASK = re.compile(r"\s*Current Task: (.+?)\n\nThis is the expected criteria", re.DOTALL)
_PRINTED_MESSAGE = re.compile(r"additional_kwargs=\{")
_LANGCHAIN_ROLES = ("human", "ai", "system", "tool")
_Requests = list[tuple[str, str | None]]


def last_user_text(messages: Any) -> str | None:
    """Reads from the end, so that a long history costs nothing."""
    for item in filterfalse(is_plainly_no_question, reversed(as_items(messages))):
        if (plain := _plain_parts(item)) and plain[0] and item["role"] == "user":
            return plain[0]
        for message in reversed(read_message(item, "user")):
            if message.role == "user" and (message.content or message.media):
                return message.content
    return None


def without_template(question: str | None) -> str | None:
    """CrewAI puts its own words around a task, whichever tracer sees the call."""
    return found[1] if question and (found := _CREWAI_TASK.match(question)) else question


def last_part_asked(messages: Any) -> str | None:
    """For agents that put their own notes before the user's words, as parts of the same message."""
    part = dig(messages, -1, "parts", -1) if dig(messages, -1, "role") == "user" else None
    text = first_of(as_dict(part), "text", "content")
    return text if isinstance(text, str) else None


def is_plainly_no_question(item: Any) -> bool:
    return (
        type(item) is dict and item.get("role") in ("assistant", "tool") and type(item.get("parts")) is list
    )


def question_before(messages: Any) -> str | None:
    """If the messages end with a reply and a new question, gives the question that the reply was for."""
    items = as_items(messages)
    if len(items) < 3 or dig(items, -1, "role") in ("assistant", "tool"):
        return None
    last = read_messages(items[-2:], "user")
    is_a_new_turn = [each.role for each in last] == ["assistant", "user"] and not last[0].tool_calls
    return last_user_text(items[:-2]) if is_a_new_turn else None


def first_reply(messages: Any) -> tuple[str | None, _Requests]:
    """The text of a model's first choice, and the name and the id of each tool that it asks for."""
    items = as_items(messages)
    if len(items) == 1 and (plain := _plain_parts(items[0])):
        return plain
    replies = read_messages(items, "assistant")
    if not replies:
        return None, []
    return replies[0].content, [(call.name, call.id) for call in replies[0].tool_calls]


def question_in(value: Any) -> str | None:
    value = _with_printed_messages(value)
    if (messages := conversation_in(value)) is not None:
        return last_user_text(messages)
    return _text_under(value, _QUESTION_KEYS)


def answer_in(value: Any) -> str | None:
    value = _with_printed_messages(value)
    if (messages := conversation_in(value)) is not None:
        if messages and (plain := _plain_parts(messages[-1])) and messages[-1].get("role") == "assistant":
            return plain[0]
        last = read_message(messages[-1], "assistant") if messages else []
        return last[-1].content if last and last[-1].role == "assistant" else None
    return _text_under(value, _ANSWER_KEYS)


def raw_text(value: Any) -> str | None:
    """A structured value as text, unless it is a conversation, whose other turns would mislead."""
    if value is None or value in ("", {}, []) or conversation_in(value) is not None:
        return None
    return json_without_media(to_text(value))


def excerpt(text: str | None, limit: int) -> str | None:
    if not text:
        return None
    text = without_media(text).strip()
    if text[:1] in "{[" and "\\u" in text:
        # So that a search finds the letters.
        text = without_escapes(text[: limit * 12])
    return text[:limit] or None


def _plain_parts(item: Any) -> tuple[str | None, _Requests] | None:
    """A short cut for the commonest message: the conventions' shape, with only text and tool calls.

    It gives what `read_message` would at a quarter of the cost, or None for any other message.
    """
    if (
        type(item) is not dict
        or item.get("role") not in ("user", "assistant")
        or not item.keys() <= _PLAIN_KEYS
    ):
        return None
    if type(parts := item.get("parts")) is not list:
        return None
    texts, tools = [], []
    for part in parts:
        if type(part) is not dict or not part.keys() <= _PLAIN_PART_KEYS:
            return None
        if part.get("type") == "text" and type(text := part.get("content")) is str and text:
            texts.append(text)
        elif part.get("type") == "tool_call" and (name := as_label(part.get("name"))):
            tools.append((name, as_label(part.get("id"))))
        else:
            return None
    return "\n".join(texts) or None, tools


def conversation_in(value: Any) -> list[Any] | None:
    if isinstance(value, dict) and isinstance(value.get("messages"), list):
        messages: list[Any] = value["messages"]
        return messages
    items = as_items(value)
    return items if items and (_is_message(items[0]) or _is_message(items[-1])) else None


def _with_printed_messages(value: Any) -> Any:
    """A tracer that cannot write LangChain's messages as JSON prints each, or the whole state around them."""
    if type(value) is str:
        if not _PRINTED_MESSAGE.search(value):
            return value
        value = decode_repr(value)
    items = value.get("messages") if type(value) is dict and "messages" in value else value
    if not any(map(_is_printed, as_items(items)[-1:])):
        return value
    messages = [decode_repr(item) if _is_printed(item) else item for item in as_items(items)]
    return [
        {"role": _speaker_of(item)} | item if _is_printed(item) and type(item) is dict else item
        for item in messages
    ]


def _is_printed(item: Any) -> bool:
    if type(item) is dict:
        return "additional_kwargs" in item and "content" in item and not item.keys() & {"role", "type"}
    return type(item) is str and _PRINTED_MESSAGE.search(item) is not None


def _speaker_of(fields: dict[str, Any]) -> str:
    """A printed message may lack its class, but each class has fields of its own."""
    if "tool_call_id" in fields:
        return "tool"
    is_a_reply = fields.get("response_metadata") or fields.keys() & {"tool_calls", "usage_metadata"}
    return "assistant" if is_a_reply else "user"


def _is_message(item: Any) -> bool:
    if not isinstance(item, dict):
        return False
    if "role" not in item:
        item = unwrap_message(item)
    has_speaker = "role" in item or item.get("type") in _LANGCHAIN_ROLES
    return has_speaker and ("parts" in item or "content" in item or "tool_calls" in item)


def _text_under(value: Any, keys: tuple[str, ...]) -> str | None:
    if isinstance(value, dict):
        if isinstance(value.get("messages"), str):
            keys = ("messages",)
        value = next((value[key] for key in keys if isinstance(value.get(key), str)), None)
    # A printed dictionary is nobody's words, and `raw_text` keeps it for when the run has no others.
    return value if isinstance(value, str) and not value[:100].lstrip().startswith("{'") else None
