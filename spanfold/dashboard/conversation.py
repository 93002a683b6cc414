"""Which values are shown as a conversation or as documents, and which part of a conversation is new."""

from typing import Any

from spanfold.display.turns import Turn, turns
from spanfold.mapping.content.gist import conversation_in
from spanfold.mapping.content.messages import read_messages
from spanfold.mapping.scalars import as_dict, as_list
from spanfold.model.message import Message

_MOST_UNFOLDED = 3


def as_conversation(value: Any) -> list[Message]:
    """A span's input or output, if it is messages and nothing else."""
    has_more = isinstance(value, dict) and "messages" in value and len(value) > 1
    items = [] if has_more else conversation_in(value) or []
    return read_messages(items, "user") if all(conversation_in([item]) for item in items) else []


def as_documents(value: Any) -> list[dict[str, Any]]:
    """A retrieval's output, if it is what `read_documents` gives."""
    items = [as_dict(item) for item in as_list(value)]
    return items if all(item.keys() == {"id", "content", "score", "metadata"} for item in items) else []


def earlier_and_new(messages: list[Message]) -> tuple[list[Turn], list[Turn]]:
    """What is new since the call before begins with that call's answer, which has its tools' results."""
    every = turns(messages)
    last_answer = max(
        (place for place, turn in enumerate(every) if turn.message.role == "assistant"), default=0
    )
    cut = last_answer if len(every) > _MOST_UNFOLDED else 0
    return every[:cut], every[cut:]
