"""The agents that a workspace knows of."""

from spanfold.model.filters import RunFilters
from spanfold.model.totals import AgentSummary
from spanfold.services.catalog import Catalog
from spanfold.services.manifests import Manifests
from spanfold.storage.run_filters import Selection
from spanfold.storage.run_totals import RunTotalsStore


class Agents:
    def __init__(self, totals: RunTotalsStore, manifests: Manifests, catalog: Catalog) -> None:
        self._catalog = catalog
        self._totals = totals
        self._manifests = manifests

    def all(self, workspace: str) -> list[AgentSummary]:
        """The most recently active first."""
        agents = {
            agent.agent_name: agent for agent in self._totals.agents(Selection(workspace, RunFilters()))
        }
        for name in self._catalog.of(workspace).agents:
            agents.setdefault(name, AgentSummary(agent_name=name, child_agents=[]))
        for name, history in self._manifests.histories(workspace).items():
            agents.setdefault(
                name, AgentSummary(agent_name=name, child_agents=[])
            ).latest_manifest = history.active
        return sorted(
            agents.values(),
            key=lambda agent: (
                -agent.last_trace_at.timestamp() if agent.last_trace_at else 0,
                agent.agent_name,
            ),
        )
