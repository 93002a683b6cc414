"""Did it get better? An agent's prompt versions, or an experiment's arms, side by side."""

from math import hypot, sqrt
from statistics import NormalDist

from spanfold.model.totals import Cohort, Estimate
from spanfold.storage.run_filters import Selection
from spanfold.storage.run_totals import RunTotalsStore

_Z = NormalDist().inv_cdf(0.975)


def compare(totals: RunTotalsStore, selection: Selection) -> list[Cohort]:
    # A trial runs on made-up cases, and often without some of its skills.
    selection = selection._replace(filters=selection.filters.but(include_trials=False))
    cohorts = totals.by_arm(selection) if selection.filters["experiment"] else totals.by_prompt(selection)
    for before, cohort in zip([None, *cohorts], cohorts, strict=False):
        cohort.error_rate = _rate(cohort.error_count, cohort.trace_count)
        cohort.pass_rate = _rate(cohort.passed_count, cohort.passed_count + cohort.failed_count)
        if before:
            cohort.error_rate_change = _change(before.error_rate, cohort.error_rate)
            cohort.pass_rate_change = _change(before.pass_rate, cohort.pass_rate)
    return cohorts


def _rate(hits: int, runs: int) -> Estimate | None:
    """Wilson's interval, which holds up with few runs and at rates of 0 and 1."""
    if not runs:
        return None
    centre, reach = hits + _Z**2 / 2, _Z * sqrt(hits * (runs - hits) / runs + _Z**2 / 4)
    low, high = ((centre + sign * reach) / (runs + _Z**2) for sign in (-1, 1))
    return Estimate(hits / runs, low if hits else 0, high if hits < runs else 1)


def _change(old: Estimate | None, new: Estimate | None) -> Estimate | None:
    """Newcombe's interval for a difference, from the two Wilson intervals."""
    if not old or not new:
        return None
    change = new.value - old.value
    return Estimate(
        change,
        change - hypot(new.value - new.low, old.high - old.value),
        change + hypot(new.high - new.value, old.value - old.low),
    )
