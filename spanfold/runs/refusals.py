"""Remembers who had a request refused, since many exporters tell nobody."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from threading import Lock

from pydantic.alias_generators import to_snake

from spanfold.access.keys import Access, Keyring
from spanfold.errors import BadDataError, InvalidError, RefusalError, UnavailableError
from spanfold.model.record import from_micros
from spanfold.model.schema import documented
from spanfold.storage.engine.database import Database
from spanfold.storage.entities.table import NO_WORKSPACE
from spanfold.storage.refusals import RefusalStore, Refused

# Anyone can send a request, so a day has at most so many senders in a workspace. The rest share a row.
_MAX_SENDERS, _MAX_CHARS = 200, 200
_DAY_US = 86_400 * 10**6


@documented
@dataclass(slots=True)
class RefusedRequests:
    reason: str
    """Such as `unauthenticated`, `forbidden`, `too_large` or `bad_data`."""
    message: str
    count: int
    last_sent_at: datetime
    protocol: str
    key_id: str | None
    """It is null if the key is missing or unknown."""
    key_name: str | None
    address: str
    """Where the connection came from."""
    user_agent: str


class RefusalLog:
    def __init__(self, database: Database, keyring: Keyring) -> None:
        self._store, self._now_us, self._keyring = RefusalStore(database), database.now_us, keyring
        self._unsaved: dict[Refused, tuple[int, int]] = {}
        self._day = 0
        self._seen_today: dict[str, set[Refused]] = {}
        self._lock, self._saving = Lock(), Lock()

    def note(self, error: Exception, protocol: str, headers: Mapping[str, str], address: str) -> None:
        """Does no I/O."""
        key, asked = self._keyring.key_in(headers), headers.get("x-workspace-id", "")
        workspace = (asked if asked in key.workspaces else key.workspaces[0]) if key else NO_WORKSPACE
        sender = (address, headers.get("user-agent", ""), protocol, *_explained(error))
        refused = Refused(workspace, key.id if key else "", *map(_storable, sender))
        now_us = self._now_us()
        with self._lock:
            if self._day != (today := now_us // _DAY_US):
                self._day, self._seen_today = today, {}
            seen = self._seen_today.setdefault(workspace, set())
            if len(seen) < _MAX_SENDERS:
                seen.add(refused)
            elif refused not in seen:
                refused = refused._replace(address="", user_agent="", message="there were too many to list")
            self._add(refused, now_us, 1)

    def save(self) -> None:
        """Call every few seconds."""
        with self._saving:
            with self._lock:
                saving, self._unsaved = self._unsaved, {}
            try:
                self._store.add(saving)
            except UnavailableError:
                with self._lock:
                    for refused, (at_us, count) in saving.items():
                        self._add(refused, at_us, count)
                raise

    def seen_by(self, caller: Access) -> list[RefusedRequests]:
        """A request with no known key belongs to no workspace, so only the operator sees it."""
        with suppress(UnavailableError):
            self.save()
        workspaces = [caller.workspace, *[NO_WORKSPACE] * caller.is_operator]
        return [
            RefusedRequests(
                reason=each.reason,
                message=each.message,
                count=count,
                last_sent_at=from_micros(last_us),
                protocol=each.protocol,
                key_id=each.key_id or None,
                key_name=self._keyring.name_of(each.key_id),
                address=each.address,
                user_agent=each.user_agent,
            )
            for each, last_us, count in self._store.of_the_last_week(workspaces)
        ]

    def _add(self, refused: Refused, at_us: int, count: int) -> None:
        last_us, earlier = self._unsaved.get(refused, (0, 0))
        self._unsaved[refused] = max(at_us, last_us), earlier + count


def _explained(error: Exception) -> tuple[str, str]:
    if not isinstance(error, RefusalError):
        return "unavailable", "the server failed"
    reason = to_snake(type(error).__name__.removesuffix("Error"))
    # These errors may quote the body, which no deletion would reach here.
    may_quote = isinstance(error, BadDataError | InvalidError)
    return reason, "the body could not be read: the reply to the sender says why" if may_quote else str(error)


def _storable(text: str) -> str:
    return text[:_MAX_CHARS].encode(errors="replace").decode()
