"""The facts in the `records` table, and which traces it has."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import partial
from typing import Any, BinaryIO, cast

from spanfold.model.members import Member
from spanfold.model.record import StoredFacts, TraceKey
from spanfold.storage.engine.database import Database
from spanfold.storage.records.members import MemberStore
from spanfold.storage.records.queries import (
    MANY_TRACES,
    SOME_RECORDS,
    in_groups,
    of_records,
    of_traces,
    read_columns,
)

FACTS = "record_id, writer, toUnixTimestamp64Micro(received_at), revision, facts"


class RecordStore:
    def __init__(self, database: Database, for_writer: bool = False) -> None:
        """A writer's reads never queue behind those of the API."""
        self._database, self._for_writer = database, for_writer

    def facts_of(self, keys: Collection[TraceKey]) -> dict[TraceKey, list[StoredFacts]]:
        """The facts come in any order, repeats included. An unknown trace is left out."""
        return self._read(keys, of_traces(keys))

    def some_facts_of(self, wanted: Mapping[TraceKey, Collection[int]]) -> dict[TraceKey, list[StoredFacts]]:
        return self._read(wanted, ((SOME_RECORDS, values) for values in of_records(wanted)))

    def members_of(self, keys: Collection[TraceKey]) -> dict[TraceKey, list[Member]]:
        return MemberStore(self._database).members_of(keys, self._for_writer)

    def with_spans(self, keys: Collection[TraceKey]) -> set[TraceKey]:
        found = set()
        for values in in_groups(keys):
            with self._database.reading_records(keys) as client:
                query = f"SELECT DISTINCT trace_id FROM records PREWHERE {MANY_TRACES} WHERE NOT is_log"
                (trace_ids,) = read_columns(client, query, values) or [[]]
            found |= {TraceKey(values["workspace"], trace_id) for trace_id in trace_ids}
        return found

    def starting_with(self, workspace: str, digits: str, limit: int = 2) -> list[TraceKey]:
        """Some of the traces and runs whose id begins with these hex digits."""
        begins_so = (
            "workspace = {workspace:String} AND trace_id "
            "BETWEEN toFixedString(unhex({low:String}), 16) AND toFixedString(unhex({high:String}), 16)"
        )
        with self._database.reading_records() as client:
            (trace_ids,) = read_columns(
                client,
                f"SELECT DISTINCT trace_id FROM (SELECT trace_id FROM records WHERE {begins_so} UNION ALL "
                f"SELECT trace_id FROM run_members WHERE {begins_so}) LIMIT {limit}",
                {"workspace": workspace, "low": digits.ljust(32, "0"), "high": digits.ljust(32, "f")},
            ) or [[]]
        return [TraceKey(workspace, trace_id) for trace_id in trace_ids]

    def traces_since(self, received_us: int) -> dict[TraceKey, int]:
        """The ids that have gained a record or a member at that time or later, and when they first did."""
        # The log is asked first, since it may be emptied in between.
        in_the_log = self._database.traces_in_the_log()
        with self._database.writing() as client:
            rows = client.query(
                "SELECT workspace, trace_id, toUnixTimestamp64Micro(min(at)) FROM (SELECT "
                "workspace, trace_id, "
                "received_at AS at FROM records UNION ALL SELECT workspace, trace_id, "
                "written_at FROM run_members) "
                "WHERE at >= fromUnixTimestamp64Micro({since:Int64}) GROUP BY workspace, trace_id",
                {"since": received_us},
                query_formats={"FixedString": "bytes"},
            ).result_rows
        return in_the_log | {TraceKey(workspace, trace_id): first for workspace, trace_id, first in rows}

    def trace_id_hashes(self, table: str) -> Iterator[bytes]:
        """The XXH3 hash of each trace id in the table, as 64-bit little-endian numbers, in pieces."""
        query = f"SELECT xxh3(trace_id) FROM {table} SETTINGS max_threads = 1"
        with self._database.apart() as client, client.raw_stream(query, fmt="RowBinary") as stream:
            yield from iter(partial(cast(BinaryIO, stream).read, 2**19), b"")

    def _read(
        self, keys: Collection[TraceKey], selections: Iterable[tuple[str, dict[str, Any]]]
    ) -> dict[TraceKey, list[StoredFacts]]:
        found: dict[TraceKey, list[StoredFacts]] = defaultdict(list)
        for condition, values in selections:
            with self._database.reading_records(keys, self._for_writer) as client:
                query = f"SELECT trace_id, {FACTS} FROM records PREWHERE {condition}"
                trace_ids, *columns = read_columns(client, query, values) or [[]]
            for trace_id, facts in zip(trace_ids, zip(*columns, strict=True), strict=True):
                found[TraceKey(values["workspace"], trace_id)].append(facts)
        return dict(found)
