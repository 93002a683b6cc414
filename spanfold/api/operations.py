"""Deleting, retention, export, remapping and backup."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, Path, Query
from fastapi.responses import StreamingResponse
from pydantic import Field

from spanfold.access.keys import Access
from spanfold.api.access import App, Caller, ToManage, ToRead, api_router
from spanfold.errors import ForbiddenError
from spanfold.model.query import ExportQuery
from spanfold.model.schema import Body
from spanfold.runs.remapping import RemapStep

router = api_router("operations")

# An empty filter is the same as none, and would delete every run.
Named = Annotated[str, Path(min_length=1, max_length=4096)]


class Retention(Body):
    days: float | None = Field(gt=0, le=36_500)
    """How long a run is kept from its arrival. Null keeps everything."""


@dataclass
class Deleted:
    deleted: int


@dataclass
class Purged:
    damaged_parts: int
    """Parts that were set aside as damaged. A purge does not reach into those."""
    status: str = "ok"


@router.get("/export", response_class=StreamingResponse)
def export_runs(app: App, workspace: ToRead, query: Annotated[ExportQuery, Query()]) -> StreamingResponse:
    """The next 100 runs as JSON lines. The header X-Next-Cursor, if present, is the `cursor` for the rest."""
    lines, total, cursor = app.export.page(workspace, query)
    headers = {"X-Total-Count": str(total)} | ({"X-Next-Cursor": cursor} if cursor else {})
    return StreamingResponse(lines, headers=headers, media_type="application/x-ndjson")


@router.delete("/traces/{trace_id}")
def delete_trace(app: App, workspace: ToManage, trace_id: str) -> Deleted:
    """For good: records that arrive for it later are hidden too. Its child runs stay."""
    return Deleted(app.deletion.delete_run(workspace, trace_id, app.runs.find))


@router.delete("/sessions/{session_id:text}")
def delete_session(app: App, workspace: ToManage, session_id: Named) -> Deleted:
    """The runs that the session has now."""
    return Deleted(app.deletion.delete_matching(workspace, "session_id", session_id))


@router.delete("/agents/{agent_name:text}/traces")
def delete_agents_traces(app: App, workspace: ToManage, agent_name: Named) -> Deleted:
    """The runs that the agent has now. Its manifests, prompts and skills stay."""
    return Deleted(app.deletion.delete_matching(workspace, "agent_name", agent_name))


@router.delete("/users/{user_id:text}/traces")
def delete_users_traces(app: App, workspace: ToManage, user_id: Named) -> Deleted:
    """The runs that the user has now."""
    return Deleted(app.erasure.erase(workspace, user_id))


@router.get("/retention")
def get_retention(app: App, workspace: ToRead) -> Retention:
    return Retention(days=app.deletion.retention_days(workspace))


@router.put("/retention")
def set_retention(app: App, workspace: ToManage, retention: Retention) -> Retention:
    """Each purge removes the runs that are older."""
    app.deletion.set_retention(workspace, retention.days)
    return retention


@router.post("/remap")
def remap(app: App, caller: Caller, workspace: ToManage, after: str | None = None) -> RemapStep:
    """One step of rebuilding runs from their records: the workspace's, or with the first key, everyone's."""
    return app.remapping.step(None if caller.is_operator else workspace, after)


@router.post("/purge")
def purge(app: App, caller: Caller) -> Purged:
    """Purge now, in every workspace. It needs the server's first key."""
    _require_the_operator(caller)
    app.deletion.purge()
    return Purged(len(app.repair.damaged))


def _archive(app: App, caller: Caller) -> Iterator[Iterator[bytes]]:
    """FastAPI ends a dependency after the response, even if the client has left before its first byte."""
    _require_the_operator(caller)
    tar, discard = app.backups.archive()
    try:
        yield tar
    finally:
        discard()


@router.post("/backup", response_class=StreamingResponse)
def backup(tar: Annotated[Iterator[bytes], Depends(_archive)]) -> StreamingResponse:
    """The whole embedded store as a tar file. It needs the server's first key."""
    return StreamingResponse(tar, media_type="application/x-tar")


def _require_the_operator(caller: Access) -> None:
    if not caller.is_operator:
        raise ForbiddenError("this concerns every workspace, so it needs the server's first key")
