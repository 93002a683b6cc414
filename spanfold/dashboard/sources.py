"""Who sends to the workspace, and how to begin."""

from fastapi import Request, Response

from spanfold.api.access import App, Caller
from spanfold.dashboard.pages import page_router
from spanfold.dashboard.rendering import render

router = page_router()


@router.get("/sources")
def sources_page(request: Request, app: App, viewer: Caller) -> Response:
    return render(request, "sources", sources=app.sources.all(viewer.workspace))
