"""The `runs` table."""

from collections.abc import Iterable
from typing import Any

import msgspec
from clickhouse_connect.driver import Client

from spanfold.model.query import Cursor, RunPage, RunQuery
from spanfold.model.record import RunRow
from spanfold.model.trace import RunSummary
from spanfold.storage.database import Database
from spanfold.storage.run_filters import run_condition
from spanfold.storage.run_rows import READ_COLUMNS, WRITTEN_COLUMNS, from_row, to_rows

_encode_lines = msgspec.json.Encoder().encode_lines


class RunStore:
    def __init__(self, database: Database) -> None:
        self._database = database

    def upsert(self, runs: Iterable[RunRow]) -> None:
        """Returns once the rows are on disk. Of a run's rows, the one with the highest version is read."""
        if lines := _encode_lines([row for run in runs for row in to_rows(run)]):
            with self._database.writing() as client:
                client.raw_insert("runs", WRITTEN_COLUMNS, lines, fmt="JSONCompactEachRow")

    def page(self, workspace: str, query: RunQuery) -> RunPage:
        condition, values = run_condition(workspace, query)
        with self._database.reading() as client:
            total = client.query(f"SELECT count() FROM runs FINAL WHERE {condition}", values).result_rows[0][
                0
            ]
            keys = _page_keys(client, query, condition, values) if query.offset < total else []
            runs = _summaries(client, workspace, keys[: query.limit])
        last = keys[query.limit - 1] if len(keys) > query.limit else None
        cursor = Cursor(query.sort, last[0], last[2]).encode() if last else None
        return RunPage(runs, total, query.limit, query.offset, cursor)


def _page_keys(client: Client, query: RunQuery, condition: str, values: dict[str, Any]) -> list[Any]:
    descending = query.sort.startswith("-")
    by_arrival = query.sort.endswith("created_at")
    time, direction = "created_at" if by_arrival else "started_us", "DESC" if descending else "ASC"
    if query.cursor:
        cursor = Cursor.decode(query.cursor)
        place = "fromUnixTimestamp64Micro({after:Int64})" if by_arrival else "{after:Int64}"
        beyond = "<" if descending else ">"
        condition += f" AND {time} {beyond}= {place} AND ({time} != {place} OR id {beyond} {{after_id:UUID}})"
        values = values | {"after": cursor.micros, "after_id": cursor.run_id}
    micros = "toUnixTimestamp64Micro(created_at)"
    return list(
        client.query(
            f"SELECT {micros if by_arrival else time} AS sort_us, {micros}, id "
            f"FROM runs FINAL WHERE {condition} "
            f"ORDER BY {time} {direction}, id {direction} LIMIT {{limit:UInt32}} OFFSET {{offset:UInt64}}",
            values | {"limit": query.limit + 1, "offset": query.offset},
        ).result_rows
    )


def _summaries(client: Client, workspace: str, keys: list[Any]) -> list[RunSummary]:
    if not keys:
        return []
    rows = client.query(
        f"SELECT {READ_COLUMNS} FROM runs FINAL PREWHERE workspace = {{workspace:String}} "
        "AND created_at IN (SELECT fromUnixTimestamp64Micro(arrayJoin({times:Array(Int64)}), 'UTC')) "
        "AND id IN {ids:Array(UUID)}",
        {"workspace": workspace, "times": [key[1] for key in keys], "ids": [key[2] for key in keys]},
    ).named_results()
    by_id = {row["id"]: from_row(row) for row in rows}
    return [by_id[key[2]] for key in keys if key[2] in by_id]
