"""What goes badly, where money is wasted and what users ask, and two runs side by side."""

from collections.abc import Iterator
from typing import Annotated

from fastapi import Query, Request, Response

from spanfold.api.access import App, Caller
from spanfold.dashboard.forms import Form
from spanfold.dashboard.pages import page_router, redirect
from spanfold.dashboard.rendering import render, render_gradually
from spanfold.dashboard.scope import PageScope, scope_values, state_of
from spanfold.errors import RefusalError
from spanfold.evaluation.evaluators.kept_topics import TopicsToKeep
from spanfold.evaluation.evaluators.shapes import NewEvaluator
from spanfold.insights.problems.wording import LANGUAGES
from spanfold.model.filters import query_string
from spanfold.model.insights import Progress

router = page_router()


@router.get("/insights")
def insights_page(request: Request, app: App, viewer: Caller) -> Response:
    state = state_of(request, PageScope)
    filters, evaluators = state.filters(), app.evaluators.all(viewer.workspace)

    def steps() -> Iterator[tuple[str, object]]:
        try:
            for step in app.insighter.gradually(viewer.workspace, filters):
                yield "progress" if isinstance(step, Progress) else "result", step
        except RefusalError as refusal:
            yield "refusal", str(refusal)

    return render_gradually(
        request,
        "insights",
        steps=steps(),
        languages=LANGUAGES,
        by_rule={each.rule: each for each in evaluators},
        chosen=query_string(filters.parameters()),
        **scope_values(request, state, {}),
    )


@router.post("/insights/watch")
def watch_problem(app: App, viewer: Caller, form: Form) -> Response:
    workspace = viewer.require("admin")
    added = app.evaluators.add(workspace, NewEvaluator.model_validate({"template_id": form.get("kind")}))
    app.evaluators.backfill(workspace, added.id, {})
    return redirect("/evaluators")


@router.post("/insights/topics")
def keep_topics(app: App, viewer: Caller, form: Form) -> Response:
    wanted = TopicsToKeep.model_validate({"filters": form.get("filters") or {}})
    return redirect(f"/evaluators/{app.kept_topics.keep(viewer.require('admin'), wanted).id}")


@router.get("/traces/{trace_id}/diff")
def diff_page(
    request: Request, app: App, viewer: Caller, trace_id: str, other: Annotated[str, Query(alias="with")] = ""
) -> Response:
    found = app.diffs.between(viewer.workspace, trace_id, other.strip() or None)
    runs = [app.runs.outline(viewer.workspace, each) for each in (found.trace_id, found.with_trace_id)]
    return render(request, "diff", found=found, runs=runs, is_chosen=bool(other.strip()))
