"""Each workspace's definitions of its scores."""

from datetime import datetime

from spanfold.errors import NotFoundError, TooLargeError
from spanfold.model.scales import NamedScale, Scale
from spanfold.storage.entities.cache import Cache
from spanfold.storage.entities.editing import Edit, Entities
from spanfold.storage.entities.table import Entity

# By the score's name.
_SCALE = Entity("score definition", NamedScale, is_cached=True)
# By the name of a score whose definition has changed, when that was. It goes once the list has followed.
CHANGED_SCALE = Entity("changed score definition", datetime)
_MAX_SCALES, _CACHED_WORKSPACES = 1000, 1024


class Scales:
    def __init__(self, entities: Entities) -> None:
        self._entities = entities
        self._cache = Cache(entities, [_SCALE], self._load, _CACHED_WORKSPACES)

    def of(self, workspace: str) -> dict[str, NamedScale]:
        return self._cache.get(workspace)

    def define(self, workspace: str, name: str, scale: Scale) -> NamedScale:
        if len(self.of(workspace).keys() | {name}) > _MAX_SCALES:
            raise TooLargeError(f"a workspace can define at most {_MAX_SCALES:,} scores")
        self._put(workspace, name, named := NamedScale(**dict(scale), name=name))
        return named

    def remove(self, workspace: str, name: str) -> NamedScale:
        if not (scale := self.of(workspace).get(name)):
            raise NotFoundError("no score of that name is defined")
        self._put(workspace, name, None)
        return scale

    def _put(self, workspace: str, name: str, scale: NamedScale | None) -> None:
        def put(edit: Edit) -> None:
            edit.put(_SCALE, name, scale)
            edit.put(CHANGED_SCALE, name, edit.now)

        self._entities.edit(workspace, put)

    def _load(self, workspace: str) -> dict[str, NamedScale]:
        return {name: scale for (_, name), scale in self._entities.all(_SCALE, workspace).items()}
