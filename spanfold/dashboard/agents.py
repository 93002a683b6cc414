"""The agents, and one agent's runs, prompts, skills and experiments."""

from typing import Annotated, Literal

from fastapi import Query, Request, Response
from pydantic import Field

from spanfold.api.access import App, Caller
from spanfold.dashboard.listing import show_list
from spanfold.dashboard.pages import page_router, redirect
from spanfold.dashboard.rendering import render
from spanfold.dashboard.scope import PageScope, scope_values, state_of
from spanfold.errors import InvalidError
from spanfold.model.filters import RunFilters
from spanfold.model.totals import AgentFigures

router = page_router()

_AGENTS_A_PAGE, _EXPERIMENTS_A_PAGE = 50, 5
_SORTS = [f"{sign}{name}" for name in AgentFigures._fields for sign in ("", "-")]


class AgentScope(PageScope):
    sort: str = "-last_started_at"
    name: str = ""
    offset: int = Field(0, ge=0, le=10**9)


@router.get("/agents")
def agents_page(request: Request, app: App, viewer: Caller) -> Response:
    state = state_of(request, AgentScope)
    if state.sort not in _SORTS:
        raise InvalidError(f"choose one of {', '.join(_SORTS)}", "query", "sort")
    ranked = app.agents.ranked(viewer.workspace, state.filters(), state.sort)
    agents = [each for each in ranked if state.name.strip().casefold() in each.agent_name.casefold()]
    shown = agents[state.offset : state.offset + _AGENTS_A_PAGE]
    heads = app.manifests.heads(viewer.workspace, *(each.agent_name for each in shown)) if shown else {}
    values = {"agents": shown, "total": len(agents), "heads": heads, "page_size": _AGENTS_A_PAGE}
    return render(request, "agents", **values, **scope_values(request, state, {}))


@router.get("/agents/{name:text}")
def agent_page(
    request: Request,
    app: App,
    viewer: Caller,
    name: str,
    tab: Literal["traces", "prompt"] = "traces",
    offset: Annotated[int, Query(ge=0)] = 0,
) -> Response:
    workspace = viewer.workspace
    if not name:
        return redirect("/agents")
    if tab == "traces":
        return show_list(request, app, workspace, name)
    prompts, served_version = app.prompts.versions(workspace, name)
    every = list(app.cohorts.experiments_of(workspace, name).items())
    experiments = [
        (each, started, app.cohorts.compare(workspace, name, RunFilters.given(experiment=each)))
        for each, started in every[offset : offset + _EXPERIMENTS_A_PAGE]
    ]
    return render(
        request,
        "agent_prompt",
        agent=name,
        prompts=prompts,
        served_version=served_version,
        cohorts=app.cohorts.compare(workspace, name, RunFilters()),
        experiments=experiments,
        paging=(offset, _EXPERIMENTS_A_PAGE, len(every)),
        skills={skill.name: skill for skill in app.served.skills_of(workspace, name)},
        usage=app.sums.skill_usage(workspace, RunFilters.given(agent_name=name, include_trials=False)),
    )
