"""A session, as the conversation that it was."""

from fastapi import Request, Response

from spanfold.api.access import App, Caller
from spanfold.dashboard.pages import page_router
from spanfold.dashboard.rendering import render
from spanfold.model.query import SessionRunsQuery

router = page_router()


@router.get("/sessions/{session_id:text}")
def session_page(
    request: Request, app: App, viewer: Caller, session_id: str, cursor: str | None = None
) -> Response:
    session = app.sessions.get(viewer.workspace, session_id, SessionRunsQuery(cursor=cursor))
    return render(request, "session", session=session)
