"""The agents, and one agent's runs, prompts, skills and experiments."""

from typing import Literal

from fastapi import Request, Response

from spanfold.api.access import App, Caller
from spanfold.dashboard.listing import show_list
from spanfold.dashboard.rendering import render
from spanfold.dashboard.routing import page_router, redirect
from spanfold.model.filters import RunFilters
from spanfold.services.catalog import AgentSetup
from spanfold.services.comparison import compare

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
    catalog, own_runs = (
        app.catalog.of(workspace),
        app.runs.select(workspace, RunFilters.of(agent_name=name, include_trials=False)),
    )
    setup = catalog.agents.get(name, AgentSetup())
    experiments = [
        (each, compare(app.totals, app.runs.select(workspace, RunFilters.of(experiment=each.id))))
        for each in reversed(setup.experiments[-_EXPERIMENTS_SHOWN:])
    ]
    return render(
        request,
        "agent_prompt",
        agent=name,
        setup=setup,
        cohorts=compare(app.totals, own_runs),
        experiments=experiments,
        skills={skill.name: skill for skill in catalog.skills_of(name)},
        usage=app.totals.skill_usage(own_runs),
    )
