"""Whether past runs still stand for their agent under a later manifest."""

from bisect import bisect_right
from collections import Counter, OrderedDict
from collections.abc import Collection
from threading import Lock
from typing import get_args

from agentversion.diff import ManifestDiff

from spanfold.errors import InvalidError, NotFoundError
from spanfold.model.evaluation import Decision
from spanfold.model.manifest import Change, Compat, CompatFilter, CompatSummary, Yardstick
from spanfold.model.query import RunFilters
from spanfold.model.record import to_micros
from spanfold.model.trace import RunSummary
from spanfold.services.changes import Setup, changes, diff, setup_after
from spanfold.services.manifests import History, Manifests
from spanfold.storage.run_filters import Selection
from spanfold.storage.runs import RunStore

_DECISIONS: tuple[Decision, ...] = get_args(Decision)
_CACHED_YARDSTICKS = 1024


class Compatibility:
    def __init__(self, manifests: Manifests, runs: RunStore) -> None:
        self._manifests = manifests
        self._runs = runs
        self._yardsticks: OrderedDict[tuple[str, str], Yardstick] = OrderedDict()
        self._lock = Lock()

    def filter_for(self, workspace: str, filters: RunFilters) -> CompatFilter | None:
        status = filters.compat_status or None
        if filters.target_manifest_id:
            try:
                target, history = self._manifests.get(workspace, filters.target_manifest_id)
            except NotFoundError as error:
                raise InvalidError(str(error), "query", "target_manifest_id") from None
            yardstick = self._yardstick(workspace, history, target.id)
            return CompatFilter([yardstick], status, history.superseded_us(target.id))
        if status:
            return CompatFilter(self.current(workspace, *filter(None, [filters.agent_name])), status)
        return None

    def current(self, workspace: str, *agent_names: str) -> list[Yardstick]:
        """Against the active manifest of each named agent, or of every agent."""
        histories = self._manifests.histories(workspace, *agent_names).values()
        return [self._yardstick(workspace, history, history.active.id) for history in histories]

    def diff(self, workspace: str, history: History, old_id: str, new_id: str) -> ManifestDiff:
        first, _ = self._setups(workspace, history)
        return diff(first[old_id], first[new_id])

    def summary(
        self, workspace: str, agent_name: str, new_id: str | None = None, old_id: str | None = None
    ) -> CompatSummary:
        """By default, of the agent's latest change."""
        history = self._manifests.histories(workspace, agent_name).get(agent_name, History())
        if {new_id, old_id} - {None} - history.versions.keys():
            raise NotFoundError("this agent has no such manifest")
        if new_id:
            old_id = old_id or history.versions[new_id].parent_manifest_id
        elif history.periods:
            new_id = history.active.id
            old_id = old_id or next((active for _, active in history.periods[-2:-1]), None)
        if not old_id or not new_id:
            message = "There is no earlier manifest to compare with."
            return CompatSummary(status="no_transition", agent_name=agent_name, message=message)
        yardstick = self._yardstick(workspace, history, new_id)
        changed = [change for change in yardstick.changes[old_id] if change.decision != "keep"]
        selection = Selection(workspace, RunFilters(), CompatFilter([yardstick], source_id=old_id))
        impact: dict[str, dict[str, int]] = {
            each.component: dict.fromkeys(_DECISIONS[1:], 0) for each in changed
        }
        counts: Counter[Decision] = Counter()
        for tools, count in self._runs.count_by_tools(selection, [each.component for each in changed]):
            counts[_worst(felt := _felt(changed, tools))] += count
            for change in felt:
                impact[change.component][change.decision] += count
        total = counts.total()
        old, new = history.versions[old_id].version_label, history.versions[new_id].version_label
        return CompatSummary(
            status="ok",
            agent_name=agent_name,
            message=f"From {old} to {new}, {total - counts['keep']} of {total} runs are affected.",
            old_manifest_id=old_id,
            new_manifest_id=new_id,
            old_version=old,
            new_version=new,
            total_traces=total,
            keep=counts["keep"],
            repair=counts["repair"],
            replay=counts["replay"],
            drop=counts["drop"],
            component_impact=impact,
        )

    def _yardstick(self, workspace: str, history: History, target_id: str) -> Yardstick:
        with self._lock:
            cached = self._yardsticks.pop((workspace, target_id), None)
        if not cached or cached.periods != history.periods:
            first, latest = self._setups(workspace, history)
            found = {
                manifest_id: [] if manifest_id == target_id else changes(setup, latest[target_id])
                for manifest_id, setup in first.items()
            }
            cached = Yardstick(history.active.agent_name, target_id, found, history.periods)
        with self._lock:
            self._yardsticks[workspace, target_id] = cached
            if len(self._yardsticks) > _CACHED_YARDSTICKS:
                self._yardsticks.popitem(last=False)
        return cached

    def _setups(self, workspace: str, history: History) -> tuple[dict[str, Setup], dict[str, Setup]]:
        """Each manifest's setup when it first became active, and when it last did."""
        declared = self._manifests.components(workspace, list(history.versions))
        first: dict[str, Setup] = {}
        latest: dict[str, Setup] = {}
        setup = None
        for _, manifest_id in history.periods:
            setup = setup_after(
                setup, manifest_id, declared[manifest_id], history.versions[manifest_id].is_closed_world
            )
            latest[manifest_id] = setup
            first.setdefault(manifest_id, setup)
        return first, latest


def judge(run: RunSummary, yardstick: Yardstick) -> Compat:
    source = run.manifest_id if run.manifest_id in yardstick.changes else None
    begun = bisect_right(yardstick.periods, to_micros(run.created_at), key=lambda period: period[0])
    inferred = source is None and begun > 0
    if inferred:
        source = yardstick.periods[begun - 1][1]
    felt = _felt(yardstick.changes[source], run.tool_names) if source else []
    return Compat(
        status=_worst(felt) if source else None,
        target_manifest_id=yardstick.target_id,
        source_manifest_id=source,
        inferred=inferred,
        reasons=[f"{change.decision}: {line}" for change in felt for line in change.details]
        if source
        else ["the run arrived before its agent had a manifest"],
    )


def _felt(changed: list[Change], tools: Collection[str]) -> list[Change]:
    return [change for change in changed if not change.is_tool or change.component in tools]


def _worst(felt: list[Change]) -> Decision:
    return max((change.decision for change in felt), key=_DECISIONS.index, default="keep")
