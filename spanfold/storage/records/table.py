"""The facts in the `records` table, and which traces it has."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from functools import partial
from typing import BinaryIO, cast

from spanfold.model.record import StoredFacts, TraceKey
from spanfold.storage.engine.database import Database
from spanfold.storage.records.queries import MANY_TRACES, ONE_TRACE, in_groups, one_trace, read_columns

FACTS = "record_id, writer, toUnixTimestamp64Micro(received_at), revision, facts"


class RecordStore:
    def __init__(self, database: Database) -> None:
        self._database = database

    def facts_of(
        self, keys: Collection[TraceKey], for_writer: bool = False
    ) -> dict[TraceKey, list[StoredFacts]]:
        """In any order, repeats included. An unknown trace is left out."""
        found: dict[TraceKey, list[StoredFacts]] = defaultdict(list)
        self._database.flush(keys)
        # A plain comparison is planned in half the time that a set takes.
        condition, groups = (
            (ONE_TRACE, [*map(one_trace, keys)]) if len(keys) == 1 else (MANY_TRACES, [*in_groups(keys)])
        )
        for values in groups:
            with self._database.writing() if for_writer else self._database.reading() as client:
                query = f"SELECT trace_id, {FACTS} FROM records PREWHERE {condition}"
                trace_ids, *columns = read_columns(client, query, values) or [[]]
            for trace_id, facts in zip(trace_ids, zip(*columns, strict=True), strict=True):
                found[TraceKey(values["workspace"], trace_id)].append(facts)
        return found

    def with_spans(self, keys: Collection[TraceKey]) -> set[TraceKey]:
        found = set()
        self._database.flush(keys)
        for values in in_groups(keys):
            with self._database.reading() as client:
                query = f"SELECT DISTINCT trace_id FROM records PREWHERE {MANY_TRACES} WHERE NOT is_log"
                (trace_ids,) = read_columns(client, query, values) or [[]]
            found |= {TraceKey(values["workspace"], trace_id) for trace_id in trace_ids}
        return found

    def starting_with(self, workspace: str, digits: str, limit: int = 2) -> list[TraceKey]:
        """Some of the traces whose id begins with these hex digits."""
        self._database.flush()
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

    def traces_since(self, received_us: int) -> dict[TraceKey, int]:
        """The traces with a record that arrived at that time or later, and when the first of those did."""
        # Asked for first, since a flush may come between.
        unflushed = self._database.unflushed_traces()
        with self._database.writing() as client:
            rows = client.query(
                "SELECT workspace, trace_id, toUnixTimestamp64Micro(min(received_at)) FROM records "
                "WHERE received_at >= fromUnixTimestamp64Micro({since:Int64}) GROUP BY workspace, trace_id",
                {"since": received_us},
                query_formats={"FixedString": "bytes"},
            ).result_rows
        return unflushed | {TraceKey(workspace, trace_id): first for workspace, trace_id, first in rows}

    def trace_id_hashes(self) -> Iterator[bytes]:
        """The XXH3 hash of every stored trace id, as 64-bit little-endian numbers, a piece at a time."""
        self._database.flush()
        with (
            self._database.apart() as client,
            client.raw_stream(
                "SELECT xxh3(trace_id) FROM records SETTINGS max_threads = 1", fmt="RowBinary"
            ) as stream,
        ):
            yield from iter(partial(cast(BinaryIO, stream).read, 2**19), b"")
