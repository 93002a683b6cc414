"""Where the refolder gets its facts: from the store, or on the embedded store mostly from memory.

Looking up a trace costs a read in every part of the table, which would make ingest slower as the store grows.
"""

import time
from collections import defaultdict, deque
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from threading import Lock
from typing import NamedTuple

import numpy as np
from xxhash import xxh3_64_intdigest

from spanfold.model.members import Member
from spanfold.model.record import RecordColumns, Stamp, StoredFacts, TraceKey
from spanfold.storage.engine.database import Database
from spanfold.storage.records.table import RecordStore

_MAX_BYTES = 96 * 2**20
_MAX_SECONDS = 60
# What Python's objects add to a record's facts.
_OVERHEAD_BYTES = 250
# 32 MB. Of new traces, 4% are taken for old ones when the store has 10 million, and 31% at 100 million.
_FILTER_BITS = 2**28

Batches = Sequence[tuple[str, RecordColumns]]


class WrittenFacts(RecordStore):
    """It reads everything from the store, as it must where other servers write too."""

    def __init__(self, database: Database) -> None:
        super().__init__(database, for_writer=True)

    def note(self, batches: Batches, stamp: Stamp) -> Collection[TraceKey]:
        """Call after each insert that has succeeded. Returns the traces that it has changed."""
        return keys_in(batches)

    def note_members(self, keys: Iterable[TraceKey]) -> None:
        """Call before members of these ids are stored."""

    def forget(self, keys: Iterable[TraceKey] | None = None) -> None:
        """Call after changing these traces, or any, by another way than an insert that has succeeded."""

    def may_exist(self, keys: Iterable[TraceKey]) -> list[TraceKey]:
        """Leaves out some of those of which no record has ever been stored."""
        return list(keys)


class _Insert(NamedTuple):
    at: float
    size: int
    keys: list[TraceKey]


class _Filter:
    """A Bloom filter of trace ids, with one hash."""

    def __init__(self) -> None:
        self._bits = np.zeros(_FILTER_BITS // 8, np.uint8)
        self._bytes = memoryview(self._bits.data)

    def add(self, key: TraceKey) -> None:
        bit = xxh3_64_intdigest(key.trace_id) % _FILTER_BITS
        self._bytes[bit >> 3] |= 1 << (bit & 7)

    def add_hashes(self, hashes: bytes) -> None:
        """Takes the XXH3 hashes of trace ids, as 64-bit little-endian numbers."""
        bits = np.frombuffer(hashes, "<u8") % _FILTER_BITS
        np.bitwise_or.at(self._bits, bits >> 3, (1 << (bits & 7)).astype(np.uint8))

    def __contains__(self, key: TraceKey) -> bool:
        bit = xxh3_64_intdigest(key.trace_id) % _FILTER_BITS
        return bool(self._bytes[bit >> 3] >> (bit & 7) & 1)


class RecentFacts(WrittenFacts):
    """It keeps the facts of the latest inserts, which is sound only for the store's one writer.

    Any of them can be lost at any time, since the fold then reads the same facts from the disk.
    """

    def __init__(self, database: Database) -> None:
        super().__init__(database)
        self._facts: dict[TraceKey, list[StoredFacts]] = {}
        self._inserts: deque[_Insert] = deque()
        self._size = 0
        self._only_on_disk, self._with_members = _Filter(), _Filter()
        self._knows_the_store = False
        self._lock = Lock()

    def learn_the_store(self, pause: Callable[[float], None]) -> None:
        """A job. Until it has run, every trace is read from the disk to be folded."""
        for table, known in (("records", self._only_on_disk), ("run_members", self._with_members)):
            for hashes in self.trace_id_hashes(table):
                pause(0)
                with self._lock:
                    known.add_hashes(hashes)
        self._knows_the_store = True

    def note(self, batches: Batches, stamp: Stamp) -> Collection[TraceKey]:
        keys: list[TraceKey] = []
        size = 0
        with self._lock:
            for workspace, records in batches:
                by_id = defaultdict(list)
                for trace_id, record_id, facts in zip(
                    records.trace_id, records.record_id, records.facts, strict=True
                ):
                    by_id[trace_id].append((record_id, *stamp, facts))
                for trace_id, stored in by_id.items():
                    keys.append(key := TraceKey(workspace, trace_id))
                    self._facts.setdefault(key, []).extend(stored)
                size += sum(map(len, records.facts)) + _OVERHEAD_BYTES * len(records.facts)
            self._inserts.append(_Insert(time.monotonic(), size, keys))
            self._size += size
        self.trim()
        return keys

    def trim(self) -> None:
        too_old = time.monotonic() - _MAX_SECONDS
        with self._lock:
            while self._inserts and (self._size > _MAX_BYTES or self._inserts[0].at < too_old):
                oldest = self._inserts.popleft()
                self._size -= oldest.size
                self._forget(oldest.keys)

    def note_members(self, keys: Iterable[TraceKey]) -> None:
        with self._lock:
            for key in keys:
                self._with_members.add(key)

    def forget(self, keys: Iterable[TraceKey] | None = None) -> None:
        with self._lock:
            self._forget(list(self._facts) if keys is None else keys)

    def may_exist(self, keys: Iterable[TraceKey]) -> list[TraceKey]:
        with self._lock:
            return [key for key in keys if key in self._facts or not self._is_all_here(key)]

    def facts_of(self, keys: Collection[TraceKey]) -> dict[TraceKey, list[StoredFacts]]:
        here, others = self._from_memory(keys)
        return here | super().facts_of(others)

    def some_facts_of(self, wanted: Mapping[TraceKey, Collection[int]]) -> dict[TraceKey, list[StoredFacts]]:
        here, others = self._from_memory(wanted)
        return here | super().some_facts_of({key: wanted[key] for key in others})

    def members_of(self, keys: Collection[TraceKey]) -> dict[TraceKey, list[Member]]:
        return super().members_of(
            [key for key in keys if not self._knows_the_store or key in self._with_members]
        )

    def _from_memory(
        self, keys: Iterable[TraceKey]
    ) -> tuple[dict[TraceKey, list[StoredFacts]], list[TraceKey]]:
        """The traces that are all here, and the keys of the others."""
        here, others = {}, []
        with self._lock:
            for key in keys:
                if not self._is_all_here(key):
                    others.append(key)
                elif stored := self._facts.get(key):
                    here[key] = stored.copy()
        return here, others

    def _is_all_here(self, key: TraceKey) -> bool:
        return self._knows_the_store and key not in self._only_on_disk

    def _forget(self, keys: Iterable[TraceKey]) -> None:
        for key in keys:
            self._facts.pop(key, None)
            self._only_on_disk.add(key)


def keys_in(batches: Batches) -> set[TraceKey]:
    return {
        TraceKey(workspace, trace_id) for workspace, records in batches for trace_id in set(records.trace_id)
    }
