"""What fails, in groups."""

from typing import Literal

from fastapi import Request, Response
from pydantic import Field

from spanfold.api.access import App, Caller
from spanfold.dashboard.pages import page_router
from spanfold.dashboard.rendering import render
from spanfold.dashboard.scope import PageScope, scope_values, state_of
from spanfold.model.failures import FailureQuery

router = page_router()
_PAGE = 50


class Failing(PageScope):
    sort: Literal["count", "user_count", "first_seen", "last_seen"] = "count"
    offset: int = Field(0, ge=0, le=10**9)


@router.get("/errors")
def errors_page(request: Request, app: App, viewer: Caller) -> Response:
    state = state_of(request, Failing)
    axis = app.sums.time_axis(viewer.workspace, state.filters(), state.timezone)
    query = state.question(
        FailureQuery, sort=state.sort, offset=state.offset, limit=_PAGE, interval=axis and axis.interval
    )
    found = app.failures.groups(viewer.workspace, query)
    starts = [start.timestamp() for start in axis.edges[:-1]] if axis else []
    counts = ({point.start.timestamp(): point.count for point in group.trend} for group in found.groups)
    trends = [[own.get(start, 0) for start in starts] for own in counts]
    return render(
        request, "errors", found=found, trends=trends, page_size=_PAGE, **scope_values(request, state, {})
    )
