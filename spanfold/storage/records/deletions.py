"""Deleting runs: first from every read, and later from the disk.

A run is deleted from the moment that its id is in `deletions`, which takes one insert. All else follows from
that table, and each step is safe to do again.
"""

from collections.abc import Iterator, Sequence
from typing import Any
from uuid import UUID

import numpy as np
from clickhouse_connect.driver import Client

from spanfold.model.marks import REPLAY_TASK, ROW_MARK
from spanfold.model.record import TOMBSTONE_WRITER, RunRow, TraceKey, to_micros
from spanfold.storage.engine.database import Database
from spanfold.storage.engine.removal import Removal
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
_RUNS_WHERE = f"SELECT {OWN_ID} AS own, joined_ids FROM runs FINAL WHERE"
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
        values: dict[str, Any] = {"workspace": chosen.workspace, "at": at_us}
        with self._database.apart() as client:
            if isinstance(chosen, RunRow):
                values["id"] = chosen.summary.id
                values["own"] = (chosen.part_id or UUID(chosen.summary.id).bytes).hex()
                values["arrival"] = to_micros(chosen.summary.created_at)
                # The joined ids are read from the run's row, since they may be too many for a parameter.
                runs = (
                    "SELECT toFixedString(unhex({own:String}), 16) AS own, "
                    f"groupUniqArrayArray(runs.joined_ids) AS joined_ids FROM runs FINAL WHERE {_OURS} "
                    "AND created_at = fromUnixTimestamp64Micro({arrival:Int64}) AND id = {id:UUID}"
                )
                return _note(client, runs, values)
            condition, filters = selected(client, chosen)
            if chosen.filters["user_id"]:
                condition = _with_descendants(client, condition, values | filters)
            return _note(client, f"{_RUNS_WHERE} {condition}", values | filters)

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
                    _note(client, f"{_RUNS_WHERE} {_with_descendants(client, condition, values)}", values)

    def groups_written_since(self, since_us: int) -> list[TraceKey]:
        """Of those in which a run was deleted."""
        self._database.flush()
        with self._database.apart() as client:
            rows = client.query(
                f"SELECT DISTINCT workspace, trace_id FROM records WHERE received_at >= {_AT} "
                f"AND (workspace, trace_id) IN ({_THINNED})",
                {"at": since_us},
                query_formats={"FixedString": "bytes"},
            ).result_rows
        return [TraceKey(*row) for row in rows]

    def note_records(self, group: TraceKey, record_ids: Sequence[int]) -> None:
        """Those of a deleted run that shares its group with others."""
        with self._database.writing() as client:
            types = ("LowCardinality(String)", "FixedString(16)", "UInt64")
            rows = [(*group, record_id) for record_id in record_ids]
            client.insert(
                "deleted_records", rows, ("workspace", "trace_id", "record_id"), column_type_names=types
            )

    def has_records(self) -> bool:
        with self._database.writing() as client:
            return bool(client.query("SELECT 1 FROM deleted_records LIMIT 1").result_rows)

    def note_the_tombstoned(self) -> None:
        """For when `deletions` itself has lost rows."""
        with self._database.apart() as client:
            client.command(
                "INSERT INTO deletions SELECT workspace, trace_id, received_at FROM records "
                f"WHERE writer = {TOMBSTONE_WRITER} AND {NOT_DELETED}"
            )

    def count(self) -> int:
        """It only ever grows."""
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

    def affected_by_the_listed(self) -> list[TraceKey]:
        """The parents and the groups of the deleted runs that the list still has."""
        with self._database.apart() as client:
            rows = client.query(
                "SELECT DISTINCT workspace, arrayJoin([toUUIDOrZero(parent_trace_id), group_id]) AS other "
                f"FROM runs FINAL WHERE notEmpty(other) AND {_IS_DELETED}"
            ).result_rows
        return [TraceKey(workspace, parent.bytes) for workspace, parent in rows]

    def hide(self) -> None:
        """Takes the deleted runs out of the list."""
        with self._database.apart() as client:
            client.command(f"{HIDE} WHERE {_IS_DELETED} {BY_ROW} HAVING max(version) != {DELETED_VERSION}")

    def purge(self, removal: Removal) -> None:
        """Removes all that is left of the deleted runs, but for their tombstones.

        No clock has a say in it.
        """
        self._database.flush()
        removal.remove("records", f"NOT ({NOT_DELETED}) AND notEmpty(origin)", {})
        removal.remove("texts", f"NOT ({NOT_DELETED})", {})
        removal.remove("runs", f"{_IS_DELETED} AND version != {DELETED_VERSION}", {})
        # An outdated row of another run in the same group may hold a deleted run's text.
        remove_outdated_rows(removal, f"(workspace, UUIDToNum(group_id)) IN ({_THINNED})")

    def thinned_traces(self) -> list[TraceKey]:
        """The groups of which only some runs were deleted, if they have chunks."""
        with self._database.apart() as client:
            rows = client.query(
                "SELECT DISTINCT workspace, trace_id FROM chunks "
                f"WHERE (workspace, trace_id) IN ({_THINNED})",
                query_formats={"FixedString": "bytes"},
            ).result_rows
        return [TraceKey(*row) for row in rows]


def remove_outdated_rows(removal: Removal, condition: str) -> None:
    """Of the runs that meet the condition, the rows that a later fold has replaced."""
    outdated = (
        "SELECT workspace, created_at, id, arrayJoin(arrayPopBack(arraySort(groupUniqArray(version)))) "
        f"FROM runs WHERE (workspace, id) IN (SELECT workspace, id FROM runs WHERE {condition}) {BY_ROW}"
    )
    removal.remove("runs", f"(workspace, created_at, id, version) IN ({outdated})", {})


def _note(client: Client, runs: str, values: dict[str, Any]) -> int:
    """`runs` selects each run's `own` id and its `joined_ids`."""
    # A trace that was joined to a run goes with it, unless it has calls that were not.
    listed = (
        f"SELECT UUIDToNum(id) FROM runs FINAL WHERE {_OURS} AND is_run "
        f"AND id IN (SELECT arrayJoin(joined_ids) FROM ({runs}))"
    )
    # The joined ones are dated apart, so as not to be counted.
    ids = (
        f"SELECT trace_id, addMicroseconds({_AT}, -max(trace_id != own)) FROM ({runs}) "
        "ARRAY JOIN arrayPushBack(arrayMap(UUIDToNum, joined_ids), own) AS trace_id "
        f"WHERE trace_id = own OR trace_id NOT IN ({listed}) GROUP BY trace_id"
    )
    # One block makes one part, and a part appears whole.
    client.command(
        f"INSERT INTO deletions SELECT {{workspace:String}}, * FROM ({ids}) SETTINGS "
        "min_insert_block_size_rows = 0, min_insert_block_size_bytes = 1000000000000, "
        "max_insert_threads = 1",
        values,
    )
    noted = f"SELECT count() FROM deletions WHERE {_OURS} AND at = {_AT}"
    return int(client.query(noted, values).result_rows[0][0])


def _with_descendants(client: Client, condition: str, values: dict[str, Any]) -> str:
    """A child run that names no user works for its parent's."""
    generations = [condition]
    while len(generations) <= _MAX_GENERATIONS:
        parents = f"SELECT toString(id) FROM runs FINAL WHERE {generations[-1]}"
        children = f"{_OURS} AND user_id = '' AND parent_trace_id IN ({parents})"
        if not client.query(f"{_RUNS_WHERE} {children} LIMIT 1", values).result_rows:
            break
        generations.append(children)
    return " OR ".join(f"({each})" for each in generations)


def record_key(trace_id: bytes, record_id: int) -> bytes:
    return trace_id[:8] + record_id.to_bytes(8, "little")
