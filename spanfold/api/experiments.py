"""Experiments, and the comparison of arms or prompt versions."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import Query

from spanfold.api.access import AgentInPath, App, ToManage, ToRead, api_router
from spanfold.errors import InvalidError
from spanfold.model.experiment import Arm, Experiment, NewExperiment
from spanfold.model.filters import RunFilters
from spanfold.model.schema import Body
from spanfold.model.totals import Cohort
from spanfold.services.comparison import compare
from spanfold.services.experiments import experiment_in, experiments_in

router = api_router("experiments")


class Stop(Body):
    keep: Arm | None = None
    """The arm that every run gets from now on. By default the control: `with` or `a`."""


@dataclass
class ExperimentList:
    experiments: list[Experiment]


@dataclass
class Comparison:
    agent_name: str
    experiment: str | None
    cohorts: list[Cohort]


@router.post("/agents/{agent_name:text}/experiments")
def start_experiment(
    app: App, workspace: ToManage, agent_name: AgentInPath, new: NewExperiment
) -> Experiment:
    """An agent runs one experiment at a time."""
    return app.experiments.start(workspace, agent_name, new)


@router.get("/experiments")
def list_experiments(app: App, workspace: ToRead, agent_name: str | None = None) -> ExperimentList:
    """Newest first."""
    found = experiments_in(app.catalog.of(workspace))
    return ExperimentList([each for each in found if each.agent_name == (agent_name or each.agent_name)])


@router.get("/experiments/{experiment_id}")
def get_experiment(app: App, workspace: ToRead, experiment_id: str) -> Experiment:
    return experiment_in(app.catalog.of(workspace), experiment_id)


@router.post("/experiments/{experiment_id}/stop")
def stop_experiment(
    app: App, workspace: ToManage, experiment_id: str, stop: Stop | None = None
) -> Experiment:
    return app.experiments.stop(workspace, experiment_id, stop.keep if stop else None)


@router.get("/agents/{name:text}/comparison")
def compare_cohorts(
    app: App, workspace: ToRead, name: str, filters: Annotated[RunFilters, Query()]
) -> Comparison:
    """The agent's runs by prompt version or, given `experiment`, by arm. The list's other filters apply."""
    started = {each.id for each in experiments_in(app.catalog.of(workspace)) if each.agent_name == name}
    # The SDK may file an experiment's runs under the name that a framework knows the agent by.
    experiment, *others = filters["experiment"] or [None]
    if others:
        raise InvalidError("a comparison is of one experiment's arms: give one", "query", "experiment")
    chosen = filters if experiment in started else filters.but(agent_name=name)
    return Comparison(name, experiment, compare(app.totals, app.runs.select(workspace, chosen)))
