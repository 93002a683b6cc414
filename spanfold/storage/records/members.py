"""The `run_members` table. Each member has two rows, so that it is found from its run and from its source."""

from collections import defaultdict
from collections.abc import Collection

from spanfold.model.members import Member
from spanfold.model.record import TraceKey
from spanfold.storage.engine.database import Database
from spanfold.storage.records.queries import of_traces, read_columns

_COLUMNS = {
    "trace_id": "FixedString(16)",
    "written_at": "DateTime64(6, 'UTC')",
    "workspace": "LowCardinality(String)",
    "run_id": "FixedString(16)",
    "source_id": "FixedString(16)",
    "kind": "LowCardinality(String)",
    "record_ids": "Array(UInt64)",
    "span_ids": "Array(String)",
    "is_followed": "Bool",
    "weight": "UInt64",
    "arrivals": "Array(Int64)",
    "is_current": "Bool",
    "version": "UInt64",
}


def and_their_other_ends(traces: str) -> str:
    """Takes a query for workspaces and trace ids, and adds each id that shares a member with one of them."""
    return (
        f"{traces} UNION ALL SELECT workspace, arrayJoin([run_id, source_id]) FROM run_members "
        f"WHERE (workspace, trace_id) IN ({traces})"
    )


class MemberStore:
    def __init__(self, database: Database) -> None:
        self._database = database

    def members_of(
        self, keys: Collection[TraceKey], for_writer: bool = False
    ) -> dict[TraceKey, list[Member]]:
        found = defaultdict(list)
        query = f"SELECT trace_id, {', '.join(Member._fields[1:])} FROM run_members FINAL WHERE "
        for condition, values in of_traces(keys):
            with self._database.writing() if for_writer else self._database.reading() as client:
                columns = read_columns(client, query + condition, values)
            for trace_id, run_id, source_id, kind, *rest in zip(*columns, strict=True):
                member = Member(values["workspace"], run_id, source_id, kind.decode(), *rest)
                found[TraceKey(member.workspace, trace_id)].append(member)
        return dict(found)

    def put(self, members: Collection[Member]) -> None:
        """Stores all of them or none."""
        now_us = self._database.now_us()
        rows = [(end, now_us, *member) for member in members for end in (member.run_id, member.source_id)]
        with self._database.writing() as client:
            client.insert("run_members", rows, list(_COLUMNS), column_type_names=list(_COLUMNS.values()))
