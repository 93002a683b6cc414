"""The list of runs, for all agents or for one. All its state is in the URL."""

from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any, Literal

from fastapi import Request, Response
from pydantic import ConfigDict, Field

from spanfold.api.access import App
from spanfold.dashboard.charts import time_chart
from spanfold.dashboard.rendering import path_to, render
from spanfold.dashboard.routing import Viewer, filled, page_router, redirect
from spanfold.errors import NotFoundError
from spanfold.model.query import RunFilters, RunQuery, SessionQuery
from spanfold.services.assembly import Services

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


class Listing(RunFilters):
    # Links pick up parameters of their own on the way, such as a mail tracker's.
    model_config = ConfigDict(extra="ignore")

    include_fixtures: bool = False
    view: Literal["errors", "failed", "unevaluated"] | None = None
    range: Literal["1h", "24h", "7d", "30d", "custom"] | None = None
    group: Literal["agent", "session"] | None = None
    cursor: str | None = None
    offset: int = Field(0, ge=0, le=10**9)
    part: Literal["summary", "results"] | None = None
    """The page asks for these again to keep itself up to date."""

    def filters(self) -> RunFilters:
        chosen = {name: getattr(self, name) for name in RunFilters.model_fields} | _VIEWS.get(self.view, {})
        if self.range in _RANGES:
            chosen |= {"started_at_from": datetime.now(UTC) - _RANGES[self.range][1], "started_at_to": None}
        return RunFilters(**chosen)


@router.get("/traces")
def traces_page(request: Request, app: App, viewer: Viewer) -> Response:
    return show_list(request, app, viewer.workspace, None)


def show_list(request: Request, app: Services, workspace: str, agent: str | None) -> Response:
    state = filled(Listing, request.query_params.items())
    state.agent_name = agent or state.agent_name
    filters = state.filters()
    if state.part == "summary":
        selection = app.runs.select(workspace, filters)
        stats, evals = app.totals.stats(selection), app.totals.eval_stats(selection)
        return render(request, "summary", stats=stats, evals=evals, chart=time_chart(app.totals, selection))
    if state.search and not state.part:
        with suppress(NotFoundError):
            return redirect(path_to("traces", app.runs.find(workspace, state.search).row.summary.id))
    histories = app.manifests.histories(workspace, *filter(None, [state.agent_name]))
    values = _results(app, workspace, state, filters) | {
        "state": state,
        "agent": agent,
        "page_size": _PAGE,
        "manifests": {each.id: each for history in histories.values() for each in history.versions.values()},
    }
    anything = RunQuery(limit=1)
    values["is_new"] = not values["total"] and not app.runs.page(workspace, anything).total
    if state.part:
        return render(request, "results", **values)
    names = [] if agent else sorted(each.agent_name for each in app.agents.all(workspace))
    cohorts = app.totals.by_prompt(app.runs.select(workspace, RunFilters(agent_name=agent))) if agent else []
    versions = [cohort.prompt_version for cohort in cohorts if cohort.prompt_version]
    return render(request, "traces", agent_names=names, versions=versions, ranges=_RANGES, **values)


def _results(app: Services, workspace: str, state: Listing, filters: RunFilters) -> dict[str, Any]:
    if state.group == "agent":
        cohorts = app.totals.by_agent(app.runs.select(workspace, filters))
        return {"rows": cohorts[state.offset : state.offset + _PAGE], "total": len(cohorts)}
    if state.group == "session":
        sessions, total = app.runs.sessions(
            workspace, SessionQuery(**dict(filters), limit=_PAGE, offset=state.offset)
        )
        return {"rows": sessions, "total": total}
    page = app.runs.page(workspace, RunQuery(**dict(filters), limit=_PAGE, cursor=state.cursor))
    return {"rows": page.traces, "total": page.total, "cursor": page.next_cursor}
