"""The one way to keep entities in memory: a value is loaded again once a kind that it came from has changed.

Use it only for what every request or every round of a job needs. Other reads go to the table.
"""

from collections.abc import Callable, Sequence
from functools import partial
from threading import Lock
from typing import Any, Generic, TypeVar

from cachetools import LRUCache

from spanfold.storage.entities.editing import ANY_WORKSPACE, Entities
from spanfold.storage.entities.table import Entity

_Value = TypeVar("_Value")


class Cache(Generic[_Value]):
    def __init__(
        self, entities: Entities, kinds: Sequence[Entity[Any]], load: Callable[..., _Value], size: int
    ) -> None:
        """`load` takes a workspace and any further keys, and must read only those kinds."""
        self._entities = entities
        self._kinds = kinds
        self._load = load
        self._held: LRUCache[tuple[str, ...], tuple[int, _Value]] = LRUCache(size)
        self._lock = Lock()

    def get(self, workspace: str, *keys: str) -> _Value:
        # The revision is read first, so that an edit during the load leaves the value marked as outdated.
        revision = self._entities.revision(workspace, *self._kinds)
        with self._lock:
            held = self._held.get((workspace, *keys))
        if held and held[0] == revision:
            return held[1]
        value = self._load(workspace, *keys)
        with self._lock:
            self._held[workspace, *keys] = revision, value
        return value


def cached_everywhere(
    entities: Entities, kind: Entity[_Value]
) -> Callable[[], list[tuple[str, str, _Value]]]:
    """Returns a cached `in_every_workspace`, for a job that needs all the entities of a kind each round."""
    return partial(Cache(entities, [kind], lambda _: entities.in_every_workspace(kind), 1).get, ANY_WORKSPACE)
