"""What runs and agents show of manifests, the versions of an agent's configuration."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from spanfold.model.evaluation import Decision
from spanfold.model.schema import documented


@documented
@dataclass(slots=True, kw_only=True)
class ManifestSummary:
    id: str
    agent_name: str
    status: Literal["active", "superseded"]
    version_label: str
    manifest_hash: str
    parent_manifest_id: str | None
    """The manifest that was active when this one was first registered."""
    detection_source: str | None
    is_closed_world: bool
    components_count: int
    created_at: datetime


@documented
@dataclass(slots=True, kw_only=True)
class Compat:
    """Whether a run still stands for its agent under a manifest."""

    status: Decision | None
    """Null when the run's own manifest is unknown."""
    target_manifest_id: str
    source_manifest_id: str | None
    inferred: bool
    """True when the run named none of its agent's manifests, so the one active at its arrival is taken."""
    reasons: list[str]
