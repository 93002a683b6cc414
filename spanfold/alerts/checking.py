"""The job that checks each alert, and notes what has begun or ended."""

import time
from datetime import UTC, datetime
from typing import NamedTuple

from spanfold.alerts.history import ALERT, STATE, put_event
from spanfold.alerts.messages import events_for
from spanfold.alerts.shapes import Alert, StoredState
from spanfold.alerts.watching import Watching, window_of
from spanfold.config.intervals import INTERVALS
from spanfold.errors import InvalidError, TooLargeError
from spanfold.ingest.refolder import Refolder
from spanfold.model.record import to_micros
from spanfold.storage.entities.cache import cached_everywhere
from spanfold.storage.entities.editing import Edit, Entities
from spanfold.storage.runs.activity import ActivityStore, Window

# These filters depend on the manifests, so their result can change while no run does.
_COMPAT_FILTERS = {"compat_status", "target_manifest_id"}


class _LastCheck(NamedTuple):
    alert: Alert
    inputs: object
    """A fingerprint of all else that the result depended on, or None if the check must be repeated."""
    next_at: float


class Checking:
    def __init__(
        self, entities: Entities, watching: Watching, activity: ActivityStore, refolder: Refolder
    ) -> None:
        self._entities, self._alerts = entities, cached_everywhere(entities, ALERT)
        self._watching = watching
        self._activity = activity
        self._refolder = refolder
        self._last: dict[str, _LastCheck] = {}

    def check_what_is_due(self) -> None:
        """Measures an alert only if its result can have changed, which one query tells for all of them."""
        now = datetime.now(UTC)
        due = [
            (Window(workspace, *map(to_micros, window_of(alert, now))), alert)
            for workspace, _, alert in self._alerts()
            if alert.enabled and self._is_due(alert)
        ]
        fingerprints = self._activity.fingerprints({window for window, _ in due})
        for window, alert in due:
            inputs = alert, fingerprints[window], self._entities.revision(window.workspace, STATE)
            last, seconds, is_lasting = self._last.get(alert.id), 0.0, True
            if not last or last.inputs != inputs:
                # A list that is behind would look like silence.
                self._refolder.catch_up()
                began = time.monotonic()
                is_lasting = self._check(window.workspace, alert) and not _COMPAT_FILTERS & {*alert.filters}
                seconds = time.monotonic() - began
            # An alert whose check takes seconds is checked that much less often.
            next_at = time.monotonic() + INTERVALS.alert * max(seconds, 1)
            self._last[alert.id] = _LastCheck(alert, inputs if is_lasting else None, next_at)

    def _is_due(self, alert: Alert) -> bool:
        last = self._last.get(alert.id)
        return not last or last.alert != alert or last.next_at <= time.monotonic()

    def _check(self, workspace: str, alert: Alert) -> bool:
        """Returns whether the alert could be measured."""
        state = self._entities.get(STATE, workspace, alert.id) or StoredState()
        is_measured = True
        try:
            seen, problem = self._watching.look(workspace, alert, state.firing, datetime.now(UTC))
        except (InvalidError, TooLargeError) as error:
            seen, problem, is_measured = {}, f"it could not be checked: {error}", False
        changed = [
            (key, each) for key, each in sorted(seen.items()) if each.is_firing != (key in state.firing)
        ]
        begun = {key: each for key, each in changed if each.is_firing}
        ended = {key: each for key, each in changed if not each.is_firing}

        def note(edit: Edit) -> None:
            # Two servers may both hold the duty for a moment, and the other may have stored this change.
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
        return is_measured
