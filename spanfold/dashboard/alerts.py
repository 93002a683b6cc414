"""Alerts and their history."""

from fastapi import Request, Response

from spanfold.alerts.shapes import MEASURES, NewAlert
from spanfold.api.access import App, Caller
from spanfold.dashboard.forms import Form, filled
from spanfold.dashboard.pages import Offset, page_router, redirect
from spanfold.dashboard.rendering import render
from spanfold.model.query import Paging

router = page_router()

_PAGE = 25


@router.get("/alerts")
def alerts_page(request: Request, app: App, viewer: Caller, offset: Offset = 0) -> Response:
    events, total = app.alerts.history(viewer.workspace, None, Paging(limit=_PAGE, offset=offset))
    scores = [
        f"{kind}.{name}"
        for name in app.browsing.score_names(viewer.workspace)
        for kind in ("score", "pass_rate")
    ]
    return render(
        request,
        "alerts",
        alerts=app.alerts.all(viewer.workspace),
        destinations=app.alerts.destinations,
        measures=[*MEASURES, *scores],
        events=events,
        paging=(offset, _PAGE, total),
    )


@router.post("/alerts/{alert_id}")
def save_alert(app: App, viewer: Caller, alert_id: str, form: Form) -> Response:
    workspace = viewer.require("admin")
    if action := {"remove": app.alerts.remove, "test": app.alerts.test}.get(form.get("do", "")):
        action(workspace, alert_id)
        return redirect("/alerts")
    new = filled(NewAlert, [("enabled", "false"), *form.multi_items()])
    if alert_id == "new":
        app.alerts.add(workspace, new)
    else:
        app.alerts.change(workspace, alert_id, new.model_dump())
    return redirect("/alerts")
