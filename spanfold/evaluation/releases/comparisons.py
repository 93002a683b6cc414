"""Sets two releases or two passes side by side, and says whether the later may go out."""

from collections import Counter

from spanfold.evaluation.datasets.datasets import Datasets
from spanfold.evaluation.evaluators.registry import Evaluators
from spanfold.evaluation.releases.conditions import SCORE, Condition
from spanfold.evaluation.releases.gate import Gate
from spanfold.evaluation.releases.passes import Measured, compared_rows, measures_of
from spanfold.evaluation.releases.row_scores import RowScores
from spanfold.evaluation.releases.same_mix import AtTheSameMix, at_the_same_mix
from spanfold.evaluation.releases.shapes import (
    ComparedRow,
    Comparison,
    ComparisonQuery,
    Pass,
    Side,
)
from spanfold.ingest.refolder import Refolder
from spanfold.model.breakdown import BreakdownQuery
from spanfold.model.filters import RunFilters, list_link
from spanfold.model.marks import PASS_MARK, ROW_MARK
from spanfold.model.query import RunQuery
from spanfold.model.record import from_micros
from spanfold.model.scales import ScalesOf
from spanfold.model.trace import PREVIEW_CHARS
from spanfold.runs.breakdowns import Breakdowns
from spanfold.runs.reading import Runs
from spanfold.storage.engine.database import Database
from spanfold.storage.runs.passes import PassStore
from spanfold.storage.runs.sides import Sides

# Each measure takes a query for every field, so without conditions only these are looked at like for like.
_USUAL_MEASURES = ("error_rate", "pass_rate", "cost_per_run")


class Comparisons:
    def __init__(
        self,
        database: Database,
        runs: Runs,
        breakdowns: Breakdowns,
        datasets: Datasets,
        evaluators: Evaluators,
        scales_of: ScalesOf,
        refolder: Refolder,
    ) -> None:
        self._database, self._store = database, PassStore(database)
        self._runs = runs
        self._breakdowns = breakdowns
        self._datasets = datasets
        self._evaluators = evaluators
        self._scales_of = scales_of
        self._refolder = refolder

    def passes(self, workspace: str, dataset_id: str) -> list[Pass]:
        found = self._store.passes(
            self._runs.select(workspace, RunFilters()), PASS_MARK, f"{ROW_MARK}={dataset_id}."
        )
        return [Pass(name, count, from_micros(last)) for name, count, last in found]

    def compare(self, workspace: str, query: ComparisonQuery) -> Comparison:
        # In CI the last run may have been sent a moment ago.
        self._refolder.catch_up()
        labels = query.before, query.after
        dataset = self._datasets.get(workspace, query.dataset) if query.dataset else None
        filters = [_filters_of(query, label) for label in labels]
        # Asked first, so that a score which arrives meanwhile is waited for and not overlooked.
        awaited = [self._evaluators.awaited(workspace, each) for each in filters]
        if dataset:
            selections = (self._runs.select(workspace, each) for each in filters)
            passes = [
                self._store.latest_by_row(each, ROW_MARK, f"{ROW_MARK}={dataset.id}.") for each in selections
            ]
            scores = RowScores(labels, self._evaluators.all(workspace), self._scales_of(workspace), awaited)
            measured = [measures_of(list(each.values())) for each in passes]
            rows = compared_rows(passes[0], passes[1], scores)
        else:
            measured, rows = [self._measured(workspace, each) for each in filters], []
        before, after = map(_side, labels, measured, filters)
        shown = rows[query.offset : query.offset + query.limit]
        if dataset:
            self._add_texts(workspace, dataset.id, shown)
        gate = Gate(before, after, rows, awaited, query.min_runs, dataset.row_count if dataset else None)
        if not dataset and not gate.lack_of_runs():
            gate.same_mix = self._at_the_same_mix(workspace, query, before, after)
        conditions = [*map(gate.check, query.fail_if)]
        result, summary = gate.verdict(conditions)
        return Comparison(
            result=result,
            summary=summary,
            notices=gate.notices(),
            conditions=conditions,
            before=before,
            after=after,
            row_counts=dict(gate.row_counts),
            rows=shown,
        )

    def _at_the_same_mix(
        self, workspace: str, query: ComparisonQuery, *both: Side
    ) -> dict[str, AtTheSameMix]:
        changes = [each.measure for each in map(Condition.read, query.fail_if) if each.is_change]
        measures = [
            name
            for name in dict.fromkeys(changes if query.fail_if else _USUAL_MEASURES)
            if all(side.measures.get(name) is not None for side in both)
        ]
        if not measures:
            return {}
        selection = self._runs.select(workspace, query.only_filters().but(release=[]).without_trials())
        own = [RunFilters.given(release=side.label, include_non_runs=True) for side in both]
        with Sides.open(self._database, selection, own) as sides:
            return at_the_same_mix(sides, measures)

    def _measured(self, workspace: str, filters: RunFilters) -> Measured:
        query = BreakdownQuery.given(**dict(filters), by="eval_outcome", exact_percentiles=True)
        table = self._breakdowns.of(workspace, query)
        total, runs = table.total, table.total.count
        outcomes = Counter({row.key["eval_outcome"]: row.count for row in table.rows})
        # A run that reports no usage must not count as one that used nothing.
        with_tokens, with_cost = (
            self._runs.page(
                workspace, RunQuery.given(**dict(filters) | {name: filters[name] or 0}, limit=1)
            ).total
            for name in ("min_total_tokens", "min_cost_usd")
        )

        def mean(amount: float | None, count: int) -> tuple[float | None, int]:
            return amount / count if count and amount is not None else None, count

        return {
            "error_rate": mean(total.error_count, runs),
            "failure_rate": mean(total.error_count + total.degraded_count, runs),
            "pass_rate": mean(outcomes["pass"], outcomes["pass"] + outcomes["fail"]),
            "cost_per_run": mean(None if total.cost_partial else total.cost_usd, with_cost),
            "tokens_per_run": mean(total.total_tokens, with_tokens),
            "p50_duration_ms": (total.p50_duration_ms, runs),
            "p95_duration_ms": (total.p95_duration_ms, runs),
            **{SCORE + name: (score.mean, score.run_count) for name, score in total.scores.items()},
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


def _filters_of(query: ComparisonQuery, label: str) -> RunFilters:
    if query.dataset:
        return query.only_filters().but(metadata=[*query["metadata"], f"{PASS_MARK}={label}"])
    return query.only_filters().but(release=label).without_trials()
