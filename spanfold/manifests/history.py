"""Each agent's manifests, and when each was the active one."""

import json
from collections import defaultdict
from collections.abc import Collection
from dataclasses import asdict, dataclass, replace
from hashlib import sha256
from typing import Any
from uuid import UUID, uuid5

from spanfold.errors import NotFoundError
from spanfold.manifests.diff import check
from spanfold.manifests.shapes import Manifest, NewManifest
from spanfold.model.compat import Period
from spanfold.model.manifest import ManifestSummary
from spanfold.model.query import Paging
from spanfold.model.record import to_micros
from spanfold.storage.entities.editing import Edit, Entities
from spanfold.storage.entities.table import Entity

_ID_NAMESPACE = UUID("6d1c5a0e-52f4-4a57-9a55-7b0f3c1e8d42")
_CONTENT_FIELDS = {"components", "agent_models_json", "graph_topology_hash", "component_summary_json"}


@dataclass(frozen=True)
class Head:
    """Where an agent's history stands."""

    active: ManifestSummary
    period: Period
    period_count: int
    manifest_count: int


# By the agent.
_HEAD = Entity("manifest head", Head)
# By the agent and the manifest's id.
_SUMMARY = Entity("manifest", ManifestSummary)
# By the agent and the period's number. After a rollback, a manifest has more than one period.
_PERIOD = Entity("manifest period", Period)
# By the manifest's id: its components and its agent's name.
CONTENT = Entity("manifest content", dict[str, Any])


class Manifests:
    def __init__(self, entities: Entities) -> None:
        self._entities = entities

    def register(self, workspace: str, new: NewManifest) -> tuple[ManifestSummary, bool]:
        """Makes it the agent's active manifest. Also returns whether it is new."""
        content = new.model_dump(by_alias=True, include=_CONTENT_FIELDS)
        check(content["components"])
        digest = new.manifest_hash or _hash(content["components"])
        manifest_id = str(uuid5(_ID_NAMESPACE, f"{new.agent_name}\0{digest}"))
        about = new.model_dump(include={"version_label", "detection_source", "is_closed_world"})
        about |= {"id": manifest_id, "manifest_hash": digest, "components_count": len(new.components)}

        def register(edit: Edit) -> tuple[ManifestSummary, bool]:
            if is_new := not edit.get(_SUMMARY, manifest_id, new.agent_name):
                edit.put(CONTENT, manifest_id, content | {"agent_name": new.agent_name})
            return activate(edit, new.agent_name, about), is_new

        return self._entities.edit(workspace, register)

    def heads(self, workspace: str, *agent_names: str) -> dict[str, Head]:
        """Of the named agents, or of all. An agent with no manifest is left out."""
        places = [("", name) for name in agent_names]
        found = (
            self._entities.get_many(_HEAD, workspace, places)
            if places
            else self._entities.all(_HEAD, workspace)
        )
        return {name: head for (_, name), head in found.items()}

    def periods(self, workspace: str, agent_names: Collection[str]) -> dict[str, list[Period]]:
        """By agent, oldest first."""
        found = defaultdict(list)
        for (agent_name, _), period in self._entities.all(_PERIOD, workspace, agent_names).items():
            found[agent_name].append(period)
        return found

    def all(self, workspace: str, *agent_names: str) -> list[ManifestSummary]:
        """Of the named agents, or of all. Oldest first."""
        return list(self._entities.all(_SUMMARY, workspace, agent_names or None).values())

    def page(
        self, workspace: str, agent_name: str | None, paging: Paging
    ) -> tuple[list[ManifestSummary], int]:
        """Newest first, and how many there are."""
        return self._entities.page(_SUMMARY, workspace, agent_name or None, paging)

    def summary(self, workspace: str, agent_name: str, manifest_id: str) -> ManifestSummary:
        if not (summary := self._entities.get(_SUMMARY, workspace, manifest_id, agent_name)):
            raise NotFoundError("this agent has no such manifest")
        return summary

    def find(self, workspace: str, manifest_id: str | None) -> Manifest | None:
        if not manifest_id or not (content := self._entities.get(CONTENT, workspace, manifest_id.lower())):
            return None
        summary = self.summary(workspace, content.pop("agent_name"), manifest_id.lower())
        return Manifest(**asdict(summary), **content)

    def get(self, workspace: str, manifest_id: str) -> Manifest:
        if not (manifest := self.find(workspace, manifest_id)):
            raise NotFoundError("no such manifest")
        return manifest

    def components(self, workspace: str, manifest_ids: Collection[str]) -> dict[str, list[dict[str, Any]]]:
        found = self._entities.get_many(CONTENT, workspace, [("", each) for each in manifest_ids])
        return {manifest_id: content["components"] for (_, manifest_id), content in found.items()}


def activate(edit: Edit, agent_name: str, about: dict[str, Any]) -> ManifestSummary:
    """Begins a period, unless the manifest is active already and says nothing new."""
    manifest_id, is_closed_world = about["id"], about["is_closed_world"]
    head, known = edit.get(_HEAD, agent_name), edit.get(_SUMMARY, manifest_id, agent_name)
    if head and head.active.id == manifest_id and (head.period.is_closed_world or not is_closed_world):
        return head.active
    periods, manifests = (head.period_count, head.manifest_count) if head else (0, 0)
    if known:
        active = replace(known, status="active", is_closed_world=known.is_closed_world or is_closed_world)
    else:
        manifests += 1
        about = about | {"version_label": about["version_label"] or f"v{manifests}"}
        active = ManifestSummary(
            **about,
            agent_name=agent_name,
            status="active",
            parent_manifest_id=head.active.id if head else None,
            created_at=edit.now,
        )
    for summary in [replace(head.active, status="superseded"), active] if head else [active]:
        edit.put(_SUMMARY, summary.id, summary, agent_name, to_micros(summary.created_at))
    # PeriodHistory stay in order even if the clock has gone back.
    since_ms = max(to_micros(edit.now) // 1000, head.period.since_ms if head else 0)
    period = Period(since_ms, manifest_id, is_closed_world)
    edit.put(_PERIOD, str(periods), period, agent_name, periods)
    edit.put(_HEAD, agent_name, Head(active, period, periods + 1, manifests))
    return active


def _hash(components: list[dict[str, Any]]) -> str:
    return sha256(
        "\n".join(sorted(json.dumps(each, sort_keys=True) for each in components)).encode()
    ).hexdigest()
