"""Reads the `chunks` table, which has each piece of a trace's large records once."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from clickhouse_connect.driver import Client

from spanfold.model.record import TraceKey
from spanfold.storage.records.queries import in_slices, read_columns

logger = logging.getLogger(__name__)

_MAX_HELD_BYTES = 32 * 2**20
_FETCH = """
SELECT trace_id, id, data FROM chunks
PREWHERE workspace = {workspace:String} AND shelf IN {conversations:Array(UInt32)}
    AND trace_id IN (SELECT toFixedString(unhex(arrayJoin({traces:Array(String)})), 16))
    AND id IN {ids:Array(UInt64)}
LIMIT 1 BY trace_id, id
"""


class Chunked(NamedTuple):
    """Where a record's bytes are."""

    key: TraceKey
    conversation: int
    ids: Sequence[int]


class Assembler:
    """Puts records together again. It keeps their chunks for the next ones, which will need most of them."""

    def __init__(self) -> None:
        self._held: dict[TraceKey, dict[int, bytes]] = defaultdict(dict)
        self._size = 0

    def payloads(self, client: Client, records: Sequence[Chunked]) -> list[bytes]:
        """A payload is empty if it lacks a chunk, after damage or after a purge since its row was read."""
        if self._size > _MAX_HELD_BYTES:
            self._held.clear()
            self._size = 0
        missing: dict[tuple[TraceKey, int], set[int]] = defaultdict(set)
        for key, conversation, ids in records:
            missing[key, conversation] |= set(ids).difference(self._held[key])
        for workspace in {key.workspace for key, _ in missing}:
            own = {place: ids for place, ids in missing.items() if place[0].workspace == workspace}
            wanted = [
                (key.trace_id, conversation, each) for (key, conversation), ids in own.items() for each in ids
            ]
            for some in in_slices(wanted):
                self._fetch(client, workspace, some)
        return [self._joined(record) for record in records]

    def _fetch(self, client: Client, workspace: str, wanted: Iterable[tuple[bytes, int, int]]) -> None:
        traces, conversations, ids = (list(set(column)) for column in zip(*wanted, strict=True))
        values = {
            "workspace": workspace,
            "traces": [trace_id.hex() for trace_id in traces],
            "conversations": conversations,
            "ids": ids,
        }
        for trace_id, chunk_id, data in zip(*read_columns(client, _FETCH, values), strict=True):
            self._held[TraceKey(workspace, trace_id)][chunk_id] = data
            self._size += len(data)

    def _joined(self, record: Chunked) -> bytes:
        try:
            return b"".join(map(self._held[record.key].__getitem__, record.ids))
        except KeyError:
            logger.error("part of a record of trace %s is gone from the store", record.key.trace_id.hex())
            return b""
