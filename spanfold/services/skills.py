"""The known skills: keeping them up to date, and naming the versions that runs had."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from pydantic import ValidationError

from spanfold.errors import NotFoundError
from spanfold.mapping.scalars import as_dict, as_label
from spanfold.model.record import to_micros
from spanfold.model.schema import problems
from spanfold.model.skill import (
    DeliverySite,
    NewSkill,
    RunSkill,
    Skill,
    SkillSync,
    SkillVersion,
    SyncAction,
    SyncReport,
)
from spanfold.model.trace import RunSummary, RunTrace
from spanfold.services.catalog import AgentSetup, Catalog, Edit, Setup


class Skills:
    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog

    def sync(self, workspace: str, sync: SkillSync) -> SyncReport:
        with self._catalog.editing(workspace) as edit:
            seen: set[str] = set()
            actions = [_sync_one(edit, item, sync, seen) for item in sync.skills]
            synced = [action.name or "" for action in actions if action.action != "failed"]
            own = edit.setup.agents.get(sync.agent_name or "", AgentSetup()).skills
            kept_off = [
                name
                for name in synced
                if _stays_removed(edit.setup, name, sync)
                or (own.get(name) is False and sync.add_to_agent == "unless_removed")
            ]
            added = [name for name in synced if name not in kept_off] if sync.agent_name else []
            for name in added:
                if not own.get(name):
                    edit.add(sync.agent_name or "", "agent's skill set", skill=name, on=True)
        for action in actions:
            if action.action != "failed":
                action.version_number = edit.setup.versions[action.name or ""][-1].version_number
                action.new_version_number = (
                    action.version_number if action.action in ("created", "pushed") else None
                )
        counts = Counter(action.action for action in actions)
        return SyncReport(
            synced=len(synced),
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

    def remove(self, workspace: str, reference: str) -> Skill:
        with self._catalog.editing(workspace) as edit:
            skill = skill_in(edit.setup, reference)
            edit.add(skill.name, "skill removed")
        return skill

    def set_for_agent(self, workspace: str, agent_name: str, reference: str, on: bool) -> list[Skill]:
        with self._catalog.editing(workspace) as edit:
            edit.add(agent_name, "agent's skill set", skill=skill_in(edit.setup, reference).name, on=on)
        return edit.setup.skills_of(agent_name)


def skill_in(setup: Setup, reference: str) -> Skill:
    """By its name or its id."""
    skill = setup.skills.get(reference) or next(
        (each for each in setup.skills.values() if each.id == reference), None
    )
    if skill is None:
        raise NotFoundError(f"no skill is named {reference!r}")
    return skill


def name_versions(run: RunSummary, setup: Setup) -> None:
    """Done on reading, because the SDK's first run can arrive before its start-up sync does."""
    for had in (*(run.active_skills or ()), *(run.skills_delivered_versions or ())):
        if version := _version(had, run, setup):
            had.skill_hash = had.skill_hash or version.content_hash
            had.skill_version_id, had.version_number = version.version_id, version.version_number


def delivery_sites(run: RunTrace, setup: Setup) -> Iterator[DeliverySite]:
    """The first place of each body. Later calls repeat it."""
    for had in run.skills_delivered_versions or ():
        if version := _version(had, run, setup):
            sites = (
                DeliverySite(had.name, call.id, index, message.role, start, start + len(version.body))
                for call in run.llm_calls
                for index, message in enumerate(call.rendered_input or ())
                if (start := (message.content or "").find(version.body)) >= 0
            )
            if site := next(sites, None):
                yield site


def _version(had: RunSkill, run: RunSummary, setup: Setup) -> SkillVersion | None:
    versions = setup.versions.get(had.name, [])
    if had.skill_version_id:
        return next((version for version in versions if version.version_id == had.skill_version_id), None)
    wanted = "sha256:" + (had.skill_hash or "").removeprefix("sha256:")
    same = [version for version in versions if version.content_hash == wanted]
    # A body that is put back is a new version with an old hash.
    return next(
        (version for version in reversed(same) if version.created_at <= run.started_at),
        same[0] if same else None,
    )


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
    if _stays_removed(edit.setup, new.name, sync):
        return SyncAction(new.name, "no_change")
    old, body = edit.setup.skills.get(new.name), new.body_markdown.replace("\r\n", "\n").strip()
    if old and old.latest_version.body != body and _stored_wins(edit.setup.edited_us[new.name], new, sync):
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
    edited_us = new.local_updated_at and to_micros(new.local_updated_at)
    edit.add(new.name, "skill saved", body=body, about=about, edited_us=edited_us)
    return SyncAction(new.name, "reconciled_metadata" if is_same_body else "pushed" if old else "created")


def _stays_removed(setup: Setup, name: str, sync: SkillSync) -> bool:
    """An agent syncs at every start, and only a sync that says its files win may undo a removal."""
    return name in setup.versions and name not in setup.skills and sync.conflict_policy != "local_wins"


def _stored_wins(edited_us: int, new: NewSkill, sync: SkillSync) -> bool:
    is_older = new.local_updated_at is not None and to_micros(new.local_updated_at) < edited_us
    return sync.conflict_policy == "remote_wins" or (sync.conflict_policy == "newer_wins" and is_older)
