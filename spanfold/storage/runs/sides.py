"""The sums that a comparison of two sets of runs is made from."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from math import sqrt
from typing import Any, NamedTuple, Self

from clickhouse_connect.driver.client import Client

from spanfold.model.filters import RunFilters
from spanfold.model.groupings import SCORE, Grouping
from spanfold.storage.engine.database import Database
from spanfold.storage.runs.filters import Selection, reading, without_searches
from spanfold.storage.runs.groupings import each_step, key_of, score_columns
from spanfold.storage.runs.tallies import Tally, sums_of_a_group, tally_of_groups, weight_of_a_group

# A run whose amount is null is left out.
_OF_A_RUN = {
    "cost": "ifNull(cost_usd, 0)",
    "error_rate": "status = 'error'",
    "failure_rate": "status != 'success'",
    "latency": "duration_ms",
    "cache_hits": "ifNull(cache_read_tokens, 0) / nullIf(input_tokens, 0)",
    "pass_rate": "if(eval_outcome IN ('pass', 'fail'), eval_outcome = 'pass', NULL)",
    "cost_per_run": "cost_usd",
    "tokens_per_run": "total_tokens",
}
# The field that a step's amount comes from, and the amount.
_FAILED = "status", "toFloat64({} = 'error')"
_OF_A_STEP = {
    "cost": ("cost_usd", "ifNull({}, 0)"),
    "error_rate": _FAILED,
    "failure_rate": _FAILED,
    "latency": ("duration_ms", "toFloat64(ifNull({}, 0))"),
}
_KEYS = {
    # A run must be in one group, so its tags count together.
    "tag": "arrayStringConcat(arraySort(tags), ', ')",
    # Which models follow the first depends on how the run goes.
    "model_name": "calls.model_name[1]",
    "tool_name": "arrayJoin(tool_names)",
}
# These are quicker to read than their keys.
_COLUMNS = {
    "tag": "tags",
    "model_name": "model_names",
    "service_name": "source_services",
    "prompt_version": "prompt_version",
}
_VALUES_A_FIELD = 20
_SAMPLED_RUNS, _MAX_METADATA_KEYS = 10_000, 20
_BANDS, _MAX_LABELS = 50, 5
MANY_VALUES = 10_000
"""A field with more than these is too fine to be split by a mix as well."""

Mix = Sequence[Grouping]
"""The fields whose values make the groups within which the sides are compared."""


class Segments(NamedTuple):
    grouping: Grouping
    largest: dict[str, Tally]
    """The values of the field whose amount or whose share of the runs has changed the most."""
    values: int
    """How many values it has in all."""
    whole: Tally
    """The sum over all of them. For a field of runs, it is as if that field were part of the mix."""


class Spending(NamedTuple):
    """One model's calls at one set of rates."""

    band: int
    is_after: bool
    model: str
    rates: str
    calls: int
    input: int
    cache_read: int
    cache_write: int
    output: int
    cost: float


class Sides:
    """A `measure` is one that can be explained, one of a gate's means, or `cache_hits`."""

    def __init__(self, client: Client, conditions: list[str], values: dict[str, Any]) -> None:
        """Use `open`."""
        self._client, self._values = client, values
        shared, before, after = conditions
        self._condition = f"{shared} AND (({before}) OR ({after}))"
        self._side = f"toBool({after}) AS is_after"

    @classmethod
    @contextmanager
    def open(cls, database: Database, selection: Selection, sides: list[RunFilters]) -> Iterator[Self]:
        """The two sides' filters hold beside those of the selection."""
        with reading(database, selection) as (client, condition, values):
            conditions = [without_searches(Selection(selection.workspace, side), values)[0] for side in sides]
            # A release's runs lie together, so all the queries that follow can pass the rest of the table by.
            either = f"{condition} AND (({conditions[0]}) OR ({conditions[1]}))"
            edges = ", ".join(f"toUnixTimestamp64Micro({edge}(created_at))" for edge in ("min", "max"))
            first, last = client.query(f"SELECT {edges} FROM runs WHERE {either}", values).result_rows[0]
            condition += (
                f" AND created_at BETWEEN fromUnixTimestamp64Micro({int(first)}) AND "
                f"fromUnixTimestamp64Micro({int(last)})"
            )
            yield cls(client, [condition, *conditions], values)

    def whole(self, measure: str) -> Tally:
        """With all runs as one group."""
        aliases, columns = tally_of_groups("toFloat64(runs0 * runs1 > 0)")
        sums = (
            f"SELECT {sums_of_a_group('amount')}, size0 AS runs0, size1 AS runs1 FROM {self._runs(measure)}"
        )
        return Tally.read(self._rows(f"WITH {aliases} SELECT {columns} FROM ({sums})")[0])

    def partly_priced(self) -> list[int]:
        """On each side, how many runs have a cost that is not known in full."""
        counts = "countIf(NOT is_after), countIf(is_after)"
        return list(
            self._rows(
                f"WITH {self._side} SELECT {counts} FROM runs FINAL WHERE {self._condition} AND cost_partial"
            )[0]
        )

    def varying(self, fields: list[Grouping]) -> list[Grouping]:
        """Those with more than one value. One query for all spares one for each of the others."""
        hashes = [f"cityHash64({_COLUMNS.get(each.field) or self._key(each)})" for each in fields]
        (row,) = self._rows(
            f"SELECT {', '.join(f'min({each}) != max({each})' for each in hashes)} FROM runs "
            f"WHERE {self._condition}"
        )
        return [field for field, varies in zip(fields, row, strict=True) if varies]

    def metadata_keys(self) -> list[str]:
        """Those that runs share values of. A request's id explains nothing, and is dear to group by."""
        samples = " UNION ALL ".join(
            f"(WITH {self._side} SELECT metadata FROM runs WHERE {self._condition} AND is_after = {side} "
            f"AND notEmpty(metadata) LIMIT {_SAMPLED_RUNS})"
            for side in ("false", "true")
        )
        rows = self._rows(
            f"SELECT splitByChar('=', pair)[1] AS key FROM ({samples}) ARRAY JOIN metadata AS pair "
            f"GROUP BY key "
            f"HAVING uniqExact(pair) <= count() / 2 ORDER BY count() DESC, key LIMIT {_MAX_METADATA_KEYS}"
        )
        return [key for (key,) in rows]

    def describing_scores(self) -> list[str]:
        """The names of the scores that only label their runs, as a topic does."""
        sample = (
            f"SELECT scores.name, scores.label, scores.passed FROM runs WHERE {self._condition} "
            f"AND notEmpty(scores.name) LIMIT {_SAMPLED_RUNS}"
        )
        rows = self._rows(
            f"SELECT name FROM ({sample}) ARRAY JOIN `scores.name` AS name, `scores.label` AS label, "
            "`scores.passed` AS passed GROUP BY name HAVING count(passed) = 0 "
            f"AND uniqExact(label) BETWEEN 2 AND count() / 2 ORDER BY count() DESC, name LIMIT {_MAX_LABELS}"
        )
        return [name for (name,) in rows]

    def segments(self, measure: str, grouping: Grouping, whole: Tally, mix: Mix = ()) -> Segments:
        """A grouping of the runs by `tool_name` counts each run under each of its tools.

        For steps, `Matched` is about the amount that such steps add to a run, over all the runs.
        """
        before, after = whole.raw
        rank, named = "abs(matched_sum_after - matched_sum_before)", "value"
        if grouping.unit == "runs":
            runs = self._runs(measure, f"{self._key(grouping)} AS value", self._group(mix))
            groups = (
                f"(SELECT value, {sums_of_a_group('amount')}, size0 AS runs0, size1 AS runs1 FROM {runs} "
                f"GROUP BY value{', mixed' if mix else ''})"
            )
            rank += (
                f" + abs(all_size1 / {after.size} - all_size0 / {before.size}) * greatest({before.mean}, "
                "(all_total0 + all_total1) / (all_size0 + all_size1))"
            )
            if not mix:
                # A tally for each of a million users would take too much memory, so the smallest share one.
                named = (
                    f"if(size0 + size1 >= {(before.size + after.size) / MANY_VALUES} "
                    f"OR total0 + total1 > {(before.total + after.total) / MANY_VALUES}, value, NULL)"
                )
        else:
            groups = self._steps(measure, grouping, whole, mix)
        aliases, columns = tally_of_groups(weight_of_a_group(whole.sizes))
        rows = self._rows(
            f"WITH {aliases} SELECT {named} AS name, {'uniq(value)' if mix else 'count()'}, {columns} "
            f"FROM {groups} GROUP BY name WITH ROLLUP "
            f"ORDER BY grouping(name) DESC, {rank} DESC, name LIMIT {_VALUES_A_FIELD + 1}"
        )
        (_, count, *total), *largest = rows or [("", 0, *[0] * 6)]
        by_value = {row[0]: Tally.read(row[2:]) for row in largest if row[0] is not None}
        return Segments(grouping, by_value, count, Tally.read(total))

    def spending(self, whole: Tally, mix: Mix) -> tuple[dict[int, tuple[int, int]], list[Spending]]:
        """Each band's runs on the two sides, and its calls.

        A band is the groups whose share of the runs changed alike. The mix within it is as it was, so a few
        bands can stand for any number of groups.
        """
        amounts = ("input_tokens", "cache_read_tokens", "cache_creation_tokens", "output_tokens", "cost_usd")
        columns = (self._side, self._group(mix))
        calls = each_step("calls", ("model_name", "rates", *amounts), self._condition, columns)
        sums = ", ".join(f"sum(ifNull(step_{name}, 0))" for name in amounts)
        band, runs = "0", {0: whole.sizes}
        if mix:
            before, after = (f"runs{at} / {size}" for at, size in enumerate(whole.sizes))
            shift = f"round({_BANDS} * {after} / ({before} + {after}))"
            band = f"toInt8(multiIf(runs1 = 0, -1, runs0 = 0, -2, {shift}))"
            sizes = self._sizes("cost", mix)
            calls += f" JOIN {sizes} AS sizes USING mixed"
            rows = self._rows(f"SELECT {band}, sum(runs0), sum(runs1) FROM {sizes} GROUP BY 1")
            runs = {row[0]: (row[1], row[2]) for row in rows}
        rows = self._rows(
            f"SELECT {band} AS band, is_after, step_model_name, step_rates, count(), {sums} FROM {calls} "
            "GROUP BY 1, 2, 3, 4"
        )
        return runs, [Spending(*row) for row in rows]

    def durations(self, rank: float, errors: float, whole: Tally, mix: Mix) -> list[list[float]]:
        """Each side's quantile at the same mix, between those `errors` standard errors below and above it."""
        sizes, weight = self._sizes("latency", mix), weight_of_a_group(whole.sizes)
        ((total, *squares),) = self._rows(
            f"WITH {weight} AS weight SELECT sum(weight), sum(weight * weight / runs0), "
            f"sum(weight * weight / runs1) FROM {sizes} WHERE weight > 0"
        )
        columns = []
        for at, own in enumerate(squares):
            reach = errors * sqrt(rank * (1 - rank) * own) / total
            columns.append(
                f"quantilesExactWeightedIf({max(rank - reach, 0)}, {rank}, {min(rank + reach, 1)})"
                f"(amount, toUInt64(weight / greatest(runs{at}, 1) * 1e12), is_after = {at} AND weight > 0)"
            )
        (row,) = self._rows(
            f"WITH {weight} AS weight SELECT {', '.join(columns)} "
            f"FROM {self._runs('latency', self._group(mix))} AS own JOIN {sizes} AS sizes USING mixed"
        )
        return list(row)

    def _steps(self, measure: str, grouping: Grouping, whole: Tally, mix: Mix) -> str:
        field, amount = _OF_A_STEP[measure]
        in_all = f"arraySum(each -> {amount.format('each')}, {grouping.unit}.{field}) AS run_amount"
        columns, by = (self._side, in_all, self._group(mix)), ", mixed" if mix else ""
        sums = (
            f"(WITH {amount.format(f'step_{field}')} AS amount SELECT step_{grouping.field} AS value{by}, "
            f"{sums_of_a_group('run_amount')} "
            f"FROM {each_step(grouping.unit, (grouping.field, field), self._condition, columns)} "
            f"GROUP BY value{by})"
        )
        if mix:
            return f"{sums} AS own JOIN {self._sizes(measure, mix)} AS sizes USING mixed"
        return f"(SELECT *, {whole.sizes[0]} AS runs0, {whole.sizes[1]} AS runs1 FROM {sums})"

    def _runs(self, measure: str, *columns: str) -> str:
        """A row for each run that has the measure, with `is_after` and `amount`."""
        amount = _OF_A_RUN.get(measure) or self._of_a_score(measure)
        return (
            f"(SELECT {', '.join((self._side, *columns))}, toFloat64(assumeNotNull({amount})) AS amount "
            f"FROM runs FINAL WHERE {self._condition} AND isNotNull({amount}))"
        )

    def _of_a_score(self, measure: str) -> str:
        score = score_columns(measure, self._values)
        return score.value if measure.startswith(SCORE) else f"nullIf({score.outcome}, '') = 'pass'"

    def _sizes(self, measure: str, mix: Mix) -> str:
        return (
            "(SELECT mixed, countIf(NOT is_after) AS runs0, countIf(is_after) AS runs1 "
            f"FROM {self._runs(measure, self._group(mix))} GROUP BY mixed)"
        )

    def _group(self, mix: Mix) -> str:
        return f"cityHash64({', '.join(map(self._key, mix)) or 0}) AS mixed"

    def _key(self, grouping: Grouping) -> str:
        return _KEYS.get(grouping.field) or key_of(grouping, self._values)

    def _rows(self, query: str) -> Sequence[Sequence[Any]]:
        return self._client.query(query, self._values).result_rows
