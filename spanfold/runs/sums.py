"""Sums over the runs that the list would show."""

from spanfold.catalog.served import Served
from spanfold.model.breakdown import IntervalName
from spanfold.model.filters import RunFilters
from spanfold.model.skill import SkillUsage
from spanfold.model.totals import Cohort, EvalStats, Interval, RunStats
from spanfold.runs.reading import Runs
from spanfold.runs.time_chart import TimeAxis, time_axis
from spanfold.storage.runs.totals import TotalsStore


class Sums:
    def __init__(self, runs: Runs, totals: TotalsStore, served: Served) -> None:
        self._runs = runs
        self._totals = totals
        self._served = served

    def stats(self, workspace: str, filters: RunFilters) -> RunStats:
        return self._totals.stats(self._runs.select(workspace, filters))

    def hidden_trials(self, workspace: str, filters: RunFilters) -> int:
        """How many more runs would match if trials were not left out."""
        if not filters.hides_trials:
            return 0
        return self._totals.trial_count(self._runs.select(workspace, filters.but(include_trials=True)))

    def verdicts(self, workspace: str, filters: RunFilters) -> EvalStats:
        return self._totals.eval_stats(self._runs.select(workspace, filters))

    def time_axis(
        self, workspace: str, filters: RunFilters, zone: str, interval: IntervalName | None = None
    ) -> TimeAxis | None:
        return time_axis(self._totals, self._runs.select(workspace, filters), zone, interval)

    def over_time(self, workspace: str, filters: RunFilters, axis: TimeAxis) -> list[Interval]:
        return self._totals.over_time(self._runs.select(workspace, filters), *axis)

    def grouped(self, workspace: str, filters: RunFilters, field: str) -> list[Cohort]:
        """By the values of a filter, the busiest first."""
        groups = self._totals.grouped(self._runs.select(workspace, filters), field)
        return sorted(groups.values(), key=lambda cohort: -cohort.trace_count)

    def skill_usage(self, workspace: str, filters: RunFilters) -> dict[str, SkillUsage]:
        """By name, for each skill that is known or was seen."""
        agents = filters["agent_name"]
        known = [skill.name for agent in agents for skill in self._served.skills_of(workspace, agent)]
        usage = {name: SkillUsage(name) for name in (known if agents else self._served.skills(workspace))}
        return dict(sorted((usage | self._totals.skill_usage(self._runs.select(workspace, filters))).items()))
