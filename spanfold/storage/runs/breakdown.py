"""Groups runs, or the steps in their rows."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from clickhouse_connect.driver.client import Client
from clickhouse_connect.driver.exceptions import DatabaseError

from spanfold.errors import TooLargeError
from spanfold.model.breakdown import EXACT_PERCENTILES_UP_TO, MAX_ROWS, BreakdownQuery, Figures, ScoreTotals
from spanfold.model.groupings import STEP_FIELDS, Unit
from spanfold.model.step_rows import STEP_COLUMNS
from spanfold.storage.engine.database import PARAMETER_CHARS, Database
from spanfold.storage.runs.calendar import Calendar
from spanfold.storage.runs.figures import COSTS, RANKS, SUMMED_OF_A_RUN, as_figures, sums_of
from spanfold.storage.runs.filters import Selection, reading
from spanfold.storage.runs.groupings import bind, each_step, key_of, narrowing

_SCORE_SUMS = (
    "count(), sum(step_value), count(step_value), countIf(step_passed), countIf(NOT step_passed), "
    "countIf(step_nth = 1 AND isNotNull(step_value))"
)
_IS_SCORED: dict[Unit, str] = {
    "runs": "notEmpty(scores.name)",
    "calls": "arraySum(scores.call) > 0",
    "tools": "arraySum(scores.tool) > 0",
}
_NTH_OF_ITS_NAME = "arrayEnumerateUniq(scores.name, arrayMap(isNull, scores.value))"
_TOO_MANY_ROWS = 158
_SAMPLE = 20_000


class Cell(NamedTuple):
    """The key of a row."""

    keys: tuple[str, ...]
    """This is empty for the row that sums all the keys past the limit."""
    slot: int


class Grouped(NamedTuple):
    cells: dict[Cell, Figures]
    total: Figures
    is_approximate: bool
    """Whether the percentiles are approximate."""


class BreakdownStore:
    def __init__(self, database: Database) -> None:
        self._database = database

    def grouped(self, selection: Selection, query: BreakdownQuery) -> Grouped:
        with reading(self._database, selection) as (client, condition, values):
            is_approximate = not query.exact_percentiles and _is_large(client, condition, values)
            grouped = _Grouper(client, query, condition, values, is_approximate).all()
            if any(each.overlaps for each in query.groupings):
                whole = query.model_copy(update={"by": [], "interval": None})
                total = _Grouper(client, whole, condition, values, is_approximate).all().total
                return grouped._replace(total=total)
            return grouped


def _is_large(client: Client, condition: str, values: dict[str, Any]) -> bool:
    """Stops reading at the first run past the limit."""
    past_the_limit = f"SELECT 1 FROM runs FINAL WHERE {condition} LIMIT 1 OFFSET {EXACT_PERCENTILES_UP_TO}"
    return bool(client.query(past_the_limit, values).result_rows)


class _Grouper:
    def __init__(
        self,
        client: Client,
        query: BreakdownQuery,
        condition: str,
        values: dict[str, Any],
        is_approximate: bool,
    ) -> None:
        self._client, self._query = client, query
        self._condition, self._values = condition, values
        self._sums, self._is_approximate = sums_of(query.of, is_approximate), is_approximate
        keys = [key_of(each, values) for each in query.groupings]
        is_own = [each.unit != "runs" for each in query.groupings]
        self._keys = [
            key if own else f"key{place}" for place, (key, own) in enumerate(zip(keys, is_own, strict=True))
        ]
        slot = Calendar(query.interval, query.timezone).slot(values) if query.interval else None
        self._of_the_run = [
            f"{key} AS {name}" for key, name in zip(keys, self._keys, strict=True) if key != name
        ]
        self._of_the_run += [f"{slot} AS slot"] if slot else []
        self._chosen_steps = "true" if query.of == "runs" else narrowing(query, query.of, values)
        self._top: str | None = None
        """SQL for the top keys, once there are known to be too many to show all."""

    def all(self) -> Grouped:
        """One pass is enough for a field with few values. For any other, a pass first finds the top keys."""
        query = self._query
        # A pass that meets too many values is wasted, and takes several times as long as a sample. So a
        # sample comes first for ids, and with an interval, where the pass could not end early.
        has_ids = any(each.field.endswith("_id") for each in query.groupings)
        has_too_many = (
            self._keys and (query.interval or has_ids) and self._values_in_a_sample() > query.limit + 1
        )
        found = None if has_too_many else self._figures(MAX_ROWS if query.interval else query.limit + 1)
        if self._keys and (
            not found or len({cell.keys for cell in found[0].cells if any(cell.keys)}) > query.limit
        ):
            self._top = self._top_keys()
            found = self._figures(MAX_ROWS + 2)
        if not found:
            raise TooLargeError(
                f"that is over the limit of {MAX_ROWS:,} rows: take a longer interval or a lower limit"
            )
        grouped, has_scores = found
        if has_scores:
            top = [*{_joined(cell.keys) for cell in grouped.cells if cell.keys}]
            if self._top and top and len(repr(top)) < PARAMETER_CHARS:
                # Binding the top keys spares the query for scores from finding them again.
                self._top = bind(self._values, top, "Array(String)")
            self._add_scores(grouped)
        return grouped

    def _values_in_a_sample(self) -> int:
        names = ", ".join(self._parts()[1][: len(self._keys)])
        sample = f"SELECT {names} FROM {self._parts_of_each()} LIMIT {_SAMPLE}"
        return int(
            self._client.query(f"SELECT uniqExact({names}) FROM ({sample})", self._values).result_rows[0][0]
        )

    def _top_keys(self) -> str:
        """Returns a subquery for an array of the top keys, each joined, and of the key with no value."""
        query, parts = self._query, self._parts()[1][: len(self._keys)]
        try:
            rank = RANKS.get(query.measure, f"{{{query.measure}}}").format_map(self._sums | COSTS[query.of])
        except KeyError:
            # Tool steps have no tokens and no cost.
            rank = "count()"
        names = ", ".join(parts)
        ranked = (
            f"SELECT {names} FROM {self._parts_of_each()} WHERE "
            f"{' OR '.join(f'notEmpty({part})' for part in parts)} "
            f"GROUP BY {names} ORDER BY {rank} DESC, {self._sums['count']} DESC, {names} LIMIT {query.limit}"
        )
        top = f"groupArray(toString({_joined_in_sql(parts)}))"
        return f"(SELECT arrayPushBack({top}, '{_joined([''] * len(parts))}') FROM ({ranked}))"

    def _figures(self, most: int) -> tuple[Grouped, bool] | None:
        """Returns the figures and whether any run has scores, or None if there are over `most` rows."""
        names = self._parts()[1]
        sums = [f"{sum_} AS sum_{name}" for name, sum_ in self._sums.items()]
        # A roll-up adds a row for the total, which has null for every part.
        is_total = f"isNull({names[0]})" if names else "true"
        rest = (
            f"GROUP BY {', '.join(names)} WITH ROLLUP HAVING is_total OR isNotNull({names[-1]})"
            if names
            else ""
        )
        shown = self._shown(names)
        columns = ", ".join([*shown, *sums, "max(is_scored) AS has_scores", f"{is_total} AS is_total"])
        statement = f"{self._with()}SELECT {columns} FROM {self._parts_of_each()} {rest}"
        statement += f" LIMIT {most + 2} SETTINGS group_by_use_nulls = 1"
        # This limit ends a query with too many rows early, but would also end the search for the top keys.
        statement += "" if self._top else f", max_rows_to_group_by = {most}"
        try:
            rows = list(self._client.query(statement, self._values).named_results())
        except DatabaseError as error:
            if error.code != _TOO_MANY_ROWS:
                raise
            return None
        if len(rows) > most + 1:
            return None
        total = next((as_figures(row) for row in rows if row["is_total"]), Figures())
        cells = {
            self._cell([*row.values()][: len(shown)]): as_figures(row) for row in rows if not row["is_total"]
        }
        if not names and total.count:
            cells = {Cell((), 0): replace(total)}
        return Grouped(cells, total, self._is_approximate), any(row["has_scores"] for row in rows)

    def _add_scores(self, grouped: Grouped) -> None:
        """A run has all its scores. A call or a tool step has those that name it."""
        unit, (columns, names) = self._query.of, self._parts()
        fields, of_the_run, own = ["name", "value", "passed"], self._of_the_run, "true"
        if unit != "runs":
            fields.append(place := unit.removesuffix("s"))
            of_the_run = [*of_the_run, *(f"{unit}.{name} AS list_{name}" for name in STEP_FIELDS[unit])]
            columns_of_the_step = (f"list_{name}[step_{place}] AS step_{name}" for name in STEP_FIELDS[unit])
            own = f"step_{place} > 0 AND {self._chosen_steps}"
        scores = each_step(
            "scores", fields, f"{self._condition} AND {_IS_SCORED[unit]}", of_the_run, nth=_NTH_OF_ITS_NAME
        )
        aliases = f"WITH {', '.join(columns_of_the_step)} " if unit != "runs" else ""
        each_score = (
            f"{aliases}SELECT {', '.join([*columns, 'step_name'])}, step_value, step_passed, step_nth "
            f"FROM {scores} "
            f"WHERE {own}"
        )
        by = ", ".join([*names, "step_name"])
        shown = ", ".join([*self._shown(names), "step_name", _SCORE_SUMS])
        statement = f"{self._with()}SELECT {shown} FROM ({each_score}) GROUP BY {by} ORDER BY step_name"
        rows = self._client.query(statement, self._values).result_rows
        sums: dict[Cell | None, dict[str, list[Any]]] = defaultdict(dict)
        for row in rows:
            name, *own_sums = row[len(names) :]
            for cell in (self._cell(row[: len(names)]), None):
                earlier = sums[cell].get(name, [0] * len(own_sums))
                sums[cell][name] = [old + (new or 0) for old, new in zip(earlier, own_sums, strict=True)]
        for cell, figures in (*grouped.cells.items(), (None, grouped.total)):
            figures.scores = {
                name: ScoreTotals(count, round(points / valued, 12) if valued else None, passed, failed, runs)
                for name, (count, points, valued, passed, failed, runs) in sums[cell].items()
            }

    def _parts(self) -> tuple[list[str], list[str]]:
        """The columns that make a cell, and their names."""
        # A key's place among the top ones, with 0 for the rest, is far quicker to group by than its text.
        place = f"transform({_joined_in_sql(self._keys)}, top, arrayEnumerate(top), 0)" if self._top else None
        parts = [*([place] if place else self._keys), *(["slot"] if self._query.interval else [])]
        names = [f"part{number}" for number in range(len(parts))]
        return [f"{part} AS {name}" for part, name in zip(parts, names, strict=True)], names

    def _with(self) -> str:
        return f"WITH {self._top} AS top " if self._top else ""

    def _shown(self, names: list[str]) -> list[str]:
        """Returns the columns that `_cell` takes."""
        return ["if(part0 = 0, NULL, top[part0])", *names[1:]] if self._top else names

    def _cell(self, parts: Sequence[Any]) -> Cell:
        keys = _apart(parts[0], len(self._keys)) if self._top else tuple(parts[: len(self._keys)])
        return Cell(keys, parts[-1] if self._query.interval else 0)

    def _parts_of_each(self) -> str:
        """Returns a subquery with a row for each run or step. ClickHouse reads only the columns in use."""
        of_the_run, parts = (
            [*self._of_the_run, f"{_IS_SCORED[self._query.of]} AS is_scored"],
            self._parts()[0],
        )
        if (unit := self._query.of) == "runs":
            columns = ", ".join([*parts, "is_scored", *SUMMED_OF_A_RUN])
            return f"(WITH {', '.join(of_the_run)} SELECT {columns} FROM runs FINAL WHERE {self._condition})"
        columns = ", ".join([*parts, "is_scored", *(f"step_{name}" for name in STEP_COLUMNS[unit])])
        return (
            f"(SELECT {columns} FROM {each_step(unit, STEP_COLUMNS[unit], self._condition, of_the_run)} "
            f"WHERE {self._chosen_steps})"
        )


def _joined(keys: Sequence[str]) -> str:
    """Joins one or two keys into a text that no other pair gives."""
    return f"{len(keys[0])}:{''.join(keys)}" if keys[1:] else keys[0]


def _joined_in_sql(keys: Sequence[str]) -> str:
    return f"concat(toString(lengthUTF8({keys[0]})), ':', {', '.join(keys)})" if keys[1:] else keys[0]


def _apart(joined: str | None, count: int) -> tuple[str, ...]:
    if joined is None or count == 1:
        return () if joined is None else (joined,)
    length, _, both = joined.partition(":")
    return both[: int(length)], both[int(length) :]
