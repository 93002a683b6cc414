"""One run: its steps, and its tabs."""

from typing import Annotated, Any, Literal

from fastapi import Query, Request, Response
from more_itertools import chunked

from spanfold.api.access import App, Caller
from spanfold.dashboard.charts import Chart, Column, Mark, chart, short_number
from spanfold.dashboard.pages import page_router
from spanfold.dashboard.rendering import path_to, render
from spanfold.dashboard.timeline import Row, rows
from spanfold.display.steps import step_link
from spanfold.display.units import count, dollars
from spanfold.evaluation.annotations import may_change
from spanfold.features import Features
from spanfold.model.search import MAX_TEXT_CHARS
from spanfold.model.trace import RunTrace
from spanfold.otlp.as_written import kept_as_written
from spanfold.runs.transcripts import CALLS_A_PAGE

router = page_router()
_ROWS_A_PAGE = 12_000
_FEWEST_PLOTTED, _MOST_PLOTTED = 5, 500
Tab = Literal["execution", "transcript", "evaluations", "compatibility", "contract", "skills", "annotations"]


@router.get("/traces/{trace_id}")
def run_page(
    request: Request,
    app: App,
    viewer: Caller,
    trace_id: str,
    tab: Tab = "execution",
    view: Literal["tree"] | None = None,
    span: str | None = None,
    call: str | None = None,
    find: Annotated[str, Query(max_length=MAX_TEXT_CHARS)] = "",
    failed: bool = False,
    part: Literal["step", "outline"] | None = None,
    offset: Annotated[int | None, Query(ge=0)] = None,
) -> Response:
    workspace, step = viewer.workspace, None
    if part == "step" or (not part and (span or call)):
        with kept_as_written():
            step = app.runs.step(workspace, trace_id, span, call)
    if part == "step":
        return render(request, "step", step=step, trace_id=trace_id)
    run = app.runs.outline(workspace, trace_id)
    values = run_values(app, workspace, run, tab)
    if tab == "execution":
        every = rows(run)
        shown = _narrowed(app, workspace, run, every, find.strip(), failed)
        chosen = next(
            (
                place
                for place, row in enumerate(shown)
                if (span and row.ids[0] == span) or (call and row.ids[1] == call)
            ),
            None,
        )
        values |= {"rows": shown, "step": step, "selected": None if chosen is None else shown[chosen].link}
        values |= {
            "offset": (chosen or 0) // _ROWS_A_PAGE * _ROWS_A_PAGE if offset is None else offset,
            "page_size": _ROWS_A_PAGE,
        }
        values |= {
            "is_tree": bool(view),
            "find": find,
            "only_failed": failed,
            "step_count": len(every),
            "charts": _charts(run),
        }
        # The failure that ended a run is its last.
        values["failures"] = sorted(
            (row for row in every if row.failed), key=lambda row: (row.ended_at, row.level), reverse=True
        )
    elif tab == "transcript":
        with kept_as_written():
            passages, calls = app.transcripts.page(workspace, run.id, offset or 0)
        values |= {"passages": passages, "paging": (offset or 0, CALLS_A_PAGE, calls), "charts": _charts(run)}
    return render(request, f"run_{tab}", **values)


def run_values(app: Features, workspace: str, run: RunTrace, tab: str) -> dict[str, Any]:
    latencies = [each.latency_ms for each in run.llm_calls if each.latency_ms is not None]
    values: dict[str, Any] = {
        "run": run,
        "trace_id": run.id,
        "tab": tab,
        "manifest": app.manifests.find(workspace, run.manifest_id),
        "llm_latency": sum(latencies) if latencies else None,
    }
    match tab:
        case "evaluations":
            values["breakdown"] = app.evaluations.breakdowns(workspace, [(run, run.eval_scores)])[0]
            values["steps"] = (
                {each: row for row in rows(run) for each in row.ids if each} if run.eval_scores else {}
            )
        case "compatibility":
            values |= app.compat.standing(workspace, run)._asdict()
        case "contract":
            values["declared"], values["terms"] = app.runs.contract(workspace, run)
        case "skills" | "annotations":
            values |= {"annotations": app.annotations.of(workspace, run.id), "may_change": may_change}
    return values


def _narrowed(
    app: Features, workspace: str, run: RunTrace, every: list[Row], text: str, only_failed: bool
) -> list[Row]:
    """As a flat list, if it is narrowed at all."""
    shown = [row for row in every if row.failed] if only_failed else every
    if text:
        found = {step.llm_call_id or step.span_id for step in app.finding.steps(workspace, run.id, text)} - {
            None
        }
        shown = [
            row for row in shown if not found.isdisjoint(row.ids) or text.casefold() in row.name.casefold()
        ]
    return shown if shown is every else [row._replace(level=1, has_children=False) for row in shown]


def _charts(run: RunTrace) -> list[Chart]:
    """Context size and cost by call.

    In a very long run, a bar stands for several calls, and shows the largest.
    """
    chats = list(enumerate((call for call in run.llm_calls if call.operation == "chat"), 1))
    if len(chats) < _FEWEST_PLOTTED:
        return []
    sizes, costs = [], []
    for group in chunked(chats, -(-len(chats) // _MOST_PLOTTED)):
        number, call = max(group, key=lambda each: each[1].input_tokens or 0)
        cached, sent = call.cache_read_tokens or 0, call.input_tokens or 0
        tip = (
            f"Call {number}: {count(sent)} tokens in, {count(cached)} cached, "
            f"{dollars(call.cost_usd) or 'no price'}"
        )
        column = Column(
            str(number),
            tip,
            [],
            path_to("traces", run.id) + step_link(call.span_id if call.span_id == call.id else None, call.id),
        )
        sizes.append(column._replace(marks=[Mark("cached", cached), Mark("runs", sent - cached)]))
        costs.append(column._replace(marks=[Mark("cost", call.cost_usd or 0)]))
    return [chart("Context size by call", sizes, short_number), chart("Cost by call", costs, dollars)]
