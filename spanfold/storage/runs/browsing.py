"""What a person who browses the list is shown beside its rows."""

from collections.abc import Sequence
from typing import Any

from spanfold.model.filters import RunFilters
from spanfold.model.groupings import Grouping
from spanfold.model.record import to_micros
from spanfold.model.search import text_form
from spanfold.model.trace import FIELD_FILTERS, RunSummary
from spanfold.storage.engine.database import Database
from spanfold.storage.runs.filters import FIXTURE_NAMES, Selection, reading, without_searches
from spanfold.storage.runs.groupings import bind, key_of
from spanfold.storage.runs.rows import SOME_RUNS, timestamp
from spanfold.storage.runs.words import has_the_words

_LISTS = {
    "service_name": "arrayJoin(source_services)",
    "scope_name": "arrayJoin(source_scopes)",
    "child_agent_name": "arrayJoin(child_agents)",
    "score": "toString(arrayJoin(scores.name))",
}
_RECENT_RUNS = 50_000
# A server takes at most 128 KiB in one parameter.
_MAX_RECORDS = 5000
_BEFORE_A_MATCH, _AROUND_A_MATCH = 40, 200


class BrowsingStore:
    def __init__(self, database: Database) -> None:
        self._database = database

    def common_values(self, workspace: str, name: str, limit: int) -> list[str]:
        """Of a filter, among the latest runs, the most common first."""
        declared, values = FIELD_FILTERS.get(name), {"workspace": workspace}
        if declared and declared.match.startswith("has"):
            value = f"arrayJoin({declared.column})"
        else:
            value = _LISTS.get(name) or key_of(Grouping("runs", name), values)
        prefix, ours = bind(values, declared.prefix if declared else ""), "workspace = {workspace:String}"
        since = (
            f"SELECT min(created_at) FROM (SELECT created_at FROM runs WHERE {ours} ORDER BY created_at "
            f"DESC LIMIT {_RECENT_RUNS})"
        )
        with self._database.reading() as client:
            rows = client.query(
                f"SELECT substring({value} AS whole, length({prefix}) + 1) AS value FROM runs FINAL "
                f"WHERE {ours} AND is_run AND created_at >= ({since}) AND startsWith(whole, {prefix}) "
                f"AND value != '' "
                f"GROUP BY value ORDER BY count() DESC, value LIMIT {limit}",
                values,
            ).result_rows
        return [value for (value,) in rows]

    def latest_values(self, workspace: str, grouping: Grouping, limit: int) -> list[str]:
        with reading(self._database, Selection(workspace, RunFilters())) as (client, condition, values):
            rows = client.query(
                f"SELECT {key_of(grouping, values)} AS value FROM runs FINAL WHERE {condition} AND "
                f"value != '' "
                f"GROUP BY value ORDER BY min(started_us) DESC, value DESC LIMIT {limit}",
                values,
            ).result_rows
        return [value for (value,) in rows]

    def fixtures(self, selection: Selection, limit: int) -> list[str]:
        """The names of the fixtures among the runs that the filters leave, searches aside."""
        condition, values = without_searches(selection)
        is_one = f"match(agent_name, {bind(values, FIXTURE_NAMES)})"
        with self._database.reading() as client:
            # Most stores have none, which is quicker to see without FINAL.
            for table in ("runs", "runs FINAL"):
                query = (
                    f"SELECT DISTINCT agent_name FROM {table} WHERE {condition} AND {is_one} LIMIT {limit}"
                )
                if not (rows := client.query(query, values).result_rows):
                    break
        return sorted(name for (name,) in rows)

    def failures(self, workspace: str, runs: list[RunSummary]) -> dict[str, str]:
        """By the run's id, one of its failed steps in a line."""
        rows = self._of_runs(
            workspace, runs, "failures.step[-1], failures.exception_type[-1], failures.example[-1]"
        )
        return {str(run_id): ": ".join(filter(None, told)) for run_id, *told in rows}

    def matches(self, workspace: str, runs: list[RunSummary], text: str) -> dict[str, str]:
        """By the run's id, a piece of its text around the match, in search form."""
        owners = {
            record: run_id
            for run_id, records in self._of_runs(workspace, runs, "record_ids")
            for record in records
        }
        words, values = has_the_words("text", form := text_form(text), "words")
        values |= {"workspace": workspace, "ids": [run.id for run in runs], "text": form}
        values |= {"since": min(to_micros(run.created_at) for run in runs)}
        ours = "trace_id IN (SELECT UUIDToNum(arrayJoin({ids:Array(UUID)})))"
        ours += (
            f" OR record_id IN {bind(values, [*owners][:_MAX_RECORDS], 'Array(UInt64)')}" if owners else ""
        )
        with self._database.reading(is_search=True) as client:
            rows = client.query(
                "SELECT toUUID(UUIDNumToString(trace_id)), record_id, substringUTF8(text, "
                f"greatest(toInt64(positionUTF8(text, {{text:String}})) - {_BEFORE_A_MATCH}, 1), "
                f"{_AROUND_A_MATCH + len(form)}) "
                "FROM texts WHERE workspace = {workspace:String} "
                "AND received_at >= fromUnixTimestamp64Micro({since:Int64}) - INTERVAL 1 HOUR "
                f"AND ({ours}) AND {words} AND position(text, {{text:String}}) > 0 LIMIT "
                f"{5 if owners else 1} BY trace_id",
                values,
            ).result_rows
        return {
            str(owners.get(record_id, trace_id)): next(part for part in piece.split("\0") if form in part)
            for trace_id, record_id, piece in rows
            if form in piece
        }

    def _of_runs(self, workspace: str, runs: list[RunSummary], columns: str) -> Sequence[Sequence[Any]]:
        values = {
            "workspace": workspace,
            "times": [timestamp(to_micros(run.created_at)) for run in runs],
            "ids": [run.id for run in runs],
        }
        with self._database.reading() as client:
            return client.query(
                f"SELECT id, {columns} FROM runs FINAL PREWHERE {SOME_RUNS}", values
            ).result_rows
