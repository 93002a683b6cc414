"""Changing entities: one edit at a time in each workspace, stored whole or not at all."""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, nullcontext
from datetime import datetime
from threading import Lock
from typing import Any, TypeVar

from spanfold.model.record import from_micros, to_micros
from spanfold.storage.engine.database import Database
from spanfold.storage.entities.leases import Leases
from spanfold.storage.entities.table import Entity, EntityTable, Place, Row

_Value = TypeVar("_Value")
# By the name of each kind, the workspace's last revision that changed it.
_CHANGED = Entity("changed", int)


class Edit:
    """The changes of one edit. Reading through it shows them before they are stored."""

    def __init__(self, workspace: str, now: datetime, table: EntityTable | None) -> None:
        """With no table, it begins with an empty workspace."""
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
        """As they were before this edit, in the order of their positions."""
        return list(self._table.all(kind, self.workspace, [parent]).values()) if self._table else []

    def read_ahead(self, kind: Entity[Any], places: Collection[Place]) -> None:
        """Reads in one query what `get` will be asked for."""
        missing = {place for place in places if (kind, place) not in self._seen}
        found = self._table.get_many(kind, self.workspace, missing) if self._table else {}
        self._seen |= {(kind, place): found.get(place) for place in missing}

    def put(
        self, kind: Entity[_Value], key: str, value: _Value | None, parent: str = "", position: int = 0
    ) -> None:
        """None deletes it."""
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
    def __init__(self, database: Database) -> None:
        super().__init__(database)
        self._locks: dict[str, Lock] = {}
        self._leases = Leases(database, self) if database.is_shared else None
        self._revisions: dict[tuple[str, str], int] = {}

    def edit(self, workspace: str, decide: Callable[[Edit], _Value]) -> _Value:
        """Stores what `decide` puts, and returns its result. Nothing that it read changes meanwhile.

        On a shared store `decide` may be called twice, so it must change nothing but the edit.
        """
        with self._locks.setdefault(workspace, Lock()):
            result = decide(edit := self._begin(workspace))
            if not edit.changed_kinds:
                return result
            with self._leases.hold(workspace) if self._leases else nullcontext(lambda: None) as confirm:
                if self._leases:
                    # The first pass only showed that a lease is needed: most syncs change nothing.
                    result = decide(edit := self._begin(workspace))
                self._commit(edit, confirm)
        if any(kind.is_cached for kind in edit.changed_kinds):
            self._database.wait_for_the_others()
        return result

    @contextmanager
    def turn(self, name: str) -> Iterator[None]:
        """Lets one thread of all the servers at a time change something that is no entity."""
        with self._locks.setdefault(name, Lock()), self._leases.hold(name) if self._leases else nullcontext():
            yield

    def revision(self, workspace: str, *kinds: Entity[Any]) -> int:
        """Rises whenever an entity of those kinds changes. Does no I/O."""
        return max(self._revisions.get((workspace, kind.name), 0) for kind in kinds)

    def sum_of_revisions(self, kind: Entity[Any]) -> int:
        """The same for all workspaces together."""
        return sum(revision for (_, name), revision in self._revisions.copy().items() if name == kind.name)

    def follow_the_others(self) -> None:
        """Call several times in `INTERVALS.fresh`, so that `revision` shows other servers' edits."""
        for workspace, kind, revision in self.in_every_workspace(_CHANGED):
            if revision > self._revisions.get((workspace, kind), 0):
                self._revisions[workspace, kind] = revision

    def _begin(self, workspace: str) -> Edit:
        return Edit(workspace, from_micros(self._database.now_us()), self)

    def _commit(self, edit: Edit, confirm: Callable[[], None]) -> None:
        if not (kinds := edit.changed_kinds):
            return
        # The stored revisions keep the order if the clock goes back, and the clock does if those are lost.
        revision = max(
            to_micros(edit.now), *(each + 1 for each in self.all(_CHANGED, edit.workspace).values()), 0
        )
        for kind in kinds:
            edit.put(_CHANGED, kind.name, revision)
        rows = edit.rows(revision)
        confirm()
        try:
            self.insert(rows)
        finally:
            # An insert that failed may have been stored all the same.
            self._revisions |= {(edit.workspace, kind.name): revision for kind in kinds}
