"""What each service and instrumentation scope has sent."""

from collections.abc import Sequence
from typing import Any

from spanfold.storage.engine.database import Database

_COLUMNS = ("workspace", "service", "scope", "reason", "last_us", "rejected")
_TYPES = ("LowCardinality(String)", "String", "String", "LowCardinality(String)", "Int64", "UInt64")
_STORED = """
WITH UUIDToNum(id) IN (
    SELECT source_id FROM run_members FINAL
    WHERE workspace = {workspace:String} AND kind = 'guest' AND is_current
) AS is_joined
SELECT service, scope, sum(records) AS stored, sumIf(records, is_run OR is_joined) AS in_runs,
    countIf(is_run) AS runs,
    countIf(NOT is_run AND NOT is_joined AND span_count > 0 AND empty(group_id)) AS other_traces,
    toUnixTimestamp64Micro(max(created_at)) AS last_us,
    -- Only the latest runs count for hints, so that a hint goes once its cause is mended.
    argMaxIf(empty(user_input) AND empty(final_output), created_at, llm_call_count > 0 AND status = 'success')
        AS lacks_messages,
    arrayMap(run -> run.2, groupArraySortedIf(20)((-toUnixTimestamp64Micro(created_at), doubts), is_run))
        AS latest_doubts,
    countIf(NOT is_run AND NOT is_joined AND notEmpty(doubts)) AS unread_traces,
    arraySort(groupUniqArrayArray(20)(unpriced_models)) AS unpriced
FROM runs FINAL
ARRAY JOIN source_services AS service, source_scopes AS scope, source_records AS records
WHERE workspace = {workspace:String} GROUP BY service, scope
"""
_HEARD = """
SELECT service, scope, reason, max(last_us), sum(rejected) FROM sources
WHERE workspace = {workspace:String} GROUP BY service, scope, reason
"""


class SourceStore:
    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, rows: Sequence[Sequence[Any]]) -> None:
        if rows:
            with self._database.writing() as client:
                client.insert("sources", rows, _COLUMNS, column_type_names=_TYPES)

    def stored(self, workspace: str) -> list[dict[str, Any]]:
        """From the runs that are there now, so a retry counts once and a deleted run not at all."""
        with self._database.reading() as client:
            return list(client.query(_STORED, {"workspace": workspace}).named_results())

    def heard(self, workspace: str) -> Sequence[Sequence[Any]]:
        """The service, the scope, a reason or none, when it last sent, and how many were rejected."""
        with self._database.reading() as client:
            return client.query(_HEARD, {"workspace": workspace}).result_rows
