"""Who sends to the workspace."""

from dataclasses import dataclass

from spanfold.api.access import App, Caller, ToRead, api_router
from spanfold.runs.refusals import RefusedRequests
from spanfold.runs.sources import SenderSummary

router = api_router("sources")


@dataclass
class SourceList:
    sources: list[SenderSummary]
    total: int
    remapping: str | None
    refused: list[RefusedRequests]


@router.get("/sources")
def list_sources(app: App, workspace: ToRead, caller: Caller) -> SourceList:
    """Each service and instrumentation scope: what was stored, what was rejected, and what is missing.

    `refused` has the last week's requests that were refused whole. Only the first key sees those
    whose key is unknown.
    """
    found = app.sources.all(workspace)
    return SourceList(found, len(found), app.remapping.notice, app.refusals.seen_by(caller))
