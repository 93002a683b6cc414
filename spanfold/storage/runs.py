"""The `runs` table."""

from collections.abc import Iterable
from typing import Any, NamedTuple
from uuid import UUID

import msgspec
from clickhouse_connect.driver import Client

from spanfold.model.query import Cursor, RunPage, RunQuery
from spanfold.model.record import RunRow
from spanfold.model.trace import RunSummary
from spanfold.storage.database import Database
from spanfold.storage.run_filters import run_condition
from spanfold.storage.run_rows import READ_COLUMNS, WRITTEN_COLUMNS, from_row, timestamp, to_rows

# No store holds this many runs, and ClickHouse adds the limit to the offset in 64 bits.
_MAX_OFFSET = 2**62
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
            keys = _page_keys(client, query, condition, values) if query.offset < _MAX_OFFSET else []
            has_more = len(keys) > query.limit
            if has_more or query.cursor or (query.offset and not keys):
                count = f"SELECT count() FROM runs FINAL WHERE {condition}"
                total = client.query(count, values).result_rows[0][0]
            else:
                total = query.offset + len(keys)
            del keys[query.limit :]
            runs = _summaries(client, workspace, keys)
        cursor = Cursor(query.sort, keys[-1].sort_us, keys[-1].run_id).encode() if has_more else None
        return RunPage(runs, total, query.limit, query.offset, cursor)


class _Key(NamedTuple):
    sort_us: int
    created_us: int
    run_id: UUID


def _page_keys(client: Client, query: RunQuery, condition: str, values: dict[str, Any]) -> list[_Key]:
    """The keys of the page's runs, and of the next run if there is one. Text is read for the page alone."""
    descending = query.sort.startswith("-")
    direction = "DESC" if descending else "ASC"
    by_arrival = query.sort.endswith("created_at")
    time = "created_at" if by_arrival else "started_us"
    values = values | {"limit": query.limit + 1, "offset": query.offset}
    if query.cursor:
        cursor = Cursor.decode(query.cursor)
        place = "fromUnixTimestamp64Micro({after:Int64})" if by_arrival else "{after:Int64}"
        beyond = "<" if descending else ">"
        condition += f" AND {time} {beyond}= {place} AND ({time} != {place} OR id {beyond} {{after_id:UUID}})"
        values |= {"after": cursor.micros, "after_id": cursor.run_id}
    if not by_arrival:
        # The table is in arrival order, which start order follows closely. Any runs that fill the page bound
        # the start times on it, and the latest arrivals bound them tightly, so most of the table is skipped.
        found, earliest, latest = client.query(
            "SELECT count(), min(started_us), max(started_us) FROM ("
            f"SELECT started_us FROM runs FINAL WHERE {condition} "
            f"ORDER BY created_at {direction} LIMIT {{n:UInt64}})",
            values | {"n": query.offset + query.limit + 1},
        ).result_rows[0]
        if found <= query.offset:
            return []
        condition += f" AND started_us {'>=' if descending else '<='} {{bound:Int64}}"
        values["bound"] = earliest if descending else latest
    micros = "toUnixTimestamp64Micro(created_at)"
    rows = client.query(
        f"SELECT {micros if by_arrival else time} AS sort_us, {micros}, id FROM runs FINAL WHERE {condition} "
        f"ORDER BY {time} {direction}, id {direction} LIMIT {{limit:UInt32}} OFFSET {{offset:UInt64}}",
        values,
    ).result_rows
    return [_Key(*row) for row in rows]


def _summaries(client: Client, workspace: str, keys: list[_Key]) -> list[RunSummary]:
    if not keys:
        return []
    rows = client.query(
        f"SELECT {READ_COLUMNS} FROM runs FINAL PREWHERE workspace = {{workspace:String}} "
        "AND created_at IN {times:Array(DateTime64(6, 'UTC'))} AND id IN {ids:Array(UUID)}",
        {
            "workspace": workspace,
            "times": [timestamp(key.created_us) for key in keys],
            "ids": [key.run_id for key in keys],
        },
    ).named_results()
    by_id = {row["id"]: from_row(row) for row in rows}
    return [by_id[key.run_id] for key in keys if key.run_id in by_id]
