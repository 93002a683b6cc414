"""Turns records into rows, leaving out the chunks and the texts that their trace has stored already."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import filterfalse
from typing import Any

from cachetools import LRUCache

from spanfold.model.chunking import CHUNK_FROM_BYTES, CUT, cut
from spanfold.model.record import RecordColumns, Stamp
from spanfold.storage.engine.write_ahead import Entry, Rows

# In a trace that has chunks, a tool's result goes with them too, beside the history that will repeat it.
_JOIN_CHUNKS_FROM_BYTES = 512
_MAX_REMEMBERED_CHUNKS = 500_000
_MAX_SHORT_TRACES = 20_000

_KEY = {"workspace": "LowCardinality(String)", "trace_id": "FixedString(16)"}
# The column `shelf` holds a record's `conversation`.
_PLACE = _KEY | {"received_at": "DateTime64(6, 'UTC')", "shelf": "UInt32"}
_CHUNKS = _PLACE | {"id": "UInt64", "epoch": "UInt32", "data": "String"}
_TEXTS = _PLACE | {"record_id": "UInt64", "revision": "UInt16", "text": "String"}
_RECORDS = _PLACE | {
    "record_id": "UInt64",
    "writer": "UInt32",
    "revision": "UInt16",
    "is_log": "Bool",
    "facts": "String",
    "origin": "LowCardinality(String)",
    "payload": "String",
    "chunked_size": "UInt32",
    "chunk_ids": "Array(UInt64)",
}

_Key = tuple[str, bytes]
Stamped = tuple[str, RecordColumns, Stamp]
"""A workspace, some of its records and their stamp."""


@dataclass(slots=True)
class Stored:
    """What one trace has on disk."""

    conversation: int
    texts: set[int] = field(default_factory=set)
    chunks: set[int] = field(default_factory=set)


class Repeats:
    """Forgetting costs only disk. Long traces are kept apart, so that a flood of short ones evicts none."""

    def __init__(self, long: Mapping[_Key, Stored] | None = None) -> None:
        self._long: LRUCache[_Key, Stored] = LRUCache(_MAX_REMEMBERED_CHUNKS, _weight)
        self._long.update(long or {})
        self._short: dict[_Key, Stored] = {}
        self._older: dict[_Key, Stored] = {}

    def rows(self, batches: Sequence[Stamped], epoch: int) -> Entry:
        """The rows count as stored from now on, so use another `Repeats` if storing them fails."""
        records: list[tuple[Any, ...]] = []
        chunks: list[tuple[Any, ...]] = []
        texts: list[tuple[Any, ...]] = []
        traces: dict[_Key, Stored] = {}
        for workspace, columns, (writer, at, revision) in batches:
            for trace_id, record_id, is_log, facts, origin, payload, said, conversation, cuts in zip(
                *columns, strict=True
            ):
                if not (stored := traces.get(key := (workspace, trace_id))):
                    stored = traces[key] = self._of(key, conversation)
                if said and (new := [*filterfalse(stored.texts.__contains__, said)]):
                    stored.texts.update(new)
                    # No text holds the separator, so a match cannot run from one into the next.
                    text = b"\0".join(map(said.__getitem__, new))
                    texts.append((workspace, trace_id, at, stored.conversation, record_id, revision, text))
                if len(payload) < (_JOIN_CHUNKS_FROM_BYTES if stored.chunks else CHUNK_FROM_BYTES):
                    body: tuple[Any, ...] = payload, 0, ()
                    conversation = 0
                else:
                    body, conversation = (b"", len(payload), ids := []), stored.conversation
                    for chunk_id, start, end in CUT.iter_unpack(cuts or cut(payload)):
                        ids.append(chunk_id)
                        if chunk_id not in stored.chunks:
                            stored.chunks.add(chunk_id)
                            chunks.append(
                                (workspace, trace_id, at, conversation, chunk_id, epoch, payload[start:end])
                            )
                records.append(
                    (
                        workspace,
                        trace_id,
                        at,
                        conversation,
                        record_id,
                        writer,
                        revision,
                        is_log,
                        facts,
                        origin,
                        *body,
                    )
                )
        self._remember(traces)
        tables = (("chunks", _CHUNKS, chunks), ("texts", _TEXTS, texts), ("records", _RECORDS, records))
        return Entry(
            [
                Rows(name, types, [*map(list, zip(*rows, strict=True))])
                for name, types, rows in tables
                if rows
            ],
            list(traces),
            min((stamp.received_us for _, _, stamp in batches), default=0),
        )

    def _of(self, key: _Key, conversation: int) -> Stored:
        if key in self._long:
            return self._long[key]
        return (
            self._short.get(key)
            or self._older.get(key)
            or Stored(conversation or int.from_bytes(key[1][-4:]))
        )

    def _remember(self, traces: dict[_Key, Stored]) -> None:
        if len(self._short) > _MAX_SHORT_TRACES:
            self._short, self._older = {}, self._short
        for key, stored in traces.items():
            if stored.chunks:
                self._short.pop(key, None)
                self._older.pop(key, None)
                self._long[key] = stored
            elif stored.texts:
                self._short[key] = stored


def needs_chunks(batches: Iterable[Stamped]) -> bool:
    return any(max(map(len, records.payload), default=0) >= CHUNK_FROM_BYTES for _, records, _ in batches)


def _weight(stored: Stored) -> int:
    # An LRUCache refuses an item that is larger than itself.
    return min(len(stored.chunks) + len(stored.texts) + 8, _MAX_REMEMBERED_CHUNKS)
