"""Scores and decisions."""

from dataclasses import dataclass
from typing import Annotated, Literal

from fastapi import Query

from spanfold.api.access import (
    App,
    Caller,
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
    NewScores,
    RunsToDecide,
    ScoreSheet,
)
from spanfold.model.evaluation import Breakdown, Verdict
from spanfold.model.filters import RunFilters
from spanfold.model.totals import EvalStats

router = api_router("evaluations")


@dataclass
class ScoresReceipt:
    trace_id: str
    scores_added: int
    eval_score: float | None
    eval_verdict: Verdict | None
    status: Literal["ok"] = "ok"


@router.get("/traces/eval/stats")
def eval_stats(app: App, workspace: ToRead, filters: Annotated[RunFilters, Query()]) -> EvalStats:
    """Verdicts over the runs that the list would show."""
    return app.sums.verdicts(workspace, filters)


@router.post("/traces/{trace_id}/eval-scores")
async def add_scores(
    app: App, caller: Caller, workspace: ToWrite, trace_id: TraceIdToWrite, new: NewScores
) -> ScoresReceipt:
    """Add scores to a run. Only a key that may read is told its verdict."""
    run = await app.evaluations.add_scores(workspace, trace_id, new)
    verdict = (run.eval_score, run.eval_verdict) if caller.can("read") else (None, None)
    return ScoresReceipt(run.id, len(new.scores), *verdict)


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
