"""Sends alerts' events through Apprise, until each destination has taken them."""

import logging
import re
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from functools import partial
from operator import itemgetter
from pathlib import Path
from urllib.parse import parse_qs

from spanfold.alerts.history import ALERT, EVENT, UNSENT, drop_events, put_event
from spanfold.alerts.shapes import AlertEvent, Delivery
from spanfold.config.intervals import INTERVALS
from spanfold.storage.entities.cache import cached_everywhere
from spanfold.storage.entities.editing import Edit, Entities

logger = logging.getLogger(__name__)
# With waits that double up to an hour, these attempts last about a day.
_ATTEMPTS, _LONGEST_WAIT_SECONDS = 32, 3600
# An agent's name or a user's id must not ring a whole channel.
_MENTION = re.compile(r"(?<=@)(?=everyone|here|channel|all\b)|(?<=<)(?=[@!#])")
# Apprise's services have these names for the key that ties an alert's end to its incident.
_INCIDENT_PARAMETERS = ("dedup", "alias", "entity_id")


class Sending:
    def __init__(self, entities: Entities, recipients: dict[str, str], public_url: str, folder: Path) -> None:
        """`folder` is for Apprise, which can close an alert at Opsgenie only if it has kept its id."""
        self._folder = folder
        self._entities, self._unsent = entities, cached_everywhere(entities, UNSENT)
        self._recipients = recipients
        self._public_url = public_url

    @property
    def names(self) -> list[str]:
        return list(self._recipients)

    def send_what_is_due(self) -> None:
        """Runs as a job. Each destination gets its messages in order, and a slow one holds up no other."""
        queues: dict[str, list[tuple[str, AlertEvent]]] = defaultdict(list)
        for workspace, event_id, alert_id in sorted(self._unsent(), key=itemgetter(1)):
            if event := self._entities.get(EVENT, workspace, event_id, alert_id):
                for each in event.deliveries:
                    queues[each.destination] += [(workspace, event)] if each.status == "pending" else []
        if queues:
            with ThreadPoolExecutor(len(queues)) as pool:
                list(pool.map(self._send_in_order, queues, queues.values()))

    def send(self, destination: str, event: AlertEvent) -> str | None:
        """Returns why the message was not delivered, or None if it was.

        Apprise's own words go to the log alone, since they may quote the address.
        """
        if not (url := self._recipients.get(destination)):
            return "the operator has set up no destination of this name"
        from apprise import Apprise, AppriseAsset, NotifyFormat, NotifyType, PersistentStoreMode

        title, body = (_MENTION.sub("\u200b", text) for text in (event.title, event.body))
        kind = {"fired": NotifyType.FAILURE, "ended": NotifyType.SUCCESS, "test": NotifyType.INFO}[event.kind]
        asset = AppriseAsset(storage_path=str(self._folder), storage_mode=PersistentStoreMode.FLUSH)
        body += f"\n{self._public_url}{event.path}"
        if all(
            Apprise(each, asset).notify(body, title, kind, NotifyFormat.TEXT) for each in _urls(url, event)
        ):
            return None
        logger.warning("could not send an alert to %s", destination)
        return "the destination did not take it, and the server's log says why"

    def _send_in_order(self, destination: str, queue: list[tuple[str, AlertEvent]]) -> None:
        held: set[str] = set()
        for workspace, event in queue:
            (old,) = (each for each in event.deliveries if each.destination == destination)
            if event.alert_id in held or (old.next_attempt_at and old.next_attempt_at > datetime.now(UTC)):
                held.add(event.alert_id)
                continue
            new = _after_an_attempt(old, self.send(destination, event))
            self._entities.edit(workspace, partial(_note, event, new))
            if new.status == "pending":
                return


def _urls(url: str, event: AlertEvent) -> list[str]:
    """A service that keeps incidents is told which one the event opens, or each one that it resolves."""
    from apprise import Apprise

    takes = getattr(Apprise.instantiate(url), "template_args", {})
    key = next((name for name in _INCIDENT_PARAMETERS if name in takes), None)
    if not key or "map" not in takes.get("action", {}).get("values", ()):
        return [url]
    own = parse_qs(url.partition("?")[2])
    url += ("&" if "?" in url else "?") + ("" if "action" in own else "action=map&")
    incidents = event.resolves if event.kind == "ended" else [event.id]
    return [url[:-1] if key in own else f"{url}{key}=spanfold-{each}" for each in incidents]


def _after_an_attempt(old: Delivery, error: str | None) -> Delivery:
    new = Delivery(
        destination=old.destination,
        status="failed" if error else "sent",
        attempts=old.attempts + 1,
        error=error,
    )
    if error and new.attempts < _ATTEMPTS:
        wait = min(INTERVALS.first_retry * 2**old.attempts, _LONGEST_WAIT_SECONDS)
        new.status, new.next_attempt_at = "pending", datetime.now(UTC) + timedelta(seconds=wait)
    return new


def _note(event: AlertEvent, delivery: Delivery, edit: Edit) -> None:
    if stored := edit.get(EVENT, event.id, event.alert_id):
        stored.deliveries = [
            delivery if each.destination == delivery.destination else each for each in stored.deliveries
        ]
        if stored.is_an_unsent_end or edit.get(ALERT, stored.alert_id) is not None:
            put_event(edit, stored)
        else:
            drop_events([stored], edit)
