"""Reading runs."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import Query, Response
from fastapi.responses import StreamingResponse

from spanfold.api.access import App, ToRead, TraceId, api_router, json_response
from spanfold.model.filters import RunFilters
from spanfold.model.query import RunPage, RunQuery
from spanfold.model.search import MAX_TEXT_CHARS
from spanfold.model.totals import RunStats
from spanfold.model.trace import RunTrace, SpanDetail
from spanfold.runs.finding import FoundStep

router = api_router("traces")


@dataclass
class FoundSteps:
    steps: list[FoundStep]


@router.get("/traces", response_model=RunPage)
def list_traces(app: App, workspace: ToRead, query: Annotated[RunQuery, Query()]) -> Response:
    """List runs. A run appears within two seconds of being acknowledged."""
    return json_response(app.runs.page(workspace, query))


@router.get("/traces/stats")
def trace_stats(app: App, workspace: ToRead, filters: Annotated[RunFilters, Query()]) -> RunStats:
    """Totals over the runs that the list would show."""
    return app.sums.stats(workspace, filters)


@router.get("/traces/{trace_id}", response_model=RunTrace)
def get_trace(
    app: App,
    workspace: ToRead,
    trace_id: TraceId,
    include_content: Annotated[
        bool, Query(description="False leaves out messages, attributes and events, for a very large run.")
    ] = True,
) -> Response:
    """One run with its spans, model calls, children and scores, as soon as they are acknowledged."""
    if not include_content:
        return json_response(app.runs.outline(workspace, trace_id))
    if isinstance(detail := app.details.of(workspace, trace_id), bytes):
        return Response(detail, media_type="application/json")
    return StreamingResponse(detail, media_type="application/json")


@router.get("/traces/{trace_id}/search")
def search_trace(
    app: App,
    workspace: ToRead,
    trace_id: TraceId,
    text: Annotated[str, Query(min_length=1, max_length=MAX_TEXT_CHARS, description="As in the list.")],
) -> FoundSteps:
    """The steps in which a message, tool argument, tool result or error with this text first appears."""
    return FoundSteps(app.finding.steps(workspace, trace_id, text))


@router.get("/traces/{trace_id}/spans/{span_id}", response_model=SpanDetail)
def get_span(app: App, workspace: ToRead, trace_id: TraceId, span_id: str) -> Response:
    """One span with its content."""
    return json_response(app.runs.span(workspace, trace_id, span_id))
