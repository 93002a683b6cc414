"""Gives a run its skill menu and its arm."""

import re
from collections import Counter
from functools import lru_cache
from math import log
from random import SystemRandom

from spanfold.catalog.experiments import Experiments
from spanfold.catalog.menu_shapes import MenuItem, Route, RouteRequest, RunPrompt
from spanfold.catalog.prompts import Prompts
from spanfold.catalog.served import Served
from spanfold.catalog.skill_shapes import Skill, SkillVersion
from spanfold.catalog.stored import SKILL_VERSION, Agent
from spanfold.errors import NotFoundError
from spanfold.model.experiment import (
    ARMS,
    RunExperiment,
    exclusion_mark,
    experiment_of,
    in_arm,
    new_routing_id,
)
from spanfold.storage.entities.editing import Entities

_QUERY_CHARS = 10_000
_MENU_DESCRIPTION_CHARS = 1024
# Comparing only the start of each word lets "refunds" and "refunded" meet "refund".
_STEM_CHARS = 5
_NAME_WEIGHT = 3
# Scripts that are written without spaces are taken a character at a time.
_WORDS = re.compile(r"[\u3040-\u30ff\u3400-\u9fff]|[^\W_\u3040-\u30ff\u3400-\u9fff]+")


class Menus:
    def __init__(
        self, entities: Entities, served: Served, prompts: Prompts, experiments: Experiments
    ) -> None:
        self._entities = entities
        self._served = served
        self._prompts = prompts
        self._experiments = experiments

    def route(self, workspace: str, request: RouteRequest) -> Route:
        agent = self._served.agent(workspace, request.agent_name).agent or Agent()
        running = agent.running if request.experiments and not request.evaluation else None
        assigned, left_out, version = None, set(), None
        if request.evaluation:
            left_out, version = set(request.exclude_skills), request.prompt_version
        elif running and request.experiments == "this_run":
            assigned = in_arm(running.id, ARMS[running.kind][SystemRandom().random() < running.share])
            left_out = {running.skill_name or ""} if assigned.arm == "held_out" else set()
            version = running.version_b if assigned.arm == "b" else running.version_a
        skills = [
            skill
            for skill in self._served.skills_of(workspace, request.agent_name)
            if skill.in_menu and skill.name not in left_out
        ]
        fits = len(skills) <= request.top_k
        shown = skills if fits else _by_relevance(skills, request.query)[: request.top_k]
        prompt = None if version is None else self._prompts.version(workspace, request.agent_name, version)
        excluded = sorted(left_out & self._served.skills(workspace).keys()) if request.evaluation else []
        return Route(
            routing_id=new_routing_id(assigned) + "".join(map(exclusion_mark, excluded)),
            skills=[
                MenuItem(each.id, each.name, each.description, each.latest_version.version_number)
                for each in shown
            ],
            prompt_fragment=_menu(shown),
            strategy="full_menu" if fits else "smart_routing",
            truncated=not fits,
            rows_total=len(skills),
            experiment=assigned or (RunExperiment(running.id, running.kind, None) if running else None),
            prompt=RunPrompt(prompt.version_number, prompt.system_prompt, prompt.content_hash)
            if prompt
            else None,
            evaluation=request.model_dump(include={"prompt_version", "exclude_skills"})
            if request.evaluation
            else None,
        )

    def body_for(
        self,
        workspace: str,
        reference: str,
        number: int | None,
        agent_name: str | None,
        routing_id: str | None,
    ) -> tuple[Skill, SkillVersion]:
        """A model can guess the name of a skill that is not in its menu, and must not get it so."""
        skill, arm = self._served.skill(workspace, reference), experiment_of(routing_id)
        holdout = self._experiments.find(workspace, arm.id) if arm and arm.arm == "held_out" else None
        is_held_out = holdout is not None and holdout.skill_name == skill.name
        is_excluded = exclusion_mark(skill.name) in (routing_id or "")
        choices = self._served.agent(workspace, agent_name).skill_choices
        is_offered = not agent_name or (skill.in_menu and choices.get(skill.name, skill.for_every_agent))
        if is_held_out or is_excluded or not is_offered:
            raise NotFoundError(f"this run has no skill named {reference!r}")
        if number is None:
            return skill, skill.latest_version
        if not (version := self._entities.get(SKILL_VERSION, workspace, str(number), skill.name)):
            raise NotFoundError(f"this skill has no version {number}")
        return skill, version


def _menu(skills: list[Skill]) -> str:
    lines = [f"- [{skill.name}] {skill.description[:_MENU_DESCRIPTION_CHARS]}".rstrip() for skill in skills]
    return "\n".join(["## Skills that you can load", "", *lines]) if lines else ""


def _by_relevance(skills: list[Skill], query: str) -> list[Skill]:
    """A word of the query counts for more the fewer skills have it, and more again in a skill's name."""
    asked = _stems(query[:_QUERY_CHARS])
    in_name = {skill.name: asked & _own_stems(skill.name) for skill in skills}
    shared = {
        skill.name: in_name[skill.name]
        | asked & _own_stems(" ".join([skill.description, *skill.trigger_phrases]))
        for skill in skills
    }
    users = Counter(stem for stems in shared.values() for stem in stems)

    def relevance(skill: Skill) -> float:
        weights = {
            stem: _NAME_WEIGHT if stem in in_name[skill.name] else 1 for stem in sorted(shared[skill.name])
        }
        return sum(weight * log((1 + len(skills)) / users[stem]) for stem, weight in weights.items())

    return sorted(skills, key=relevance, reverse=True)


def _stems(text: str) -> frozenset[str]:
    return frozenset(word.removesuffix("s")[:_STEM_CHARS] for word in _WORDS.findall(text.casefold()))


_own_stems = lru_cache(maxsize=8192)(_stems)
