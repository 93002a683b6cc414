"""Sessions: the runs of one conversation."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import Path, Query, Response

from spanfold.api.access import App, ToRead, api_router, json_response
from spanfold.model.query import SessionQuery, SessionRunsQuery
from spanfold.model.totals import Session, SessionSummary

router = api_router("sessions")


@dataclass
class SessionPage:
    sessions: list[SessionSummary]
    total: int
    limit: int
    offset: int


@router.get("/sessions")
def list_sessions(app: App, workspace: ToRead, query: Annotated[SessionQuery, Query()]) -> SessionPage:
    """The sessions that have a run which matches the filters, the most recently active first."""
    return SessionPage(*app.sessions.page(workspace, query), query.limit, query.offset)


@router.get("/sessions/{session_id:text}", response_model=Session)
def get_session(
    app: App,
    workspace: ToRead,
    session_id: Annotated[str, Path(max_length=4096)],
    query: Annotated[SessionRunsQuery, Query()],
) -> Response:
    """A session's totals, and a page of its runs in start order."""
    return json_response(app.sessions.get(workspace, session_id, query))
