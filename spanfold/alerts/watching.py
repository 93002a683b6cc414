"""Measures what an alert watches. No result holds what was said in a run."""

from collections.abc import Mapping
from datetime import datetime, timedelta
from typing import NamedTuple, get_args

from cachetools import LRUCache
from more_itertools import chunked

from spanfold.alerts.shapes import NEW_ERROR, SILENCE, Alert
from spanfold.display.units import cost, counted, measure_in_words
from spanfold.model.breakdown import BreakdownQuery, Figures, Measure, ScoreTotals
from spanfold.model.explanation import PASS_RATE
from spanfold.model.failures import FailureGroup, FailureQuery
from spanfold.model.filters import RunFilters, list_link
from spanfold.model.groupings import SCORE, Grouping
from spanfold.runs.breakdowns import Breakdowns, narrowed
from spanfold.runs.failures import Failures

_MAX_KEYS = 5000
# A sender's clock may be a little ahead of ours.
_CLOCK_SLACK = timedelta(minutes=5)
# With `per`, silence is of the values that have been seen within this long, or within ten windows.
_MEMORY = timedelta(days=7)
_SUMS = ("count", "error_count", "cost_usd", "total_tokens", "input_tokens", "output_tokens")


class Reading(NamedTuple):
    is_firing: bool
    subject: str
    """The value of `per` or the error that it is about. It is empty when it is about all the runs."""
    words: str
    path: str


class Watching:
    def __init__(self, breakdowns: Breakdowns, failures: Failures) -> None:
        self._breakdowns = breakdowns
        self._failures = failures
        self._old_errors: LRUCache[tuple[str, str], bool] = LRUCache(100_000)

    def look(
        self, workspace: str, alert: Alert, firing: Mapping[str, str], now: datetime
    ) -> tuple[dict[str, Reading], str | None]:
        """Returns what was measured by key, and why the alert could not be judged, if so.

        Every key that is firing is among them, unless the window has too many keys to tell.
        """
        start, end = window_of(alert, now)
        chosen = RunFilters.given(**alert.filters).without_trials()
        window = chosen.but(ended_at_from=start, ended_at_to=end)
        if alert.measure == NEW_ERROR:
            return self._new_errors(workspace, alert, firing, window, chosen.but(ended_at_to=start)), None
        rows, has_more, total = self._rows(workspace, alert, window)
        keys = {*rows, *(() if has_more else firing), *(() if alert.per else [""])}
        if alert.measure == SILENCE and alert.per and not has_more:
            since = now - max(_MEMORY, (now - start) * 10)
            keys |= self._rows(workspace, alert, chosen.but(ended_at_from=since))[0].keys()
        # A silence is explained by the last runs before it.
        shown = chosen if alert.measure == SILENCE else window
        seen = {key: _reading(alert, key, rows.get(key, Figures()), shown) for key in keys}
        return seen, _missing(alert, total, bool(rows))

    def _rows(
        self, workspace: str, alert: Alert, filters: RunFilters
    ) -> tuple[dict[str, Figures], bool, Figures]:
        """Returns the figures by key, whether some keys are left out, and the figures of all together."""
        sort = alert.measure if alert.measure in get_args(Measure) and alert.above is not None else "count"
        query = BreakdownQuery.given(**dict(filters), of=alert.of, by=alert.per, sort=sort, limit=_MAX_KEYS)
        # A threshold is compared exactly.
        query.exact_percentiles = True
        table = self._breakdowns.of(workspace, query)
        if not alert.per:
            return {"": table.total}, False, table.total
        values = ((row, row.key[alert.per]) for row in table.rows if not row.is_rest)
        rows: dict[str, Figures] = {
            str(value).lower() if isinstance(value, bool) else str(value): row
            for row, value in values
            if value is not None
        }
        return rows, any(row.is_rest for row in table.rows), table.total

    def _new_errors(
        self, workspace: str, alert: Alert, firing: Mapping[str, str], window: RunFilters, before: RunFilters
    ) -> dict[str, Reading]:
        def groups(filters: RunFilters) -> list[FailureGroup]:
            query = FailureQuery.given(**dict(filters), sort="first_seen", limit=1000, interval="month")
            return self._failures.groups(workspace, query).groups

        recent = {group.id: group for group in groups(window)}
        unknown = [each for each in recent if each not in firing and (alert.id, each) not in self._old_errors]
        for some in chunked(unknown, 100):
            self._old_errors.update(
                {(alert.id, group.id): True for group in groups(before.but(error_group=some))}
            )
        gone = {
            key: Reading(
                False,
                subject,
                f"It has not occurred in the last {_window(alert)}.",
                list_link(alert.filters | {"error_group": key}),
            )
            for key, subject in firing.items()
        }
        return gone | {
            key: Reading(
                True,
                " in ".join(filter(None, (group.exception_type, f"{group.step_type} {group.step}"))),
                f"A new kind of error has occurred {counted(group.count, 'times')}.",
                list_link(alert.filters | group.filter),
            )
            for key, group in recent.items()
            if key in firing or ((alert.id, key) not in self._old_errors and group.count >= alert.min_count)
        }


def window_of(alert: Alert, now: datetime) -> tuple[datetime, datetime]:
    """Returns the first and the last time at which a run that the alert looks at may have ended."""
    start, end = now - timedelta(minutes=alert.window_minutes), now + _CLOCK_SLACK
    return start.replace(microsecond=0), end.replace(microsecond=0)


def _reading(alert: Alert, key: str, figures: Figures, shown: RunFilters) -> Reading:
    parameters = (
        narrowed(shown.parameters(), Grouping.read(alert.per, alert.of), key)
        if alert.per
        else shown.parameters()
    )
    subject, path = f"{alert.per} {key}" if alert.per else "", list_link(parameters)
    amount = f"{counted(figures.count, _unit(alert))} in the last {_window(alert)}"
    if alert.measure.startswith((SCORE, PASS_RATE)):
        amount = f"{counted(_of_a_score(alert, figures)[1], 'runs')} with it in the last {_window(alert)}"
    if alert.measure == SILENCE:
        return Reading(not figures.count, subject, f"{amount}.", path)
    if (value := _value(alert, figures)) is None:
        return Reading(False, subject, f"There is too little to measure {alert.measure}: {amount}.", path)
    side, bound = ("above", alert.above) if alert.above is not None else ("below", alert.below or 0)
    is_firing = value > bound if side == "above" else value < bound
    now, limit = (measure_in_words(alert.measure, each) for each in (value, bound))
    now = cost(figures) or now if alert.measure == "cost_usd" else now
    return Reading(
        is_firing,
        subject,
        f"{alert.measure} is {now}, {'' if is_firing else 'no longer '}{side} {limit}, over {amount}.",
        path,
    )


def _value(alert: Alert, figures: Figures) -> float | None:
    if alert.measure in _SUMS:
        return getattr(figures, alert.measure) or 0
    if alert.measure.startswith((SCORE, PASS_RATE)):
        amount, size = _of_a_score(alert, figures)
        return amount if size >= alert.min_count else None
    if figures.count < alert.min_count:
        return None
    if alert.measure == "failure_rate":
        return (figures.error_count + figures.degraded_count) / figures.count
    value: float | None = getattr(figures, alert.measure)
    return value


def _of_a_score(alert: Alert, figures: Figures) -> tuple[float | None, int]:
    """Gives its mean or its pass rate, and how many that is of."""
    score = figures.scores.get(alert.measure.partition(".")[2], ScoreTotals())
    if alert.measure.startswith(SCORE):
        return score.mean, score.run_count
    decided = score.passed + score.failed
    return score.passed / decided if decided else None, decided


def _missing(alert: Alert, total: Figures, has_keys: bool) -> str | None:
    """Says why there was nothing to measure, since a mistyped name would otherwise look like health."""
    # Silence, and a sum that is too low, are exactly what no runs look like.
    if not total.count and alert.measure != SILENCE and (alert.below is None or alert.measure not in _SUMS):
        return f"no {_unit(alert)} match in the last {_window(alert)}"
    if alert.measure == "cost_usd" and total.cost_usd is None and total.cost_partial:
        return f"no call in the last {_window(alert)} has a price"
    if alert.measure.startswith((SCORE, PASS_RATE)):
        if (name := alert.measure.partition(".")[2]) not in total.scores:
            others = f". They have {', '.join(sorted(total.scores)[:10])}" if total.scores else ""
            return f"no run in the last {_window(alert)} has a score named {name}{others}"
        if _of_a_score(alert, total)[0] is None:
            lacks = "a number" if alert.measure.startswith(SCORE) else "passed or failed"
            return f"no score named {name} in the last {_window(alert)} has {lacks}"
    if total.count and not has_keys:
        return f"none of the {_unit(alert)} in the last {_window(alert)} has a value for {alert.per}"
    return None


def _unit(alert: Alert) -> str:
    return "tool steps" if alert.of == "tools" else alert.of


def _window(alert: Alert) -> str:
    minutes = alert.window_minutes
    return f"{minutes / 60:g} h" if minutes % 60 == 0 else f"{minutes:g} min"
