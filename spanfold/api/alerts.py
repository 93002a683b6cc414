"""Alerts and their history."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

from fastapi import Query

from spanfold.alerts.shapes import AlertEvent, AlertReport, NewAlert
from spanfold.api.access import App, ToManage, ToRead, api_router, as_a_whole, changes_to
from spanfold.model.query import Paging
from spanfold.model.schema import Body, Name

router = api_router("alerts")

if TYPE_CHECKING:
    AlertChanges = Body
else:
    AlertChanges = changes_to(NewAlert, "AlertChanges")


class HistoryQuery(Paging):
    alert_id: Name | None = None


@dataclass
class AlertList:
    alerts: list[AlertReport]
    destinations: list[str]


@dataclass
class AlertHistory:
    events: list[AlertEvent]
    total: int


@router.get("/alerts")
def list_alerts(app: App, workspace: ToRead) -> AlertList:
    """With the names of the destinations that the operator has set up."""
    return AlertList(app.alerts.all(workspace), app.alerts.destinations)


@router.post("/alerts")
def add_alert(app: App, workspace: ToManage, new: NewAlert) -> AlertReport:
    return app.alerts.add(workspace, new)


@router.get("/alerts/history")
def get_alert_history(app: App, workspace: ToRead, query: Annotated[HistoryQuery, Query()]) -> AlertHistory:
    """What has fired and ended in the last 90 days, newest first, and whether each message arrived."""
    return AlertHistory(*app.alerts.history(workspace, query.alert_id, query))


@router.patch("/alerts/{alert_id:text}")
def change_alert(app: App, workspace: ToManage, alert_id: str, changes: AlertChanges) -> AlertReport:
    with as_a_whole():
        return app.alerts.change(workspace, alert_id, changes.model_dump(exclude_unset=True))


@router.post("/alerts/{alert_id:text}/test")
def send_test_alert(app: App, workspace: ToManage, alert_id: str) -> AlertEvent:
    """Send a message to each of its destinations now."""
    return app.alerts.test(workspace, alert_id)


# A name may have a slash, so these come after the routes that go on from one.
@router.get("/alerts/{alert_id:text}")
def get_alert(app: App, workspace: ToRead, alert_id: str) -> AlertReport:
    """By its id or its name, as on the other routes."""
    return app.alerts.get(workspace, alert_id)


@router.delete("/alerts/{alert_id:text}")
def remove_alert(app: App, workspace: ToManage, alert_id: str) -> AlertReport:
    return app.alerts.remove(workspace, alert_id)
