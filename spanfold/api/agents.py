"""Agents, and what a change of manifest means for their runs."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import Query

from spanfold.api.access import App, ToRead, api_router
from spanfold.manifests.shapes import CompatSummary, ImpactReport
from spanfold.model.query import LongPaging
from spanfold.model.totals import AgentSummary

router = api_router("agents")


@dataclass
class AgentPage:
    agents: list[AgentSummary]
    parent_child_map: dict[str, list[str]]
    total: int
    limit: int
    offset: int


@router.get("/agents")
def list_agents(app: App, workspace: ToRead, paging: Annotated[LongPaging, Query()]) -> AgentPage:
    """Every agent with a run, a manifest or a set-up, the most recently active first."""
    agents = app.agents.all(workspace)
    children = {agent.agent_name: agent.child_agents for agent in agents if agent.child_agents}
    return AgentPage(paging.of(agents), children, len(agents), paging.limit, paging.offset)


@router.get("/agents/{agent_name:text}/compat-summary")
def compat_summary(
    app: App,
    workspace: ToRead,
    agent_name: str,
    recompute: Annotated[bool, Query(description="Has no effect: the counts are always current.")] = False,
) -> CompatSummary:
    """How the runs of the agent's previous manifest stand against its active one."""
    return app.compat.summary(workspace, agent_name)[0]


@router.get("/agents/{agent_name:text}/impact-report")
def impact_report(
    app: App,
    workspace: ToRead,
    agent_name: str,
    manifest_id: str | None = None,
    baseline_manifest_id: str | None = None,
) -> ImpactReport:
    """The compat summary with the changes behind it, for any two of the agent's manifests."""
    return app.compat.impact(workspace, agent_name, manifest_id or None, baseline_manifest_id or None)
