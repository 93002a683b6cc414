"""Knows the lists of messages that had nothing to mask, since an agent's next call begins with the same."""

import re
from collections import deque

from cachetools import LRUCache
from xxhash import xxh3_128_intdigest

# A shorter list is quick to look through, and a longer one is found by this much of its start.
FROM_BYTES = 16_000
_MAX_STARTS = 500
# Runs may begin alike for longer than that.
_LISTS_A_START = 16
_NEXT_ITEM = re.compile(rb"\s*,(?=\s*\{)")


class CleanHistories:
    """It holds lengths and digests, and no text."""

    def __init__(self) -> None:
        self._lists: LRUCache[tuple[object, int], deque[tuple[int, int]]] = LRUCache(_MAX_STARTS)

    def add(self, place: object, messages: bytes) -> None:
        """Takes a JSON list of objects. What is clean in one `place` may not be in another."""
        end = messages.rfind(b"}") + 1
        alike = self._lists.setdefault(_start_of(place, messages), deque(maxlen=_LISTS_A_START))
        alike.appendleft((end, xxh3_128_intdigest(memoryview(messages)[:end])))

    def rest_of(self, place: object, messages: bytes) -> bytes:
        """The list without those first items that are known to be clean."""
        for end, digest in self._lists.get(_start_of(place, messages), ()):
            goes_on = _NEXT_ITEM.match(messages, end)
            if goes_on and xxh3_128_intdigest(memoryview(messages)[:end]) == digest:
                return b"[" + messages[goes_on.end() :]
        return messages


def _start_of(place: object, messages: bytes) -> tuple[object, int]:
    return place, xxh3_128_intdigest(messages[:FROM_BYTES])
