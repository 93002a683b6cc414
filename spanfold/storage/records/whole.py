"""Whole rows of the `records` table, in bulk.

Pointers, tombstones and the records of deleted runs are left out.
"""

from collections.abc import Collection, Iterator
from itertools import groupby
from operator import itemgetter
from typing import Any

from clickhouse_connect.driver import Client
from clickhouse_connect.driver.exceptions import DatabaseError

from spanfold.model.record import Record, Stamp, StoredRecord, TraceKey
from spanfold.storage.engine.database import Database
from spanfold.storage.records.chunks import Assembler, Chunked
from spanfold.storage.records.deletions import NOT_DELETED
from spanfold.storage.records.queries import MANY_TRACES, TOO_MANY_ROWS_OR_BYTES, in_groups, read_columns

_QUERY_BYTES = 64 * 2**20
_PIECE_BYTES = 16 * 2**20
_Row = tuple[Any, ...]
# The workspace, the trace, the record and the writer.
_COPY = itemgetter(9, 0, 1, 6)
ARRIVAL = "toUnixTimestamp64Micro(received_at)"
IN_WORKSPACES = "(empty({workspaces:Array(String)}) OR workspace IN {workspaces:Array(String)})"


class WholeRecords:
    def __init__(self, database: Database) -> None:
        self._database = database

    def of_traces(self, keys: Collection[TraceKey]) -> Iterator[list[StoredRecord]]:
        for values in in_groups(keys):
            with self._database.apart(keys) as client:
                yield from read_pieces(client, MANY_TRACES, values)

    def traces_after(self, key: TraceKey, limit: int, only_workspace: str | None) -> list[TraceKey]:
        """The next traces in the table's own order."""
        with self._database.reading_records() as client:
            workspaces, trace_ids = read_columns(
                client,
                "SELECT DISTINCT workspace, trace_id FROM records "
                f"WHERE {IN_WORKSPACES} AND (workspace > {{workspace:String}} "
                "OR workspace = {workspace:String} AND trace_id > toFixedString(unhex({id:String}), 16)) "
                f"ORDER BY workspace, trace_id LIMIT {int(limit)}",
                {
                    "workspace": key.workspace,
                    "id": key.trace_id.hex(),
                    "workspaces": [only_workspace] if only_workspace else [],
                },
            ) or ([], [])
        return [
            TraceKey(name.decode(), trace_id) for name, trace_id in zip(workspaces, trace_ids, strict=True)
        ]

    def count(self, only_workspace: str | None) -> int:
        """Leaves out the records that are still in the log."""
        with self._database.apart(()) as client:
            values = {"workspaces": [only_workspace] if only_workspace else []}
            found = client.query(
                f"SELECT count() FROM records FINAL WHERE {IN_WORKSPACES} AND notEmpty(origin) AND "
                f"{NOT_DELETED}",
                values,
            )
            return int(found.result_rows[0][0])

    def merge_away_outdated(self) -> None:
        """A record that was mapped again is there twice, and ClickHouse may never merge a large old part."""
        with self._database.apart() as client:
            client.command("OPTIMIZE TABLE records FINAL SETTINGS optimize_skip_merged_partitions = 1")


def read_pieces(client: Client, condition: str, values: dict[str, Any]) -> Iterator[list[StoredRecord]]:
    """The log records that one request had for a trace stay together, for their order."""
    assembler = Assembler()
    for rows in _read_rows(client, condition, values):
        for piece in _within_the_limit(rows):
            chunked = [Chunked(TraceKey(row[9].decode(), row[0]), *row[11:]) for row in piece if row[10]]
            payloads = iter(assembler.payloads(client, chunked))
            yield [
                StoredRecord(
                    Record(*row[:6])._replace(payload=next(payloads)) if row[10] else Record(*row[:6]),
                    Stamp(*row[6:9]),
                    row[9].decode(),
                )
                for row in piece
            ]


def _within_the_limit(rows: list[_Row]) -> Iterator[list[_Row]]:
    piece: list[_Row] = []
    size = 0
    for _, together in groupby(sorted(rows, key=_place), _place):
        if size > _PIECE_BYTES:
            yield piece
            piece, size = [], 0
        for row in together:
            piece.append(row)
            size += len(row[5]) + row[10]
    yield piece


def _place(row: _Row) -> tuple[bytes, int, int]:
    trace_id, record_id, is_log, arrival = *row[:3], row[7]
    return trace_id, arrival, 0 if is_log else record_id


def _read_rows(
    client: Client, condition: str, values: dict[str, Any], part: int = 0, parts: int = 1
) -> Iterator[list[_Row]]:
    """Too much for one query is read with two."""
    try:
        columns = read_columns(
            client,
            f"SELECT trace_id, record_id, is_log, facts, origin, payload, writer, {ARRIVAL}, revision, "
            "workspace, chunked_size, shelf, chunk_ids FROM records "
            f"PREWHERE {condition} AND cityHash64(trace_id, if(is_log, 0, record_id)) % {parts} = {part} "
            f"WHERE notEmpty(origin) AND {NOT_DELETED} "
            f"SETTINGS max_result_bytes = {_QUERY_BYTES if parts < 2**9 else 0}, max_threads = 1",
            values,
        )
    except DatabaseError as error:
        if error.code != TOO_MANY_ROWS_OR_BYTES:
            raise
        for half in (part, part + parts):
            yield from _read_rows(client, condition, values, half, parts * 2)
        return
    if rows := list(zip(*columns, strict=True)):
        # An earlier revision of a record may hold what has since been taken out of it.
        latest = {_COPY(row): row[8] for row in sorted(rows, key=itemgetter(8))}
        yield [row for row in rows if row[8] == latest[_COPY(row)]]
