"""Deleting runs: first from every read, and later from the disk."""

from collections.abc import Callable, Collection
from typing import Any

from clickhouse_connect.driver import Client

from spanfold.errors import UnavailableError
from spanfold.model.record import TraceKey
from spanfold.storage.database import Database
from spanfold.storage.run_filters import Selection, selected
from spanfold.storage.run_rows import DELETED_VERSION

TOMBSTONE_WRITER = 0
NOT_DELETED = "(workspace, trace_id) NOT IN (SELECT workspace, trace_id FROM deletions)"

_AT = "fromUnixTimestamp64Micro({at:Int64})"
_JUST_DELETED = f"SELECT trace_id FROM deletions WHERE workspace = {{workspace:String}} AND at = {_AT}"
_HIDE = (
    "INSERT INTO runs (workspace, created_at, id, version, is_deleted) "
    f"SELECT DISTINCT workspace, created_at, id, {DELETED_VERSION}, 1 FROM runs"
)
_UNFINISHED = (
    "SELECT latest_fail_reason FROM system.mutations WHERE database = currentDatabase() AND NOT is_done"
)
_POLL_SECONDS = 0.2

Wait = Callable[[float], bool]
"""Sleeps that long, and returns True if the server is stopping."""


class Deletions:
    def __init__(self, database: Database) -> None:
        self._database = database

    def delete(self, chosen: TraceKey | Selection, tombstone: bytes) -> tuple[int, list[tuple[bytes, bytes]]]:
        """Returns how many runs it deleted, and each parent that has lost a child, with that child.

        The list changes last, so that after a failure the same request finds the same runs.
        """
        now_us = self._database.now_us()
        values = {"workspace": chosen.workspace, "at": now_us, "facts": tombstone.hex()}
        rows = f"workspace = {{workspace:String}} AND UUIDToNum(id) IN ({_JUST_DELETED})"
        with self._database.apart() as client:
            if isinstance(chosen, TraceKey):
                _note(client, [chosen], now_us)
            else:
                condition, filters = selected(client, chosen)
                client.command(
                    f"INSERT INTO deletions SELECT workspace, UUIDToNum(id), {_AT} "
                    f"FROM runs FINAL WHERE {condition}",
                    values | filters,
                )
            client.command(
                "INSERT INTO records (workspace, trace_id, writer, received_at, facts) "
                f"SELECT {{workspace:String}}, trace_id, {TOMBSTONE_WRITER}, {_AT}, "
                f"unhex({{facts:String}}) FROM ({_JUST_DELETED})",
                values,
            )
            families = client.query(
                f"SELECT toUUIDOrNull(parent_trace_id) AS parent, any(id) FROM runs "
                f"WHERE {rows} AND parent IS NOT NULL GROUP BY parent",
                values,
            ).result_rows
            client.command(f"{_HIDE} WHERE {rows}", values)
            count = client.query(f"SELECT count() FROM ({_JUST_DELETED})", values).result_rows[0][0]
        return count, [(parent.bytes, child.bytes) for parent, child in families]

    def note_again(self, keys: Collection[TraceKey]) -> None:
        """These deleted runs have records again, which the next purge must remove."""
        with self._database.writing() as client:
            _note(client, keys, self._database.now_us())

    def purge(self, since_us: int, wait: Wait) -> None:
        """Removes what is left of the runs that were deleted since then, but for their tombstones."""
        deleted, since = f"(SELECT workspace, trace_id FROM deletions WHERE at >= {_AT})", {"at": since_us}
        self._remove("records", f"(workspace, trace_id) IN {deleted} AND notEmpty(origin)", since, wait)
        self._remove(
            "runs", f"(workspace, UUIDToNum(id)) IN {deleted} AND version != {DELETED_VERSION}", since, wait
        )

    def expire(self, workspace: str, before_us: int, wait: Wait) -> None:
        """Removes the runs that first arrived before then, each with all its records."""
        values = {"workspace": workspace, "at": before_us}
        old_runs = f"workspace = {{workspace:String}} AND created_at < {_AT}"
        with self._database.apart() as client:
            client.command(f"{_HIDE} WHERE {old_runs} AND NOT is_deleted", values)
        # A deleted run's tombstone stays, or importing an old export would bring the run back.
        of_old_runs = f"trace_id IN (SELECT UUIDToNum(id) FROM runs WHERE {old_runs})"
        is_ours = f"workspace = {{workspace:String}} AND writer != {TOMBSTONE_WRITER}"
        self._remove("records", f"{is_ours} AND (received_at < {_AT} OR {of_old_runs})", values, wait)
        # Each further writer of a run has left a cancelled row at the time of its own first record.
        later = f"workspace = {{workspace:String}} AND created_at >= {_AT}"
        self._remove("runs", f"{later} AND id IN (SELECT id FROM runs WHERE {old_runs})", values, wait)
        self._remove("runs", old_runs, values, wait)

    def _remove(self, table: str, condition: str, values: dict[str, Any], wait: Wait) -> None:
        """Rewrites each part that has such a row. ClickHouse goes on with it after a restart."""
        with self._database.apart() as client:
            if not client.query(f"SELECT 1 FROM {table} WHERE {condition} LIMIT 1", values).result_rows:
                return
            client.command(f"ALTER TABLE {table} DELETE WHERE {condition}", values)
            while rows := client.query(_UNFINISHED).result_rows:
                if rows[0][0] or wait(_POLL_SECONDS):
                    raise UnavailableError(
                        f"the purge has not finished: {rows[0][0][:300] or 'the server is stopping'}"
                    )


def _note(client: Client, keys: Collection[TraceKey], at_us: int) -> None:
    client.insert(
        "deletions",
        [(*key, at_us) for key in keys],
        ["workspace", "trace_id", "at"],
        column_type_names=["LowCardinality(String)", "FixedString(16)", "DateTime64(6, 'UTC')"],
    )
