"""A workspace's alerts: making and changing them, testing them, and their history."""

import secrets
from collections.abc import Collection, Mapping
from datetime import UTC, datetime
from operator import attrgetter
from typing import Any

from spanfold.alerts.history import (
    ALERT,
    EVENT,
    STATE,
    drop_events,
    new_event,
    purge_history,
    put_alert,
    put_event,
    tell_of_an_end,
)
from spanfold.alerts.sending import Sending
from spanfold.alerts.shapes import Alert, AlertEvent, AlertReport, AlertState, Delivery, NewAlert
from spanfold.catalog.named import one_named
from spanfold.errors import ConflictError, InvalidError, TooLargeError
from spanfold.model.filters import RunFilters, list_link
from spanfold.model.query import Paging
from spanfold.runs.reading import Runs
from spanfold.storage.engine.removal import Removal
from spanfold.storage.entities.editing import Edit, Entities

_MAX_ALERTS = 100


class Alerts:
    def __init__(self, entities: Entities, runs: Runs, sending: Sending) -> None:
        self._entities = entities
        self._runs = runs
        self._sending = sending

    @property
    def destinations(self) -> list[str]:
        return self._sending.names

    def all(self, workspace: str) -> list[AlertReport]:
        """Oldest first."""
        states = self._entities.all(STATE, workspace)
        alerts = self._entities.all(ALERT, workspace).items()
        shown = {place: each.model_dump(include={*AlertState.model_fields}) for place, each in states.items()}
        return [AlertReport(**dict(alert), **shown.get(place, {})) for place, alert in alerts]

    def get(self, workspace: str, id_or_name: str) -> AlertReport:
        return one_named(self.all(workspace), id_or_name, "alert")

    def add(self, workspace: str, new: NewAlert) -> AlertReport:
        self._check(workspace, new)

        def add(edit: Edit) -> Alert:
            if len(edit.all(ALERT)) >= _MAX_ALERTS:
                raise TooLargeError(f"a workspace can have at most {_MAX_ALERTS} alerts")
            return _put(edit, Alert(**dict(new), id=secrets.token_hex(4), created_at=edit.now))

        return AlertReport(**dict(self._entities.edit(workspace, add)))

    def change(self, workspace: str, id_or_name: str, changes: Mapping[str, Any]) -> AlertReport:
        """Raises ValidationError if the result is no alert."""
        old = self.get(workspace, id_or_name)
        new = Alert.model_validate(old.model_dump(include=set(Alert.model_fields)) | dict(changes))
        self._check(workspace, new, old.destinations)

        def change(edit: Edit) -> None:
            _put(edit, new)
            # What was firing is of another kind now, and could never be seen to end.
            kind = attrgetter("measure", "of", "per", "enabled")
            if kind(new) != kind(old):
                _end(edit, old, "The alert was changed." if new.enabled else "The alert was switched off.")
                edit.delete(STATE, new.id)
            elif dropped := [name for name in old.destinations if name not in new.destinations]:
                told = old.model_copy(update={"destinations": dropped})
                _end(edit, told, "The alert no longer tells this destination.")

        self._entities.edit(workspace, change)
        return self.get(workspace, new.id)

    def remove(self, workspace: str, id_or_name: str) -> AlertReport:
        """With its history."""
        alert = self.get(workspace, id_or_name)

        def remove(edit: Edit) -> None:
            edit.delete(ALERT, alert.id)
            # An end that is still to be sent stays until it has been.
            drop_events((each for each in edit.all(EVENT, alert.id) if not each.is_an_unsent_end), edit)
            if alert.destinations:
                _end(edit, alert, "The alert was removed.")
            edit.delete(STATE, alert.id)

        self._entities.edit(workspace, remove)
        return alert

    def history(self, workspace: str, id_or_name: str | None, paging: Paging) -> tuple[list[AlertEvent], int]:
        """Newest first, of one alert or of all."""
        return self._entities.page(
            EVENT, workspace, self.get(workspace, id_or_name).id if id_or_name else None, paging
        )

    def test(self, workspace: str, id_or_name: str) -> AlertEvent:
        """Sends a message now, once, and says what came of it."""
        alert, now = self.get(workspace, id_or_name), datetime.now(UTC)
        if not alert.destinations:
            raise ConflictError("this alert has no destination")
        event = new_event(
            now,
            alert,
            "test",
            [],
            f"Test: {alert.name}",
            "Nothing has fired.",
            list_link(alert.filters | {"workspace": workspace}),
        )
        errors = {each.destination: self._sending.send(each.destination, event) for each in event.deliveries}
        event.deliveries = [
            Delivery(destination=name, status="failed" if error else "sent", attempts=1, error=error)
            for name, error in errors.items()
        ]
        return self._entities.edit(workspace, lambda edit: put_event(edit, event))

    def purge(self, removal: Removal) -> None:
        purge_history(self._entities, removal)

    def _check(self, workspace: str, new: NewAlert, kept: Collection[str] = ()) -> None:
        self._runs.select(workspace, RunFilters.given(**new.filters))
        if not set(new.destinations) <= {*self.destinations, *kept}:
            choice = (
                f"choose from {', '.join(self.destinations)}" if self.destinations else "there is none yet"
            )
            raise InvalidError(
                f"a destination is a name that the operator gave with --alert-to: {choice}",
                "body",
                "destinations",
            )


def _put(edit: Edit, alert: Alert) -> Alert:
    if any(each.name == alert.name and each.id != alert.id for each in edit.all(ALERT)):
        raise ConflictError(f"there is an alert named {alert.name} already")
    put_alert(edit, alert)
    return alert


def _end(edit: Edit, alert: Alert, why: str) -> None:
    if (state := edit.get(STATE, alert.id)) and state.firing:
        tell_of_an_end(edit, alert, sorted({*state.incidents.values()}), why)
