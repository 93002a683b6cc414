"""One run: its steps, and its tabs."""

from typing import Annotated, Any, Literal

from fastapi import Query, Request, Response

from spanfold.api.access import App, Caller
from spanfold.dashboard.pages import Form, filled, page_router, redirect
from spanfold.dashboard.rendering import path_to, render
from spanfold.dashboard.timeline import rows, step_link
from spanfold.errors import InvalidError
from spanfold.features import Features
from spanfold.model.evaluation import NewAnnotation
from spanfold.model.trace import RunTrace

router = page_router()

_ROWS_A_PAGE = 12_000

Tab = Literal["execution", "evaluations", "compatibility", "contract", "skills", "annotations"]


@router.get("/traces/{trace_id}")
def run_page(
    request: Request,
    app: App,
    viewer: Caller,
    trace_id: str,
    tab: Tab = "execution",
    span: str | None = None,
    call: str | None = None,
    part: Literal["step"] | None = None,
    offset: Annotated[int, Query(ge=0)] = 0,
) -> Response:
    workspace = viewer.workspace
    step = app.runs.step(workspace, trace_id, span, call) if span or call or part else None
    if part:
        return render(request, "step", step=step, trace_id=trace_id)
    run = app.runs.outline(workspace, trace_id)
    latencies = [each.latency_ms for each in run.llm_calls if each.latency_ms is not None]
    values = {
        "run": run,
        "trace_id": run.id,
        "tab": tab,
        "manifest": app.manifests.find(workspace, run.manifest_id),
        "llm_latency": sum(latencies) if latencies else None,
    }
    if tab == "execution":
        values |= {"rows": rows(run), "step": step, "selected": step_link(span, call)}
        values |= {"offset": offset, "page_size": _ROWS_A_PAGE}
    return render(request, f"run_{tab}", **values, **_tab(app, workspace, run, tab))


@router.post("/traces/{trace_id}/annotations")
async def annotate(app: App, viewer: Caller, trace_id: str, form: Form) -> Response:
    if not any(
        value.strip() for name, value in form.items() if name not in ("flagged_for_review", "skill_name")
    ):
        raise InvalidError("add a label, a rating or a note: there is nothing to save")
    new = filled(NewAnnotation, form.items())
    added = await app.evaluations.annotate(viewer.require("ingest"), trace_id, new)
    return redirect(path_to("traces", added.trace_id, tab="skills" if new.skill_name else "annotations"))


def _tab(app: Features, workspace: str, run: RunTrace, tab: Tab) -> dict[str, Any]:
    match tab:
        case "evaluations":
            return {"breakdown": app.evaluations.breakdowns(workspace, [(run, run.eval_scores)])[0]}
        case "compatibility":
            return app.compat.standing(workspace, run)._asdict()
        case "contract":
            declared, terms = app.runs.contract(workspace, run)
            return {"declared": declared, "terms": terms}
        case "skills" | "annotations":
            return {"annotations": app.evaluations.annotations(workspace, run.id)}
    return {}
