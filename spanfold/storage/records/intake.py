"""The one way into `records`, `chunks` and `texts`, and the sweep that removes unused chunks.

A record may rely on chunks that were stored earlier, and a sweep may be about to remove those. So a sweep
begins a new epoch, and removes only chunks of earlier ones. In a new epoch every chunk is stored afresh.
"""

from collections.abc import Collection, Sequence
from itertools import groupby
from operator import itemgetter
from threading import Lock

from spanfold.model.record import RecordColumns, StoredRecord, TraceKey
from spanfold.storage.engine.checkpoints import Checkpoints
from spanfold.storage.engine.database import Database
from spanfold.storage.engine.removal import Removal
from spanfold.storage.records.queries import MANY_TRACES, in_groups, read_columns
from spanfold.storage.records.repeats import Repeats, Stamped, Stored, needs_chunks

_TASK = "chunks"
_OF_NO_RECORD = (
    "(workspace, trace_id) NOT IN (SELECT workspace, trace_id FROM records WHERE chunked_size > 0)"
)
_UNUSED = (
    f"{MANY_TRACES} AND (trace_id, id) NOT IN "
    f"(SELECT trace_id, arrayJoin(chunk_ids) FROM records WHERE {MANY_TRACES})"
)


class Intake:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._checkpoints = Checkpoints(database)
        self._repeats, self._epoch = Repeats(), self._saved_epoch()
        self._lock = Lock()

    def insert(self, batches: Sequence[Stamped]) -> None:
        """Returns once all are on disk. If it raises, some may be."""
        with self._lock:
            try:
                self._insert(batches)
            except BaseException:
                self._repeats = Repeats()
                raise

    def insert_again(self, stored: Sequence[StoredRecord], repeats: Repeats) -> None:
        """Stores each record under its own stamp. Takes what `stored_chunks` gave for their traces."""
        batches = [
            (workspace, RecordColumns.of([each.record for each in alike]), stamp)
            for (stamp, workspace), alike in groupby(stored, itemgetter(1, 2))
        ]
        with self._lock:
            while True:
                self._database.store(repeats.rows(batches, self._epoch))
                if not self._follow_the_epoch():
                    return
                repeats = Repeats()

    def stored_chunks(self, keys: Collection[TraceKey]) -> Repeats:
        """The chunks that the traces' records use, which no sweep takes while those records stay."""
        known = {}
        query = (
            "SELECT trace_id, shelf, groupUniqArrayArray(chunk_ids) AS used FROM records "
            f"WHERE {MANY_TRACES} AND chunked_size > 0 GROUP BY trace_id, shelf ORDER BY length(used)"
        )
        with self._database.reading_records(keys, for_writer=True) as client:
            for values in in_groups(keys):
                for trace_id, conversation, ids in zip(*read_columns(client, query, values), strict=True):
                    known[values["workspace"], trace_id] = Stored(conversation, chunks=set(ids))
        return Repeats(known)

    def sweep(self, removal: Removal, thinned: Collection[TraceKey]) -> None:
        """Call after removing records. `thinned` are the traces that may have lost some and kept others."""
        conditions = [(_OF_NO_RECORD, {}), *((_UNUSED, values) for values in in_groups(thinned))]
        with self._database.apart() as client:
            due = [
                (condition, values)
                for condition, values in conditions
                if client.query(f"SELECT 1 FROM chunks WHERE {condition} LIMIT 1", values).result_rows
            ]
            if not due:
                return
        epoch = self.begin_an_epoch()
        # A replica that lacked a record would take its chunks for unused.
        removal.wait_for_the_replicas("records")
        for condition, values in due:
            removal.remove("chunks", f"epoch < {epoch} AND {condition}", values)

    def begin_an_epoch(self) -> int:
        """From then on, no server relies on a chunk or a text that it stored before."""
        with self._database.apart() as client:
            # The rows have a say, in case the saved number was lost with a damaged part.
            highest: int = client.query("SELECT max(epoch) FROM chunks").result_rows[0][0]
        with self._lock:
            self._checkpoints.save(_TASK, {"epoch": (epoch := max(self._saved_epoch(), highest) + 1)})
            self._repeats, self._epoch = Repeats(), epoch
        self._database.wait_for_the_others()
        return epoch

    def follow_the_others(self) -> None:
        """Call several times in `INTERVALS.fresh`. An insert with no chunks does not look for a new epoch."""
        if self._saved_epoch() != self._epoch:
            with self._lock:
                self._follow_the_epoch()

    def _insert(self, batches: Sequence[Stamped]) -> None:
        if needs_chunks(batches):
            self._follow_the_epoch()
        while True:
            self._database.store(entry := self._repeats.rows(batches, self._epoch))
            is_chunked = any(entry.rows[-1].columns[-1]) if entry.rows else False
            # If the epoch is still the same, any later sweep sees these records.
            if not is_chunked or not self._follow_the_epoch():
                return

    def _follow_the_epoch(self) -> bool:
        """Whether another server has begun a new one."""
        if (epoch := self._saved_epoch()) == self._epoch:
            return False
        self._repeats, self._epoch = Repeats(), epoch
        return True

    def _saved_epoch(self) -> int:
        return int((self._checkpoints.load(_TASK) or {}).get("epoch", 0))
