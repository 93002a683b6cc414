"""Sums over the `runs` table."""

from typing import Any

from clickhouse_connect.driver import Client

from spanfold.model.doubts import EITHER_WAY
from spanfold.model.query import Paging
from spanfold.model.record import from_micros
from spanfold.model.skill import SkillUsage
from spanfold.model.step_rows import PARTLY_PRICED, ROUGHLY_PRICED, UNPRICED
from spanfold.model.totals import (
    AgentFigures,
    AgentSummary,
    Cohort,
    EvalStats,
    Interval,
    RunStats,
    SessionSummary,
)
from spanfold.model.trace import FIELD_FILTERS
from spanfold.storage.engine.database import Database
from spanfold.storage.runs.calendar import Calendar
from spanfold.storage.runs.figures import COST_UNCERTAIN
from spanfold.storage.runs.filters import Selection, reading

# The names differ from the columns', or ClickHouse would read a column as the sum of it.
_TOTALS = f"""
    count() AS trace_count, countIf(status = 'error') AS error_count,
    countIf(status = 'degraded') AS degraded_count, sum(llm_call_count) AS sum_llm_call_count,
    sum(input_tokens) AS sum_input_tokens, sum(output_tokens) AS sum_output_tokens,
    sum(total_tokens) AS sum_total_tokens, sum(toInt128(round(cost_usd * 1e12))) AS picodollars,
    max(cost_partial) AS sum_cost_partial, {COST_UNCERTAIN} AS sum_cost_uncertain
"""
_QUANTILES = "quantilesExactInclusive(0.5, 0.95)(duration_ms) AS quantiles"
_OUTCOMES = "countIf(eval_outcome = 'pass') AS passed, countIf(eval_outcome = 'fail') AS failed"
_AGENTS_STATUS = (
    "if(has(nested.agent_name, {agent:String}), nested.status[indexOf(nested.agent_name, "
    "{agent:String})], toString(status))"
)
_GROUP_KEYS = {"equals": "{}", "has": "arrayJoin({})", "is_set": "toBool({} > 0)"}
_LAST_ARRIVAL = "toUnixTimestamp64Micro(max(created_at)) AS last_us"


class TotalsStore:
    def __init__(self, database: Database) -> None:
        self._database = database

    def stats(self, selection: Selection) -> RunStats:
        (row,) = self._aggregate(selection, f"{_TOTALS}, avgOrNull(duration_ms) AS mean, {_QUANTILES}")
        count, (median, p95) = row["trace_count"], row["quantiles"]
        return RunStats(
            **_totals(row),
            total_traces=count,
            success_count=count - row["error_count"] - row["degraded_count"],
            error_rate=row["error_count"] / count if count else None,
            avg_duration_ms=row["mean"],
            p50_duration_ms=median if count else None,
            p95_duration_ms=p95 if count else None,
        )

    def eval_stats(self, selection: Selection) -> EvalStats:
        rows = self._aggregate(
            selection,
            f"eval_verdict, count() AS runs, {_OUTCOMES}, "
            "sum(eval_score) AS points, count(eval_score) AS scored",
            "GROUP BY eval_verdict ORDER BY eval_verdict",
        )
        passed, failed, points, scored = (
            sum(row[name] or 0 for row in rows) for name in ("passed", "failed", "points", "scored")
        )
        verdicts = {row["eval_verdict"]: row["runs"] for row in rows}
        return EvalStats(
            total_unevaluated=verdicts.pop("", 0),
            total_evaluated=sum(verdicts.values()),
            pass_rate=passed / (passed + failed) if passed + failed else None,
            verdict_breakdown=verdicts,
            avg_quality=round(points / scored, 12) if scored else None,
        )

    def first_and_last_start(self, selection: Selection) -> tuple[int, int] | None:
        """In microseconds. A run that is dated before 2000 or in the future has a broken clock."""
        (row,) = self._aggregate(
            selection,
            "minOrNull(started_us) AS first, max(started_us) AS last",
            "AND started_us BETWEEN 946684800000000 AND {tomorrow:Int64}",
            {"tomorrow": self._database.now_us() + 86_400 * 10**6},
        )
        return None if row["first"] is None else (row["first"], row["last"])

    def over_time(self, selection: Selection, calendar: Calendar, slots: list[int]) -> list[Interval]:
        with reading(self._database, selection) as (client, condition, values):
            rows = client.query(
                f"SELECT {calendar.slot(values)} AS slot, count(), countIf(status = 'error'), "
                f"ifNull(sum(cost_usd), 0) "
                f"FROM runs FINAL WHERE {condition} AND slot BETWEEN {slots[0]} AND {slots[-1]} GROUP "
                f"BY slot",
                values,
            ).result_rows
        found = {slot: Interval(*sums) for slot, *sums in rows}
        return [found.get(slot, Interval()) for slot in slots]

    def grouped(self, selection: Selection, field: str, of_agent: str = "") -> dict[Any, Cohort]:
        """By each value of a field that is declared as a filter, in the order of the values.

        In a run where `of_agent` is nested, the errors that count are that agent's own.
        """
        declared, totals = FIELD_FILTERS[field], _TOTALS.replace("status", _AGENTS_STATUS)
        rows = self._aggregate(
            selection,
            f"{_GROUP_KEYS[declared.match].format(declared.column)} AS cohort, {totals}, {_OUTCOMES}, "
            f"{_QUANTILES}, avg(total_tokens) AS mean_tokens, avgIf(cost_usd, NOT cost_partial) AS mean_cost",
            "AND startsWith(toString(cohort), {prefix:String}) GROUP BY cohort ORDER BY cohort",
            {"prefix": declared.prefix, "agent": of_agent},
        )
        values = [
            row["cohort"].removeprefix(declared.prefix) if declared.prefix else row["cohort"] for row in rows
        ]
        return {value: _cohort(row, str(value)) for value, row in zip(values, rows, strict=True)}

    def trial_count(self, selection: Selection) -> int:
        return int(self._aggregate(selection, "count() AS trials", "AND is_trial")[0]["trials"])

    def skill_usage(self, selection: Selection) -> dict[str, SkillUsage]:
        usage: dict[str, SkillUsage] = {}
        for row in self._aggregate(
            selection, "arrayJoin(skill_steps) AS step, count() AS runs", "GROUP BY step"
        ):
            step, _, name = row["step"].partition(":")
            if step != "active":
                setattr(usage.setdefault(name, SkillUsage(name)), step, row["runs"])
        return usage

    def agents(self, selection: Selection) -> list[AgentSummary]:
        """Trials are no part of an agent's own numbers."""
        rows = self._aggregate(
            selection,
            f"agent_name, countIf(is_trial) AS trials, count() - trials AS runs, {_LAST_ARRIVAL}, "
            "countIf(NOT is_trial AND eval_verdict = '') AS unevaluated, "
            "countIf(empty(parent_trace_id)) AS parentless, groupUniqArrayArray(child_agents) AS children",
            "GROUP BY agent_name",
        )
        return [
            AgentSummary(
                agent_name=row["agent_name"],
                trace_count=row["runs"],
                trial_count=row["trials"],
                last_trace_at=from_micros(row["last_us"]),
                unevaluated_count=row["unevaluated"],
                is_subagent=not row["parentless"],
                child_agents=sorted(row["children"]),
            )
            for row in rows
        ]

    def agent_figures(self, selection: Selection) -> list[AgentFigures]:
        """An agent counts for each run that is its own, and for each in which it is nested."""
        own = {
            "agent_name": "agent_name",
            "status": "toString(status)",
            "duration_ms": "duration_ms",
            "cost_usd": "cost_usd",
        }
        of_nested = {name: f"nested.{name}" for name in own}
        for name, of_the_run, pricings in (
            ("is_partial", "cost_partial", [PARTLY_PRICED, UNPRICED]),
            ("is_rough", f"hasAny(doubts, {list(EITHER_WAY)})", [ROUGHLY_PRICED]),
        ):
            agents = (
                f"arrayFilter((agent, pricing) -> has({pricings}, pricing), calls.agent_name, calls.pricing)"
            )
            own[name], of_nested[name] = (
                of_the_run,
                f"arrayMap(agent -> has({agents}, agent), nested.agent_name)",
            )
        lists = ", ".join(f"arrayPushFront({of_nested[name]}, {own[name]}) AS step_{name}" for name in own)
        with reading(self._database, selection) as (client, condition, values):
            rows = client.query(
                "SELECT step_agent_name, count(), countIf(step_agent_name != agent_name), "
                "avg(step_status = 'error'), "
                "sum(step_cost_usd), quantileExactInclusive(0.95)(step_duration_ms), max(started_us), "
                "toBool(max(step_is_partial)), toBool(max(step_is_rough)) "
                f"FROM runs FINAL ARRAY JOIN {lists} WHERE {condition} GROUP BY step_agent_name",
                values,
            ).result_rows
        return [
            AgentFigures(name, runs, nested, error_rate, cost, p95, from_micros(last), *marks)
            for name, runs, nested, error_rate, cost, p95, last, *marks in rows
        ]

    def session_ids(self, selection: Selection, paging: Paging) -> tuple[list[str], int]:
        """A page of the sessions of the selected runs, by their newest such run; and how many there are."""
        with reading(self._database, selection) as (client, condition, values):
            runs = f"FROM runs FINAL WHERE {condition} AND notEmpty(session_id)"
            total = client.query(f"SELECT uniqExact(sipHash128(session_id)) {runs}", values).result_rows[0][0]
            if paging.offset >= total:
                return [], total
            since = _arrival_bound(client, condition, values, paging.offset + paging.limit)
            page = (
                "GROUP BY session_id ORDER BY max(created_at) DESC, session_id "
                f"LIMIT {paging.limit} OFFSET {paging.offset}"
            )
            for recent in (f"AND created_at >= fromUnixTimestamp64Micro({since})", ""):
                rows = client.query(f"SELECT session_id {runs} {recent} {page}", values).result_rows
                if len(rows) >= min(paging.limit, total - paging.offset):
                    break
        return [row[0] for row in rows], total

    def sessions(self, selection: Selection, session_ids: list[str]) -> list[SessionSummary]:
        """In the order given. One with no run is left out."""
        rows = self._aggregate(
            selection,
            f"session_id, {_TOTALS}, {_LAST_ARRIVAL}, min(started_us) AS first_us, max(ended_us) AS end_us, "
            "groupUniqArray(agent_name) AS agents",
            "AND session_id IN {sessions:Array(String)} GROUP BY session_id",
            {"sessions": session_ids},
        )
        found = {
            row["session_id"]: SessionSummary(
                **_totals(row),
                session_id=row["session_id"],
                agent_names=sorted(row["agents"]),
                started_at=from_micros(row["first_us"]),
                ended_at=from_micros(row["end_us"]),
                last_trace_at=from_micros(row["last_us"]),
            )
            for row in rows
        }
        return [found[session_id] for session_id in session_ids if session_id in found]

    def _aggregate(
        self, selection: Selection, columns: str, rest: str = "", more: dict[str, Any] | None = None
    ) -> list[dict[str, Any]]:
        with reading(self._database, selection) as (client, condition, values):
            query = f"SELECT {columns} FROM runs FINAL WHERE {condition} {rest}"
            return list(client.query(query, values | (more or {})).named_results())


def _arrival_bound(client: Client, condition: str, values: dict[str, Any], sessions: int) -> int:
    """A time since which that many sessions have probably had a run, so that older runs need no grouping."""
    newest = (
        f"SELECT created_at FROM runs WHERE {condition} AND notEmpty(session_id) "
        f"ORDER BY created_at DESC LIMIT {sessions * 200}"
    )
    return int(
        client.query(f"SELECT toUnixTimestamp64Micro(min(created_at)) FROM ({newest})", values).result_rows[
            0
        ][0]
    )


def _cohort(row: dict[str, Any], label: str) -> Cohort:
    return Cohort(
        **_totals(row),
        label=label,
        passed_count=row["passed"],
        failed_count=row["failed"],
        avg_total_tokens=row["mean_tokens"],
        avg_cost_usd=row["mean_cost"] and round(row["mean_cost"], 12),
        p50_duration_ms=row["quantiles"][0],
        p95_duration_ms=row["quantiles"][1],
    )


def _totals(row: dict[str, Any]) -> dict[str, Any]:
    return {
        **{name: row[name] for name in ("trace_count", "error_count", "degraded_count")},
        **{name.removeprefix("sum_"): value for name, value in row.items() if name.startswith("sum_")},
        "cost_usd": None if row["picodollars"] is None else row["picodollars"] / 10**12,
    }
