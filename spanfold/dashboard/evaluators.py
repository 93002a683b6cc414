"""Evaluators, the judge's model, and the definitions of scores."""

import asyncio
from collections.abc import Callable
from functools import partial
from typing import Literal

from fastapi import Request, Response

from spanfold.api.access import App, Caller
from spanfold.dashboard.forms import Form, filled, listed
from spanfold.dashboard.pages import page_router, redirect
from spanfold.dashboard.rendering import render
from spanfold.errors import InvalidError
from spanfold.evaluation.evaluators.shapes import NewEvaluator, NewJudge
from spanfold.evaluation.evaluators.templates import TEMPLATES
from spanfold.model.provider import PROVIDERS
from spanfold.model.scales import Scale

router = page_router()


@router.get("/evaluators")
def evaluators_page(
    request: Request, app: App, viewer: Caller, tab: Literal["judge", "scores"] | None = None
) -> Response:
    workspace = viewer.workspace
    if tab == "scores":
        return render(request, "score_definitions", scales=app.scales.of(workspace).values())
    if tab == "judge":
        return render(request, "judge", report=app.judge.report(workspace), providers=PROVIDERS)
    reports = app.evaluators.reports(workspace, app.evaluators.all(workspace))
    return render(
        request,
        "evaluators",
        evaluators=reports,
        templates=TEMPLATES,
        has_judge=bool(app.judge.report(workspace).judge),
    )


@router.get("/evaluators/new")
def new_evaluator_page(request: Request, template: str = "") -> Response:
    fields = TEMPLATES.get(template) or {"eval_type": "llm_judge"}
    return render(request, "evaluator", fields=fields | {"enabled": True}, evaluator=None, tried=None)


@router.get("/evaluators/{evaluator_id}")
def evaluator_page(request: Request, app: App, viewer: Caller, evaluator_id: str) -> Response:
    evaluator = app.evaluators.get(viewer.workspace, evaluator_id)
    return render(request, "evaluator", fields=evaluator.model_dump(), evaluator=evaluator, tried=None)


@router.post("/evaluators/{evaluator_id}")
async def save_evaluator(
    request: Request, app: App, viewer: Caller, evaluator_id: str, form: Form
) -> Response:
    workspace, evaluators = viewer.require("admin"), app.evaluators
    actions: dict[str, Callable[[str, str], object]] = {
        "remove": evaluators.remove,
        "stop": evaluators.stop_backfill,
        "backfill": partial(evaluators.backfill, filters={}),
    }
    if action := actions.get(form.get("do", "")):
        await asyncio.to_thread(action, workspace, evaluator_id)
        return redirect("/evaluators")
    lists = ("labels", "failing_labels")
    lines = [(name, line.strip()) for name in lists for line in form.get(name, "").split("\n")]
    lines += [(name, text) for name, text in form.items() if name not in lists]
    new = filled(NewEvaluator, [("enabled", "false"), *lines])
    if form.get("do") == "try":
        is_kept = new.rule == "topics"
        saved = await asyncio.to_thread(evaluators.get, workspace, evaluator_id) if is_kept else None
        tried = await app.grading.trial(workspace, saved or new, 5)
        return await asyncio.to_thread(
            render, request, "evaluator", fields=new.model_dump(), evaluator=None, tried=tried
        )
    if evaluator_id == "new":
        await asyncio.to_thread(evaluators.add, workspace, new)
    else:
        await asyncio.to_thread(
            evaluators.change,
            workspace,
            evaluator_id,
            new.model_dump(exclude={"template_id", "display_name"}),
        )
    return redirect("/evaluators")


@router.post("/judge")
def save_judge(app: App, viewer: Caller, form: Form) -> Response:
    if "remove" in form:
        app.judge.remove(viewer.require("admin"))
    else:
        app.judge.set_up(viewer.require("admin"), filled(NewJudge, form.items()))
    return redirect("/evaluators?tab=judge")


@router.post("/score-definitions")
def save_definition(app: App, viewer: Caller, form: Form) -> Response:
    workspace, name = viewer.require("admin"), form.get("name", "").strip()
    if "remove" in form:
        app.scales.remove(workspace, form["remove"])
    elif not name:
        raise InvalidError("give the score's name", "body", "name")
    else:
        labels = [
            (field, each)
            for field in ("passing_labels", "failing_labels")
            for each in listed(form.get(field, ""))
        ]
        plain = [(field, value) for field, value in form.items() if not field.endswith("_labels")]
        app.scales.define(workspace, name, filled(Scale, [("in_verdict", "false"), *plain, *labels]))
    return redirect("/evaluators?tab=scores")
