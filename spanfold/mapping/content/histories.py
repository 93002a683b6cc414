"""An agent sends its whole history with each call. This finds the part that has been read before."""

import re
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import filterfalse
from typing import Any, Generic, NamedTuple, TypeVar

from cachetools import LRUCache
from xxhash import xxh3_128_digest

from spanfold.mapping.content.gist import is_plainly_no_question
from spanfold.mapping.content.json_values import stays_text
from spanfold.otlp.json_text import parse_json

_Known = TypeVar("_Known")

# A shorter list is quick to read, and a longer one is found by this much of its start.
FROM_BYTES = 16_000
# Runs may begin alike for longer than that.
_LISTS_A_START = 16
_MAX_PARSED_BYTES = 16 * 2**20
_NEXT_ITEM = re.compile(rb"\s*,(?=\s*\{)")
_END = re.compile(rb"\}\s*\]\s*\Z")


class _Entry(NamedTuple, Generic[_Known]):
    end: int
    digest: bytes
    known: _Known


class Histories(Generic[_Known]):
    """What is known of some JSON lists of objects. Not safe for threads."""

    def __init__(self, max_bytes: int) -> None:
        """The limit is on the sum of the lists' lengths. Their text is not held."""
        self._by_start: LRUCache[tuple[object, bytes], list[_Entry[_Known]]] = LRUCache(
            max_bytes, lambda entries: sum(entry.end for entry in entries)
        )

    def take(self, messages: bytes, place: object = None) -> tuple[_Known | None, bytes]:
        """Takes out what is known of the list's first items. Also returns the list of the others."""
        entries = self._by_start.get(_start_of(messages, place), [])
        for entry in entries:
            goes_on = _NEXT_ITEM.match(messages, entry.end)
            if goes_on and xxh3_128_digest(memoryview(messages)[: entry.end]) == entry.digest:
                entries.remove(entry)
                return entry.known, b"[" + messages[goes_on.end() :]
        return None, messages

    def put(self, messages: bytes, known: _Known, place: object = None) -> None:
        """`messages` is valid JSON. What holds of it in one `place` says nothing of another."""
        if _END.match(messages, end := messages.rfind(b"}")):
            entry = _Entry(end + 1, xxh3_128_digest(memoryview(messages)[: end + 1]), known)
            start = _start_of(messages, place)
            # The cache refuses what is larger than itself.
            with suppress(ValueError):
                self._by_start[start] = [entry, *self._by_start.pop(start, [])[: _LISTS_A_START - 1]]


@dataclass(slots=True)
class History:
    """It grows with its run, so nothing may change its messages or keep them past the next record."""

    messages: list[Any] = field(default_factory=list)
    possible_questions: list[Any] = field(default_factory=list)
    """The messages that are not plainly an assistant's or a tool's."""
    searched: int = 0
    """How many of the messages are in `texts` and `questions`."""
    texts: dict[int, bytes] = field(default_factory=dict)
    questions: list[str] = field(default_factory=list)


class ParsedHistories:
    def __init__(self) -> None:
        self._known: Histories[History] = Histories(_MAX_PARSED_BYTES)

    def parse(self, value: Any) -> History | None:
        """None for all but a long list in whole JSON."""
        if type(value) is not str or len(value) <= FROM_BYTES or value[0] != "[":
            return None
        try:
            history, rest = self._known.take(whole := value.encode())
            history = history or History()
            if stays_text(rest):
                return None
            new = parse_json(rest)
        except ValueError:
            return None
        history.messages += new
        history.possible_questions += filterfalse(is_plainly_no_question, new)
        self._known.put(whole, history)
        return history


def _start_of(messages: bytes, place: object) -> tuple[object, bytes]:
    return place, xxh3_128_digest(memoryview(messages)[:FROM_BYTES])
