"""What the providers' formats share."""

from collections.abc import Callable
from itertools import groupby
from typing import Any

from spanfold.mapping.content.messages import read_message
from spanfold.model.message import Message

Json = dict[str, Any]
Request = tuple[str, dict[str, str], Json]
"""The path, the headers and the body."""

JSON_HEADERS = {"content-type": "application/json"}
_INSTRUCTING = ("system", "developer")


def stated(**fields: Any) -> Json:
    return {name: value for name, value in fields.items() if value not in (None, [], "", {})}


def models_message(item: Any) -> Message:
    """Empty if the model said nothing."""
    return next(iter(read_message(item, "assistant")), Message("assistant"))


def instructions(messages: list[Message]) -> str:
    return "\n\n".join(each.content for each in messages if each.role in _INSTRUCTING and each.content)


def turns(messages: list[Message], parts: Callable[[Message], list[Json]]) -> list[tuple[bool, list[Json]]]:
    """Whether each turn is the model's, and its parts. The results of parallel calls must share a turn."""
    spoken = (message for message in messages if message.role not in _INSTRUCTING)
    return [
        (is_models, [part for message in turn for part in parts(message)])
        for is_models, turn in groupby(spoken, lambda message: message.role == "assistant")
    ]
