"""The minutes, hours, days, weeks and months of a time zone, as whole numbers that SQL can group by."""

from datetime import UTC, date, datetime, time, timedelta
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

from spanfold.model.breakdown import IntervalName
from spanfold.storage.runs.groupings import bind

SECONDS: dict[IntervalName, int] = {
    "minute": 60,
    "hour": 3600,
    "day": 86_400,
    "week": 604_800,
    "month": 2_678_400,
}
# ClickHouse's calendar ends with 2299, and a sender's clock may say any year.
_LAST_SECOND = 10_400_000_000
_FIRST_DAY = date(1970, 1, 1).toordinal()


class Calendar(NamedTuple):
    interval: IntervalName
    zone: str

    def slot(self, values: dict[str, Any]) -> str:
        """For a run's start: the interval's first second, or its first day if it is a day or longer."""
        second = f"least(intDiv(started_us, 1000000), {_LAST_SECOND})"
        local = second
        if self.zone != "UTC":
            local = (
                f"({second} + timezoneOffset(fromUnixTimestamp64Second({second}, {bind(values, self.zone)})))"
            )
        if SECONDS[self.interval] < SECONDS["day"]:
            return f"{second} - positiveModulo({local}, {SECONDS[self.interval]})"
        day = f"(intDiv({local} + 86400, 86400) - 1)"
        days_in = {
            "day": "0",
            "week": f"({day} + 3) % 7",
            "month": f"(toDayOfMonth(toDate32('1970-01-01') + toIntervalDay({day})) - 1)",
        }
        return f"{day} - {days_in[self.interval]}"

    def slots(self, first: datetime, last: datetime) -> list[int]:
        """Those of the intervals from the one time to the other."""
        found = [self._slot_at(first)]
        while (end := self.bounds(found[-1])[1]).timestamp() <= last.timestamp():
            found.append(max(self._slot_at(end), found[-1] + 1))
        return found

    def _slot_at(self, moment: datetime) -> int:
        local, seconds = moment.astimezone(ZoneInfo(self.zone)), SECONDS[self.interval]
        if seconds < SECONDS["day"]:
            return int(local.timestamp()) - (local.minute * 60 + local.second) % seconds
        days_in = {"day": 0, "week": local.weekday(), "month": local.day - 1}
        return local.toordinal() - _FIRST_DAY - days_in[self.interval]

    def bounds(self, slot: int) -> tuple[datetime, datetime]:
        """Its start, and that of the next."""
        zone, seconds = ZoneInfo(self.zone), SECONDS[self.interval]
        if seconds < SECONDS["day"]:
            return datetime.fromtimestamp(slot, zone), datetime.fromtimestamp(slot + seconds, zone)
        first = date.fromordinal(_FIRST_DAY + slot)
        following = first + timedelta(seconds=seconds)
        following = following.replace(day=1) if self.interval == "month" else following
        # By way of UTC, since some zones skip midnight on the day that their clocks change.
        start, end = (
            datetime.combine(day, time.min, zone).astimezone(UTC).astimezone(zone)
            for day in (first, following)
        )
        return start, end


def interval_for(span: timedelta, most: int) -> IntervalName:
    """The shortest of which that many cover the span."""
    return next((name for name, seconds in SECONDS.items() if span.total_seconds() < seconds * most), "month")
