"""Changing entities: one edit at a time in each workspace, stored whole or not at all."""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from datetime import datetime
from threading import Lock
from typing import Any, TypeVar

from spanfold.model.record import from_micros, to_micros
from spanfold.storage.engine.database import Database
from spanfold.storage.entities.table import Entity, EntityTable, Place, Row

_Value = TypeVar("_Value")
# This entity is keyed by the name of a kind, and holds the workspace's last revision that changed that kind.
CHANGED = Entity("changed", int)
# `Entities.revision` takes this name for all workspaces together. No workspace can have it.
ANY_WORKSPACE = "*"


class Edit:
    """The changes of one edit. Reading through it shows them before they are stored."""

    def __init__(self, workspace: str, now: datetime, table: EntityTable | None) -> None:
        """With no table, the edit begins with an empty workspace."""
        self.workspace = workspace
        self.now = now
        self._table = table
        self._seen: dict[tuple[Entity[Any], Place], Any] = {}
        self._positions: dict[tuple[Entity[Any], Place], int] = {}

    @property
    def changed_kinds(self) -> set[Entity[Any]]:
        return {kind for kind, _ in self._positions}

    def get(self, kind: Entity[_Value], key: str = "", parent: str = "") -> _Value | None:
        self.read_ahead(kind, [(parent, key)])
        value: _Value | None = self._seen[kind, (parent, key)]
        return value

    def all(self, kind: Entity[_Value], parent: str = "") -> list[_Value]:
        """Returns the parent's entities as they were before this edit, in order of position."""
        return list(self._table.all(kind, self.workspace, [parent]).values()) if self._table else []

    def read_ahead(self, kind: Entity[Any], places: Collection[Place]) -> None:
        """Reads in one query what `get` will be asked for."""
        missing = {place for place in places if (kind, place) not in self._seen}
        found = self._table.get_many(kind, self.workspace, missing) if self._table else {}
        self._seen |= {(kind, place): found.get(place) for place in missing}

    def put(
        self, kind: Entity[_Value], key: str, value: _Value | None, parent: str = "", position: int = 0
    ) -> None:
        """A value of None deletes the entity."""
        self._seen[kind, (parent, key)] = value
        self._positions[kind, (parent, key)] = position

    def delete(self, kind: Entity[Any], key: str, parent: str = "") -> None:
        self.put(kind, key, None, parent)

    def rows(self, revision: int) -> list[Row]:
        rows = []
        for (kind, place), position in self._positions.items():
            value = self._seen[kind, place]
            body = b"" if value is None else kind.encode(value)
            rows.append(Row(kind.name, self.workspace, *place, position, revision, value is None, body))
        return rows


class Entities(EntityTable):
    """The entities of a store that only this process writes to. `SharedEntities` is for the other kind."""

    def __init__(self, database: Database) -> None:
        super().__init__(database)
        self._locks: dict[str, Lock] = {}
        self._revisions: dict[tuple[str, str], int] = {}
        self._revisions_lock = Lock()

    def edit(self, workspace: str, decide: Callable[[Edit], _Value]) -> _Value:
        """Stores what `decide` puts, and returns its result. Nothing that it read changes meanwhile.

        On a shared store `decide` may be called twice, so it must change nothing but the edit.
        """
        with self._lock_of(workspace):
            result = decide(edit := self._begin(workspace))
            self._commit(edit, lambda: None)
        return result

    @contextmanager
    def turn(self, name: str) -> Iterator[None]:
        """Lets one thread of all the servers at a time change something that is not an entity."""
        with self._lock_of(name):
            yield

    def revision(self, workspace: str, *kinds: Entity[Any]) -> int:
        """Returns a number that rises whenever an entity of those kinds changes. It does no I/O."""
        return sum(self._revisions.get((workspace, kind.name), 0) for kind in kinds)

    def follow_the_others(self) -> None:
        """Makes `revision` show other servers' edits. This store has no other server."""

    def wait_for_the_others(self) -> None:
        """Returns once every server's `revision` shows the edits so far. This store has no other server."""

    def _lock_of(self, name: str) -> Lock:
        return self._locks.setdefault(name, Lock())

    def _begin(self, workspace: str) -> Edit:
        return Edit(workspace, from_micros(self._database.now_us()), self)

    def _commit(self, edit: Edit, confirm: Callable[[], None]) -> None:
        """`confirm` is called just before the insert, and may raise to prevent it."""
        if not (kinds := edit.changed_kinds):
            return
        # Stored revisions keep edits in order if the clock goes back, and the clock does if they are lost.
        revision = max(
            to_micros(edit.now), *(each + 1 for each in self.all(CHANGED, edit.workspace).values()), 0
        )
        for kind in kinds:
            edit.put(CHANGED, kind.name, revision)
        rows = edit.rows(revision)
        confirm()
        try:
            self.insert(rows)
        finally:
            # An insert that failed may have been stored all the same.
            for kind in kinds:
                self._note_revision(edit.workspace, kind.name, revision)

    def _note_revision(self, workspace: str, kind: str, revision: int) -> None:
        with self._revisions_lock:
            if revision > self._revisions.get((workspace, kind), 0):
                self._revisions[workspace, kind] = revision
                self._revisions[ANY_WORKSPACE, kind] = self._revisions.get((ANY_WORKSPACE, kind), 0) + 1
