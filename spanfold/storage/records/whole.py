"""Whole rows of the `records` table, in bulk.

Pointers, tombstones and the records of deleted runs are left out.
"""

from collections.abc import Collection, Iterator
from typing import Any

from clickhouse_connect.driver import Client
from clickhouse_connect.driver.exceptions import DatabaseError

from spanfold.model.record import Record, Stamp, StoredRecord, TraceKey
from spanfold.storage.engine.database import Database
from spanfold.storage.records.deletions import NOT_DELETED
from spanfold.storage.records.table import MANY_TRACES, TOO_MANY_ROWS_OR_BYTES, in_groups, read_columns

_PIECE_BYTES = 128 * 2**20
ARRIVAL = "toUnixTimestamp64Micro(received_at)"
IN_WORKSPACES = "(empty({workspaces:Array(String)}) OR workspace IN {workspaces:Array(String)})"


class WholeRecords:
    def __init__(self, database: Database) -> None:
        self._database = database

    def of_traces(self, keys: Collection[TraceKey]) -> Iterator[list[StoredRecord]]:
        for values in in_groups(keys):
            with self._database.apart() as client:
                yield from read_pieces(client, MANY_TRACES, values)

    def traces_after(self, key: TraceKey, limit: int, only_workspace: str | None) -> list[TraceKey]:
        """The next traces in the table's own order."""
        with self._database.reading() as client:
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
        with self._database.reading() as client:
            values = {"workspaces": [only_workspace] if only_workspace else []}
            found = client.query(
                f"SELECT count() FROM records FINAL WHERE {IN_WORKSPACES} AND notEmpty(origin) AND "
                f"{NOT_DELETED}",
                values,
            )
            return int(found.result_rows[0][0])


def read_pieces(
    client: Client, condition: str, values: dict[str, Any], part: int = 0, parts: int = 1
) -> Iterator[list[StoredRecord]]:
    """Too much for one piece is read as two. The log records of a trace stay together, for their order."""
    try:
        columns = read_columns(
            client,
            f"SELECT trace_id, record_id, is_log, facts, origin, payload, writer, {ARRIVAL}, revision, "
            "workspace FROM records "
            f"PREWHERE {condition} AND cityHash64(trace_id, if(is_log, 0, record_id)) % {parts} = {part} "
            f"WHERE notEmpty(payload) AND {NOT_DELETED} "
            f"SETTINGS max_result_bytes = {_PIECE_BYTES if parts < 2**9 else 0}, max_threads = 1",
            values,
        )
    except DatabaseError as error:
        if error.code != TOO_MANY_ROWS_OR_BYTES:
            raise
        for half in (part, part + parts):
            yield from read_pieces(client, condition, values, half, parts * 2)
        return
    if rows := list(zip(*columns, strict=True)):
        yield [StoredRecord(Record(*row[:6]), Stamp(*row[6:9]), row[9].decode()) for row in rows]
