"""The `records` table."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, BinaryIO, cast

from clickhouse_connect.driver import Client
from clickhouse_connect.driver.exceptions import DatabaseError

from spanfold.errors import TooLargeError
from spanfold.model.record import RecordColumns, Stamp, StoredContent, StoredFacts, StoredRecord, TraceKey
from spanfold.storage.engine.database import Database

MAX_CONTENT_BYTES = 256 * 2**20

_TOO_MUCH_CONTENT = f"this is over the limit of {MAX_CONTENT_BYTES >> 20} MiB of content"
TOO_MANY_ROWS_OR_BYTES = 396
# In the order of RecordColumns, then the workspace, then Stamp.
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
MANY_TRACES = (
    "workspace = {workspace:String} "
    "AND trace_id IN (SELECT toFixedString(unhex(arrayJoin({ids:Array(String)})), 16))"
)
# A server takes at most 128 KiB in one parameter.
_IDS_A_QUERY = 3000
_ONE_TRACE = "workspace = {workspace:String} AND trace_id = toFixedString(unhex({id:String}), 16)"
SOME_RECORDS = f"{_ONE_TRACE} AND record_id IN {{record_ids:Array(UInt64)}}"
_FACTS = "record_id, writer, toUnixTimestamp64Micro(received_at), revision, facts"


class RecordStore:
    def __init__(self, database: Database) -> None:
        self._database = database

    def insert(self, batches: Sequence[tuple[str, RecordColumns]], stamp: Stamp) -> None:
        """Takes records by workspace, and returns once all are on disk. If it raises, some may be."""
        columns = RecordColumns.join(records for _, records in batches)
        workspaces = [workspace for workspace, records in batches for _ in records.trace_id]
        self._insert([*columns, workspaces, *([value] * len(workspaces) for value in stamp)])

    def insert_again(self, stored: Sequence[StoredRecord]) -> None:
        """Each under its own stamp."""
        self._insert(
            list(zip(*((*record, workspace, *stamp) for record, stamp, workspace in stored), strict=True))
        )

    def _insert(self, columns: Sequence[Sequence[Any]]) -> None:
        with self._database.writing() as client:
            client.insert(
                "records",
                columns,
                column_names=list(_COLUMNS),
                column_type_names=list(_COLUMNS.values()),
                column_oriented=True,
            )

    def facts_of(
        self, keys: Collection[TraceKey], for_writer: bool = False
    ) -> dict[TraceKey, list[StoredFacts]]:
        """In any order, repeats included. An unknown trace is left out."""
        found: dict[TraceKey, list[StoredFacts]] = defaultdict(list)
        # A plain comparison is planned in half the time that a set takes.
        condition, groups = (
            (_ONE_TRACE, [*map(_one_trace, keys)]) if len(keys) == 1 else (MANY_TRACES, [*in_groups(keys)])
        )
        for values in groups:
            with self._database.writing() if for_writer else self._database.reading() as client:
                query = f"SELECT trace_id, {_FACTS} FROM records PREWHERE {condition}"
                trace_ids, *columns = read_columns(client, query, values) or [[]]
            for trace_id, facts in zip(trace_ids, zip(*columns, strict=True), strict=True):
                found[TraceKey(values["workspace"], trace_id)].append(facts)
        return found

    def with_spans(self, keys: Collection[TraceKey]) -> set[TraceKey]:
        found = set()
        for values in in_groups(keys):
            with self._database.reading() as client:
                query = f"SELECT DISTINCT trace_id FROM records PREWHERE {MANY_TRACES} WHERE NOT is_log"
                (trace_ids,) = read_columns(client, query, values) or [[]]
            found |= {TraceKey(values["workspace"], trace_id) for trace_id in trace_ids}
        return found

    def starting_with(self, workspace: str, digits: str, limit: int = 2) -> list[TraceKey]:
        """Some of the traces whose id begins with these hex digits."""
        with self._database.reading() as client:
            (trace_ids,) = read_columns(
                client,
                "SELECT DISTINCT trace_id FROM records WHERE workspace = {workspace:String} AND trace_id "
                "BETWEEN "
                "toFixedString(unhex({low:String}), 16) AND toFixedString(unhex({high:String}), 16) "
                f"LIMIT {limit}",
                {"workspace": workspace, "low": digits.ljust(32, "0"), "high": digits.ljust(32, "f")},
            ) or [[]]
        return [TraceKey(workspace, trace_id) for trace_id in trace_ids]

    def read(
        self, wanted: Mapping[TraceKey, Collection[int] | None]
    ) -> tuple[list[StoredFacts], dict[int, StoredContent]]:
        """The facts, and the content by record id. Of each trace, the given records or else all."""
        rows: list[tuple[Any, ...]] = []
        size = 0
        for key, record_ids in wanted.items():
            condition = _ONE_TRACE if record_ids is None else SOME_RECORDS
            for values in [_one_trace(key)] if record_ids is None else of_records(key, record_ids):
                rows += (found := self._read(condition, values))
                # The store holds a resource once, but a response repeats it for each span.
                if (size := size + sum(len(row[-2]) + len(row[-1]) for row in found)) > MAX_CONTENT_BYTES:
                    raise TooLargeError(_TOO_MUCH_CONTENT)
        return [row[:-3] for row in rows], {row[0]: StoredContent(*row[-3:]) for row in rows}

    def _read(self, condition: str, values: dict[str, Any]) -> list[tuple[Any, ...]]:
        query = (
            f"SELECT {_FACTS}, is_log, origin, payload FROM records PREWHERE {condition} "
            f"SETTINGS max_result_bytes = {MAX_CONTENT_BYTES}"
        )
        with self._database.reading() as client:
            try:
                return list(zip(*read_columns(client, query, values), strict=True))
            except DatabaseError as error:
                if error.code != TOO_MANY_ROWS_OR_BYTES:
                    raise
                raise TooLargeError(_TOO_MUCH_CONTENT) from None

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

    def trace_id_hashes(self) -> Iterator[bytes]:
        """The XXH3 hash of every stored trace id, as 64-bit little-endian numbers, a piece at a time."""
        with (
            self._database.reading() as client,
            client.raw_stream(
                "SELECT xxh3(trace_id) FROM records SETTINGS max_threads = 1", fmt="RowBinary"
            ) as stream,
        ):
            yield from iter(partial(cast(BinaryIO, stream).read, 2**19), b"")


def _one_trace(key: TraceKey) -> dict[str, Any]:
    return {"workspace": key.workspace, "id": key.trace_id.hex()}


def of_records(key: TraceKey, record_ids: Collection[int]) -> Iterator[dict[str, Any]]:
    """Values for `SOME_RECORDS`."""
    ids = list(record_ids)
    for start in range(0, len(ids), _IDS_A_QUERY):
        yield _one_trace(key) | {"record_ids": ids[start : start + _IDS_A_QUERY]}


def in_groups(keys: Collection[TraceKey]) -> Iterator[dict[str, Any]]:
    """Values for `MANY_TRACES`."""
    for workspace in {key.workspace for key in keys}:
        ids = [key.trace_id.hex() for key in keys if key.workspace == workspace]
        for start in range(0, len(ids), _IDS_A_QUERY):
            yield {"workspace": workspace, "ids": ids[start : start + _IDS_A_QUERY]}


def read_columns(client: Client, query: str, values: dict[str, object]) -> Sequence[Sequence[Any]]:
    return client.query(query, values, query_formats=_AS_BYTES, column_oriented=True).result_columns
