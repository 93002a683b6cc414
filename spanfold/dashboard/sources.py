"""Who sends to the workspace, how their spans are read, and how to begin."""

from dataclasses import asdict

from fastapi import Request, Response

from spanfold.api.access import App, Caller
from spanfold.dashboard.forms import Form
from spanfold.dashboard.pages import page_router, redirect
from spanfold.dashboard.rendering import render
from spanfold.display.trials import totals_side_by_side

router = page_router()

_TRIED_RUNS = 20


@router.get("/sources")
def sources_page(request: Request, app: App, viewer: Caller) -> Response:
    return render(
        request,
        "sources",
        sources=app.sources.all(viewer.workspace),
        refused=app.refusals.seen_by(viewer),
        mappings=app.mappings.all(viewer.workspace),
        applying=app.mappings.applying(viewer.workspace),
    )


@router.get("/sources/mapping")
def mapping_page(request: Request, app: App, viewer: Caller, name: str = "", service: str = "") -> Response:
    """It opens the mapping of that name or service, or else a draft for the service."""
    texts = {each.name: each.text for each in app.mappings.all(viewer.workspace)}
    if (name := name or service) in texts:
        return render(request, "mapping", name=name, text=texts[name], trial=None)
    text = app.drafts.suggest(viewer.workspace, service) if service else ""
    return render(request, "mapping", name=None, text=text, trial=None)


@router.post("/sources/mapping")
def save_mapping(request: Request, app: App, viewer: Caller, form: Form) -> Response:
    name, text = form.get("name"), form.get("text", "")
    if form.get("do") == "try":
        trial = app.drafts.try_out(viewer.workspace, text, name, _TRIED_RUNS)
        totals = totals_side_by_side(asdict(trial.before.totals), asdict(trial.after.totals))
        return render(request, "mapping", name=name, text=text, trial=trial, totals=totals)
    if form.get("do") == "remove":
        app.mappings.remove(viewer.require("admin"), name or "")
    else:
        app.mappings.set(viewer.require("admin"), text, name)
    return redirect("/sources")
