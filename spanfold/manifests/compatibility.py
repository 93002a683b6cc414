"""Whether past runs still stand for their agent under a later manifest."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Collection
from threading import Lock
from typing import NamedTuple

from agentversion.diff import ManifestDiff
from cachetools import LRUCache

from spanfold.errors import InvalidError, NotFoundError
from spanfold.manifests.history import Manifests
from spanfold.manifests.periods import PeriodHistory
from spanfold.manifests.shapes import CompatSummary, ImpactReport, Manifest
from spanfold.model.compat import DECISIONS, Change, CompatFilter, Yardstick, decision_for
from spanfold.model.evaluation import Decision
from spanfold.model.filters import RunFilters
from spanfold.model.manifest import Compat, ManifestSummary
from spanfold.model.record import to_micros
from spanfold.model.trace import RunSummary
from spanfold.storage.runs.filters import Selection
from spanfold.storage.runs.table import RunStore

_CACHED_AGENTS = 2048


class Standing(NamedTuple):
    compat: Compat | None
    source: Manifest | None = None
    target: Manifest | None = None


class Forecast(NamedTuple):
    baseline: ManifestSummary
    changes: list[Change]
    felt: list[tuple[list[Change], int]]
    """How many of the baseline's runs each set of the changes would touch."""


class Compatibility:
    def __init__(self, manifests: Manifests, runs: RunStore) -> None:
        self._manifests = manifests
        self._runs = runs
        self._histories: LRUCache[tuple[str, str], PeriodHistory] = LRUCache(_CACHED_AGENTS)
        self._lock = Lock()

    def filter_for(self, workspace: str, filters: RunFilters) -> CompatFilter | None:
        status = filters.compat_status
        if filters.target_manifest_id:
            if not (target := self._manifests.find(workspace, filters.target_manifest_id)):
                raise InvalidError("no such manifest", "query", "target_manifest_id")
            (history,) = self._histories_of(workspace, target.agent_name)
            period = history.last_of(target.id)
            return CompatFilter([history.yardstick(period)], status, history.superseded_ms(period))
        if status:
            return CompatFilter(self.current(workspace, *filters["agent_name"]), status)
        return None

    def current(self, workspace: str, *agent_names: str) -> list[Yardstick]:
        """Against the active manifest of each named agent, or of every agent."""
        return [each.yardstick(len(each.periods) - 1) for each in self._histories_of(workspace, *agent_names)]

    def of(self, workspace: str, runs: list[RunSummary]) -> list[Compat | None]:
        """Each run against its agent's active manifest. None where the agent has no manifest."""
        yardsticks = self.current(workspace, *{run.agent_name for run in runs}) if runs else []
        by_agent = {yardstick.agent_name: yardstick for yardstick in yardsticks}
        return [judge(run, by_agent[run.agent_name]) if run.agent_name in by_agent else None for run in runs]

    def standing(self, workspace: str, run: RunSummary) -> Standing:
        """As `of`, with the two manifests."""
        if not (compat := self.of(workspace, [run])[0]):
            return Standing(None)
        sides = (compat.source_manifest_id, compat.target_manifest_id)
        return Standing(compat, *(self._manifests.find(workspace, each) for each in sides))

    def first_diff(self, workspace: str, manifest_id: str) -> ManifestDiff | None:
        """What the manifest changed when it was first registered."""
        manifest = self._manifests.get(workspace, manifest_id)
        (history,) = self._histories_of(workspace, manifest.agent_name)
        period = history.timelines[manifest.id][0][1]
        return history.diff(period - 1, period) if period else None

    def impact(self, workspace: str, agent_name: str, new_id: str | None, old_id: str | None) -> ImpactReport:
        summary, diff = self.summary(workspace, agent_name, new_id, old_id)
        if not diff:
            return ImpactReport(summary.status, [], 0, summary, "none", None, summary.message)
        severity = diff.summary.max_severity
        worst = [
            line for change in diff.changed_surfaces if change.severity == severity for line in change.details
        ]
        return ImpactReport(
            summary.status,
            [change.model_dump() for change in diff.changed_surfaces],
            summary.total_traces - summary.keep,
            summary,
            severity,
            "; ".join(worst) or None,
            summary.message,
        )

    def summary(
        self, workspace: str, agent_name: str, new_id: str | None = None, old_id: str | None = None
    ) -> tuple[CompatSummary, ManifestDiff | None]:
        """By default, of the agent's latest change."""
        history = next(iter(self._histories_of(workspace, agent_name)), None)
        if any(each and not (history and each in history.timelines) for each in (new_id, old_id)):
            raise NotFoundError("this agent has no such manifest")
        sides = history and history.transition(
            *(history.last_of(each) if each else None for each in (old_id, new_id))
        )
        if not history or not sides:
            message = "There is no earlier manifest to compare with."
            return CompatSummary(status="no_transition", agent_name=agent_name, message=message), None
        before, after = sides
        yardstick = history.yardstick(after)
        changed = [change for change in yardstick.changes[before[-1]] if change.decision != "keep"]
        selection = Selection(workspace, RunFilters(), CompatFilter([yardstick], periods=before))
        impact: dict[str, dict[str, int]] = {
            each.component: dict.fromkeys(DECISIONS[1:], 0) for each in changed
        }
        counts: Counter[Decision] = Counter()
        for tools, count in self._runs.count_by_tools(selection, [each.component for each in changed]):
            counts[decision_for(changed, tools)] += count
            for change in _felt(changed, tools):
                impact[change.component][change.decision] += count
        old, new = (
            self._manifests.summary(workspace, agent_name, history.periods[period].manifest_id)
            for period in (before[0], after)
        )
        total = counts.total()
        summary = CompatSummary(
            status="ok",
            agent_name=agent_name,
            message=f"From {old.version_label} to {new.version_label}, "
            f"{total - counts['keep']} of {total} runs are affected.",
            old_manifest_id=old.id,
            new_manifest_id=new.id,
            old_version=old.version_label,
            new_version=new.version_label,
            total_traces=total,
            keep=counts["keep"],
            repair=counts["repair"],
            replay=counts["replay"],
            drop=counts["drop"],
            component_impact=impact,
        )
        return summary, history.diff(before[-1], after)

    def forecast(
        self, workspace: str, candidate: Manifest, baseline_id: str | None, filters: RunFilters
    ) -> Forecast | None:
        """None if the candidate is the agent's first manifest.

        The baseline is by default the one before it.
        """
        (history,) = self._histories_of(workspace, candidate.agent_name)
        new = history.last_of(candidate.id)
        if not (sides := history.transition(history.last_of(baseline_id) if baseline_id else None, new)):
            return None
        yardstick, old = history.yardstick(new), history.last_of(baseline_id) if baseline_id else new - 1
        changes = yardstick.changes[old]
        selection = Selection(workspace, filters, CompatFilter([yardstick], periods=sides[0]))
        counts = self._runs.count_by_tools(selection, [each.component for each in changes])
        baseline = self._manifests.summary(workspace, candidate.agent_name, history.periods[old].manifest_id)
        return Forecast(baseline, changes, [(_felt(changes, tools), count) for tools, count in counts])

    def _histories_of(self, workspace: str, *agent_names: str) -> list[PeriodHistory]:
        """Of the named agents, or of all that have a manifest."""
        heads = self._manifests.heads(workspace, *agent_names)
        with self._lock:
            cached = {name: self._histories.get((workspace, name)) for name in heads}
        found = {
            name: each
            for name, each in cached.items()
            if each and len(each.periods) >= heads[name].period_count
        }
        outdated = self._manifests.periods(workspace, heads.keys() - found.keys())
        wanted = {period.manifest_id for periods in outdated.values() for period in periods}
        declared = self._manifests.components(workspace, wanted)
        for name, periods in outdated.items():
            found[name] = PeriodHistory(name, periods, declared)
            with self._lock:
                self._histories[workspace, name] = found[name]
        return list(found.values())


def judge(run: RunSummary, yardstick: Yardstick) -> Compat:
    is_named = run.manifest_id is not None and run.manifest_id in yardstick.timelines
    timeline = yardstick.timelines[run.manifest_id if is_named else None]
    begun = bisect_right(timeline, to_micros(run.created_at) // 1000, key=lambda point: point[0])
    if not begun:
        reasons = ["the run arrived before its agent had a manifest"]
        return Compat(
            status=None,
            target_manifest_id=yardstick.target_id,
            source_manifest_id=None,
            inferred=False,
            reasons=reasons,
        )
    period = timeline[begun - 1][1]
    felt = _felt(yardstick.changes[period], run.tool_names)
    return Compat(
        status=decision_for(yardstick.changes[period], run.tool_names),
        target_manifest_id=yardstick.target_id,
        source_manifest_id=yardstick.periods[period].manifest_id,
        inferred=not is_named,
        reasons=[f"{change.decision}: {line}" for change in felt for line in change.details],
    )


def _felt(changed: list[Change], tools: Collection[str]) -> list[Change]:
    return [change for change in changed if not change.is_tool or change.component in tools]
