"""What a workspace has set up for its agents: prompts, skills and experiments.

It is read from the journal, and kept in memory because every routing call and every ingest needs it.
"""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from hashlib import sha256
from typing import Any
from uuid import UUID, uuid5

from spanfold.model.experiment import Experiment
from spanfold.model.prompt import PromptVersion
from spanfold.model.record import from_micros
from spanfold.model.skill import KnownSkills, Skill, SkillText, SkillVersion
from spanfold.storage.journal import Entry, Journal

CATALOG = "catalog"
_ID_NAMESPACE = UUID("b0c7f6a4-3e0d-4f0b-8f6e-5a9d2c41e7b3")
# Agents that have not restarted still send an older text.
_VERSIONS_MATCHED = 20


@dataclass
class AgentSetup:
    prompts: list[PromptVersion] = field(default_factory=list)
    served: PromptVersion | None = None
    skills: dict[str, bool] = field(default_factory=dict)
    """By name, whether the skill was last added to this agent or removed from it."""
    experiments: list[Experiment] = field(default_factory=list)

    @property
    def running(self) -> Experiment | None:
        return next((each for each in self.experiments if not each.stopped_at), None)


class Setup:
    """One workspace's catalog at one moment. It is never changed."""

    def __init__(self, entries: list[Entry]) -> None:
        self.agents: dict[str, AgentSetup] = {}
        self.skills: dict[str, Skill] = {}
        self.versions: dict[str, list[SkillVersion]] = defaultdict(list)
        """By name. A removed skill keeps its own, for the runs that had them."""
        self.edited_us: dict[str, int] = {}
        """By name, when the latest version was written, which may be long before it was synced."""
        for entry in entries:
            if entry.body["event"].startswith("skill"):
                self._apply_to_skill(entry)
            else:
                self._apply_to_agent(self.agents.setdefault(entry.subject, AgentSetup()), entry)
        self.versions = dict(self.versions)

    @cached_property
    def known_skills(self) -> KnownSkills:
        texts = tuple(
            SkillText(name, version.content_hash, version.body)
            for name in self.skills
            for version in self.versions[name][-_VERSIONS_MATCHED:]
        )
        return KnownSkills(sha256(repr([text[:2] for text in texts]).encode()).digest(), texts)

    def skills_of(self, agent_name: str | None) -> list[Skill]:
        """In the order of their names."""
        own = self.agents.get(agent_name or "", AgentSetup()).skills
        return [skill for name, skill in sorted(self.skills.items()) if own.get(name, skill.for_every_agent)]

    def _apply_to_skill(self, entry: Entry) -> None:
        name, body = entry.subject, entry.body
        if body["event"] == "skill removed":
            self.skills.pop(name, None)
            return
        versions, content_hash = self.versions[name], "sha256:" + text_hash(body["body"])
        if not versions or versions[-1].content_hash != content_hash:
            version_id = uuid5(_ID_NAMESPACE, f"{name}\0{len(versions)}\0{content_hash}")
            versions.append(
                SkillVersion(
                    str(version_id), len(versions) + 1, content_hash, body["body"], from_micros(entry.at_us)
                )
            )
            self.edited_us[name] = min(body.get("edited_us") or entry.at_us, entry.at_us)
        self.skills[name] = Skill(
            id=str(uuid5(_ID_NAMESPACE, name)), name=name, latest_version=versions[-1], **body["about"]
        )

    def _apply_to_agent(self, agent: AgentSetup, entry: Entry) -> None:
        body, at = entry.body, from_micros(entry.at_us)
        match body["event"]:
            case "prompt saved":
                agent.prompts.append(
                    PromptVersion(
                        len(agent.prompts) + 1, body["text"], text_hash(body["text"]), body["label"], at
                    )
                )
                agent.served = agent.served if body["draft"] else agent.prompts[-1]
            case "prompt served":
                agent.served = agent.prompts[body["version"] - 1]
            case "agent's skill set":
                agent.skills[body["skill"]] = body["on"]
            case "experiment started":
                agent.experiments.append(
                    Experiment(agent_name=entry.subject, started_at=at, **body["experiment"])
                )
            case "experiment stopped":
                for experiment in agent.experiments:
                    experiment.stopped_at = experiment.stopped_at or at


class Edit:
    """A change to a catalog, decided on `setup`."""

    def __init__(self, setup: Setup) -> None:
        self.setup = setup
        self.entries: list[tuple[str, str, dict[str, Any]]] = []

    def add(self, subject: str, event: str, **body: Any) -> None:
        self.entries.append((CATALOG, subject, {"event": event, **body}))


class Catalog:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._setups: dict[str, Setup] = {}

    def of(self, workspace: str) -> Setup:
        return self._setups.get(workspace) or self.reload(workspace)

    def known_skills(self, workspace: str) -> KnownSkills:
        return self.of(workspace).known_skills

    @contextmanager
    def editing(self, workspace: str) -> Iterator[Edit]:
        """Stores all of the edit or none. Afterwards `edit.setup` is the catalog with it."""
        with self._journal.lock:
            yield (edit := Edit(self.reload(workspace)))
            if edit.entries:
                self._journal.add(workspace, edit.entries)
        if edit.entries:
            self._journal.wait_for_the_others()
            edit.setup = self.reload(workspace)

    def reload(self, workspace: str) -> Setup:
        with self._journal.lock:
            setup = self._setups[workspace] = Setup(self._journal.read(workspace, CATALOG, for_writer=True))
        return setup


def text_hash(text: str) -> str:
    return sha256(text.encode()).hexdigest()
