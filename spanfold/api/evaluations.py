"""Scores and decisions."""

from dataclasses import dataclass
from typing import Annotated, Literal
from uuid import UUID

from fastapi import Path, Query

from spanfold.api.access import (
    App,
    Caller,
    Done,
    Problem,
    ToGiveFeedback,
    ToManage,
    ToRead,
    ToReadAndWrite,
    ToWrite,
    TraceId,
    TraceIdToWrite,
    api_router,
)
from spanfold.evaluation.shapes import (
    BatchDecisions,
    Decided,
    NewFeedback,
    NewScores,
    RunsToDecide,
    ScoreSheet,
)
from spanfold.model.evaluation import Breakdown, Verdict
from spanfold.model.filters import RunFilters
from spanfold.model.scales import NamedScale, Scale
from spanfold.model.schema import Name
from spanfold.model.totals import EvalStats

router = api_router("evaluations")


@dataclass
class ScoresReceipt:
    trace_id: str
    scores_added: int
    eval_score: float | None
    eval_verdict: Verdict | None
    status: Literal["ok"] = "ok"


@dataclass
class ScoreDefinitions:
    definitions: list[NamedScale]


@router.get("/traces/eval/stats")
def eval_stats(app: App, workspace: ToRead, filters: Annotated[RunFilters, Query()]) -> EvalStats:
    """Verdicts over the runs that the list would show."""
    return app.sums.verdicts(workspace, filters)


@router.post("/traces/{trace_id}/eval-scores")
async def add_scores(
    app: App, caller: Caller, workspace: ToWrite, trace_id: TraceIdToWrite, new: NewScores
) -> ScoresReceipt:
    """Add scores to a run. With its whole id, they may come before it.

    Only a key that may read is told its verdict.
    """
    run = await app.evaluations.add_scores(workspace, trace_id, new)
    verdict = (run.eval_score, run.eval_verdict) if caller.can("read") else (None, None)
    return ScoresReceipt(run.id, len(new.scores), *verdict)


@router.post(
    "/traces/{trace_id}/feedback",
    responses={429: {"description": "The key is over its rate.", "model": Problem}},
)
async def add_feedback(app: App, caller: Caller, _: ToGiveFeedback, trace_id: UUID, new: NewFeedback) -> Done:
    """Add an end user's feedback.

    It replaces nothing, and the reply is the same whether or not the run exists.
    """
    await app.feedback.add(caller, trace_id, new)
    return Done()


@router.get("/score-definitions")
def list_score_definitions(app: App, workspace: ToRead) -> ScoreDefinitions:
    return ScoreDefinitions(list(app.scales.of(workspace).values()))


@router.put("/score-definitions/{score_name:text}")
def define_score(
    app: App, workspace: ToManage, score_name: Annotated[Name, Path()], scale: Scale
) -> NamedScale:
    """Say what the scores of this name mean. It holds for stored runs too."""
    return app.scales.define(workspace, score_name, scale)


@router.delete("/score-definitions/{score_name:text}")
def remove_score_definition(app: App, workspace: ToManage, score_name: str) -> NamedScale:
    return app.scales.remove(workspace, score_name)


@router.get("/traces/{trace_id}/eval-scores")
def get_scores(app: App, workspace: ToRead, trace_id: TraceId) -> ScoreSheet:
    """A run's current scores, and its compatibility with its agent's active manifest as one more."""
    return app.evaluations.sheet(workspace, trace_id)


@router.get("/traces/{trace_id}/eval-breakdown")
def get_breakdown(app: App, workspace: ToRead, trace_id: TraceId) -> Breakdown:
    """A run's scores by source."""
    return app.evaluations.breakdown(workspace, trace_id)


@router.post("/traces/{trace_id}/decision")
async def decide(app: App, workspace: ToReadAndWrite, trace_id: TraceId) -> Decided:
    """Decide whether to keep, repair, replay or drop a run, and record that as its `eval_verdict`."""
    return await app.evaluations.decide(workspace, trace_id)


@router.post("/traces/batch-decision")
async def decide_batch(app: App, workspace: ToReadAndWrite, chosen: RunsToDecide) -> BatchDecisions:
    """The same for the given runs, or for all of a manifest's."""
    return await app.evaluations.decide_all(workspace, chosen)
