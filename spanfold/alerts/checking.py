"""The job that checks each alert, and notes what has begun or ended."""

import time
from datetime import UTC, datetime

from spanfold.alerts.alerts import ALERT, STATE
from spanfold.alerts.history import new_event, put_event
from spanfold.alerts.shapes import Alert, AlertState
from spanfold.alerts.watching import Sighting, Watching
from spanfold.config.intervals import INTERVALS
from spanfold.errors import InvalidError, TooLargeError
from spanfold.ingest.refolder import Refolder
from spanfold.model.filters import list_link, query_string
from spanfold.storage.entities.cache import Everywhere
from spanfold.storage.entities.editing import Edit, Entities

# More than this many at once come as one message.
_MOST_MESSAGES = 10


class Checking:
    def __init__(self, entities: Entities, watching: Watching, refolder: Refolder) -> None:
        self._entities, self._alerts = entities, Everywhere(entities, ALERT)
        self._watching = watching
        self._refolder = refolder
        self._checked: dict[str, tuple[Alert, float]] = {}

    def check_what_is_due(self) -> None:
        for workspace, _, alert in self._alerts.get():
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
        state, problem = self._entities.get(STATE, workspace, alert.id) or AlertState(), None
        try:
            seen = self._watching.look(workspace, alert, state.firing, datetime.now(UTC))
        except (InvalidError, TooLargeError) as error:
            seen, problem = {}, str(error)
        changed = {key: each for key, each in sorted(seen.items()) if each.is_firing != (key in state.firing)}

        def note(edit: Edit) -> None:
            # Another server that thinks the duty its own may have told of it already.
            if edit.get(ALERT, alert.id) != alert or (edit.get(STATE, alert.id) or AlertState()) != state:
                return
            firing = {key: subject for key, subject in state.firing.items() if key not in changed}
            firing |= {key: each.subject for key, each in changed.items() if each.is_firing}
            edit.put(STATE, alert.id, AlertState(firing=firing, problem=problem))
            for is_firing in (False, True):
                _tell(
                    edit,
                    alert,
                    is_firing,
                    {key: each for key, each in changed.items() if each.is_firing == is_firing},
                )

        if changed or problem != state.problem:
            self._entities.edit(workspace, note)


def _tell(edit: Edit, alert: Alert, is_firing: bool, changed: dict[str, Sighting]) -> None:
    title = f"{'Firing' if is_firing else 'Ended'}: {alert.name}"

    def put(keys: list[str], subject: str, words: str, path: str) -> None:
        whole_title = f"{title} ({' '.join(subject.split())[:200]})" if subject else title
        path += "&" + query_string({"workspace": edit.workspace})
        put_event(
            edit,
            new_event(edit.now, alert, "fired" if is_firing else "ended", keys, whole_title, words, path),
        )

    if len(changed) <= _MOST_MESSAGES:
        for key, each in changed.items():
            put([key], each.subject, each.words, each.path)
        return
    lines = [
        f"{' '.join(each.subject.split())[:200]}: {each.words}"
        for each in list(changed.values())[:_MOST_MESSAGES]
    ]
    put(
        list(changed),
        f"{len(changed):,} at once",
        "\n".join([*lines, f"And {len(changed) - len(lines):,} more."]),
        list_link(alert.filters),
    )
