"""The `records` table."""

from collections import defaultdict
from collections.abc import Collection, Sequence

from clickhouse_connect.driver import Client

from spanfold.model.record import Record, StoredContent, StoredFacts, TraceKey
from spanfold.storage.database import Database

_COLUMNS = {
    "trace_id": "FixedString(16)",
    "record_id": "UInt64",
    "is_log": "Bool",
    "facts": "String",
    "origin": "LowCardinality(String)",
    "payload": "String",
    "workspace": "LowCardinality(String)",
    "writer": "UInt32",
    "received_at": "DateTime64(6, 'UTC')",
    "revision": "UInt16",
}
_AS_BYTES = {"String": "bytes", "FixedString": "bytes"}
# All the ids travel as one hex string, which is parsed far faster than an array of them.
_TRACE_IDS = """(
    SELECT toFixedString(substring(unhex({ids:String}), number * 16 + 1, 16), 16) FROM numbers({count:UInt32})
)"""
_ONE_TRACE = "workspace = {workspace:String} AND trace_id = toFixedString(unhex({id:String}), 16)"


class RecordStore:
    def __init__(self, database: Database) -> None:
        self._database = database

    def insert(
        self, batches: Sequence[tuple[str, Sequence[Record]]], writer: int, received_us: int, revision: int
    ) -> None:
        """Takes records by workspace, and returns once all are on disk. If it raises, some may be."""
        records = [record for _, batch in batches for record in batch]
        workspaces = [workspace for workspace, batch in batches for _ in batch]
        constants = [[value] * len(records) for value in (writer, received_us, revision)]
        with self._database.writing() as client:
            client.insert(
                "records",
                [*zip(*records, strict=True), workspaces, *constants],
                column_names=list(_COLUMNS),
                column_type_names=list(_COLUMNS.values()),
                column_oriented=True,
            )

    def facts(self, key: TraceKey) -> list[StoredFacts]:
        """In any order, repeats included. Empty for an unknown trace."""
        with self._database.reading() as client:
            return _read_facts(client, key.workspace, [key.trace_id]).get(key.trace_id, [])

    def facts_to_fold(self, workspace: str, trace_ids: Collection[bytes]) -> dict[bytes, list[StoredFacts]]:
        with self._database.writing() as client:
            return _read_facts(client, workspace, trace_ids)

    def content(self, key: TraceKey, record_ids: Collection[int] | None = None) -> dict[int, StoredContent]:
        """By record id: of the given records, or of all the trace's."""
        chosen = "" if record_ids is None else "AND record_id IN {record_ids:Array(UInt64)}"
        with self._database.reading() as client:
            rows = client.query(
                f"SELECT record_id, is_log, origin, payload FROM records WHERE {_ONE_TRACE} {chosen}",
                {"workspace": key.workspace, "id": key.trace_id.hex(), "record_ids": list(record_ids or ())},
                query_formats=_AS_BYTES,
            ).result_rows
        return {record_id: StoredContent(*content) for record_id, *content in rows}

    def traces_since(self, received_us: int) -> dict[TraceKey, int]:
        """The traces with a record that arrived at that time or later, and when the first of those did."""
        with self._database.writing() as client:
            rows = client.query(
                "SELECT workspace, trace_id, toUnixTimestamp64Micro(min(received_at)) FROM records "
                "WHERE received_at >= fromUnixTimestamp64Micro({since:Int64}) GROUP BY workspace, trace_id",
                {"since": received_us},
                query_formats={"FixedString": "bytes"},
            ).result_rows
        return {TraceKey(workspace, trace_id): first for workspace, trace_id, first in rows}


def _read_facts(
    client: Client, workspace: str, trace_ids: Collection[bytes]
) -> dict[bytes, list[StoredFacts]]:
    columns = client.query(
        "SELECT trace_id, record_id, writer, toUnixTimestamp64Micro(received_at), revision, facts "
        f"FROM records PREWHERE workspace = {{workspace:String}} AND trace_id IN {_TRACE_IDS}",
        {"workspace": workspace, "ids": b"".join(trace_ids).hex(), "count": len(trace_ids)},
        query_formats=_AS_BYTES,
        column_oriented=True,
    ).result_columns
    by_trace = defaultdict(list)
    if columns:
        for trace_id, facts in zip(columns[0], map(StoredFacts, *columns[1:]), strict=True):
            by_trace[trace_id].append(facts)
    return by_trace
