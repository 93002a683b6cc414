"""Each agent's manifests, and when each was the active one."""

import json
from collections import defaultdict
from dataclasses import asdict, dataclass, field
from hashlib import sha256
from typing import Any
from uuid import UUID, uuid5

from spanfold.errors import NotFoundError
from spanfold.model.manifest import Manifest, ManifestSummary, NewManifest, Period
from spanfold.model.record import from_micros
from spanfold.services.changes import check
from spanfold.storage.journal import Entry, Journal

_ID_NAMESPACE = UUID("6d1c5a0e-52f4-4a57-9a55-7b0f3c1e8d42")
_CONTENT = {"components", "agent_models_json", "graph_topology_hash", "component_summary_json"}


@dataclass
class History:
    """One agent's manifests."""

    versions: dict[str, ManifestSummary] = field(default_factory=dict)
    """By id, in the order of their first registration."""
    periods: list[Period] = field(default_factory=list)
    """After a rollback, a manifest has more than one."""

    @property
    def active(self) -> ManifestSummary:
        return self.versions[self.periods[-1].manifest_id]

    def last_period(self, manifest_id: str) -> int:
        return max(index for index, period in enumerate(self.periods) if period.manifest_id == manifest_id)

    def is_news(self, manifest_id: str, is_closed_world: bool) -> bool:
        """Whether registering it would begin a period."""
        last = self.periods[-1] if self.periods else None
        return not last or last.manifest_id != manifest_id or (is_closed_world and not last.is_closed_world)

    def add(self, entry: Entry) -> None:
        manifest_id, before = entry.body["id"], self.active if self.periods else None
        if manifest_id not in self.versions:
            entry.body["version_label"] = entry.body["version_label"] or f"v{len(self.versions) + 1}"
            self.versions[manifest_id] = ManifestSummary(
                **entry.body,
                agent_name=entry.subject,
                status="active",
                parent_manifest_id=before.id if before else None,
                created_at=from_micros(entry.at_us),
            )
        if self.is_news(manifest_id, is_closed_world := entry.body["is_closed_world"]):
            if before:
                before.status = "superseded"
            self.periods.append(Period(entry.at_us // 1000, manifest_id, is_closed_world))
            self.active.is_closed_world |= is_closed_world
            self.active.status = "active"


class Manifests:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal

    def register(self, workspace: str, new: NewManifest) -> tuple[ManifestSummary, bool]:
        """Makes it the agent's active manifest. Also returns whether it is new."""
        content = new.model_dump(by_alias=True, include=_CONTENT)
        check(content["components"])
        digest = new.manifest_hash or _hash(content["components"])
        # An id that follows from the identity needs no agreement between servers.
        manifest_id = str(uuid5(_ID_NAMESPACE, f"{new.agent_name}\0{digest}"))
        activation = new.model_dump(include={"version_label", "detection_source", "is_closed_world"})
        activation |= {"id": manifest_id, "manifest_hash": digest, "components_count": len(new.components)}
        with self._journal.lock:
            history = self.histories(workspace, new.agent_name).get(new.agent_name, History())
            is_new = manifest_id not in history.versions
            if history.is_news(manifest_id, new.is_closed_world):
                entries = (
                    [("manifest", manifest_id, content | {"agent_name": new.agent_name})] if is_new else []
                )
                self._journal.add(workspace, [*entries, ("activation", new.agent_name, activation)])
                history = self.histories(workspace, new.agent_name)[new.agent_name]
        return history.versions[manifest_id], is_new

    def histories(self, workspace: str, *agent_names: str) -> dict[str, History]:
        """Of the named agents, or of all. An agent with no manifest is left out."""
        histories: dict[str, History] = defaultdict(History)
        for entry in self._journal.read(workspace, "activation", agent_names or None):
            histories[entry.subject].add(entry)
        return dict(histories)

    def get(self, workspace: str, manifest_id: str) -> tuple[Manifest, History]:
        if not (entries := self._journal.read(workspace, "manifest", [manifest_id.lower()])):
            raise NotFoundError("no such manifest")
        stored_id, _, content = entries[0]
        agent_name = content.pop("agent_name")
        history = self.histories(workspace, agent_name)[agent_name]
        return Manifest(**asdict(history.versions[stored_id]), **content), history

    def components(self, workspace: str, manifest_ids: list[str]) -> dict[str, list[dict[str, Any]]]:
        entries = self._journal.read(workspace, "manifest", manifest_ids)
        return {entry.subject: entry.body["components"] for entry in reversed(entries)}


def _hash(components: list[dict[str, Any]]) -> str:
    return sha256(
        "\n".join(sorted(json.dumps(each, sort_keys=True) for each in components)).encode()
    ).hexdigest()
