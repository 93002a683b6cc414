"""Manifests, the versions of an agent's configuration, and how runs stand against them."""

from collections.abc import Collection, Container
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal, NamedTuple

from pydantic import Field

from spanfold.model.evaluation import Decision
from spanfold.model.schema import AgentName, Body, Name, documented


class Component(Body):
    component_type: Name
    component_name: Name
    component_version: str | None = None
    content_hash: str | None = None
    # BaseModel has a method of the field's own name.
    details: dict[str, Any] | None = Field(None, alias="schema_json")


class NewManifest(Body):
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
class Manifest(ManifestSummary):
    components: list[dict[str, Any]]
    agent_models_json: dict[str, Any] | None
    graph_topology_hash: str | None
    component_summary_json: dict[str, Any] | None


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


class Change(NamedTuple):
    """One difference between two manifests, and what it means for a run."""

    component: str
    """A tool's name, or a surface such as `model_runtime`."""
    is_tool: bool
    decision: Decision
    details: list[str]


class Period(NamedTuple):
    """A time for which one manifest was its agent's active one."""

    since_ms: int
    manifest_id: str
    is_closed_world: bool


class Yardstick(NamedTuple):
    """All that it takes to judge one agent's runs against one of its manifests."""

    agent_name: str
    target_id: str
    periods: list[Period]
    changes: list[list[Change]]
    """From each period to the target. One implicit manifest can mean another setup each time."""
    timelines: dict[str | None, list[tuple[int, int]]]
    """By the manifest that a run names, or None: from which arrival on it is of which period."""


class CompatFilter(NamedTuple):
    yardsticks: list[Yardstick]
    statuses: Collection[Decision] = ()
    created_before_ms: int | None = None
    periods: Container[int] | None = None
    """In place of `statuses`: the runs of these periods."""
