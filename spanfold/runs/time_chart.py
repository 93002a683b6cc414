"""The stretches of time that a chart of runs has a bar for."""

import time
from typing import NamedTuple

from spanfold.model.record import to_micros
from spanfold.model.totals import Interval
from spanfold.storage.runs.filters import Selection
from spanfold.storage.runs.totals import TotalsStore

_MINUTE = 60 * 10**6
_HOUR, _DAY = 60 * _MINUTE, 1440 * _MINUTE
_STEPS = {
    "minute": _MINUTE,
    "5 minutes": 5 * _MINUTE,
    "30 minutes": 30 * _MINUTE,
    "hour": _HOUR,
    "3 hours": 3 * _HOUR,
    "12 hours": 12 * _HOUR,
    "day": _DAY,
    "week": 7 * _DAY,
    "30 days": 30 * _DAY,
    "365 days": 365 * _DAY,
}
_FEWEST_BARS, _MOST_BARS = 30, 62


class TimeChart(NamedTuple):
    step: str
    intervals: list[Interval]


def time_chart(totals: TotalsStore, selection: Selection) -> TimeChart | None:
    if not (bounds := totals.first_and_last_start(selection)):
        return None
    first, last = bounds
    if since := selection.filters.since:
        now, until = time.time_ns() // 1000, selection.filters.until
        first, last = max(to_micros(since), 0), max(last, min(to_micros(until), now) if until else now)
    name, step = next(
        (each for each in _STEPS.items() if last - first < each[1] * _MOST_BARS), list(_STEPS.items())[-1]
    )
    start = min(first // step, last // step - _FEWEST_BARS + 1) * step
    return TimeChart(name, totals.over_time(selection, range(start, last + 1, step)))
