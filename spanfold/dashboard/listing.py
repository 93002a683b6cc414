"""The list of runs or of sessions, for all agents or for one."""

from typing import Any, Literal, get_args

from fastapi import Request, Response
from fastapi.responses import JSONResponse
from pydantic import Field

from spanfold.api.access import App, Caller
from spanfold.dashboard.charts import Chart, Mark, chart, short_number, time_columns
from spanfold.dashboard.pages import page_router, redirect
from spanfold.dashboard.rendering import path_to, render
from spanfold.dashboard.scope import Menu, PageScope, scope_values, state_of
from spanfold.display.units import counted, dollars
from spanfold.features import Features
from spanfold.model.evaluation import Verdict
from spanfold.model.filters import RunFilters
from spanfold.model.query import RunPage, RunQuery, SessionQuery, Sort
from spanfold.model.trace import RunStatus, RunSummary

router = page_router()
_PAGE = 50
# How many pages back Previous remembers.
_TRAIL = 20
_VIEWS: dict[str | None, dict[str, Any]] = {
    "errors": {"status": "error"},
    "failed": {"eval_outcome": "fail"},
    "unevaluated": {"eval_verdict": "unevaluated"},
}


class Listing(PageScope):
    view: Literal["errors", "failed", "unevaluated"] | None = None
    group: Literal["agent", "session"] | None = None
    sort: Sort = "-started_at"
    cursor: str | None = None
    trail: list[str] = Field(default=[])
    """The cursors of the pages before, but for the first page, which has none."""
    offset: int = Field(0, ge=0, le=10**9)
    part: Literal["summary", "results"] | None = None
    """The page asks for these again to keep itself up to date."""

    def filters(self) -> RunFilters:
        return super().filters().but(**_VIEWS.get(self.view, {}))

    def overridden(self) -> list[str]:
        return super().overridden() + (["sort", "cursor"] if self.group else ["offset"])


@router.get("/traces")
def traces_page(request: Request, app: App, viewer: Caller) -> Response:
    return show_list(request, app, viewer.workspace)


@router.get("/sessions")
def sessions_page(request: Request, app: App, viewer: Caller) -> Response:
    return show_list(request, app, viewer.workspace, only_sessions=True)


@router.get("/suggestions")
def suggestions(app: App, viewer: Caller, name: str) -> Response:
    return JSONResponse(app.browsing.suggestions(viewer.workspace, name))


def listing_of(request: Request, agent: str | None = None) -> Listing:
    state = state_of(request, Listing)
    if agent and state["agent_name"] not in ([], [agent]):
        request.state.not_applied.append("agent_name")
    state = state.model_copy(update={"agent_name": [agent]}) if agent else state
    # A menu's choice is the later one, since a view's link clears it.
    if state.model_fields_set & _VIEWS.get(state.view, {}).keys():
        state.view = None
    return state


def show_list(
    request: Request, app: Features, workspace: str, agent: str | None = None, only_sessions: bool = False
) -> Response:
    state = listing_of(request, agent)
    # Of all the pages, only the list of runs hides fixtures.
    if not only_sessions and "include_fixtures" not in state.model_fields_set:
        state.include_fixtures = False
    state.group, filters = "session" if only_sessions else state.group, state.filters()
    if state.part == "summary":
        stats, evals = app.sums.stats(workspace, filters), app.sums.verdicts(workspace, filters)
        return render(
            request,
            "summary",
            stats=stats,
            evals=evals,
            charts=_charts(app, workspace, filters, state.timezone),
        )
    named = app.runs.by_first_digits(workspace, state.one("search") or "", _PAGE)
    if len(named) == 1 and not state.part:
        return redirect(path_to("traces", named[0].id))
    known = app.manifests.all(workspace, *state["agent_name"]) if state["agent_name"] else []
    manifests = {each.id: each for each in known}
    state.group = None if named else state.group
    values = _results(app, workspace, state, filters, named)
    values |= {"agent": agent, "page_size": _PAGE, "manifests": manifests, "only_sessions": only_sessions}
    values["is_new"] = not values["total"] and not app.runs.page(workspace, RunQuery(limit=1)).total
    values["hidden"] = app.browsing.hidden_fixtures(workspace, filters)
    if state.part:
        return render(request, "results", **values, **scope_values(request, state, {}))
    menus = _menus_for_one(app, workspace, agent) if agent else _menus_for_all(app, workspace, only_sessions)
    if manifests:
        menus["manifest_id"] = Menu("Manifest", "Any", {each.id: each.version_label for each in known})
    return render(request, "traces", **values, **scope_values(request, state, menus))


def _menus_for_all(app: Features, workspace: str, only_sessions: bool) -> dict[str, Menu]:
    names = sorted(app.browsing.suggestions(workspace, "agent_name", 200))
    menus = {"agent_name": Menu("Agent", "All agents", {name: name for name in names})}
    return menus | (
        {} if only_sessions else {"group": Menu("Group by", "None", {"agent": "Agent", "session": "Session"})}
    )


def _menus_for_one(app: Features, workspace: str, agent: str) -> dict[str, Menu]:
    cohorts = app.cohorts.by_prompt(workspace, RunFilters.given(agent_name=agent))
    verdicts = (*get_args(Verdict), "evaluated", "unevaluated")
    return {
        "status": Menu("Status", "Any", {name: name.capitalize() for name in get_args(RunStatus)}),
        "eval_verdict": Menu("Verdict", "Any", {name: name.capitalize() for name in verdicts}),
        "prompt_version": Menu(
            "Prompt", "Any", {each.prompt_version: each.label for each in cohorts if each.prompt_version}
        ),
    }


def _results(
    app: Features, workspace: str, state: Listing, filters: RunFilters, named: list[RunSummary]
) -> dict[str, Any]:
    if state.group == "agent":
        cohorts = app.sums.grouped(workspace, filters, "agent_name")
        return {"rows": cohorts[state.offset : state.offset + _PAGE], "total": len(cohorts), "is_exact": True}
    if state.group == "session":
        sessions, total = app.sessions.page(
            workspace, SessionQuery(**dict(filters), limit=_PAGE, offset=state.offset)
        )
        return {"rows": sessions, "total": total, "is_exact": True}
    query = RunQuery(**dict(filters), limit=_PAGE, sort=state.sort, cursor=state.cursor)
    page = RunPage(named, len(named), _PAGE, 0, None) if named else app.runs.page(workspace, query)
    return {
        "rows": page.traces,
        "total": page.total,
        "is_exact": page.total_is_exact,
        "onward": page.next_cursor
        and {"cursor": page.next_cursor, "trail": [*state.trail, state.cursor][-_TRAIL:]},
        "back": {"cursor": state.trail[-1:], "trail": state.trail[:-1]},
        "failures": app.browsing.failures(workspace, page.traces),
        "matches": app.browsing.matches(workspace, page.traces, filters.text),
    }


def _charts(app: Features, workspace: str, filters: RunFilters, zone: str) -> list[Chart]:
    if not (axis := app.sums.time_axis(workspace, filters, zone)):
        return []
    intervals = app.sums.over_time(workspace, filters, axis)
    tips = [
        f"{counted(each.runs, 'runs')}, {counted(each.errors, 'errors')}, {dollars(each.cost_usd)}"
        for each in intervals
    ]
    runs = ([Mark("errors", each.errors), Mark("runs", each.runs - each.errors)] for each in intervals)
    costs = ([Mark("cost", each.cost_usd)] for each in intervals)
    return [
        chart(f"{title} per {axis.interval}", time_columns(axis, zip(tips, marks, strict=True)), words)
        for title, marks, words in (("Runs and errors", runs, short_number), ("Cost", costs, dollars))
    ]
