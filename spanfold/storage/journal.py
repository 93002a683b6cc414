"""The `journal` table: an account, only ever added to, of the things that are not runs."""

import time
from collections.abc import Iterable
from threading import RLock
from typing import Any, NamedTuple

from pydantic_core import from_json, to_json

from spanfold.storage.database import Database
from spanfold.storage.removal import Removal

# On a shared store, each server looks for new entries several times in this long.
FRESH_SECONDS = 1.5
_SUBJECTS_A_QUERY = 100
_ENTRIES_A_REMOVAL = 2000

_COLUMNS = {
    "workspace": "LowCardinality(String)",
    "kind": "LowCardinality(String)",
    "subject": "String",
    "at": "DateTime64(6, 'UTC')",
    "body": "String",
}


class Entry(NamedTuple):
    subject: str
    at_us: int
    body: dict[str, Any]


class Journal:
    def __init__(self, database: Database) -> None:
        self._database = database
        self.lock = RLock()
        """Hold it from a read to the `add` that depends on it."""

    def add(self, workspace: str, entries: Iterable[tuple[str, str, dict[str, Any]]]) -> None:
        """Takes each entry's kind, subject and body. Returns once all of them are on disk."""
        with self.lock, self._database.writing() as client:
            # Entries are read in the order of their times, which a clock that goes back must not upset.
            latest = client.query(
                "SELECT toUnixTimestamp64Micro(max(at)) FROM journal WHERE workspace = {workspace:String}",
                {"workspace": workspace},
            ).result_rows
            first = max(self._database.now_us(), latest[0][0] + 1 if latest else 0)
            rows = [
                (workspace, kind, subject, at, to_json(body, inf_nan_mode="null"))
                for at, (kind, subject, body) in enumerate(entries, first)
            ]
            client.insert("journal", rows, list(_COLUMNS), column_type_names=list(_COLUMNS.values()))

    def remove(self, removal: Removal, workspace: str, kind: str, entries: list[Entry]) -> None:
        chosen = "(subject, toUnixTimestamp64Micro(at)) IN {entries:Array(Tuple(String, Int64))}"
        for start in range(0, len(entries), _ENTRIES_A_REMOVAL):
            removal.remove(
                "journal",
                f"workspace = {{workspace:String}} AND kind = {{kind:String}} AND {chosen}",
                {
                    "workspace": workspace,
                    "kind": kind,
                    "entries": [entry[:2] for entry in entries[start : start + _ENTRIES_A_REMOVAL]],
                },
            )

    def sizes(self) -> dict[tuple[str, str], int]:
        """How many entries there are, by workspace and kind."""
        with self._database.writing() as client:
            rows = client.query(
                "SELECT workspace, kind, count() FROM journal GROUP BY workspace, kind"
            ).result_rows
        return {(workspace, kind): count for workspace, kind, count in rows}

    def wait_for_the_others(self) -> None:
        """Call after changing what servers keep in memory, so that the next request finds it on any."""
        if self._database.is_shared:
            time.sleep(FRESH_SECONDS)

    def read(
        self, workspace: str, kind: str, subjects: Iterable[str] | None = None, for_writer: bool = False
    ) -> list[Entry]:
        """Oldest first."""
        wanted = None if subjects is None else set(subjects)
        is_narrow = wanted is not None and len(wanted) <= _SUBJECTS_A_QUERY
        chosen = "AND subject IN {subjects:Array(String)}" if is_narrow else ""
        with self._database.writing() if for_writer else self._database.reading() as client:
            rows = client.query(
                "SELECT subject, toUnixTimestamp64Micro(at), body FROM journal "
                f"WHERE workspace = {{workspace:String}} AND kind = {{kind:String}} {chosen} "
                "ORDER BY at, body",
                {"workspace": workspace, "kind": kind, "subjects": list(wanted or ()) if is_narrow else []},
            ).result_rows
        return [
            Entry(subject, at, from_json(body))
            for subject, at, body in rows
            if wanted is None or subject in wanted
        ]
