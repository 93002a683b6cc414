"""Removes a workspace's runs that first arrived before some time, each with all its records."""

from collections.abc import Sequence

from spanfold.model.record import TOMBSTONE_WRITER, StoredFacts, TraceKey
from spanfold.storage.engine.database import Database
from spanfold.storage.engine.removal import Removal
from spanfold.storage.records.deletions import BY_ROW, HIDE
from spanfold.storage.records.queries import MANY_TRACES, SOME_RECORDS, in_groups, of_records
from spanfold.storage.runs.rows import DELETED_VERSION, OWN_ID

_AT = "fromUnixTimestamp64Micro({at:Int64})"
_OURS = "workspace = {workspace:String}"
_OLD_RUNS = f"{_OURS} AND created_at < {_AT}"
# A deleted run's tombstone stays, or importing an old export would bring the run back.
_NO_TOMBSTONE = f"writer != {TOMBSTONE_WRITER}"


class Expiry:
    """The rows of the old runs go last, so that after a crash the same steps find the same runs."""

    def __init__(self, database: Database, removal: Removal, workspace: str, before_us: int) -> None:
        self._database = database
        self._removal = removal
        self._workspace = workspace
        self._before_us = before_us
        self._values = {"workspace": workspace, "at": before_us}

    def is_due(self) -> bool:
        self._database.flush()
        old_records = (
            f"SELECT 1 FROM records WHERE {_OURS} AND {_NO_TOMBSTONE} AND received_at < {_AT} LIMIT 1"
        )
        with self._database.apart() as client:
            queries = (f"SELECT 1 FROM runs WHERE {_OLD_RUNS} LIMIT 1", old_records)
            return any(client.query(query, self._values).result_rows for query in queries)

    def old_parts(self) -> list[TraceKey]:
        """The old runs that share their group with others."""
        return self._keys(
            f"SELECT DISTINCT UUIDToNum(part_id) FROM runs WHERE {_OLD_RUNS} AND notEmpty(part_id)"
        )

    def remove_late_records(self, group: TraceKey, stored: Sequence[StoredFacts]) -> None:
        """Takes the records of one of `old_parts`. Most arrived early enough for `remove_records`."""
        late = [record[0] for record in stored if record[2] >= self._before_us]
        for values in of_records(group, late):
            for table in ("texts", "records"):
                self._removal.remove(table, SOME_RECORDS, values)

    def remove_records(self) -> None:
        with self._database.apart() as client:
            client.command(
                f"{HIDE} WHERE {_OLD_RUNS} {BY_ROW} HAVING max(version) != {DELETED_VERSION}", self._values
            )
        late = self._keys(
            f"SELECT DISTINCT trace_id FROM records WHERE {_OURS} AND {_NO_TOMBSTONE} AND received_at >= "
            f"{_AT} "
            f"AND trace_id IN (SELECT {OWN_ID} FROM runs WHERE {_OLD_RUNS}) "
            f"AND trace_id NOT IN (SELECT UUIDToNum(group_id) FROM runs WHERE {_OURS} AND notEmpty(group_id))"
        )
        # The ids are spelled out, because a replica may come to this when the rows of `runs` are gone.
        for values in list(in_groups(late)) or [{"ids": []}]:
            old = f"{_OURS} AND (received_at < {_AT} OR {MANY_TRACES})"
            # The texts go first, because only the records tell what is left to do.
            self._removal.remove("texts", old, values | self._values)
            self._removal.remove("records", f"{old} AND {_NO_TOMBSTONE}", values | self._values)

    def thinned_traces(self) -> list[TraceKey]:
        """Those with old chunks that outlive `remove_records`: groups, of which only some runs expire."""
        return self._keys(
            f"SELECT DISTINCT trace_id FROM chunks WHERE {_OURS} AND received_at < {_AT} "
            f"AND trace_id IN (SELECT trace_id FROM records WHERE {_OURS} AND chunked_size > 0)"
        )

    def surviving_parents(self) -> list[TraceKey]:
        return self._keys(
            "SELECT DISTINCT UUIDToNum(assumeNotNull(toUUIDOrNull(parent_trace_id))) FROM runs "
            f"WHERE {_OLD_RUNS} AND toUUIDOrNull(parent_trace_id) IS NOT NULL "
            f"AND toUUIDOrNull(parent_trace_id) NOT IN (SELECT id FROM runs WHERE {_OLD_RUNS})"
        )

    def remove_rows(self) -> None:
        # Each further writer of a run has left a cancelled row at the time of its own first record.
        cancelled = self._keys(
            f"SELECT DISTINCT UUIDToNum(id) FROM runs WHERE {_OURS} AND created_at >= {_AT} AND is_deleted "
            f"AND id IN (SELECT id FROM runs WHERE {_OLD_RUNS})"
        )
        for values in list(in_groups(cancelled)) or [{"ids": []}]:
            old = f"{_OURS} AND (created_at < {_AT} OR {MANY_TRACES.replace('trace_id', 'UUIDToNum(id)')})"
            self._removal.remove("runs", old, values | self._values)

    def _keys(self, query: str) -> list[TraceKey]:
        with self._database.apart() as client:
            rows = client.query(query, self._values, query_formats={"FixedString": "bytes"}).result_rows
        return [TraceKey(self._workspace, trace_id) for (trace_id,) in rows]
