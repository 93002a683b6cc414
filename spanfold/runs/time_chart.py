"""The stretches of time that a chart has a bar for."""

from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from spanfold.model.breakdown import IntervalName
from spanfold.model.record import from_micros
from spanfold.storage.runs.calendar import SECONDS, Calendar, interval_for
from spanfold.storage.runs.filters import Selection
from spanfold.storage.runs.totals import TotalsStore

_FEWEST_BARS, _MOST_BARS = 12, 170


class TimeAxis(NamedTuple):
    calendar: Calendar
    slots: list[int]

    @property
    def interval(self) -> IntervalName:
        return self.calendar.interval

    @property
    def edges(self) -> list[datetime]:
        """The start of each bar, and the end of the last."""
        bounds = [*map(self.calendar.bounds, self.slots)]
        return [*(start for start, _ in bounds), bounds[-1][1]]


def time_axis(
    totals: TotalsStore, selection: Selection, zone: str, interval: IntervalName | None = None
) -> TimeAxis | None:
    """None if no run has a plausible time.

    An interval that would give too many bars gives way to a longer one.
    """
    if not (bounds := totals.first_and_last_start(selection)):
        return None
    first, last = map(from_micros, bounds)
    if since := selection.filters.since:
        now = datetime.now(UTC)
        # A range that begins long before the first run would leave the chart mostly empty.
        first, last = (
            max(since, first - timedelta(days=31)),
            max(last, min(selection.filters.until or now, now)),
        )
    shortest = interval_for(last - first, _MOST_BARS * (3 if interval else 1))
    calendar = Calendar(max(interval or shortest, shortest, key=SECONDS.__getitem__), zone)
    if not since:
        first = min(first, last - timedelta(seconds=SECONDS[calendar.interval] * (_FEWEST_BARS - 1)))
    return TimeAxis(calendar, calendar.slots(first, last))
