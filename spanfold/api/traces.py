"""Reading runs."""

from typing import Annotated

from fastapi import Query, Response

from spanfold.api.access import App, ToRead, TraceId, api_router, json_response
from spanfold.model.filters import RunFilters
from spanfold.model.query import RunPage, RunQuery
from spanfold.model.totals import RunStats
from spanfold.model.trace import RunTrace, SpanDetail

router = api_router("traces")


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
    return json_response(app.runs.detail(workspace, trace_id, include_content))


@router.get("/traces/{trace_id}/spans/{span_id}", response_model=SpanDetail)
def get_span(app: App, workspace: ToRead, trace_id: TraceId, span_id: str) -> Response:
    """One span with its content."""
    return json_response(app.runs.span(workspace, trace_id, span_id))
