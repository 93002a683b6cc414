"""Entities on a store that several servers share. One server at a time may edit a workspace.

ClickHouse has no lock to take. So a server writes a lease and then reads all the leases. Of two servers that
do so at once, at least one sees the other's lease, and steps back.
"""

import random
import secrets
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from itertools import count
from typing import TypeVar

from spanfold.config.intervals import INTERVALS
from spanfold.errors import UnavailableError
from spanfold.storage.engine.database import Database
from spanfold.storage.entities.editing import CHANGED, Edit, Entities
from spanfold.storage.entities.table import Entity, EntityTable, Row

_Value = TypeVar("_Value")
# A lease is keyed by its server, and holds the time at which it ends.
_LEASE = Entity("lease", int)
# After this long, the lease of a server that has died is ignored.
_LEASE_US = 20 * 10**6
_PATIENCE_SECONDS = 25


class SharedEntities(Entities):
    def __init__(self, database: Database) -> None:
        super().__init__(database)
        self._leases = _Leases(database, self)

    def edit(self, workspace: str, decide: Callable[[Edit], _Value]) -> _Value:
        with self._lock_of(workspace):
            # Most syncs change nothing, so a first pass finds out whether a lease is needed.
            result = decide(edit := self._begin(workspace))
            if not edit.changed_kinds:
                return result
            with self._leases.hold(workspace) as confirm:
                result = decide(edit := self._begin(workspace))
                self._commit(edit, confirm)
        if any(kind.is_cached for kind in edit.changed_kinds):
            self.wait_for_the_others()
        return result

    @contextmanager
    def turn(self, name: str) -> Iterator[None]:
        with self._lock_of(name), self._leases.hold(name):
            yield

    def follow_the_others(self) -> None:
        """Every server must call this several times in `INTERVALS.fresh`."""
        for workspace, kind, revision in self.in_every_workspace(CHANGED):
            self._note_revision(workspace, kind, revision)

    def wait_for_the_others(self) -> None:
        time.sleep(INTERVALS.fresh)


class _Leases:
    def __init__(self, database: Database, table: EntityTable) -> None:
        self._database = database
        self._table = table
        self._server = secrets.token_hex(8)
        self._revisions = count(1)

    @contextmanager
    def hold(self, workspace: str) -> Iterator[Callable[[], None]]:
        """Yields a check to make just before writing, since a paused process may have lost its lease."""
        try:
            yield partial(self._confirm, self._take(workspace))
        finally:
            with suppress(UnavailableError):
                self._write(workspace, None)

    def _take(self, workspace: str) -> int:
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while time.monotonic() < deadline:
            if not self._is_taken(workspace):
                self._write(workspace, ends_us := self._database.now_us() + _LEASE_US)
                if not self._is_taken(workspace):
                    return ends_us
                self._write(workspace, None)
            time.sleep(random.uniform(0.01, 0.15))
        raise UnavailableError("another server is editing this workspace; try again")

    def _is_taken(self, workspace: str) -> bool:
        leases, now = self._table.all(_LEASE, workspace), self._database.now_us()
        # A lease that ends too far ahead is from before the clock went back.
        return any(
            server != self._server and 0 < ends - now < 2 * _LEASE_US for (_, server), ends in leases.items()
        )

    def _confirm(self, ends_us: int) -> None:
        if self._database.now_us() > ends_us - _LEASE_US // 2:
            raise UnavailableError("the edit took too long; try again")

    def _write(self, workspace: str, ends_us: int | None) -> None:
        body = b"" if ends_us is None else _LEASE.encode(ends_us)
        self._table.insert(
            [Row(_LEASE.name, workspace, "", self._server, 0, next(self._revisions), not body, body)]
        )
