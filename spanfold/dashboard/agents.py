"""The agents, and one agent's runs, prompts, skills and experiments."""

from typing import Literal

from fastapi import Request, Response

from spanfold.api.access import App, Caller
from spanfold.dashboard.listing import show_list
from spanfold.dashboard.pages import page_router, redirect
from spanfold.dashboard.rendering import render
from spanfold.model.filters import RunFilters

router = page_router()

_EXPERIMENTS_SHOWN = 5


@router.get("/agents")
def agents_page(request: Request, app: App, viewer: Caller) -> Response:
    return render(request, "agents", agents=app.agents.all(viewer.workspace))


@router.get("/agents/{name:text}")
def agent_page(
    request: Request, app: App, viewer: Caller, name: str, tab: Literal["traces", "prompt"] = "traces"
) -> Response:
    workspace = viewer.workspace
    if not name:
        return redirect("/agents")
    if tab == "traces":
        return show_list(request, app, workspace, name)
    prompts, served_version = app.prompts.versions(workspace, name)
    experiments = [
        (each, app.cohorts.compare(workspace, name, RunFilters.given(experiment=each.id)))
        for each in app.experiments.all(workspace, name)[:_EXPERIMENTS_SHOWN]
    ]
    return render(
        request,
        "agent_prompt",
        agent=name,
        prompts=prompts,
        served_version=served_version,
        cohorts=app.cohorts.compare(workspace, name, RunFilters()),
        experiments=experiments,
        skills={skill.name: skill for skill in app.served.skills_of(workspace, name)},
        usage=app.sums.skill_usage(workspace, RunFilters.given(agent_name=name, include_trials=False)),
    )
