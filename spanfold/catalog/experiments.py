"""Starting and stopping experiments."""

from dataclasses import replace
from functools import partial

from spanfold.catalog.shapes import Experiment, NewExperiment
from spanfold.catalog.stored import (
    AGENT,
    AGENTS_SKILL,
    EXPERIMENT,
    EXPERIMENTS_AGENT,
    SKILL,
    Agent,
    change_agent,
    put_experiment,
    set_agents_skill,
)
from spanfold.errors import ConflictError, InvalidError, NotFoundError
from spanfold.model.experiment import ARMS, Arm, new_experiment_id
from spanfold.storage.entities.editing import Edit, Entities


class Experiments:
    def __init__(self, entities: Entities) -> None:
        self._entities = entities

    def all(self, workspace: str, agent_name: str | None = None) -> list[Experiment]:
        """Newest first."""
        found = self._entities.all(EXPERIMENT, workspace, [agent_name] if agent_name else None)
        return list(reversed(found.values()))

    def find(self, workspace: str, experiment_id: str) -> Experiment | None:
        agent_name = self._entities.get(EXPERIMENTS_AGENT, workspace, experiment_id)
        return self._entities.get(EXPERIMENT, workspace, experiment_id, agent_name) if agent_name else None

    def get(self, workspace: str, experiment_id: str) -> Experiment:
        if not (experiment := self.find(workspace, experiment_id)):
            raise NotFoundError("no such experiment")
        return experiment

    def start(self, workspace: str, agent_name: str, new: NewExperiment) -> Experiment:
        return self._entities.edit(workspace, partial(_start, agent_name, new))

    def stop(self, workspace: str, experiment_id: str, keep: Arm | None) -> Experiment:
        """Keeping `b` serves its prompt, and keeping `held_out` takes the skill from the agent."""
        return self._entities.edit(workspace, partial(_stop, self.get(workspace, experiment_id), keep))


def _start(agent_name: str, new: NewExperiment, edit: Edit) -> Experiment:
    agent = edit.get(AGENT, agent_name) or Agent()
    if agent.running:
        raise ConflictError(f"{agent.running.id} is running for this agent: stop it first")
    skill_name = version_a = version_b = None
    if new.kind == "prompt_split":
        version_a, version_b = _versions_to_split(agent, new)
        # Callers that take no part get the control.
        change_agent(edit, agent_name, served_version=version_a)
    elif not _is_in_menu(edit, agent_name, skill_name := new.skill_name or ""):
        raise InvalidError("name a skill that is in this agent's menu", "body", "skill_name")
    experiment = Experiment(
        id=new_experiment_id(),
        agent_name=agent_name,
        kind=new.kind,
        share=new.share,
        skill_name=skill_name,
        version_a=version_a,
        version_b=version_b,
        started_at=edit.now,
    )
    return put_experiment(edit, experiment)


def _stop(experiment: Experiment, keep: Arm | None, edit: Edit) -> Experiment:
    agent_name = experiment.agent_name
    if change_agent(edit, agent_name).running != experiment:
        raise ConflictError("this experiment has been stopped already")
    if keep and keep not in ARMS[experiment.kind]:
        raise InvalidError(f"its arms are {' and '.join(ARMS[experiment.kind])}", "body", "keep")
    if keep == "b":
        change_agent(edit, agent_name, served_version=experiment.version_b)
    elif keep == "held_out":
        set_agents_skill(edit, agent_name, experiment.skill_name or "", False)
    return put_experiment(
        edit, replace(experiment, stopped_at=edit.now, kept=keep or ARMS[experiment.kind][0])
    )


def _is_in_menu(edit: Edit, agent_name: str, skill_name: str) -> bool:
    stored, choice = edit.get(SKILL, skill_name), edit.get(AGENTS_SKILL, skill_name, agent_name)
    if not stored or stored.is_removed or not stored.skill.in_menu:
        return False
    return stored.skill.for_every_agent if choice is None else choice


def _versions_to_split(agent: Agent, new: NewExperiment) -> tuple[int, int]:
    saved = agent.newest_version
    version_b = saved if new.version_b is None else new.version_b
    served = agent.served_version or version_b
    default_a = served if served != version_b else version_b - 1
    version_a = default_a if new.version_a is None else new.version_a
    if version_a == version_b or not (1 <= version_a <= saved and 1 <= version_b <= saved):
        raise InvalidError(
            f"a split needs two different saved prompt versions, and this agent has {saved}", "body"
        )
    return version_a, version_b
