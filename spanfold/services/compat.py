"""Whether past runs still stand for their agent under a later manifest."""

from bisect import bisect_right
from collections import Counter, OrderedDict
from collections.abc import Collection
from threading import Lock
from typing import get_args

from agentversion.diff import ManifestDiff

from spanfold.errors import InvalidError, NotFoundError
from spanfold.model.evaluation import Decision
from spanfold.model.filters import RunFilters
from spanfold.model.manifest import Change, Compat, CompatFilter, CompatSummary, Yardstick
from spanfold.model.record import to_micros
from spanfold.model.trace import RunSummary
from spanfold.services.lineage import Lineage
from spanfold.services.manifests import History, Manifests
from spanfold.storage.run_filters import Selection
from spanfold.storage.runs import RunStore

_DECISIONS: tuple[Decision, ...] = get_args(Decision)
_CACHED_AGENTS = 2048


class Compatibility:
    def __init__(self, manifests: Manifests, runs: RunStore) -> None:
        self._manifests = manifests
        self._runs = runs
        self._lineages: OrderedDict[tuple[str, str], Lineage] = OrderedDict()
        self._lock = Lock()

    def filter_for(self, workspace: str, filters: RunFilters) -> CompatFilter | None:
        status = filters.compat_status
        if filters.target_manifest_id:
            try:
                target, history = self._manifests.get(workspace, filters.target_manifest_id)
            except NotFoundError as error:
                raise InvalidError(str(error), "query", "target_manifest_id") from None
            (lineage,) = self._lineages_of(workspace, [history])
            period = history.last_period(target.id)
            return CompatFilter([lineage.yardstick(period)], status, lineage.superseded_ms(period))
        if status:
            return CompatFilter(self.current(workspace, *filters["agent_name"]), status)
        return None

    def current(self, workspace: str, *agent_names: str) -> list[Yardstick]:
        """Against the active manifest of each named agent, or of every agent."""
        histories = list(self._manifests.histories(workspace, *agent_names).values())
        return [
            lineage.yardstick(len(lineage.periods) - 1) for lineage in self._lineages_of(workspace, histories)
        ]

    def of(self, workspace: str, runs: list[RunSummary]) -> list[Compat | None]:
        """Each run against its agent's active manifest. None where the agent has no manifest."""
        yardsticks = self.current(workspace, *{run.agent_name for run in runs}) if runs else []
        by_agent = {yardstick.agent_name: yardstick for yardstick in yardsticks}
        return [judge(run, by_agent[run.agent_name]) if run.agent_name in by_agent else None for run in runs]

    def first_diff(self, workspace: str, history: History, manifest_id: str) -> ManifestDiff | None:
        """What the manifest changed when it was first registered."""
        (lineage,) = self._lineages_of(workspace, [history])
        period = lineage.timelines[manifest_id][0][1]
        return lineage.diff(period - 1, period) if period else None

    def summary(
        self, workspace: str, agent_name: str, new_id: str | None = None, old_id: str | None = None
    ) -> tuple[CompatSummary, ManifestDiff | None]:
        """By default, of the agent's latest change."""
        history = self._manifests.histories(workspace, agent_name).get(agent_name, History())
        if {new_id, old_id} - {None} - history.versions.keys():
            raise NotFoundError("this agent has no such manifest")
        lineage = self._lineages_of(workspace, [history])[0] if history.periods else None
        sides = lineage and lineage.transition(
            *(history.last_period(each) if each else None for each in (old_id, new_id))
        )
        if not lineage or not sides:
            message = "There is no earlier manifest to compare with."
            return CompatSummary(status="no_transition", agent_name=agent_name, message=message), None
        before, after = sides
        yardstick = lineage.yardstick(after)
        changed = [change for change in yardstick.changes[before[-1]] if change.decision != "keep"]
        selection = Selection(workspace, RunFilters(), CompatFilter([yardstick], periods=before))
        impact: dict[str, dict[str, int]] = {
            each.component: dict.fromkeys(_DECISIONS[1:], 0) for each in changed
        }
        counts: Counter[Decision] = Counter()
        for tools, count in self._runs.count_by_tools(selection, [each.component for each in changed]):
            counts[_worst(felt := _felt(changed, tools))] += count
            for change in felt:
                impact[change.component][change.decision] += count
        old, new = (history.versions[history.periods[period].manifest_id] for period in (before[0], after))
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
        return summary, lineage.diff(before[-1], after)

    def _lineages_of(self, workspace: str, histories: list[History]) -> list[Lineage]:
        with self._lock:
            cached = [self._lineages.get((workspace, history.active.agent_name)) for history in histories]
        current = [
            each if each and each.periods == history.periods else None
            for each, history in zip(cached, histories, strict=True)
        ]
        wanted = [
            manifest
            for each, history in zip(current, histories, strict=True)
            if not each
            for manifest in history.versions
        ]
        declared = self._manifests.components(workspace, wanted) if wanted else {}
        lineages = [
            each or Lineage(history, declared) for each, history in zip(current, histories, strict=True)
        ]
        with self._lock:
            for lineage in lineages:
                self._lineages[workspace, lineage.agent_name] = lineage
                self._lineages.move_to_end((workspace, lineage.agent_name))
            while len(self._lineages) > _CACHED_AGENTS:
                self._lineages.popitem(last=False)
        return lineages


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
        status=_worst(felt),
        target_manifest_id=yardstick.target_id,
        source_manifest_id=yardstick.periods[period].manifest_id,
        inferred=not is_named,
        reasons=[f"{change.decision}: {line}" for change in felt for line in change.details],
    )


def _felt(changed: list[Change], tools: Collection[str]) -> list[Change]:
    return [change for change in changed if not change.is_tool or change.component in tools]


def _worst(felt: list[Change]) -> Decision:
    return max((change.decision for change in felt), key=_DECISIONS.index, default="keep")
