"""Starting and stopping experiments."""

from spanfold.errors import ConflictError, InvalidError, NotFoundError
from spanfold.model.experiment import ARMS, Arm, Experiment, NewExperiment, new_experiment_id
from spanfold.services.catalog import AgentSetup, Catalog, Setup


class Experiments:
    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog

    def start(self, workspace: str, agent_name: str, new: NewExperiment) -> Experiment:
        with self._catalog.editing(workspace) as edit:
            agent = edit.setup.agents.get(agent_name, AgentSetup())
            if agent.running:
                raise ConflictError(f"{agent.running.id} is running for this agent: stop it first")
            if new.kind == "prompt_split":
                version_a, version_b = _versions_to_split(agent, new)
                new = new.model_copy(
                    update={"version_a": version_a, "version_b": version_b, "skill_name": None}
                )
                # Callers that take no part get the control.
                edit.add(agent_name, "prompt served", version=version_a)
            elif any(
                skill.name == new.skill_name and skill.in_menu for skill in edit.setup.skills_of(agent_name)
            ):
                new = new.model_copy(update={"version_a": None, "version_b": None})
            else:
                raise InvalidError("name a skill that is in this agent's menu", "body", "skill_name")
            edit.add(
                agent_name, "experiment started", experiment=new.model_dump() | {"id": new_experiment_id()}
            )
        return edit.setup.agents[agent_name].experiments[-1]

    def stop(self, workspace: str, experiment_id: str, keep: Arm | None) -> Experiment:
        """Keeping `b` serves its prompt, and keeping `held_out` takes the skill from the agent."""
        with self._catalog.editing(workspace) as edit:
            experiment = experiment_in(edit.setup, experiment_id)
            agent_name = experiment.agent_name
            if experiment.stopped_at:
                raise ConflictError("this experiment has been stopped already")
            if keep and keep not in ARMS[experiment.kind]:
                raise InvalidError(f"its arms are {' and '.join(ARMS[experiment.kind])}", "body", "keep")
            edit.add(agent_name, "experiment stopped")
            if keep == "b":
                edit.add(agent_name, "prompt served", version=experiment.version_b)
            elif keep == "held_out":
                edit.add(agent_name, "agent's skill set", skill=experiment.skill_name, on=False)
        return experiment_in(edit.setup, experiment_id)


def experiments_in(setup: Setup) -> list[Experiment]:
    """Newest first."""
    found = [experiment for agent in setup.agents.values() for experiment in agent.experiments]
    return sorted(found, key=lambda experiment: experiment.started_at, reverse=True)


def experiment_in(setup: Setup, experiment_id: str) -> Experiment:
    for experiment in experiments_in(setup):
        if experiment.id == experiment_id:
            return experiment
    raise NotFoundError("no such experiment")


def _versions_to_split(agent: AgentSetup, new: NewExperiment) -> tuple[int, int]:
    saved = len(agent.prompts)
    version_b = saved if new.version_b is None else new.version_b
    served = agent.served.version_number if agent.served else version_b
    default_a = served if served != version_b else version_b - 1
    version_a = default_a if new.version_a is None else new.version_a
    if version_a == version_b or not (1 <= version_a <= saved and 1 <= version_b <= saved):
        raise InvalidError(
            f"a split needs two different saved prompt versions, and this agent has {saved}", "body"
        )
    return version_a, version_b
