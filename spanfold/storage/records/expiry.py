"""Removes a workspace's runs that first arrived before some time, each with all its records."""

from spanfold.model.record import TOMBSTONE_WRITER, TraceKey
from spanfold.storage.engine.database import Database
from spanfold.storage.engine.removal import Removal
from spanfold.storage.records.deletions import BY_ROW, HIDE
from spanfold.storage.records.queries import MANY_TRACES, SOME_RECORDS, in_groups, of_records, read_columns
from spanfold.storage.runs.rows import DELETED_VERSION, OWN_ID

_AT = "fromUnixTimestamp64Micro({at:Int64})"
_OURS = "workspace = {workspace:String}"
_OLD_RUNS = f"{_OURS} AND created_at < {_AT}"
_OF_AN_OLD_RUN = f"run_id IN (SELECT {OWN_ID} FROM runs WHERE {_OLD_RUNS})"
_ARRIVED_EARLY = "arrayMin(arrivals) < {at:Int64}"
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
        old_records = (
            f"SELECT 1 FROM records WHERE {_OURS} AND {_NO_TOMBSTONE} AND received_at < {_AT} LIMIT 1"
        )
        with self._database.apart() as client:
            queries = (f"SELECT 1 FROM runs WHERE {_OLD_RUNS} LIMIT 1", old_records)
            return any(client.query(query, self._values).result_rows for query in queries)

    def remove_late_members(self) -> None:
        """Removes the old runs' records in other traces that arrived too late for `remove_records`."""
        with self._database.apart() as client:
            rows = read_columns(
                client,
                f"SELECT trace_id, groupUniqArray(record_id) FROM records WHERE {_OURS} AND "
                f"received_at >= {_AT} "
                "AND (trace_id, record_id) IN (SELECT source_id, arrayJoin(record_ids) FROM "
                "run_members FINAL "
                f"WHERE {_OURS} AND is_current AND {_OF_AN_OLD_RUN}) GROUP BY trace_id",
                self._values,
            )
        late = {TraceKey(self._workspace, trace_id): ids for trace_id, ids in zip(*rows, strict=True)}
        for values in of_records(late):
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
            self._removal.remove_old("texts", old, values | self._values, self._before_us)
            records = f"{old} AND {_NO_TOMBSTONE}"
            self._removal.remove_old("records", records, values | self._values, self._before_us)

    def thinned_traces(self) -> list[TraceKey]:
        """The traces whose old chunks outlive `remove_records`: sessions in which only some runs expire."""
        return self._keys(
            f"SELECT DISTINCT trace_id FROM chunks WHERE {_OURS} AND received_at < {_AT} "
            f"AND trace_id IN (SELECT trace_id FROM records WHERE {_OURS} AND chunked_size > 0)"
        )

    def affected(self) -> list[TraceKey]:
        """The parents of the old runs, and both ends of the members that have lost records."""
        return self._keys(
            "SELECT UUIDToNum(toUUIDOrZero(parent_trace_id) AS parent) FROM runs "
            f"WHERE {_OLD_RUNS} AND notEmpty(parent) AND parent NOT IN (SELECT id FROM runs "
            f"WHERE {_OLD_RUNS}) "
            "UNION DISTINCT SELECT arrayJoin([run_id, source_id]) FROM run_members FINAL "
            f"WHERE {_OURS} AND is_current AND ({_ARRIVED_EARLY} OR {_OF_AN_OLD_RUN})"
        )

    def remove_members(self) -> None:
        """Call before the generation rises, since a run's version falls with each."""
        is_gone = f"source_id NOT IN (SELECT trace_id FROM records WHERE {_OURS})"
        self._removal.remove("run_members", f"{_OURS} AND {_ARRIVED_EARLY} AND {is_gone}", self._values)

    def remove_rows(self) -> None:
        # Each further writer of a run has left a cancelled row at the time of its own first record.
        cancelled = self._keys(
            f"SELECT DISTINCT UUIDToNum(id) FROM runs WHERE {_OURS} AND created_at >= {_AT} AND is_deleted "
            f"AND id IN (SELECT id FROM runs WHERE {_OLD_RUNS})"
        )
        for values in list(in_groups(cancelled)) or [{"ids": []}]:
            old = f"{_OURS} AND (created_at < {_AT} OR {MANY_TRACES.replace('trace_id', 'UUIDToNum(id)')})"
            self._removal.remove_old("runs", old, values | self._values, self._before_us)

    def _keys(self, query: str) -> list[TraceKey]:
        with self._database.apart() as client:
            rows = client.query(query, self._values, query_formats={"FixedString": "bytes"}).result_rows
        return [TraceKey(self._workspace, trace_id) for (trace_id,) in rows]
