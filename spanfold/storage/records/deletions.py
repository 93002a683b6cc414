"""Deleting runs: first from every read, and later from the disk.

A run is deleted from the moment that its id is in `deletions`, which takes one insert. All else follows from
that table, and each step is safe to do again.
"""

from collections.abc import Collection, Iterator, Sequence
from typing import Any
from uuid import UUID

import numpy as np
from clickhouse_connect.driver import Client

from spanfold.model.marks import REPLAY_TASK, ROW_MARK
from spanfold.model.record import TOMBSTONE_WRITER, RunRow, Sighting, TraceKey
from spanfold.storage.engine.database import Database
from spanfold.storage.engine.removal import Removal
from spanfold.storage.records.members import and_their_other_ends
from spanfold.storage.records.queries import MANY_TRACES, in_groups, read_columns
from spanfold.storage.runs.filters import Selection, selected
from spanfold.storage.runs.rows import DELETED_VERSION, OWN_ID

_EVERY_DELETED = "SELECT workspace, trace_id FROM deletions"
_OF_A_DELETED_PART = (
    "(workspace, trace_id, record_id) IN (SELECT workspace, trace_id, record_id FROM deleted_records)"
)
NOT_DELETED = f"(workspace, trace_id) NOT IN ({_EVERY_DELETED}) AND NOT {_OF_A_DELETED_PART}"
_IS_DELETED = f"(workspace, {OWN_ID}) IN ({_EVERY_DELETED})"
_THINNED = "SELECT workspace, trace_id FROM deleted_records"
_OURS = "workspace = {workspace:String}"
_RUNS_WHERE = "SELECT 1 FROM runs FINAL WHERE"
_GUESTS = f"FROM run_members FINAL WHERE {_OURS} AND is_current AND kind = 'guest'"
_OF_A_DELETED_ID = f"FROM run_members FINAL WHERE is_current AND (workspace, trace_id) IN ({_EVERY_DELETED})"
_KEY = {"workspace": "LowCardinality(String)", "trace_id": "FixedString(16)"}
_WHEN = {"at": "DateTime64(6, 'UTC')"}
# These columns of `runs` are kept of a deleted run.
_KEPT = {
    "call_keys": "Array(UInt32)",
    "tracer": "UInt32",
    "started_us": "Int64",
    "ended_us": "Int64",
    "is_bare": "Bool",
    "source_services": "Array(String)",
}
# Each generation nests the query once more.
_MAX_GENERATIONS = 8
HIDE = (
    "INSERT INTO runs (workspace, created_at, id, version, is_deleted, parent_trace_id, group_id, part_id) "
    f"SELECT workspace, created_at, id, {DELETED_VERSION}, 1, max(parent_trace_id), max(group_id), "
    "max(part_id) FROM runs"
)
BY_ROW = "GROUP BY workspace, created_at, id"
_AT = "fromUnixTimestamp64Micro({at:Int64})"


class Deletions:
    def __init__(self, database: Database) -> None:
        self._database = database

    def note(self, chosen: RunRow | Selection, at_us: int) -> int:
        """Deletes the runs, all of them or none. Returns how many they are."""
        if isinstance(chosen, RunRow):
            self._insert("deletions", _KEY | _WHEN | _KEPT, [_as_deleted(chosen, at_us)])
            return 1
        values: dict[str, Any] = {"workspace": chosen.workspace, "at": at_us}
        with self._database.apart() as client:
            condition, filters = selected(client, chosen)
            if chosen.filters["user_id"]:
                condition = _with_descendants(client, condition, values | filters)
            return _note(client, condition, values | filters)

    def note_the_repeats(self, at_us: int) -> None:
        """Deletes the runs that repeat a deleted run's words: its replays, and the passes over its row."""
        source = f"substring(arrayFirst(pair -> startsWith(pair, '{ROW_MARK}='), metadata), -32)"
        deleted = (
            f"SELECT lower(hex(trace_id)) FROM deletions WHERE {_OURS} UNION ALL "
            f"SELECT lower(hex(UUIDToNum(id))) FROM runs WHERE {_OURS} AND {_IS_DELETED}"
        )
        replays = (
            f"SELECT toUUIDOrZero(JSONExtractString(body, 'replayed_trace_id')) FROM entities WHERE {_OURS} "
            f"AND kind = '{REPLAY_TASK}' "
            f"AND replaceAll(JSONExtractString(body, 'original_trace_id'), '-', '') IN ({deleted})"
        )
        repeats = f"({source} IN ({deleted}) OR id IN ({replays}))"
        condition = f"{_OURS} AND {repeats} AND NOT {_IS_DELETED}"
        with self._database.apart() as client:
            for (workspace,) in client.query("SELECT DISTINCT workspace FROM deletions").result_rows:
                values = {"workspace": workspace, "at": at_us}
                # A run of a pass may have become a row itself.
                while client.query(f"{_RUNS_WHERE} {condition} LIMIT 1", values).result_rows:
                    _note(client, _with_descendants(client, condition, values), values)

    def note_traces(self, keys: Collection[TraceKey]) -> None:
        """Deletes traces that only told again of a deleted run."""
        self._insert("deletions", _KEY | _WHEN, [(*key, self._database.now_us()) for key in keys])

    def note_records(self, deleted: Collection[tuple[TraceKey, Sequence[int]]]) -> None:
        """Deletes some records of traces that stay."""
        rows = [(*key, record_id) for key, record_ids in deleted for record_id in record_ids]
        self._insert("deleted_records", _KEY | {"record_id": "UInt64"}, rows)

    def times_of(self, workspace: str, run_ids: Collection[bytes]) -> dict[bytes, int]:
        """When each of these runs was deleted."""
        times: dict[bytes, int] = {}
        query = f"SELECT trace_id, toUnixTimestamp64Micro(at) FROM deletions FINAL WHERE {MANY_TRACES}"
        with self._database.writing() as client:
            for values in in_groups([TraceKey(workspace, run_id) for run_id in run_ids]):
                times.update(zip(*read_columns(client, query, values), strict=True))
        return times

    def has_records(self) -> bool:
        with self._database.writing() as client:
            return bool(client.query("SELECT 1 FROM deleted_records LIMIT 1").result_rows)

    def note_the_tombstoned(self) -> None:
        """Restores the rows that `deletions` has lost to damage, from the tombstones in `records`."""
        with self._database.apart() as client:
            client.command(
                "INSERT INTO deletions (workspace, trace_id, at) SELECT workspace, trace_id, "
                "received_at FROM records "
                f"WHERE writer = {TOMBSTONE_WRITER} AND {NOT_DELETED}"
            )

    def count(self) -> int:
        """How many runs and records were deleted. The number only ever grows."""
        with self._database.writing() as client:
            both = "SELECT (SELECT count() FROM deletions FINAL) + count() FROM deleted_records FINAL"
            return int(client.query(both).result_rows[0][0])

    def ids(self) -> Iterator[tuple[str, "np.ndarray[Any, Any]"]]:
        """By workspace, the deleted runs' ids and the deleted records' `record_key`s, sorted."""
        with self._database.writing() as client:
            for (workspace,) in client.query("SELECT DISTINCT workspace FROM deletions").result_rows:
                ids = client.raw_query(
                    "SELECT trace_id FROM deletions WHERE workspace = {workspace:String} UNION ALL "
                    "SELECT toFixedString(left(trace_id, 8) || reinterpretAsFixedString(record_id), 16) "
                    "FROM deleted_records WHERE workspace = {workspace:String}",
                    {"workspace": workspace},
                    fmt="RowBinary",
                )
                yield workspace, np.sort(np.frombuffer(ids, "S16"))

    def add_tombstones(self, tombstone: bytes, at_us: int) -> None:
        """Gives one to each deleted run that has none. From then on, no fold shows the run."""
        have_one = (
            f"SELECT workspace, trace_id FROM records WHERE writer = {TOMBSTONE_WRITER} "
            f"AND (workspace, trace_id) IN ({_EVERY_DELETED})"
        )
        with self._database.apart() as client:
            client.command(
                "INSERT INTO records (workspace, trace_id, writer, received_at, facts) "
                f"SELECT workspace, trace_id, {TOMBSTONE_WRITER}, {_AT}, unhex({{facts:String}}) "
                f"FROM deletions FINAL WHERE (workspace, trace_id) NOT IN ({have_one})",
                {"at": at_us, "facts": tombstone.hex()},
            )

    def affected(self) -> list[TraceKey]:
        """The parents of the deleted runs that the list still has, and both ends of their members."""
        with self._database.apart() as client:
            rows = client.query(
                "SELECT workspace, UUIDToNum(toUUIDOrZero(parent_trace_id) AS parent) FROM runs FINAL "
                f"WHERE notEmpty(parent) AND {_IS_DELETED} UNION DISTINCT "
                f"SELECT workspace, arrayJoin([run_id, source_id]) {_OF_A_DELETED_ID}",
                query_formats={"FixedString": "bytes"},
            ).result_rows
        return [TraceKey(*row) for row in rows]

    def hide(self) -> None:
        """Takes the deleted runs out of the list."""
        with self._database.apart() as client:
            client.command(f"{HIDE} WHERE {_IS_DELETED} {BY_ROW} HAVING max(version) != {DELETED_VERSION}")

    def purge(self, removal: Removal) -> None:
        """Removes all that is left of the deleted runs, but for their tombstones.

        No clock has a say in it.
        """
        with self._database.apart() as client:
            # What came for a deleted prompt while it was still running has only been hidden until now.
            client.command(
                "INSERT INTO deleted_records SELECT workspace, source_id, arrayJoin(record_ids) AS record_id "
                f"{_OF_A_DELETED_ID} AND trace_id = run_id AND (workspace, source_id, "
                "record_id) NOT IN deleted_records"
            )
        removal.remove("records", f"NOT ({NOT_DELETED}) AND notEmpty(origin)", {})
        removal.remove("texts", f"NOT ({NOT_DELETED})", {})
        removal.remove("runs", f"{_IS_DELETED} AND version != {DELETED_VERSION}", {})
        # An outdated row of a run that shared a member with a deleted one may hold the deleted text.
        shared = (
            f"SELECT workspace, trace_id FROM run_members WHERE (workspace, trace_id) IN ({_EVERY_DELETED})"
        )
        remove_outdated_rows(removal, f"{_THINNED} UNION ALL {shared}")

    def thinned_traces(self) -> list[TraceKey]:
        """The traces of which only some records were deleted, if they have chunks."""
        with self._database.apart() as client:
            rows = client.query(
                "SELECT DISTINCT workspace, trace_id FROM chunks "
                f"WHERE (workspace, trace_id) IN ({_THINNED})",
                query_formats={"FixedString": "bytes"},
            ).result_rows
        return [TraceKey(*row) for row in rows]

    def _insert(self, table: str, types: dict[str, str], rows: list[Any]) -> None:
        if rows:
            with self._database.writing() as client:
                client.insert(table, rows, list(types), column_type_names=list(types.values()))


def remove_outdated_rows(removal: Removal, traces: str) -> None:
    """Removes the rows that a later fold has replaced, of each run with records in the selected traces."""
    outdated = (
        "SELECT workspace, created_at, id, arrayJoin(arrayPopBack(arraySort(groupUniqArray(version)))) "
        f"FROM runs WHERE (workspace, UUIDToNum(id)) IN ({and_their_other_ends(traces)}) {BY_ROW}"
    )
    removal.remove("runs", f"(workspace, created_at, id, version) IN ({outdated})", {})


def _as_deleted(row: RunRow, at_us: int) -> tuple[Any, ...]:
    """A guest keeps no keys, or its own run would be taken for a late record of it."""
    seen = (row.summary.is_run and row.sighting) or Sighting(b"", 0, 0, 0, 0)
    kept = (
        seen.keys,
        seen.tracer,
        seen.started_us,
        seen.ended_us,
        seen.is_bare,
        [name for name, _ in row.sources],
    )
    return row.workspace, row.part_id or UUID(row.summary.id).bytes, at_us, *kept


def _note(client: Client, condition: str, values: dict[str, Any]) -> int:
    """Deletes the runs that meet the condition."""
    # A trace that only tells of another run again is dated apart, so as not to be counted.
    at = f"addMicroseconds({_AT}, -(NOT is_run AND UUIDToNum(id) IN (SELECT source_id {_GUESTS})))"
    kept = ", ".join(["if(is_run, call_keys, [])", *list(_KEPT)[1:]])
    # One block makes one part, and a part appears whole.
    client.command(
        f"INSERT INTO deletions ({', '.join(_KEY | _WHEN | _KEPT)}) SELECT workspace, {OWN_ID}, {at}, {kept} "
        f"FROM runs FINAL WHERE {condition} SETTINGS min_insert_block_size_rows = 0, "
        "min_insert_block_size_bytes = 1000000000000, max_insert_threads = 1",
        values,
    )
    noted = f"SELECT count() FROM deletions WHERE {_OURS} AND at = {_AT}"
    return int(client.query(noted, values).result_rows[0][0])


def _with_descendants(client: Client, condition: str, values: dict[str, Any]) -> str:
    """A run that names no user works for the user of its guest, or of its parent."""
    guests = f"SELECT UUIDToNum(id) FROM runs FINAL WHERE {condition}"
    hosts = (
        f"{_OURS} AND user_id = '' AND UUIDToNum(id) IN (SELECT run_id {_GUESTS} AND source_id IN ({guests}))"
    )
    has_hosts = client.query(f"{_RUNS_WHERE} {hosts} LIMIT 1", values).result_rows
    generations = [f"({condition}) OR ({hosts})" if has_hosts else condition]
    while len(generations) <= _MAX_GENERATIONS:
        parents = f"SELECT toString(id) FROM runs FINAL WHERE {generations[-1]}"
        children = f"{_OURS} AND user_id = '' AND parent_trace_id IN ({parents})"
        if not client.query(f"{_RUNS_WHERE} {children} LIMIT 1", values).result_rows:
            break
        generations.append(children)
    return " OR ".join(f"({each})" for each in generations)


def record_key(trace_id: bytes, record_id: int) -> bytes:
    return trace_id[:8] + record_id.to_bytes(8, "little")
