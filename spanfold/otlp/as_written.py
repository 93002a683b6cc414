"""JSON that keeps what parsing usually loses: how a number was spelled, and a key that comes twice."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Self

from pydantic_core import to_json

IS_KEPT: ContextVar[bool] = ContextVar("as written", default=False)


class _Number(float):
    spelling: str

    def __new__(cls, spelling: str) -> Self:
        number = super().__new__(cls, spelling)
        number.spelling = spelling
        return number


class _Repeating(dict[str, Any]):
    pairs: list[tuple[str, Any]]


@contextmanager
def kept_as_written() -> Iterator[None]:
    """For showing content to a person. Within it, parsing and writing JSON are several times slower."""
    token = IS_KEPT.set(True)
    try:
        yield
    finally:
        IS_KEPT.reset(token)


def shadowed(text: str) -> str:
    """A JSON list of the keys and values that parsing this valid JSON loses, because the key comes again."""
    lost: list[dict[str, Any]] = []

    def as_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(fields := dict(pairs)) < len(pairs):
            lost.extend({key: value} for key, value in pairs if value is not fields[key])
        return fields

    # A number's digits are of no interest, and Python refuses very long ones.
    json.loads(text, object_pairs_hook=as_object, parse_int=str)
    return json.dumps(lost) if lost else "[]"


def parse_as_written(text: str | bytes) -> Any:
    return json.loads(text, parse_float=_Number, object_pairs_hook=_object)


def write_as_written(value: Any, indent: str | None = None) -> str:
    """With an `indent`, which may be empty, each item gets a line."""
    if isinstance(value, _Number):
        return value.spelling
    if not value or not isinstance(value, dict | list):
        return (
            json.dumps(value, ensure_ascii=False)
            if isinstance(value, str)
            else to_json(value, bytes_mode="base64").decode()
        )
    inner, colon = (None, ":") if indent is None else (indent + "  ", ": ")
    if isinstance(value, dict):
        pairs = value.pairs if isinstance(value, _Repeating) else value.items()
        items = [f"{write_as_written(str(key))}{colon}{write_as_written(each, inner)}" for key, each in pairs]
    else:
        items = [write_as_written(each, inner) for each in value]
    opening, closing = ("{", "}") if isinstance(value, dict) else ("[", "]")
    if inner is None:
        return f"{opening}{','.join(items)}{closing}"
    return opening + ",".join(f"\n{inner}{item}" for item in items) + f"\n{indent}{closing}"


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(plain := dict(pairs)) == len(pairs):
        return plain
    repeating = _Repeating(plain)
    repeating.pairs = pairs
    return repeating
