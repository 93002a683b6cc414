"""What the refolder remembers, so that it seldom has to read the store.

Looking up a trace costs a read in every part of the table, which would make ingest slower as the store grows.
All of this can be lost at any time: the fold then reads the same facts from disk.
"""

import time
from collections import deque
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from xxhash import xxh3_64_intdigest

from spanfold.model.record import StoredFacts, TraceKey

_MAX_BYTES = 96 * 2**20
_MAX_SECONDS = 60
# What Python's objects add to a record's facts.
_OVERHEAD_BYTES = 250
# 32 MB. Of new traces, 4% are taken for old ones when the store has 10 million, and 31% at 100 million.
_FILTER_BITS = 2**28


class _Insert(NamedTuple):
    at: float
    size: int
    keys: list[TraceKey]


class RecentFacts:
    """The facts of the latest inserts, and a Bloom filter of every trace that has facts elsewhere.

    Sound only while this process is the store's one writer, so it is not used with a ClickHouse server.
    Not safe for threads.
    """

    def __init__(self) -> None:
        self._facts: dict[TraceKey, list[StoredFacts]] = {}
        self._inserts: deque[_Insert] = deque()
        self._size = 0
        self._bits = np.zeros(_FILTER_BITS // 8, np.uint8)
        self._bytes = memoryview(self._bits.data)
        self.knows_the_store = False
        """Set once `add_stored` has been given every trace on disk."""

    def add(self, by_trace: dict[TraceKey, list[StoredFacts]], facts_bytes: int) -> None:
        for key, stored in by_trace.items():
            self._facts.setdefault(key, []).extend(stored)
        size = facts_bytes + _OVERHEAD_BYTES * sum(map(len, by_trace.values()))
        self._inserts.append(_Insert(time.monotonic(), size, list(by_trace)))
        self._size += size
        self.trim()

    def trim(self) -> None:
        too_old = time.monotonic() - _MAX_SECONDS
        while self._inserts and (self._size > _MAX_BYTES or self._inserts[0].at < too_old):
            oldest = self._inserts.popleft()
            self._size -= oldest.size
            self.forget(oldest.keys)

    def forget(self, keys: Iterable[TraceKey]) -> None:
        """From now on these traces are read from the store."""
        for key in keys:
            self._facts.pop(key, None)
            bit = xxh3_64_intdigest(key.trace_id) % _FILTER_BITS
            self._bytes[bit >> 3] |= 1 << (bit & 7)

    def forget_all(self) -> None:
        self.forget(list(self._facts))

    def add_stored(self, hashes: bytes) -> None:
        """Takes the XXH3 hashes of trace ids, as 64-bit little-endian numbers."""
        bits = np.frombuffer(hashes, "<u8") % _FILTER_BITS
        np.bitwise_or.at(self._bits, bits >> 3, (1 << (bits & 7)).astype(np.uint8))

    def whole_trace(self, key: TraceKey) -> list[StoredFacts] | None:
        """All the trace's facts, or None if the store may have more."""
        return None if self._may_be_elsewhere(key) else self._facts.get(key, []).copy() or None

    def may_exist(self, key: TraceKey) -> bool:
        return key in self._facts or self._may_be_elsewhere(key)

    def _may_be_elsewhere(self, key: TraceKey) -> bool:
        bit = xxh3_64_intdigest(key.trace_id) % _FILTER_BITS
        return not self.knows_the_store or bool(self._bytes[bit >> 3] >> (bit & 7) & 1)
