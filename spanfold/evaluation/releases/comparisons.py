"""Sets two releases or two passes side by side, and says whether the later may go out."""

from collections import Counter

from spanfold.display.units import counted, measure_in_words
from spanfold.evaluation.datasets.datasets import Datasets
from spanfold.evaluation.datasets.shapes import PASS_MARK, ROW_MARK
from spanfold.evaluation.releases.conditions import SCORE, WORSE_ROWS, Condition
from spanfold.evaluation.releases.passes import Measured, compared_rows, measures_of
from spanfold.evaluation.releases.shapes import (
    ComparedRow,
    Comparison,
    ComparisonQuery,
    ConditionResult,
    GateResult,
    Pass,
    Side,
)
from spanfold.ingest.refolder import Refolder
from spanfold.model.breakdown import BreakdownQuery
from spanfold.model.filters import RunFilters, list_link
from spanfold.model.record import from_micros
from spanfold.model.trace import PREVIEW_CHARS
from spanfold.runs.breakdowns import Breakdowns
from spanfold.runs.reading import Runs
from spanfold.storage.engine.database import Database
from spanfold.storage.runs.passes import PassStore

_FEWEST_RUNS = 20


class Comparisons:
    def __init__(
        self, database: Database, runs: Runs, breakdowns: Breakdowns, datasets: Datasets, refolder: Refolder
    ) -> None:
        self._store = PassStore(database)
        self._runs = runs
        self._breakdowns = breakdowns
        self._datasets = datasets
        self._refolder = refolder

    def passes(self, workspace: str, dataset_id: str) -> list[Pass]:
        found = self._store.passes(
            self._runs.select(workspace, RunFilters()), PASS_MARK, f"{ROW_MARK}={dataset_id}."
        )
        return [Pass(name, count, from_micros(last)) for name, count, last in found]

    def compare(self, workspace: str, query: ComparisonQuery) -> Comparison:
        # In CI the last run may have been sent a moment ago.
        self._refolder.catch_up()
        labels, fewest = (query.before, query.after), query.min_runs or _FEWEST_RUNS
        rows: list[ComparedRow] = []
        if query.dataset:
            dataset = self._datasets.get(workspace, query.dataset)
            filters = [
                query.only_filters().but(metadata=[*query["metadata"], f"{PASS_MARK}={each}"])
                for each in labels
            ]
            start = f"{ROW_MARK}={dataset.id}."
            passes = [
                self._store.latest_by_row(self._runs.select(workspace, each), ROW_MARK, start)
                for each in filters
            ]
            measured, rows = [measures_of(list(each.values())) for each in passes], compared_rows(*passes)
            fewest = query.min_runs or max(min(fewest, dataset.row_count), 1)
        else:
            # A trial runs on chosen cases, and would skew its release's figures.
            trials = {} if "include_trials" in query.model_fields_set else {"include_trials": False}
            filters = [query.only_filters().but(release=each, **trials) for each in labels]
            measured = [self._measured(workspace, each) for each in filters]
        before, after = map(_side, labels, measured, filters)
        counts, shown = Counter(row.change for row in rows), rows[query.offset : query.offset + query.limit]
        if shown:
            self._add_texts(workspace, dataset.id, shown)
        lack = _lack(before, after, fewest, counts["missing"])
        conditions = [_checked(each, before, after, fewest, counts["worse"], lack) for each in query.fail_if]
        result, summary = _verdict(conditions, lack)
        return Comparison(
            result=result,
            summary=summary,
            conditions=conditions,
            before=before,
            after=after,
            row_counts=dict(counts),
            rows=shown,
        )

    def _measured(self, workspace: str, filters: RunFilters) -> Measured:
        table = self._breakdowns.of(workspace, BreakdownQuery.given(**dict(filters), by="eval_outcome"))
        total, runs = table.total, table.total.count
        outcomes = Counter({row.key["eval_outcome"]: row.count for row in table.rows})
        decided = outcomes["pass"] + outcomes["fail"]

        def per_run(amount: float | None) -> tuple[float | None, int]:
            return amount / runs if runs and amount is not None else None, runs

        return {
            "error_rate": per_run(total.error_count),
            "failure_rate": per_run(total.error_count + total.degraded_count),
            "pass_rate": (outcomes["pass"] / decided if decided else None, decided),
            "cost_per_run": per_run(None if total.cost_partial else total.cost_usd),
            "tokens_per_run": per_run(total.total_tokens),
            "p50_duration_ms": (total.p50_duration_ms, runs),
            "p95_duration_ms": (total.p95_duration_ms, runs),
            **{SCORE + name: (score.mean, score.valued) for name, score in total.scores.items()},
        }

    def _add_texts(self, workspace: str, dataset_id: str, shown: list[ComparedRow]) -> None:
        by_id = {row.id: row for row in shown}
        for own in self._datasets.some_rows(workspace, dataset_id, by_id):
            row = by_id[own.id]
            row.input_preview, row.expected_preview = (
                text and text[:PREVIEW_CHARS] for text in (own.input, own.expected_output)
            )


def _side(label: str, measured: Measured, filters: RunFilters) -> Side:
    return Side(
        label=label,
        run_count=measured["error_rate"][1],
        measures={name: value and round(value, 12) for name, (value, _) in measured.items()},
        counts={name: count for name, (_, count) in measured.items()},
        link=list_link(filters.parameters()),
    )


def _lack(before: Side, after: Side, fewest: int, missing_rows: int) -> str | None:
    for side in (before, after):
        if side.run_count < fewest:
            return f"{side.label} has {counted(side.run_count, 'runs')}, and it takes {fewest:,}"
    return (
        f"{after.label} has no run for {counted(missing_rows, 'rows')} of {before.label}"
        if missing_rows
        else None
    )


def _checked(
    text: str, before: Side, after: Side, fewest: int, worse_rows: int, lack: str | None
) -> ConditionResult:
    condition = Condition.read(text)
    if lack:
        return ConditionResult(text, "too_few_runs", lack)
    if (name := condition.measure) == WORSE_ROWS:
        # While a pass is still being scored, its rows would look no worse.
        for each, count in before.counts.items():
            if (
                each.startswith(SCORE)
                and after.counts.get(each, 0) < count
                and not condition.holds(0, worse_rows)
            ):
                return ConditionResult(
                    text, "too_few_runs", f"{after.label} has fewer scores for {each} than {before.label}"
                )
        return ConditionResult(
            text,
            "failed" if condition.holds(0, worse_rows) else "passed",
            f"{counted(worse_rows, 'rows')} got worse",
        )
    for side in (before, after) if condition.is_change else (after,):
        if side.measures.get(name) is None or side.counts[name] < fewest:
            return ConditionResult(text, "too_few_runs", f"{name} is known for too few runs of {side.label}")
    old, new = before.measures.get(name), after.measures[name]
    detail = f"from {measure_in_words(name, old) or 'nothing'} to {measure_in_words(name, new)}"
    return ConditionResult(text, "failed" if condition.holds(old or 0, new or 0) else "passed", detail)


def _verdict(conditions: list[ConditionResult], lack: str | None) -> tuple[GateResult, str]:
    if failed := [f"{each.condition} ({each.detail})" for each in conditions if each.result == "failed"]:
        return "failed", f"Failed: {'; '.join(failed)}."
    if lack := lack or next((each.detail for each in conditions if each.result == "too_few_runs"), None):
        return "too_few_runs", f"Too few runs: {lack}."
    return "passed", "Passed: none of the conditions holds." if conditions else "No condition was given."
