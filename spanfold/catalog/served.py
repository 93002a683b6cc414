"""What is being served to agents. Every routing call and every ingest needs it, so it is kept in memory."""

from functools import partial
from hashlib import sha256
from typing import NamedTuple

from spanfold.catalog.shapes import PromptVersion
from spanfold.catalog.skill_shapes import Skill
from spanfold.catalog.stored import AGENT, AGENTS_SKILL, PROMPT_VERSION, SKILL, SKILL_VERSION, Agent
from spanfold.errors import NotFoundError
from spanfold.model.skill import KnownSkills, SkillText
from spanfold.storage.entities.cache import Cache
from spanfold.storage.entities.editing import Entities

# This many versions of a skill are recognised, because an agent that has not restarted sends an older text.
_VERSIONS_MATCHED = 20
_CACHED_WORKSPACES = 256
_CACHED_AGENTS = 2048


class ServedAgent(NamedTuple):
    agent: Agent | None
    """This is None for an agent that has not been set up."""
    prompt: PromptVersion | None
    skill_choices: dict[str, bool]


class Served:
    def __init__(self, entities: Entities) -> None:
        self._entities = entities
        self._agents = Cache(entities, [AGENT, AGENTS_SKILL], self._load_agent, _CACHED_AGENTS)
        self._skills = Cache(entities, [SKILL], self._load_skills, _CACHED_WORKSPACES)
        self._known = Cache(entities, [SKILL], self._load_known, _CACHED_WORKSPACES)

    def agent(self, workspace: str, agent_name: str | None) -> ServedAgent:
        return self._agents.get(workspace, agent_name) if agent_name else ServedAgent(None, None, {})

    def agent_names(self, workspace: str) -> list[str]:
        return [name for _, name in self._entities.all(AGENT, workspace)]

    def skills(self, workspace: str) -> dict[str, Skill]:
        """Returns the skills by name, in the order of their names."""
        return self._skills.get(workspace)

    def skill(self, workspace: str, reference: str) -> Skill:
        """Finds a skill by its name, or else by its id."""
        if named := (skills := self.skills(workspace)).get(reference):
            return named
        for skill in skills.values():
            if skill.id == reference:
                return skill
        raise NotFoundError(f"no skill is named {reference!r}")

    def skills_of(self, workspace: str, agent_name: str | None) -> list[Skill]:
        """Returns the skills that this agent has, in the order of their names."""
        own = self.agent(workspace, agent_name).skill_choices
        return [
            skill for name, skill in self.skills(workspace).items() if own.get(name, skill.for_every_agent)
        ]

    def known_skills(self, workspace: str) -> KnownSkills:
        return self._known.get(workspace)

    def _load_agent(self, workspace: str, name: str) -> ServedAgent:
        if not (agent := self._entities.get(AGENT, workspace, name)):
            return ServedAgent(None, None, {})
        prompt = self._entities.get(PROMPT_VERSION, workspace, str(agent.served_version), name)
        choices = self._entities.all(AGENTS_SKILL, workspace, [name])
        return ServedAgent(agent, prompt, {skill: on for (_, skill), on in choices.items()})

    def _load_skills(self, workspace: str) -> dict[str, Skill]:
        stored = self._entities.all(SKILL, workspace)
        return {name: each.skill for (_, name), each in sorted(stored.items()) if not each.is_removed}

    def _load_known(self, workspace: str) -> KnownSkills:
        latest = {name: skill.latest_version.version_number for name, skill in self.skills(workspace).items()}
        return KnownSkills(sha256(repr(latest).encode()).digest(), partial(self._texts, workspace, latest))

    def _texts(self, workspace: str, latest: dict[str, int]) -> list[SkillText]:
        places = [
            (name, str(number))
            for name, last in latest.items()
            for number in range(max(last - _VERSIONS_MATCHED, 0) + 1, last + 1)
        ]
        found = self._entities.get_many(SKILL_VERSION, workspace, places)
        return [
            SkillText(place[0], each.content_hash, each.body)
            for place in places
            if (each := found.get(place))
        ]
