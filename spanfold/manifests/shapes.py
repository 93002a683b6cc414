"""Manifests and their comparisons, as the API takes and gives them."""

from dataclasses import dataclass, field
from typing import Any, Literal

from pydantic import Field

from spanfold.model.manifest import ManifestSummary
from spanfold.model.schema import AgentName, Name, SdkBody, documented


class Component(SdkBody):
    component_type: Name
    component_name: Name
    component_version: str | None = None
    content_hash: str | None = None
    # BaseModel has a method of the field's own name.
    details: dict[str, Any] | None = Field(None, alias="schema_json")


class NewManifest(SdkBody):
    agent_name: AgentName
    manifest_hash: Name | None = None
    """With the agent's name, the manifest's identity. By default, a digest of the components."""
    version_label: Name | None = None
    """By default v1, v2 and so on."""
    detection_source: Name | None = None
    components: list[Component] = Field([], max_length=5000)
    is_closed_world: bool = False
    """True if it lists all that the agent has, and not only what one run used."""
    agent_models_json: dict[str, Any] | None = None
    graph_topology_hash: str | None = None
    component_summary_json: dict[str, Any] | None = None


@documented
@dataclass(slots=True, kw_only=True)
class Manifest(ManifestSummary):
    components: list[dict[str, Any]]
    agent_models_json: dict[str, Any] | None
    graph_topology_hash: str | None
    component_summary_json: dict[str, Any] | None


@documented
@dataclass(slots=True, kw_only=True)
class CompatSummary:
    """How the runs of one manifest stand against another."""

    status: Literal["ok", "no_transition"]
    agent_name: str
    message: str
    old_manifest_id: str | None = None
    new_manifest_id: str | None = None
    old_version: str | None = None
    new_version: str | None = None
    total_traces: int = 0
    keep: int = 0
    repair: int = 0
    replay: int = 0
    drop: int = 0
    component_impact: dict[str, dict[str, int]] = field(default_factory=dict)
    """For each changed tool or surface, the runs that it would have repaired, replayed or dropped."""


@dataclass
class ImpactReport:
    status: Literal["ok", "no_transition"]
    surface_changes: list[dict[str, Any]]
    affected_trace_count: int
    compat_summary: CompatSummary
    severity: Literal["none", "minor", "moderate", "major"]
    severity_reason: str | None
    human_summary: str
