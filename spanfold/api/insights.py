"""What goes badly, where money is wasted, what users ask, and where two runs part."""

from collections.abc import Iterator
from itertools import chain
from typing import Annotated

from fastapi import Query, Response
from fastapi.responses import StreamingResponse
from pydantic_core import to_json

from spanfold.api.access import App, ToManage, ToRead, TraceId, api_router, as_a_whole, json_response
from spanfold.errors import RefusalError
from spanfold.evaluation.evaluators.kept_topics import TopicsToKeep
from spanfold.evaluation.evaluators.shapes import Evaluator
from spanfold.insights.insights import Overview
from spanfold.model.filters import RunFilters
from spanfold.model.insights import Insights, Progress, RunDiff, Topics

router = api_router("insights")

_LINES = "application/x-ndjson"


class InsightsQuery(RunFilters):
    progress: bool = False
    """True gives JSON lines: several of `done` and `total`, and then the result or a `detail` of why not."""


@router.get("/insights", response_model=Insights, responses={200: {"content": {_LINES: {}}}})
def get_insights(app: App, workspace: ToRead, query: Annotated[InsightsQuery, Query()]) -> Response:
    """Problems that no span reports, and savings in dollars, from a repeatable sample of the runs."""
    if not query.progress:
        return json_response(app.insighter.insights(workspace, query.only_filters()))
    steps = app.insighter.gradually(workspace, query.only_filters())
    # A refusal of the filters comes before the first step, and so gets its own status.
    return StreamingResponse(_as_lines(chain([next(steps)], steps)), media_type=_LINES)


@router.get("/topics", response_model=Topics)
def get_topics(app: App, workspace: ToRead, filters: Annotated[RunFilters, Query()]) -> Response:
    """What users asked, in groups, from a repeatable sample of the runs."""
    return json_response(app.insighter.topics(workspace, filters)[0])


@router.post("/topics/keep")
def keep_topics(app: App, workspace: ToManage, wanted: TopicsToKeep) -> Evaluator:
    """Adds an evaluator that labels every run with its topic. To rename them, change its `labels`."""
    with as_a_whole():
        return app.kept_topics.keep(workspace, wanted)


@router.get("/traces/{trace_id}/diff", response_model=RunDiff)
def diff_traces(
    app: App,
    workspace: ToRead,
    trace_id: TraceId,
    other: Annotated[
        str | None, Query(alias="with", description="By default the most similar run that went well.")
    ] = None,
) -> Response:
    """Two runs' steps side by side, and the first place where they part."""
    return json_response(app.diffs.between(workspace, trace_id, other))


def _as_lines(steps: Iterator[Progress | Overview]) -> Iterator[bytes]:
    try:
        for step in steps:
            yield to_json(step if isinstance(step, Progress) else step.insights) + b"\n"
    except RefusalError as refusal:
        yield to_json({"detail": str(refusal)}) + b"\n"
