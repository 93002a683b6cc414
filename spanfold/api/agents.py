"""Agents, and what a change of manifest means for their runs."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

from fastapi import Query

from spanfold.api.access import App, ToRead, api_router
from spanfold.model.manifest import CompatSummary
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


@dataclass
class ImpactReport:
    status: Literal["ok", "no_transition"]
    surface_changes: list[dict[str, Any]]
    affected_trace_count: int
    compat_summary: CompatSummary
    severity: Literal["none", "minor", "moderate", "major"]
    severity_reason: str | None
    human_summary: str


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
    summary, diff = app.compat.summary(
        workspace, agent_name, manifest_id or None, baseline_manifest_id or None
    )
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
