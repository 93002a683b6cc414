"""Before a release: comparisons, replays and regression checks."""

from dataclasses import dataclass
from typing import Annotated, Literal

from fastapi import Query
from pydantic import Field

from spanfold.api.access import App, ToRead, ToReadAndWrite, api_router
from spanfold.evaluation.releases.regression import NewRegressionCheck, RegressionCheck
from spanfold.evaluation.releases.replay_shapes import (
    NewBatch,
    ReplayBatch,
    ReplayLink,
    ReplayTask,
    StalePrompt,
    StaleSession,
    Submission,
)
from spanfold.evaluation.releases.shapes import Comparison, ComparisonQuery
from spanfold.evaluation.releases.stale import stale_prompts, stale_sessions
from spanfold.model.evaluation import Decision
from spanfold.model.query import Paging
from spanfold.model.schema import AgentName, Parameters

router = api_router("releases")


class StaleQuery(Parameters):
    agent_name: AgentName
    verdict: Decision | None = None
    """By default `replay` and `drop`."""
    limit: int = Field(500, ge=1, le=5000)
    format: Literal["json"] = "json"


class ChecksQuery(Paging):
    agent_name: AgentName | None = None


@dataclass
class StalePrompts:
    agent_name: str
    total: int
    prompts: list[StalePrompt]


@dataclass
class StaleSessions:
    agent_name: str
    total: int
    sessions: list[StaleSession]


@dataclass
class ReplayBatches:
    batches: list[ReplayBatch]
    total: int


@dataclass
class CheckList:
    regression_checks: list[RegressionCheck]
    total: int
    limit: int
    offset: int


@router.get("/comparison")
def compare_releases(app: App, workspace: ToRead, query: Annotated[ComparisonQuery, Query()]) -> Comparison:
    """Two releases, or two passes over a dataset row by row. With `fail_if`, whether the later may go out."""
    return app.comparisons.compare(workspace, query)


@router.get("/replay/export")
def export_stale_prompts(app: App, workspace: ToRead, query: Annotated[StaleQuery, Query()]) -> StalePrompts:
    """The runs that the agent's active manifest has outdated."""
    prompts = stale_prompts(app.runs, workspace, query.agent_name, query.verdict, query.limit)
    return StalePrompts(query.agent_name, len(prompts), prompts)


@router.get("/replay/export/sessions")
def export_stale_sessions(
    app: App, workspace: ToRead, query: Annotated[StaleQuery, Query()]
) -> StaleSessions:
    """The same by session, with the turns around them."""
    sessions = stale_sessions(
        app.runs, app.compat, workspace, query.agent_name, query.verdict, min(query.limit, 500)
    )
    return StaleSessions(query.agent_name, len(sessions), sessions)


@router.post("/replay/batches")
def create_replay_batch(app: App, workspace: ToReadAndWrite, new: NewBatch) -> ReplayBatch:
    return app.replays.create(workspace, new)


@router.get("/replay/batches")
def list_replay_batches(app: App, workspace: ToRead, paging: Annotated[Paging, Query()]) -> ReplayBatches:
    return ReplayBatches(*app.replays.page(workspace, paging))


@router.get("/replay/batches/{batch_id}")
def get_replay_batch(app: App, workspace: ToRead, batch_id: str) -> ReplayBatch:
    return app.replays.batch(workspace, batch_id)


@router.get("/replay/tasks/{task_id}")
def get_replay_task(app: App, workspace: ToRead, task_id: str) -> ReplayTask:
    return app.replays.task(workspace, task_id)


@router.post("/replay/tasks/{task_id}/submit")
async def submit_replay(app: App, workspace: ToReadAndWrite, task_id: str, told: Submission) -> ReplayTask:
    return await app.replays.submit(workspace, task_id, told)


@router.post("/replay/link")
async def link_replay(app: App, workspace: ToReadAndWrite, link: ReplayLink) -> ReplayTask:
    """Say that one run is a replay of another, and have the two compared."""
    return await app.replays.link(workspace, link)


@router.post("/regression-check")
def run_regression_check(
    app: App, workspace: ToReadAndWrite, new: NewRegressionCheck, dry_run: bool = False
) -> RegressionCheck:
    """Which of the agent's recent runs the candidate manifest would break."""
    return app.regression_checks.run(workspace, new, dry_run)


@router.get("/regression-check")
def list_regression_checks(app: App, workspace: ToRead, query: Annotated[ChecksQuery, Query()]) -> CheckList:
    return CheckList(
        *app.regression_checks.page(workspace, query.agent_name, query), query.limit, query.offset
    )


@router.get("/regression-check/{check_id}")
def get_regression_check(app: App, workspace: ToRead, check_id: str) -> RegressionCheck:
    return app.regression_checks.get(workspace, check_id)
