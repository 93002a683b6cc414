"""Manifests: the versions of an agent's configuration."""

from dataclasses import dataclass
from typing import Annotated, Literal

from agentversion.diff import ManifestDiff
from fastapi import Query

from spanfold.api.access import App, ToRead, ToWrite, api_router
from spanfold.manifests.shapes import Manifest, NewManifest
from spanfold.model.filters import Text
from spanfold.model.manifest import ManifestSummary
from spanfold.model.query import LongPaging

router = api_router("manifests")


class ManifestQuery(LongPaging):
    agent_name: Text | None = None


@dataclass
class ManifestReceipt:
    manifest_id: str
    manifest_hash: str
    version_label: str
    is_new: bool
    components: int
    compatibility_report_id: None = None
    status: Literal["ok"] = "ok"


@dataclass
class ManifestPage:
    manifests: list[ManifestSummary]
    total: int
    limit: int
    offset: int


@dataclass
class DiffReply:
    diff: ManifestDiff | None
    message: str | None = None


@router.post("/manifests")
def register_manifest(app: App, workspace: ToWrite, new: NewManifest) -> ManifestReceipt:
    """Make this the agent's active manifest. One that is known keeps its id and its label."""
    manifest, is_new = app.manifests.register(workspace, new)
    return ManifestReceipt(
        manifest.id, manifest.manifest_hash, manifest.version_label, is_new, manifest.components_count
    )


@router.get("/manifests")
def list_manifests(app: App, workspace: ToRead, query: Annotated[ManifestQuery, Query()]) -> ManifestPage:
    """Newest first."""
    return ManifestPage(*app.manifests.page(workspace, query.agent_name, query), query.limit, query.offset)


@router.get("/manifests/{manifest_id}")
def get_manifest(app: App, workspace: ToRead, manifest_id: str) -> Manifest:
    """One manifest with its components, as they were registered."""
    return app.manifests.get(workspace, manifest_id)


@router.get("/manifests/{manifest_id}/diff")
def diff_manifest(app: App, workspace: ToRead, manifest_id: str) -> DiffReply:
    """What changed from the manifest before it."""
    diff = app.compat.first_diff(workspace, manifest_id)
    return DiffReply(diff, None if diff else "This is the agent's first manifest.")
