"""Who sends to the workspace."""

from dataclasses import dataclass

from spanfold.api.access import App, ToRead, api_router
from spanfold.runs.sources import SenderSummary

router = api_router("sources")


@dataclass
class SourceList:
    sources: list[SenderSummary]
    total: int
    remapping: str | None


@router.get("/sources")
def list_sources(app: App, workspace: ToRead) -> SourceList:
    """Each service and instrumentation scope: what was stored, what was rejected, and what is missing."""
    found = app.sources.all(workspace)
    return SourceList(found, len(found), app.remapping.notice)
