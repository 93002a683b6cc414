"""Takes the ids of deleted users and sessions out of alerts, of what is firing and of the history."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from functools import partial
from typing import Any
from urllib.parse import parse_qs, urlsplit

from spanfold.alerts.history import ALERT, EVENT, STATE, drop_events, put_alert, put_event, tell_of_an_end
from spanfold.alerts.messages import without_keys
from spanfold.alerts.shapes import Alert, AlertEvent, StoredState
from spanfold.model.groupings import METADATA
from spanfold.storage.entities.editing import Edit, Entities
from spanfold.storage.runs.values import ValueStore

# Any value of these may be a person's own.
_PERSONAL = ("user_id", "session_id", "trace_id", "tag", METADATA)
_DELETED = "[deleted]"
_WHY = "The runs that it was firing for were deleted."

Values = Mapping[str, Collection[str]]
"""By the name of a field."""


class Forgetting:
    def __init__(self, entities: Entities, values: ValueStore) -> None:
        self._entities = entities
        self._values = values

    def forget(self, workspace: str, deleted: Values) -> None:
        """Call after their runs are gone. A personal value that no run has any more goes too."""
        alerts = {each.id: each for each in self._entities.all(ALERT, workspace).values()}
        # This keeps a check that is under way from adding keys after they have been looked through.
        self._entities.edit(workspace, partial(_clear_states, {}))
        events = self._entities.all(EVENT, workspace).values()
        named: dict[str, set[str]] = defaultdict(set)
        for (_, alert_id), state in self._entities.all(STATE, workspace).items():
            named[_field_of(alerts.get(alert_id))].update(state.firing)
        for event in events:
            named[event.per or _field_of(alerts.get(event.alert_id))].update(event.keys)
        gone = {
            field: keys - self._values.in_use(workspace, field, keys)
            for field, keys in named.items()
            if field.startswith(_PERSONAL)
        }

        def forget(edit: Edit) -> None:
            for alert_id in {*alerts, *(event.alert_id for event in events)}:
                alert = edit.get(ALERT, alert_id)
                for event in edit.all(EVENT, alert_id):
                    keys = gone.get(event.per or _field_of(alert), set())
                    # An event of 0.3.0 does not say what its keys are, and its alert may have changed since.
                    _clear_event(edit, event, keys if event.per else keys.union(*deleted.values()), deleted)
                if alert:
                    _clear_filters(edit, alert, deleted)
            _clear_states(gone, edit)

        self._entities.edit(workspace, forget)


def _field_of(alert: Alert | None) -> str:
    return (alert and alert.per) or ""


def _clear_states(gone: Values, edit: Edit) -> None:
    for each in edit.all(ALERT):
        alert, state = edit.get(ALERT, each.id) or each, edit.get(STATE, each.id) or StoredState()
        new = state.without(gone.get(_field_of(alert), ()) if alert.enabled else state.firing)
        if new.firing != state.firing:
            tell_of_an_end(edit, alert, state.incidents_over_in(new), _WHY)
        edit.put(STATE, alert.id, new.model_copy(update={"cleared_at": edit.now}))


def _clear_event(edit: Edit, event: AlertEvent, gone: set[str], deleted: Values) -> None:
    link = parse_qs(urlsplit(event.path).query)
    if _without(link, deleted) != link:
        left = None
    elif gone.isdisjoint(event.keys):
        return
    else:
        left = without_keys(event, gone)
    if not left and event.is_an_unsent_end:
        blank = {"keys": [], "title": event.title.partition(" (")[0], "body": _WHY, "path": "/alerts"}
        left = event.model_copy(update=blank)
    if left:
        put_event(edit, left)
    else:
        drop_events([event], edit)


def _clear_filters(edit: Edit, alert: Alert, deleted: Values) -> None:
    """An alert that watched nobody else is switched off, since it could only ever report silence."""
    if (filters := _without(alert.filters, deleted)) != alert.filters:
        is_left_empty = any(
            {*filters.get(field, ())} == {_DELETED} or f"{field}={_DELETED}" in filters.get("where", ())
            for field in deleted
        )
        changes = {"filters": filters, "enabled": alert.enabled and not is_left_empty}
        put_alert(edit, alert.model_copy(update=changes))


def _without(filters: dict[str, Any], deleted: Values) -> dict[str, Any]:
    """The list's filters, with a placeholder for each deleted id."""

    def cleared(name: str, value: str) -> str:
        if name != "where":
            return _DELETED if value in deleted[name] else value
        field, _, wanted = value.partition("=")
        return f"{field}={_DELETED}" if wanted in deleted.get(field.removesuffix("!"), ()) else value

    names = filters.keys() & {*deleted, "where"}
    return filters | {name: [cleared(name, value) for value in filters[name]] for name in names}
