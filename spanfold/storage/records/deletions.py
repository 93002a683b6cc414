"""Deleting runs: first from every read, and later from the disk.

A run is deleted from the moment that its id is in `deletions`, which takes one insert. All else follows from
that table, and each step is safe to do again.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from spanfold.model.record import TraceKey
from spanfold.storage.engine.database import Database
from spanfold.storage.engine.removal import Removal
from spanfold.storage.runs.filters import Selection, selected
from spanfold.storage.runs.rows import DELETED_VERSION

TOMBSTONE_WRITER = 0
_EVERY_DELETED = "SELECT workspace, trace_id FROM deletions"
NOT_DELETED = f"(workspace, trace_id) NOT IN ({_EVERY_DELETED})"
HIDE = (
    "INSERT INTO runs (workspace, created_at, id, version, is_deleted, parent_trace_id) "
    f"SELECT workspace, created_at, id, {DELETED_VERSION}, 1, max(parent_trace_id) FROM runs"
)
BY_ROW = "GROUP BY workspace, created_at, id"
_AT = "fromUnixTimestamp64Micro({at:Int64})"


class Deletions:
    def __init__(self, database: Database) -> None:
        self._database = database

    def note(self, chosen: TraceKey | Selection, at_us: int) -> int:
        """Deletes the runs, all of them or none. Returns how many they are."""
        values: dict[str, Any] = {"workspace": chosen.workspace, "at": at_us}
        with self._database.apart() as client:
            if isinstance(chosen, TraceKey):
                ids, values["id"] = (
                    "SELECT toFixedString(unhex({id:String}), 16) AS trace_id",
                    chosen.trace_id.hex(),
                )
            else:
                condition, filters = selected(client, chosen)
                ids, values = (
                    f"SELECT DISTINCT UUIDToNum(id) AS trace_id FROM runs FINAL WHERE {condition}",
                    values | filters,
                )
            # One block makes one part, and a part appears whole.
            client.command(
                f"INSERT INTO deletions SELECT {{workspace:String}}, trace_id, {_AT} FROM ({ids}) SETTINGS "
                "min_insert_block_size_rows = 0, min_insert_block_size_bytes = 1000000000000, "
                "max_insert_threads = 1",
                values,
            )
            noted = f"SELECT count() FROM deletions WHERE workspace = {{workspace:String}} AND at = {_AT}"
            return int(client.query(noted, values).result_rows[0][0])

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
            return int(client.query("SELECT count() FROM deletions FINAL").result_rows[0][0])

    def ids(self) -> Iterator[tuple[str, "np.ndarray[Any, Any]"]]:
        """Each workspace with the sorted ids of its deleted runs."""
        with self._database.writing() as client:
            for (workspace,) in client.query("SELECT DISTINCT workspace FROM deletions").result_rows:
                ids = client.raw_query(
                    "SELECT trace_id FROM deletions WHERE workspace = {workspace:String}",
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

    def parents_of_the_listed(self) -> list[TraceKey]:
        """The parents of the deleted runs that the list still has."""
        with self._database.apart() as client:
            rows = client.query(
                "SELECT DISTINCT workspace, toUUIDOrNull(parent_trace_id) AS parent FROM runs FINAL "
                f"WHERE parent IS NOT NULL AND (workspace, UUIDToNum(id)) IN ({_EVERY_DELETED})"
            ).result_rows
        return [TraceKey(workspace, parent.bytes) for workspace, parent in rows]

    def hide(self) -> None:
        """Takes the deleted runs out of the list."""
        with self._database.apart() as client:
            client.command(
                f"{HIDE} WHERE (workspace, UUIDToNum(id)) IN ({_EVERY_DELETED}) {BY_ROW} "
                f"HAVING max(version) != {DELETED_VERSION}"
            )

    def purge(self, removal: Removal) -> None:
        """Removes all that is left of the deleted runs, but for their tombstones.

        No clock has a say in it.
        """
        removal.remove("records", f"(workspace, trace_id) IN ({_EVERY_DELETED}) AND notEmpty(origin)", {})
        outdated = f"(workspace, UUIDToNum(id)) IN ({_EVERY_DELETED}) AND version != {DELETED_VERSION}"
        removal.remove("runs", outdated, {})
