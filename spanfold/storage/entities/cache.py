"""Keeps what was read from entities until one of them changes."""

from collections.abc import Callable, Sequence
from threading import Lock
from typing import Any, Generic, TypeVar

from cachetools import LRUCache

from spanfold.storage.entities.editing import Entities
from spanfold.storage.entities.table import Entity

_Value = TypeVar("_Value")


class Cache(Generic[_Value]):
    def __init__(
        self, entities: Entities, kinds: Sequence[Entity[Any]], load: Callable[..., _Value], size: int
    ) -> None:
        """`load` takes a workspace and any further keys, and reads only those kinds."""
        self._entities = entities
        self._kinds = kinds
        self._load = load
        self._held: LRUCache[tuple[str, ...], tuple[int, _Value]] = LRUCache(size)
        self._lock = Lock()

    def get(self, workspace: str, *keys: str) -> _Value:
        # Asked before loading, so that an edit in between leaves the value marked as outdated.
        revision = self._entities.revision(workspace, *self._kinds)
        with self._lock:
            held = self._held.get((workspace, *keys))
        if held and held[0] == revision:
            return held[1]
        value = self._load(workspace, *keys)
        with self._lock:
            self._held[workspace, *keys] = revision, value
        return value


class Everywhere(Generic[_Value]):
    """All the entities of one kind, for a job that looks at them often.

    It reads nothing while none changes.
    """

    def __init__(self, entities: Entities, kind: Entity[_Value]) -> None:
        self._entities = entities
        self._kind = kind
        self._held: tuple[int, list[tuple[str, str, _Value]]] = -1, []

    def get(self) -> list[tuple[str, str, _Value]]:
        """Each with its workspace and its key."""
        if (revisions := self._entities.sum_of_revisions(self._kind)) != self._held[0]:
            self._held = revisions, self._entities.in_every_workspace(self._kind)
        return self._held[1]
