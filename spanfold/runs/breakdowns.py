"""Runs, model calls or tool steps by their fields: who, what it cost, and what fails."""

import csv
import re
from dataclasses import fields
from datetime import UTC, datetime, timedelta
from io import StringIO
from typing import Any

from spanfold.mapping.scalars import MAX_LABEL_CHARS
from spanfold.model.breakdown import THE_REST, BreakdownQuery, BreakdownRow, BreakdownTable, Figures
from spanfold.model.filters import list_link
from spanfold.model.groupings import METADATA, Clause, Grouping
from spanfold.model.trace import FIELD_FILTERS
from spanfold.runs.reading import Runs
from spanfold.runs.remapping import Remapping
from spanfold.storage.runs.breakdown import BreakdownStore
from spanfold.storage.runs.calendar import Calendar

_MICROSECOND = timedelta(microseconds=1)
_FIGURES = [each.name for each in fields(Figures)]
# With more top rows than this, a link that leaves out each of them would be too long for a URL.
_MAX_LEFT_OUT = 50
# A spreadsheet would run a cell that begins so as a formula.
_FORMULA = re.compile(r"[\t\r\n]|\s*[=+@＝＋＠－-]")


class Breakdowns:
    def __init__(self, runs: Runs, store: BreakdownStore, remapping: Remapping) -> None:
        self._runs = runs
        self._store = store
        self._remapping = remapping

    def of(self, workspace: str, query: BreakdownQuery) -> BreakdownTable:
        """Sorts the rows by time, and then the largest first. The row for the rest comes last."""
        cells, total, is_approximate = self._store.grouped(self._runs.select(workspace, query), query)
        ranked = sorted(
            cells.items(),
            key=lambda row: (
                row[0].slot,
                not row[0].keys,
                -(getattr(row[1], query.measure) or 0),
                -row[1].count,
                row[0].keys,
            ),
        )
        links = _Links(query, {cell.keys for cell in cells if cell.keys})
        rows = []
        for cell, figures in ranked:
            start, end = (
                Calendar(query.interval, query.timezone).bounds(cell.slot) if query.interval else (None, None)
            )
            values = [*map(_typed, query.groupings, cell.keys)] or [THE_REST] * len(query.by)
            rows.append(
                BreakdownRow(
                    **{name: getattr(figures, name) for name in _FIGURES},
                    key=dict(zip(query.by, values, strict=True)),
                    is_rest=bool(query.by) and not cell.keys,
                    start=start,
                    end=end,
                    link=links.to(cell.keys, start, end),
                )
            )
        overlaps = any(each.overlaps for each in query.groupings)
        return BreakdownTable(
            rows=rows,
            total=total,
            overlaps=overlaps,
            approximate_percentiles=is_approximate,
            notice=self._remapping.notice,
        )


def as_csv(table: BreakdownTable, query: BreakdownQuery) -> str:
    """There is no row for the total, so that a column sums to it."""
    text, figures, scores = (
        StringIO(),
        [name for name in _FIGURES if name != "scores"],
        list(table.total.scores),
    )
    times = ["start"] if query.interval else []
    rows: list[list[Any]] = [[*times, *query.by, *figures, *(f"score.{name}" for name in scores)]]
    for row in table.rows:
        means = (row.scores[name].mean if name in row.scores else None for name in scores)
        rows.append(
            [
                *(getattr(row, name) for name in times),
                *row.key.values(),
                *(getattr(row, name) for name in figures),
                *means,
            ]
        )
    if table.approximate_percentiles:
        rows = [[*rows[0], "approximate_percentiles"], *([*row, True] for row in rows[1:])]
    csv.writer(text).writerows([_cell(value) for value in row] for row in rows)
    return text.getvalue()


def narrowed(parameters: dict[str, Any], grouping: Grouping, value: str) -> dict[str, Any]:
    """Returns the list's parameters with one more filter, for the runs that have this value."""
    name, declared = grouping.field, FIELD_FILTERS.get(grouping.field)
    if value and grouping.unit == "runs" and len(value) <= MAX_LABEL_CHARS:
        if declared and declared.match == "has_all":
            return parameters | {name: [*parameters.get(name, ()), value]}
        if declared and declared.match != "has":
            return parameters | {name: [value]}
        if name.startswith(METADATA):
            start = f"{name.removeprefix(METADATA)}="
            others = (pair for pair in parameters.get("metadata", ()) if not pair.startswith(start))
            return parameters | {"metadata": [*others, start + value]}
    return parameters | {"where": [*parameters.get("where", ()), str(Clause(grouping, value))]}


class _Links:
    def __init__(self, query: BreakdownQuery, top: set[tuple[str, ...]]) -> None:
        self._query, self._groupings, self._top = query, query.groupings, sorted(top)
        self._parameters = query.parameters()

    def to(self, keys: tuple[str, ...], start: datetime | None, end: datetime | None) -> str | None:
        query, parameters = self._query, self._parameters
        if self._groupings and not keys:
            grouping, *others = self._groupings
            if others or grouping.overlaps or len(self._top) > _MAX_LEFT_OUT:
                return None
            left_out = (str(Clause(grouping, value, True)) for (value,) in self._top)
            parameters = parameters | {"where": [*query.where, *left_out]}
        for grouping, value in zip(self._groupings, keys, strict=False):
            parameters = narrowed(parameters, grouping, value)
        if start and end:
            first, last = (
                max(start, query.since or start),
                min(last := end.astimezone(UTC) - _MICROSECOND, query.until or last),
            )
            parameters = parameters | {
                "started_at_from": first.isoformat(),
                "started_at_to": last.isoformat(),
            }
        return list_link(parameters)


def _typed(grouping: Grouping, key: str) -> str | int | bool | None:
    if key and grouping.field == "prompt_version":
        return int(key)
    return key == "true" if grouping.field.startswith("has_") else key or None


def _cell(value: Any) -> Any:
    if isinstance(value, str):
        return f"'{value}" if _FORMULA.match(value) else value
    if isinstance(value, float):
        return f"{value:.12f}".rstrip("0").removesuffix(".")
    return (
        value.isoformat()
        if isinstance(value, datetime)
        else str(value).lower()
        if isinstance(value, bool)
        else value
    )
