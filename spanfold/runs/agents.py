"""The agents that a workspace knows of."""

from operator import attrgetter

from spanfold.catalog.served import Served
from spanfold.manifests.history import Manifests
from spanfold.model.filters import RunFilters
from spanfold.model.totals import AgentFigures, AgentSummary
from spanfold.storage.runs.filters import Selection
from spanfold.storage.runs.totals import TotalsStore


class Agents:
    def __init__(self, totals: TotalsStore, manifests: Manifests, served: Served) -> None:
        self._served = served
        self._totals = totals
        self._manifests = manifests

    def all(self, workspace: str) -> list[AgentSummary]:
        """The most recently active first."""
        agents = {
            agent.agent_name: agent for agent in self._totals.agents(Selection(workspace, RunFilters()))
        }
        for name in self._served.agent_names(workspace):
            agents.setdefault(name, AgentSummary(agent_name=name, child_agents=[]))
        for name, head in self._manifests.heads(workspace).items():
            agents.setdefault(
                name, AgentSummary(agent_name=name, child_agents=[])
            ).latest_manifest = head.active
        return sorted(
            agents.values(),
            key=lambda agent: (
                -agent.last_trace_at.timestamp() if agent.last_trace_at else 0,
                agent.agent_name,
            ),
        )

    def ranked(self, workspace: str, filters: RunFilters, sort: str) -> list[AgentFigures]:
        """By a field of theirs, the largest first if it has a `-`."""
        found = {each.agent_name: each for each in self._totals.agent_figures(Selection(workspace, filters))}
        for name in (*self._served.agent_names(workspace), *self._manifests.heads(workspace)):
            found.setdefault(name, AgentFigures(name))
        by_name, value = sorted(found.values()), attrgetter(sort.removeprefix("-"))
        ranked = sorted(
            (each for each in by_name if value(each) is not None), key=value, reverse=sort.startswith("-")
        )
        return ranked + [each for each in by_name if value(each) is None]
