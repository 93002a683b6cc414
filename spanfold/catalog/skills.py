"""Keeping the known skills up to date."""

from collections import Counter
from functools import partial
from typing import Any

from pydantic import ValidationError

from spanfold.catalog.served import Served
from spanfold.catalog.skill_shapes import NewSkill, Skill, SkillSync, SkillVersion, SyncAction, SyncReport
from spanfold.catalog.stored import (
    AGENTS_SKILL,
    SKILL,
    SKILL_VERSION,
    VERSION_NAMES,
    body_hash,
    remove_skill,
    save_skill,
    set_agents_skill,
)
from spanfold.mapping.scalars import as_dict, as_label
from spanfold.model.record import to_micros
from spanfold.model.schema import problems
from spanfold.storage.entities.editing import Edit, Entities


class Skills:
    def __init__(self, entities: Entities, served: Served) -> None:
        self._entities = entities
        self._served = served

    def versions(self, workspace: str, reference: str) -> list[SkillVersion]:
        """Newest first."""
        name = self._served.skill(workspace, reference).name
        return list(reversed(self._entities.all(SKILL_VERSION, workspace, [name]).values()))

    def sync(self, workspace: str, sync: SkillSync) -> SyncReport:
        return self._entities.edit(workspace, partial(_sync, sync))

    def remove(self, workspace: str, reference: str) -> Skill:
        skill = self._served.skill(workspace, reference)
        self._entities.edit(workspace, lambda edit: remove_skill(edit, skill.name))
        return skill

    def set_for_agent(self, workspace: str, agent_name: str, reference: str, on: bool) -> list[Skill]:
        name = self._served.skill(workspace, reference).name
        self._entities.edit(workspace, lambda edit: set_agents_skill(edit, agent_name, name, on))
        return self._served.skills_of(workspace, agent_name)


def _sync(sync: SkillSync, edit: Edit) -> SyncReport:
    _read_ahead(edit, sync)
    seen: set[str] = set()
    actions = [_sync_one(edit, item, sync, seen) for item in sync.skills]
    added, kept_off = [], []
    for action in actions:
        if action.action == "failed" or not (stored := edit.get(SKILL, name := action.name or "")):
            continue
        action.version_number = stored.skill.latest_version.version_number
        if action.action in ("created", "pushed"):
            action.new_version_number = action.version_number
        was_taken_away = sync.agent_name and edit.get(AGENTS_SKILL, name, sync.agent_name) is False
        if stored.is_removed or (was_taken_away and sync.add_to_agent == "unless_removed"):
            kept_off.append(name)
        elif sync.agent_name:
            added.append(name)
            set_agents_skill(edit, sync.agent_name, name, True)
    counts = Counter(action.action for action in actions)
    return SyncReport(
        synced=len(actions) - counts["failed"],
        created=counts["created"],
        updated=counts["pushed"],
        unchanged=counts["no_change"] + counts["reconciled_metadata"],
        pulled=counts["pulled"],
        failures=[action for action in actions if action.action == "failed"],
        actions=actions,
        added_to_agent=sync.agent_name,
        added=added,
        kept_off=kept_off,
    )


def _read_ahead(edit: Edit, sync: SkillSync) -> None:
    bodies = {
        name: _tidy(body)
        for item in map(as_dict, sync.skills)
        if isinstance(name := item.get("name"), str) and isinstance(body := item.get("body_markdown"), str)
    }
    edit.read_ahead(SKILL, [("", name) for name in bodies])
    changed = [
        (name, body_hash(body))
        for name, body in bodies.items()
        if not (stored := edit.get(SKILL, name)) or stored.skill.latest_version.body != body
    ]
    edit.read_ahead(VERSION_NAMES, changed)
    edit.read_ahead(AGENTS_SKILL, [(sync.agent_name, name) for name in bodies] if sync.agent_name else [])


def _tidy(body: str) -> str:
    return body.replace("\r\n", "\n").strip()


def _sync_one(edit: Edit, item: Any, sync: SkillSync, seen: set[str]) -> SyncAction:
    try:
        new = NewSkill.model_validate(item)
    except ValidationError as invalid:
        error = "; ".join(
            f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in problems(invalid.errors())
        )
        return SyncAction(as_label(as_dict(item).get("name")), "failed", error=error)
    if new.name in seen:
        return SyncAction(new.name, "failed", error="an earlier skill in this sync has the same name")
    seen.add(new.name)
    stored, body = edit.get(SKILL, new.name), _tidy(new.body_markdown)
    # An agent syncs at every start, and only a sync that says its files win may undo a removal.
    if stored and stored.is_removed and sync.conflict_policy != "local_wins":
        return SyncAction(new.name, "no_change")
    old = stored.skill if stored and not stored.is_removed else None
    if stored and old and old.latest_version.body != body and _stored_wins(stored.edited_us, new, sync):
        return SyncAction(new.name, "pulled", body_markdown=old.latest_version.body, conflict=True)
    about = {
        "description": " ".join((new.description or "").split()) or (old.description if old else ""),
        "trigger_phrases": old.trigger_phrases
        if old and new.trigger_phrases is None
        else new.trigger_phrases or [],
        "in_menu": not new.is_for_people_only,
        "for_every_agent": old.for_every_agent
        if old
        else (sync.offer_scope or ("restricted" if sync.agent_name else "workspace")) == "workspace",
    }
    is_same_body = old is not None and old.latest_version.body == body
    if is_same_body and all(getattr(old, key) == value for key, value in about.items()):
        return SyncAction(new.name, "no_change")
    save_skill(edit, new.name, body, about, to_micros(new.local_updated_at) if new.local_updated_at else None)
    return SyncAction(new.name, "reconciled_metadata" if is_same_body else "pushed" if old else "created")


def _stored_wins(edited_us: int, new: NewSkill, sync: SkillSync) -> bool:
    is_older = new.local_updated_at is not None and to_micros(new.local_updated_at) < edited_us
    return sync.conflict_policy == "remote_wins" or (sync.conflict_policy == "newer_wins" and is_older)
