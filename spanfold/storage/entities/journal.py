"""The `journal` and `progress` tables of formats 0.1.0 and 0.2.0, which are read once and then dropped."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from clickhouse_connect.driver.exceptions import DatabaseError
from pydantic_core import from_json

from spanfold.storage.engine.database import Database

_UNKNOWN_TABLE = 60


class Entry(NamedTuple):
    kind: str
    subject: str
    at_us: int
    body: dict[str, Any]


class Journal:
    def __init__(self, database: Database) -> None:
        self._database = database

    def workspaces(self) -> Iterator[tuple[str, list[Entry]]]:
        """Each with its entries, oldest first."""
        for (workspace,) in self._rows("SELECT DISTINCT workspace FROM journal"):
            rows = self._rows(
                "SELECT kind, subject, toUnixTimestamp64Micro(at), body FROM journal "
                "WHERE workspace = {workspace:String} ORDER BY at, body",
                workspace=workspace,
            )
            yield workspace, [Entry(kind, subject, at, from_json(body)) for kind, subject, at, body in rows]

    def folded_before_us(self) -> int | None:
        rows = self._rows(
            "SELECT toUnixTimestamp64Micro(done_before) FROM progress FINAL WHERE task = 'fold'"
        )
        return rows[0][0] if rows else None

    def drop(self) -> None:
        with self._database.writing() as client:
            for table in ("progress", "journal"):
                if self._rows(f"SELECT 1 FROM (SELECT count() FROM {table})"):
                    client.command(f"DROP TABLE IF EXISTS {table} SYNC")

    def _rows(self, query: str, **values: str) -> list[Any]:
        """Empty if the table is gone: the store is new, or another server has just upgraded it."""
        with self._database.writing() as client:
            try:
                return list(client.query(query, values).result_rows)
            except DatabaseError as error:
                if error.code != _UNKNOWN_TABLE:
                    raise
                return []
