"""The job that checks each alert, and notes what has begun or ended."""

import time
from datetime import UTC, datetime

from spanfold.alerts.history import ALERT, STATE, put_event
from spanfold.alerts.messages import events_for
from spanfold.alerts.shapes import Alert, StoredState
from spanfold.alerts.watching import Watching
from spanfold.config.intervals import INTERVALS
from spanfold.errors import InvalidError, TooLargeError
from spanfold.ingest.refolder import Refolder
from spanfold.storage.entities.cache import cached_everywhere
from spanfold.storage.entities.editing import Edit, Entities


class Checking:
    def __init__(self, entities: Entities, watching: Watching, refolder: Refolder) -> None:
        self._entities, self._alerts = entities, cached_everywhere(entities, ALERT)
        self._watching = watching
        self._refolder = refolder
        self._checked: dict[str, tuple[Alert, float]] = {}

    def check_what_is_due(self) -> None:
        for workspace, _, alert in self._alerts():
            checked, next_at = self._checked.get(alert.id, (None, 0))
            if alert.enabled and (checked != alert or next_at <= time.monotonic()):
                # A list that is behind would look like silence.
                self._refolder.catch_up()
                began = time.monotonic()
                self._check(workspace, alert)
                # One that takes seconds is checked that much less often.
                rest = INTERVALS.alert * max(time.monotonic() - began, 1)
                self._checked[alert.id] = alert, time.monotonic() + rest

    def _check(self, workspace: str, alert: Alert) -> None:
        state = self._entities.get(STATE, workspace, alert.id) or StoredState()
        try:
            seen, problem = self._watching.look(workspace, alert, state.firing, datetime.now(UTC))
        except (InvalidError, TooLargeError) as error:
            seen, problem = {}, f"it could not be checked: {error}"
        changed = [
            (key, each) for key, each in sorted(seen.items()) if each.is_firing != (key in state.firing)
        ]
        begun = {key: each for key, each in changed if each.is_firing}
        ended = {key: each for key, each in changed if not each.is_firing}

        def note(edit: Edit) -> None:
            # Another server that thinks the duty its own may have told of it already.
            if edit.get(ALERT, alert.id) != alert or (edit.get(STATE, alert.id) or StoredState()) != state:
                return
            new = state.without(())
            for event in events_for(edit, alert, "ended", ended):
                before, new = new, new.without({*event.keys})
                put_event(edit, event.model_copy(update={"resolves": before.incidents_over_in(new)}))
            for event in events_for(edit, alert, "fired", begun):
                new.firing |= {key: begun[key].subject for key in event.keys}
                new.incidents |= dict.fromkeys(event.keys, event.id)
                put_event(edit, event)
            edit.put(STATE, alert.id, new.model_copy(update={"problem": problem}))

        if changed or problem != state.problem:
            self._entities.edit(workspace, note)
