"""Charts as the template `chart.html` draws them. Places and sizes are in per cent."""

import re
from collections.abc import Callable, Iterable
from datetime import UTC, timedelta
from itertools import pairwise
from math import floor, log10
from typing import Any, NamedTuple

from spanfold.runs.time_chart import TimeAxis

_MICROSECOND = timedelta(microseconds=1)
_LABEL_FORMATS = {"minute": "%H:%M", "hour": "%b %d %H:%M", "day": "%b %d", "week": "%b %d", "month": "%b %Y"}
_LABELS = 5
Words = Callable[[Any], str | None]


class Mark(NamedTuple):
    series: str
    """Its class in the style sheet."""
    value: float
    tip: str = ""
    """Without one, it takes its column's."""
    link: str | None = None


class Column(NamedTuple):
    label: str
    tip: str
    marks: list[Mark]
    link: str | None = None
    times: tuple[str, str] | None = None
    """Its first and its last moment. A click or a drag narrows the page to them."""


class Chart(NamedTuple):
    title: str
    columns: list[Column]
    top: float
    ticks: list[str]
    """From the top down."""
    is_stacked: bool

    @property
    def labels(self) -> list[str]:
        """Those of the columns at even distances."""
        count = min(_LABELS, len(self.columns))
        return [
            self.columns[(2 * place + 1) * len(self.columns) // (2 * count)].label for place in range(count)
        ]


def chart(title: str, columns: list[Column], words: Words, is_stacked: bool = True) -> Chart:
    """Amounts that do not add up, such as rates, are drawn as points and not stacked."""
    combined = sum if is_stacked else max
    highest = max((combined([0.0, *(mark.value for mark in each.marks)]) for each in columns), default=0) or 1
    unit = 10.0 ** floor(log10(highest))
    top = next(unit * step for step in (1, 2, 4, 6, 8, 10, 20) if unit * step >= highest)
    ticks = [re.sub(r"(\.\d\d\d*?)0+$", r"\1", words(each) or "") for each in (top, top / 2)]
    return Chart(title, columns, top, [*ticks, "0"], is_stacked)


def time_columns(axis: TimeAxis, contents: Iterable[tuple[str, list[Mark]]]) -> list[Column]:
    """Takes the tip and the marks of each interval."""
    return [
        Column(
            start.strftime(_LABEL_FORMATS[axis.interval]),
            f"{start:%Y-%m-%d %H:%M}".removesuffix(
                " 00:00" if axis.interval not in ("minute", "hour") else ""
            )
            + (f": {tip}" if tip else ""),
            marks,
            times=(
                start.isoformat(),
                (end.astimezone(UTC) - _MICROSECOND).astimezone(end.tzinfo).isoformat(),
            ),
        )
        for (start, end), (tip, marks) in zip(pairwise(axis.edges), contents, strict=True)
    ]


def short_number(number: float | None) -> str | None:
    return None if number is None else f"{number:,.1f}".removesuffix(".0")
