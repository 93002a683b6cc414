"""The `runs` table."""

from collections.abc import Collection
from typing import Any

import msgspec
from clickhouse_connect.driver import Client

from spanfold.model.compat import CompatFilter
from spanfold.model.query import Cursor, RunPage, RunQuery
from spanfold.model.record import TraceKey
from spanfold.model.trace import RunSummary
from spanfold.storage.engine.database import INDEX_LATER, Database
from spanfold.storage.engine.removal import Removal
from spanfold.storage.runs.attempts import attempts
from spanfold.storage.runs.filters import Selection, client_for, reading
from spanfold.storage.runs.order import RunKey, page_keys
from spanfold.storage.runs.rows import (
    READ_COLUMNS,
    SOME_RUNS,
    WRITTEN_COLUMNS,
    as_uuid,
    from_row,
    timestamp,
)

_encode_lines = msgspec.json.Encoder().encode_lines


class RunStore:
    def __init__(self, database: Database) -> None:
        self._database = database

    def insert(self, lines: bytes) -> None:
        """Takes what `as_lines` gives. Of a run's rows, the one with the highest version is read."""
        if lines:
            with self._database.writing() as client:
                client.raw_insert("runs", WRITTEN_COLUMNS, lines, INDEX_LATER, fmt="JSONCompactEachRow")

    def cancel(self, rows: Collection[tuple[TraceKey, int, int]]) -> None:
        """Takes the id, the arrival and a new version of each row that no longer stands for a run."""
        lines = [
            (key.workspace, timestamp(at), as_uuid(key.trace_id), version, 1) for key, at, version in rows
        ]
        if lines:
            columns = ("workspace", "created_at", "id", "version", "is_deleted")
            with self._database.writing() as client:
                client.raw_insert("runs", columns, _encode_lines(lines), fmt="JSONCompactEachRow")

    def remove_rows_before(self, removal: Removal, version: int) -> None:
        removal.remove("runs", "version < {version:UInt64}", {"version": version})

    def ids(self, selection: Selection, limit: int) -> list[str]:
        """In no order."""
        with reading(self._database, selection) as (client, condition, values):
            rows = client.query(
                f"SELECT id FROM runs FINAL WHERE {condition} LIMIT {limit}", values
            ).result_rows
        return [str(row[0]) for row in rows]

    def count_by_tools(self, selection: Selection, tools: list[str]) -> list[tuple[list[str], int]]:
        """How many of the runs used each combination of these tools."""
        with reading(self._database, selection) as (client, condition, values):
            rows = client.query(
                "SELECT arrayFilter(tool -> has({tools:Array(String)}, tool), tool_names) AS used, count() "
                f"FROM runs FINAL WHERE {condition} GROUP BY used",
                values | {"tools": tools},
            ).result_rows
        return [(used, count) for used, count in rows]

    def page(self, workspace: str, query: RunQuery, compat: CompatFilter | None = None) -> RunPage:
        selection = Selection(workspace, query, compat)
        with client_for(self._database, query) as client:
            for condition, values, has_all in attempts(client, selection, query):
                keys, total = page_keys(client, query, condition, values)
                if has_all or len(keys) > query.limit:
                    break
            shown = keys[: query.limit]
            runs = _summaries(client, workspace, shown)
        cursor = (
            Cursor(query.sort, shown[-1].sort_value, shown[-1].run_id).encode() if keys != shown else None
        )
        # Runs may have arrived since the count.
        total = max(total, query.offset + len(keys)) if keys else total
        return RunPage(runs, total, query.limit, query.offset, cursor, total_is_exact=has_all)


def some_runs(workspace: str, keys: list[RunKey]) -> dict[str, Any]:
    """The values for `SOME_RUNS`."""
    times = sorted({timestamp(key.created_us) for key in keys})
    return {"workspace": workspace, "times": times, "ids": [key.run_id for key in keys]}


def _summaries(client: Client, workspace: str, keys: list[RunKey]) -> list[RunSummary]:
    if not keys:
        return []
    rows = client.query(
        f"SELECT {READ_COLUMNS} FROM runs FINAL PREWHERE {SOME_RUNS}",
        some_runs(workspace, keys),
    ).named_results()
    by_id = {row["id"]: from_row(row) for row in rows}
    return [by_id[key.run_id] for key in keys if key.run_id in by_id]
