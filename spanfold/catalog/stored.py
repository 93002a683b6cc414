"""The catalog's entities. A version's number is given once, when it is saved, and is stored with it."""

from dataclasses import dataclass, replace
from datetime import datetime
from hashlib import sha256
from typing import Any
from uuid import UUID, uuid5

from spanfold.catalog.shapes import Experiment, PromptVersion
from spanfold.catalog.skill_shapes import Skill, SkillVersion
from spanfold.model.record import to_micros
from spanfold.storage.entities.editing import Edit
from spanfold.storage.entities.table import Entity

_ID_NAMESPACE = UUID("b0c7f6a4-3e0d-4f0b-8f6e-5a9d2c41e7b3")


@dataclass(frozen=True)
class Agent:
    newest_version: int = 0
    served_version: int | None = None
    running: Experiment | None = None


@dataclass(frozen=True)
class StoredSkill:
    skill: Skill
    edited_us: int
    """When the latest version was written, which may be long before it was synced."""
    is_removed: bool = False
    """A removed skill keeps its versions, for the runs that had them."""


@dataclass(frozen=True)
class VersionName:
    """A skill's version without its body."""

    version_id: str
    version_number: int
    content_hash: str
    created_at: datetime


# By name.
AGENT = Entity("agent", Agent, is_cached=True)
SKILL = Entity("skill", StoredSkill, is_cached=True)
# By the agent or the skill, and the version's number.
PROMPT_VERSION = Entity("prompt version", PromptVersion)
SKILL_VERSION = Entity("skill version", SkillVersion)
# By the skill, and either a version's id or its hash.
# A body that is put back is a new version with an old hash.
VERSION_NAMES = Entity("skill version names", list[VersionName])
# By the agent and the skill, whether the skill was last added to the agent or removed from it.
AGENTS_SKILL = Entity("agent's skill", bool, is_cached=True)
# By the agent and the experiment's id; and by that id alone, the agent.
EXPERIMENT = Entity("experiment", Experiment)
EXPERIMENTS_AGENT = Entity("experiment's agent", str)


def change_agent(edit: Edit, agent_name: str, **changes: Any) -> Agent:
    """Makes the agent if there is none."""
    before = edit.get(AGENT, agent_name)
    if (after := replace(before or Agent(), **changes)) != before:
        edit.put(AGENT, agent_name, after)
    return after


def add_prompt(edit: Edit, agent_name: str, text: str, label: str | None, draft: bool) -> PromptVersion:
    number = change_agent(edit, agent_name).newest_version + 1
    version = PromptVersion(number, text, text_hash(text), label, edit.now)
    edit.put(PROMPT_VERSION, str(number), version, agent_name, number)
    change_agent(edit, agent_name, newest_version=number, **{} if draft else {"served_version": number})
    return version


def save_skill(edit: Edit, name: str, body: str, about: dict[str, Any], edited_us: int | None) -> None:
    """A body that differs from the latest is a new version."""
    before, now_us = edit.get(SKILL, name), to_micros(edit.now)
    if before and before.skill.latest_version.body == body:
        version, edited_us = before.skill.latest_version, before.edited_us
    else:
        version = _add_version(edit, name, body, before.skill.latest_version.version_number if before else 0)
        edited_us = min(edited_us or now_us, now_us)
    skill = Skill(id=str(uuid5(_ID_NAMESPACE, name)), name=name, latest_version=version, **about)
    edit.put(SKILL, name, StoredSkill(skill, edited_us))


def remove_skill(edit: Edit, name: str) -> None:
    if stored := edit.get(SKILL, name):
        edit.put(SKILL, name, replace(stored, is_removed=True))


def set_agents_skill(edit: Edit, agent_name: str, skill_name: str, on: bool) -> None:
    change_agent(edit, agent_name)
    if edit.get(AGENTS_SKILL, skill_name, agent_name) is not on:
        edit.put(AGENTS_SKILL, skill_name, on, agent_name)


def put_experiment(edit: Edit, experiment: Experiment) -> Experiment:
    agent_name = experiment.agent_name
    edit.put(EXPERIMENT, experiment.id, experiment, agent_name, to_micros(experiment.started_at))
    edit.put(EXPERIMENTS_AGENT, experiment.id, agent_name)
    change_agent(edit, agent_name, running=None if experiment.stopped_at else experiment)
    return experiment


def text_hash(text: str) -> str:
    return sha256(text.encode()).hexdigest()


def body_hash(body: str) -> str:
    return "sha256:" + text_hash(body)


def _add_version(edit: Edit, name: str, body: str, latest: int) -> SkillVersion:
    content_hash, number = body_hash(body), latest + 1
    version_id = str(uuid5(_ID_NAMESPACE, f"{name}\0{latest}\0{content_hash}"))
    version = SkillVersion(version_id, number, content_hash, body, edit.now)
    edit.put(SKILL_VERSION, str(number), version, name, number)
    named = VersionName(version_id, number, content_hash, edit.now)
    edit.put(VERSION_NAMES, version_id, [named], name)
    edit.put(VERSION_NAMES, content_hash, [*(edit.get(VERSION_NAMES, content_hash, name) or ()), named], name)
    return version
