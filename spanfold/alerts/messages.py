"""The words of the events that tell what has begun or ended."""

from collections.abc import Container, Iterator
from typing import Literal

from spanfold.alerts.history import new_event
from spanfold.alerts.shapes import Alert, AlertEvent
from spanfold.alerts.watching import Reading
from spanfold.model.filters import list_link, query_string
from spanfold.storage.entities.editing import Edit

# More than this many at once come as one message.
_MOST_MESSAGES = 10


def events_for(
    edit: Edit, alert: Alert, kind: Literal["fired", "ended"], changed: dict[str, Reading]
) -> Iterator[AlertEvent]:
    title = f"{'Firing' if kind == 'fired' else 'Ended'}: {alert.name}"
    in_workspace = "&" + query_string({"workspace": edit.workspace})
    subjects = {key: " ".join(each.subject.split())[:200] for key, each in changed.items()}
    if len(changed) > _MOST_MESSAGES:
        lines = [f"{subjects[key]}: {each.words}" for key, each in changed.items()][:_MOST_MESSAGES]
        words, path = _of_many(title, len(changed), lines), list_link(alert.filters) + in_workspace
        yield new_event(edit.now, alert, kind, list(changed), *words, path)
        return
    for key, each in changed.items():
        own_title = f"{title} ({subjects[key]})" if subjects[key] else title
        yield new_event(edit.now, alert, kind, [key], own_title, each.words, each.path + in_workspace)


def without_keys(event: AlertEvent, gone: Container[str]) -> AlertEvent | None:
    """What is left of an event for its other keys. None if it has no other."""
    if not (keys := [key for key in event.keys if key not in gone]):
        return None
    # The first keys have a line each, in order. The line that counts the rest has no colon.
    lines = zip(event.keys, (line for line in event.body.split("\n") if ": " in line), strict=False)
    kept = [line for key, line in lines if key not in gone]
    title, body = _of_many(event.title.rpartition(" (")[0], len(keys), kept)
    return event.model_copy(update={"keys": keys, "title": title, "body": body})


def _of_many(title: str, count: int, lines: list[str]) -> tuple[str, str]:
    rest = [f"And {count - len(lines):,} more."] if count > len(lines) else []
    return f"{title} ({count:,} at once)", "\n".join([*lines, *rest])
