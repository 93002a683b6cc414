"""Experiments, and the comparison of arms or prompt versions."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import Query

from spanfold.api.access import AgentInPath, App, ToManage, ToRead, api_router
from spanfold.catalog.shapes import Experiment, NewExperiment
from spanfold.model.experiment import Arm
from spanfold.model.filters import RunFilters
from spanfold.model.schema import Body
from spanfold.model.totals import Cohort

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
    return ExperimentList(app.experiments.all(workspace, agent_name))


@router.get("/experiments/{experiment_id}")
def get_experiment(app: App, workspace: ToRead, experiment_id: str) -> Experiment:
    return app.experiments.get(workspace, experiment_id)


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
    cohorts = app.cohorts.compare(workspace, name, filters)
    return Comparison(name, next(iter(filters["experiment"]), None), cohorts)
