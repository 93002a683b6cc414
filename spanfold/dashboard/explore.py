"""Runs, calls or tools by any field, and what changed between two periods or releases."""

import re
from collections import defaultdict
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Literal, get_args

from fastapi import Request, Response
from more_itertools import map_reduce
from pydantic import Field, ValidationError

from spanfold.api.access import App, Caller
from spanfold.dashboard.charts import Chart, Mark, Words, chart, short_number, time_columns
from spanfold.dashboard.forms import in_a_line, mistakes
from spanfold.dashboard.pages import page_router
from spanfold.dashboard.rendering import render
from spanfold.dashboard.scope import Menu, PageScope, scope_values, state_of
from spanfold.display.explained import amount_in_words
from spanfold.display.units import dollars, duration, percent
from spanfold.errors import InvalidError
from spanfold.features import Features
from spanfold.model.breakdown import (
    APPROXIMATE,
    MAX_ROWS,
    BreakdownQuery,
    BreakdownRow,
    IntervalName,
    Measure,
)
from spanfold.model.explanation import Explained, ExplainQuery
from spanfold.model.filters import Since, Until
from spanfold.model.groupings import METADATA, OF_A_SCORE, SCORE, Unit, fields_of
from spanfold.runs.breakdowns import as_csv

router = page_router()
# There are as many colours, with one each for no value and for the rest.
_SERIES = 8
_MEASURES: dict[Measure, tuple[str, Words]] = {
    "cost_usd": ("Cost", dollars),
    "count": ("Count", short_number),
    "error_count": ("Errors", short_number),
    "error_rate": ("Error rate", percent),
    "total_tokens": ("Tokens", short_number),
    "input_tokens": ("Input tokens", short_number),
    "output_tokens": ("Output tokens", short_number),
    "p50_duration_ms": ("Median duration", duration),
    "p95_duration_ms": ("p95 duration", duration),
    "p50_first_token_ms": ("Median first token", duration),
    "p95_first_token_ms": ("p95 first token", duration),
}
_USUAL_FIELD = {"runs": "agent_name", "calls": "model_name", "tools": "tool_name"}
_EXPLAINED = {
    "cost": "Cost",
    "error_rate": "Error rate",
    "failure_rate": "Failed or degraded",
    "latency": "Latency",
    "pass_rate": "Pass rate",
}


class Exploring(PageScope):
    of: Unit = "runs"
    measure: Measure = "cost_usd"
    by: str | None = None
    interval: IntervalName | None = None
    sort: Measure | None = None
    limit: int = Field(50, ge=1, le=1000)
    format: Literal["csv"] | None = None


class Comparing(PageScope):
    measure: Explained = "cost"
    field: str | None = None
    before: str | None = None
    after: str | None = None
    before_from: Since | None = None
    before_to: Until | None = None
    after_from: Since | None = None
    after_to: Until | None = None


@router.get("/explore")
def explore_page(request: Request, app: App, viewer: Caller) -> Response:
    state, workspace = state_of(request, Exploring), viewer.workspace
    fields = _fields(app, workspace, state.of)
    measures = {
        name: label
        for name, (label, _) in _MEASURES.items()
        if state.of != "tools" or not re.search("cost|token", name)
    }
    # A choice that was made for calls may not exist for tools.
    state.measure = state.measure if state.measure in measures else "count"
    state.by = (
        state.by
        if state.by in fields or (state.by or "").startswith((METADATA, *OF_A_SCORE))
        else _USUAL_FIELD[state.of]
    )
    state.sort = state.sort if state.sort in measures else state.measure
    query = state.question(BreakdownQuery, of=state.of, by=state.by, sort=state.sort, limit=state.limit)
    if state.format:
        query.limit = MAX_ROWS
        name = state.of + ("-without-trials" if app.sums.hidden_trials(workspace, query) else "")
        # Without the mark at its start, Excel does not read the file as UTF-8.
        text = as_csv(app.breakdowns.of(workspace, query), query).encode("utf-8-sig")
        return Response(
            text,
            media_type="text/csv",
            headers={"Content-Disposition": f'attachment; filename="{name}.csv"'},
        )
    table = app.breakdowns.of(workspace, query)
    over_time, series = _chart(app, workspace, state, query) if table.rows else (None, {})
    menus = {
        "of": Menu("Show", None, {"runs": "Runs", "calls": "Model calls", "tools": "Tool steps"}),
        "measure": Menu("Measure", None, measures),
        "by": Menu("Group by", None, fields),
        "interval": Menu(
            "Interval", "Automatic", {name: name.capitalize() for name in get_args(IntervalName)}
        ),
    }
    return render(
        request,
        "explore",
        table=table,
        approximate=APPROXIMATE,
        chart=over_time,
        series=series,
        **scope_values(request, state, menus),
    )


@router.get("/explore/changes")
def changes_page(request: Request, app: App, viewer: Caller) -> Response:
    state, workspace = state_of(request, Comparing), viewer.workspace
    if not (state.field or state.after_from or request.query_params.get("measure")):
        state.field = "release"
    values = app.browsing.latest_values(workspace, state.field) if state.field else []
    if state.field and not (state.before or state.after):
        if pair := app.explainer.latest_pair(workspace, state.filters(), state.field):
            state.before, state.after = pair.before, pair.after
            state = state.model_copy(update={"agent_name": [pair.agent_name]} if pair.agent_name else {})
        elif "field" not in request.query_params:
            state.field = None
    if not state.field and not state.after_from:
        state.after_from = (datetime.now(UTC) - timedelta(days=1)).replace(second=0, microsecond=0)
    names = (
        ("field", "before", "after")
        if state.field
        else ("before_from", "before_to", "after_from", "after_to")
    )
    found = problem = None
    try:
        query = state.question(
            ExplainQuery, measure=state.measure, **{name: getattr(state, name) for name in names}
        )
        found = app.explainer.explain(workspace, query)
    except (ValidationError, InvalidError) as error:
        problem = (
            " ".join(mistakes(error).values())
            if isinstance(error, InvalidError)
            else in_a_line(mistakes(error))
        )
    of_scores = {
        f"{measure}.{name}": f"{words} of {name}"
        for name in app.browsing.score_names(workspace)
        for measure, words in (("pass_rate", "Pass rate"), ("score", "Mean"))
    }
    menus = {
        "measure": Menu("Measure", None, _EXPLAINED | of_scores),
        "field": Menu("Compare", "Two periods", _fields(app, workspace, "runs")),
    }
    words = partial(amount_in_words, state.measure)
    return render(
        request,
        "changes",
        found=found,
        problem=problem,
        values=values,
        words=words,
        **scope_values(request, state, menus),
    )


def _fields(app: Features, workspace: str, unit: Unit) -> dict[str, str]:
    names = {
        name: name.removesuffix("_name").replace("_id", "").replace("_", " ").capitalize()
        for name in fields_of(unit)
    }
    names |= {SCORE + name: f"Score: {name}" for name in app.browsing.score_names(workspace)}
    return names | {METADATA + key: f"Metadata: {key}" for key in app.browsing.metadata_keys(workspace)}


def _chart(
    app: Features, workspace: str, state: Exploring, query: BreakdownQuery
) -> tuple[Chart | None, dict[str, str]]:
    """Also each series' class, by its name."""
    if not (axis := app.sums.time_axis(workspace, query, state.timezone, state.interval)):
        return None, {}
    (title, words), measure = _MEASURES[state.measure], state.measure
    over_time = query.model_copy(update={"interval": axis.interval, "limit": _SERIES, "sort": measure})
    rows = [row for row in app.breakdowns.of(workspace, over_time).rows if getattr(row, measure) is not None]
    sums: defaultdict[str, float] = defaultdict(float)
    for row in rows:
        sums[_name(row)] += 0 if row.is_rest else getattr(row, measure)
    series = {
        name: f"series-{place}" for place, name in enumerate(sorted(sums, key=lambda name: -sums[name]))
    }
    series |= {_name(row): "series-rest" for row in rows if row.is_rest}
    order = {name: place for place, name in enumerate(series)}
    marks = map_reduce(
        sorted(rows, key=lambda row: order[_name(row)]),
        lambda row: row.start and row.start.timestamp(),
        lambda row: Mark(
            series[_name(row)], value := getattr(row, measure), f"{_name(row)}: {words(value)}", row.link
        ),
    )
    columns = time_columns(axis, (("", marks.get(start.timestamp(), [])) for start in axis.edges[:-1]))
    return chart(
        f"{title} per {axis.interval}", columns, words, not re.match(r"p\d|error_rate", measure)
    ), series


def _name(row: BreakdownRow) -> str:
    (value,) = row.key.values()
    return "(none)" if value is None else str(value)
