"""Did it get better? An agent's prompt versions, or an experiment's arms, side by side."""

from dataclasses import replace
from math import hypot, sqrt
from statistics import NormalDist
from typing import get_args

from spanfold.catalog.experiments import Experiments
from spanfold.catalog.shapes import Experiment
from spanfold.errors import InvalidError
from spanfold.model.experiment import Arm
from spanfold.model.filters import RunFilters
from spanfold.model.query import RunQuery
from spanfold.model.totals import Cohort, Estimate
from spanfold.runs.reading import Runs
from spanfold.storage.runs.totals import TotalsStore

_Z = NormalDist().inv_cdf(0.975)


class Cohorts:
    def __init__(self, runs: Runs, totals: TotalsStore, experiments: Experiments) -> None:
        self._runs = runs
        self._totals = totals
        self._experiments = experiments

    def compare(self, workspace: str, agent_name: str, filters: RunFilters) -> list[Cohort]:
        """By arm if the filters name an experiment, and else by prompt version."""
        experiment_id, *others = filters["experiment"] or [None]
        if others:
            raise InvalidError("a comparison is of one experiment's arms: give one", "query", "experiment")
        started = self._experiments.find(workspace, experiment_id) if experiment_id else None
        # The SDK may file an experiment's runs under the name that a framework knows the agent by.
        if not started or started.agent_name != agent_name:
            own = filters.but(agent_name=agent_name)
            is_nested = (
                experiment_id
                and not self._runs.page(workspace, RunQuery(**dict(own.only_filters()), limit=1)).total
            )
            filters = filters.but(child_agent_name=agent_name) if is_nested else own
        # A trial runs on made-up cases, and often without some of its skills.
        filters = filters.but(include_trials=False)
        if not experiment_id:
            return _with_rates(self.by_prompt(workspace, filters))
        arms = self._totals.grouped(self._runs.select(workspace, filters), "experiment_arm", agent_name)
        return _with_rates([arms[arm] for arm in get_args(Arm) if arm in arms])

    def experiments_of(self, workspace: str, agent_name: str) -> dict[str, Experiment | None]:
        """By id: those that were started here, newest first, and then those that only its runs state."""
        started = {each.id: each for each in self._experiments.all(workspace, agent_name)}
        selections = (
            self._runs.select(workspace, RunFilters.given(**{role: agent_name}))
            for role in ("agent_name", "child_agent_name")
        )
        stated = [each for selection in selections for each in self._totals.grouped(selection, "experiment")]
        return {**started, **{each: None for each in stated if each and each not in started}}

    def by_prompt(self, workspace: str, filters: RunFilters) -> list[Cohort]:
        """Runs on their fallback first, then each version. Those with no prompt record are left out."""
        versions, fallbacks = (
            self._totals.grouped(self._runs.select(workspace, each), "prompt_version")
            for each in (filters, filters.but(prompt_source="fallback"))
        )
        cohorts = [replace(fallbacks[0], label="fallback")] if 0 in fallbacks else []
        return cohorts + [
            replace(cohort, label=f"v{number}", prompt_version=number)
            for number, cohort in versions.items()
            if number
        ]


def _with_rates(cohorts: list[Cohort]) -> list[Cohort]:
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
