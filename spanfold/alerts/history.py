"""What alerts have said.

An event is stored with the change of state that it tells of, and sent from there.
"""

import secrets
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from functools import partial
from operator import itemgetter
from typing import Literal

from more_itertools import map_reduce

from spanfold.alerts.shapes import Alert, AlertEvent, Delivery, StoredState
from spanfold.model.filters import query_string
from spanfold.model.record import to_micros
from spanfold.storage.engine.removal import Removal
from spanfold.storage.entities.editing import Edit, Entities
from spanfold.storage.entities.table import Entity

# Both by the alert's id.
ALERT, STATE = Entity("alert", Alert), Entity("alert state", StoredState)
# By its alert's id and its own.
EVENT = Entity("alert event", AlertEvent)
# By the id of an event that is still to be sent somewhere, its alert's id.
UNSENT = Entity("unsent alert event", str)
_KEPT = timedelta(days=90)


def put_alert(edit: Edit, alert: Alert) -> None:
    edit.put(ALERT, alert.id, alert, position=to_micros(alert.created_at))


def new_event(
    now: datetime,
    alert: Alert,
    kind: Literal["fired", "ended", "test"],
    keys: list[str],
    title: str,
    body: str,
    path: str,
) -> AlertEvent:
    deliveries = [Delivery(destination=name) for name in dict.fromkeys(alert.destinations)]
    # The ids sort by time.
    event_id = f"{to_micros(now):x}{secrets.token_hex(4)}"
    return AlertEvent(
        id=event_id,
        alert_id=alert.id,
        kind=kind,
        per=alert.per,
        keys=keys,
        title=title,
        body=body,
        path=path,
        created_at=now,
        deliveries=deliveries,
    )


def tell_of_an_end(edit: Edit, alert: Alert, resolves: list[str], why: str) -> None:
    """For what stops firing although no check has seen it end."""
    path = f"/alerts?{query_string({'workspace': edit.workspace})}"
    event = new_event(edit.now, alert, "ended", [], f"Ended: {alert.name}", why, path)
    put_event(edit, event.model_copy(update={"resolves": resolves}))


def put_event(edit: Edit, event: AlertEvent) -> AlertEvent:
    edit.put(EVENT, event.id, event, event.alert_id, to_micros(event.created_at))
    edit.put(
        UNSENT,
        event.id,
        event.alert_id if any(each.status == "pending" for each in event.deliveries) else None,
    )
    return event


def drop_events(events: Iterable[AlertEvent], edit: Edit) -> None:
    for event in events:
        edit.delete(EVENT, event.id, event.alert_id)
        edit.delete(UNSENT, event.id)


def purge_history(entities: Entities, removal: Removal) -> None:
    oldest = datetime.now(UTC) - _KEPT
    old = (each for each in entities.in_every_workspace(EVENT) if each[2].created_at < oldest)
    for workspace, events in map_reduce(old, itemgetter(0), itemgetter(2)).items():
        entities.edit(workspace, partial(drop_events, events))
    for kind in (ALERT, STATE, EVENT):
        entities.purge(kind, removal)
