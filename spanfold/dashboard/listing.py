"""The list of runs, for all agents or for one. All its state is in the URL."""

from datetime import UTC, datetime, timedelta
from typing import Any, Literal, NamedTuple, get_args, get_origin

from fastapi import Request, Response
from pydantic import ConfigDict, Field

from spanfold.api.access import App, Caller, refuse_repeats
from spanfold.dashboard.pages import filled, page_router, redirect
from spanfold.dashboard.rendering import path_to, render
from spanfold.features import Features
from spanfold.model.evaluation import Verdict
from spanfold.model.filters import RunFilters
from spanfold.model.manifest import ManifestSummary
from spanfold.model.query import RunQuery, SessionQuery, Sort
from spanfold.model.trace import RunStatus

router = page_router()

_PAGE = 50
_RANGES = {
    "1h": ("Last hour", timedelta(hours=1)),
    "24h": ("Last 24 hours", timedelta(days=1)),
    "7d": ("Last 7 days", timedelta(days=7)),
    "30d": ("Last 30 days", timedelta(days=30)),
}
_VIEWS: dict[str | None, dict[str, Any]] = {
    "errors": {"status": "error"},
    "failed": {"eval_outcome": "fail"},
    "unevaluated": {"eval_verdict": "unevaluated"},
}


class _Menu(NamedTuple):
    label: str
    unset: str
    options: dict[Any, str]


class Listing(RunFilters):
    # The page names what it does not know, and shows the rest.
    model_config = ConfigDict(extra="ignore")

    include_fixtures: bool = False
    view: Literal["errors", "failed", "unevaluated"] | None = None
    range: Literal["1h", "24h", "7d", "30d", "custom"] | None = None
    group: Literal["agent", "session"] | None = None
    sort: Sort = "-started_at"
    cursor: str | None = None
    offset: int = Field(0, ge=0, le=10**9)
    part: Literal["summary", "results"] | None = None
    """The page asks for these again to keep itself up to date."""

    def filters(self) -> RunFilters:
        chosen = {name: getattr(self, name) for name in RunFilters.model_fields} | _VIEWS.get(self.view, {})
        if self.range in _RANGES:
            chosen |= {"started_at_from": datetime.now(UTC) - _RANGES[self.range][1], "started_at_to": None}
        return RunFilters.given(**chosen)

    def one(self, name: str) -> Any:
        """The value that a menu or a box shows."""
        value = getattr(self, name)
        return next(iter(value), None) if isinstance(value, list) else value

    def overridden(self, agent: str | None) -> list[str]:
        """The parameters that were given, and that another one leaves without effect."""
        names = ["sort", "cursor"] if self.group else ["offset"]
        names += ["started_at_from", "started_at_to"] if self.range in _RANGES else []
        names += ["agent_name"] if agent and self["agent_name"] != [agent] else []
        return [name for name in names if name in self.model_fields_set]


_SINGLE = [name for name, field in Listing.model_fields.items() if get_origin(field.annotation) is not list]


@router.get("/traces")
def traces_page(request: Request, app: App, viewer: Caller) -> Response:
    return show_list(request, app, viewer.workspace, None)


def _state_of(request: Request, agent: str | None) -> Listing:
    refuse_repeats(request, [name for name in request.query_params if name not in _SINGLE])
    state = filled(Listing, request.query_params.multi_items())
    unknown = [name for name in request.state.not_applied if name not in Listing.model_fields]
    request.state.not_applied = unknown + state.overridden(agent)
    state = state.model_copy(update={"agent_name": [agent]}) if agent else state
    state.search = [text.strip() for text in state.search]
    # A menu's choice is the later one, since a view's link clears it.
    if state.model_fields_set & _VIEWS.get(state.view, {}).keys():
        state.view = None
    if not state.range and (state.started_at_from or state.started_at_to):
        state.range = "custom"
    # A trial is no part of an agent's own numbers, nor of an experiment's.
    if "include_trials" not in state.model_fields_set:
        state.include_trials = not (state["agent_name"] or state["experiment"])
    return state


def show_list(request: Request, app: Features, workspace: str, agent: str | None) -> Response:
    state = _state_of(request, agent)
    filters = state.filters()
    if state.part == "summary":
        stats, evals = app.sums.stats(workspace, filters), app.sums.verdicts(workspace, filters)
        return render(
            request, "summary", stats=stats, evals=evals, chart=app.sums.over_time(workspace, filters)
        )
    named = app.runs.by_first_digits(workspace, state.one("search") or "", _PAGE)
    if len(named) == 1 and not state.part:
        return redirect(path_to("traces", named[0].id))
    known = sorted(app.manifests.all(workspace, *state["agent_name"]), key=lambda each: each.agent_name)
    manifests = {each.id: each for each in known}
    if named:
        state.group = None
    values = (
        {"rows": named, "total": len(named), "cursor": None}
        if named
        else _results(app, workspace, state, filters)
    )
    values |= {"state": state, "agent": agent, "page_size": _PAGE, "manifests": manifests}
    values["is_new"] = not values["total"] and not app.runs.page(workspace, RunQuery(limit=1)).total
    if state.part:
        return render(request, "results", **values)
    menus = _menus_for_one(app, workspace, agent) if agent else _menus_for_all(app, workspace)
    return render(request, "traces", menus=menus | _shared_menus(state, manifests), **values)


def _menus_for_all(app: Features, workspace: str) -> dict[str, _Menu]:
    names = sorted(agent.agent_name for agent in app.agents.all(workspace))
    return {
        "agent_name": _Menu("Agent", "All agents", {name: name for name in names}),
        "group": _Menu("Group by", "None", {"agent": "Agent", "session": "Session"}),
    }


def _menus_for_one(app: Features, workspace: str, agent: str) -> dict[str, _Menu]:
    cohorts = app.cohorts.by_prompt(workspace, RunFilters.given(agent_name=agent))
    verdicts = (*get_args(Verdict), "evaluated", "unevaluated")
    return {
        "status": _Menu("Status", "Any", {name: name.capitalize() for name in get_args(RunStatus)}),
        "eval_verdict": _Menu("Verdict", "Any", {name: name.capitalize() for name in verdicts}),
        "prompt_version": _Menu(
            "Prompt", "Any", {each.prompt_version: each.label for each in cohorts if each.prompt_version}
        ),
    }


def _shared_menus(state: Listing, manifests: dict[str, ManifestSummary]) -> dict[str, _Menu]:
    versions = {
        each.id: each.version_label
        if len(state["agent_name"]) == 1
        else f"{each.agent_name} {each.version_label}"
        for each in manifests.values()
    }
    ranges = {name: label for name, (label, _) in _RANGES.items()} | {"custom": "Custom"}
    return {
        "manifest_id": _Menu("Manifest", "Any", versions),
        "range": _Menu("Time range", "All time", ranges),
    }


def _results(app: Features, workspace: str, state: Listing, filters: RunFilters) -> dict[str, Any]:
    if state.group == "agent":
        cohorts = app.sums.grouped(workspace, filters, "agent_name")
        return {"rows": cohorts[state.offset : state.offset + _PAGE], "total": len(cohorts)}
    if state.group == "session":
        sessions, total = app.sessions.page(
            workspace, SessionQuery(**dict(filters), limit=_PAGE, offset=state.offset)
        )
        return {"rows": sessions, "total": total}
    page = app.runs.page(
        workspace,
        RunQuery(**dict(filters), limit=_PAGE, sort=state.sort, cursor=state.cursor, exact_total=True),
    )
    return {"rows": page.traces, "total": page.total, "cursor": page.next_cursor}
