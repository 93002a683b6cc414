"""The sums that a comparison of two sets of runs is made from."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple, Self

from clickhouse_connect.driver.client import Client

from spanfold.model.explanation import Explained
from spanfold.model.filters import RunFilters
from spanfold.model.groupings import Grouping
from spanfold.storage.engine.database import Database
from spanfold.storage.runs.filters import Selection, reading, without_searches
from spanfold.storage.runs.groupings import each_step, key_of

_OF_A_RUN: dict[Explained, str] = {
    "cost": "ifNull(cost_usd, 0)",
    "error_rate": "toFloat64(status = 'error')",
    "failure_rate": "toFloat64(status != 'success')",
    "latency": "toFloat64(duration_ms)",
}
# The field that a step's amount comes from, and the amount.
_FAILED = "status", "toFloat64({} = 'error')"
_OF_A_STEP: dict[Explained, tuple[str, str]] = {
    "cost": ("cost_usd", "ifNull({}, 0)"),
    "error_rate": _FAILED,
    "failure_rate": _FAILED,
    "latency": ("duration_ms", "toFloat64(ifNull({}, 0))"),
}
_VALUES_A_FIELD = 10
_SAMPLED_RUNS, _MAX_METADATA_KEYS = 10_000, 20


class Moments(NamedTuple):
    """Of an amount, over some runs or steps."""

    size: int = 0
    total: float = 0
    squares: float = 0
    """The sum of each run's amount squared. For steps it is an upper bound of that."""

    @property
    def mean(self) -> float:
        return self.total / self.size if self.size else 0

    def without(self, part: "Moments") -> "Moments":
        return Moments(self.size - part.size, self.total - part.total, max(self.squares - part.squares, 0))


Pair = tuple[Moments, Moments]
"""Before and after."""


class Segments(NamedTuple):
    grouping: Grouping
    largest: dict[str, Pair]
    """The values of the field whose amount has changed the most."""
    values: int
    """How many values it has in all."""
    whole: Pair


class Spending(NamedTuple):
    """One model's calls at one set of rates."""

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

    def whole(self, measure: Explained) -> Pair:
        rows = self._rows(
            f"WITH {self._side}, {_OF_A_RUN[measure]} AS amount SELECT {_moments('amount')} FROM runs "
            f"FINAL WHERE {self._condition}"
        )
        return _pair(rows[0])

    def segments(self, measure: Explained, grouping: Grouping, whole: Pair) -> Segments:
        """A grouping of the runs by `tool_name` counts each run under each of its tools."""
        key = "arrayJoin(tool_names)" if grouping == ("runs", "tool_name") else key_of(grouping, self._values)
        if grouping.unit == "runs":
            aliases, source, run_amount = (
                f"{self._side}, {_OF_A_RUN[measure]}",
                f"runs FINAL WHERE {self._condition}",
                "amount",
            )
        else:
            field, amount = _OF_A_STEP[measure]
            in_all = f"arraySum(each -> {amount.format('each')}, {grouping.unit}.{field}) AS run_amount"
            source = each_step(grouping.unit, (grouping.field, field), self._condition, (self._side, in_all))
            aliases, run_amount = amount.format(f"step_{field}"), "run_amount"
        weights = (1, 1) if measure == "cost" else (1 / whole[0].size, 1 / whole[1].size)
        change = f"abs(total1 * {weights[1]} - total0 * {weights[0]})"
        rows = self._rows(
            f"WITH {aliases} AS amount SELECT {key} AS value, {_moments(run_amount)}, count() OVER (), "
            f"sum(total0) OVER (), sum(total1) OVER () FROM {source} GROUP BY value "
            f"ORDER BY {change} DESC, value LIMIT {_VALUES_A_FIELD}"
        )
        count, *totals = rows[0][7:] if rows else (0, 0, 0)
        if grouping.unit != "runs":
            whole = Moments(whole[0].size, totals[0]), Moments(whole[1].size, totals[1])
        return Segments(grouping, {row[0]: _pair(row[1:7]) for row in rows}, count, whole)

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

    def spending(self) -> list[Spending]:
        amounts = ("input_tokens", "cache_read_tokens", "cache_creation_tokens", "output_tokens", "cost_usd")
        calls = each_step("calls", ("model_name", "rates", *amounts), self._condition, [self._side])
        sums = ", ".join(f"sum(ifNull(step_{name}, 0))" for name in amounts)
        rows = self._rows(
            f"SELECT is_after, step_model_name, step_rates, count(), {sums} FROM {calls} GROUP BY 1, 2, 3"
        )
        return [Spending(*row) for row in rows]

    def _rows(self, query: str) -> Sequence[Sequence[Any]]:
        return self._client.query(query, self._values).result_rows


def _moments(run_amount: str) -> str:
    return ", ".join(
        f"countIf({side}), sumIf(amount, {side}) AS total{place}, sumIf(amount * {run_amount}, {side})"
        for place, side in enumerate(("NOT is_after", "is_after"))
    )


def _pair(row: Sequence[Any]) -> Pair:
    return Moments(*row[:3]), Moments(*row[3:6])
