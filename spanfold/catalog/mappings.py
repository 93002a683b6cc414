"""Each workspace's mappings, and how far a change of them has come through its stored records."""

from dataclasses import dataclass, replace
from datetime import datetime
from uuid import uuid4

from spanfold.errors import InvalidError, NotFoundError, TooLargeError
from spanfold.mapping.rules.files import read_rule_file
from spanfold.mapping.rules.mappings import Mappings, mappings_from
from spanfold.model.schema import documented
from spanfold.storage.entities.cache import Cache, cached_everywhere
from spanfold.storage.entities.editing import Edit, Entities
from spanfold.storage.entities.table import Entity

_MAX_MAPPINGS, _MAX_CHARS, _CACHED_WORKSPACES = 50, 200_000, 1024


@documented
@dataclass(frozen=True)
class StoredMapping:
    name: str
    text: str
    """It is TOML, as it was given."""
    rule_count: int
    updated_at: datetime


@documented
@dataclass(frozen=True)
class Applying:
    """A change of mappings that has not reached every stored record yet."""

    change_id: str
    done: int = 0
    total: int | None = None
    """How many records there are. It is null until the work has begun."""
    after: str | None = None


_MAPPING = Entity("mapping", StoredMapping, is_cached=True)
_APPLYING = Entity("mappings being applied", Applying)


def name_of(text: str, given: str | None) -> str:
    """Also checks the text. The name is the one that is given, else the text's own, else its service's."""
    file = read_rule_file(text)
    service = file.match.service.alternatives[0] if file.match.service else None
    if not (name := given or file.name or service):
        raise InvalidError(
            'a mapping needs a name: add a first line such as name = "helpdesk"', "body", "text"
        )
    return name


class StoredMappings:
    def __init__(self, entities: Entities) -> None:
        self._entities = entities
        self._cache = Cache(entities, [_MAPPING], self._load, _CACHED_WORKSPACES)
        self._applying = cached_everywhere(entities, _APPLYING)
        self._revisions: dict[str, tuple[int, Mappings]] = {}
        self._overtaken: set[str] = set()

    def of(self, workspace: str) -> Mappings:
        revision, mappings = self._entities.revision(workspace, _MAPPING), self._cache.get(workspace)
        self._revisions[workspace] = revision, mappings
        return mappings

    def note_use(self, workspace: str, used: Mappings) -> None:
        if self._revisions[workspace] != (self._entities.revision(workspace, _MAPPING), used):
            self._overtaken.add(workspace)

    def all(self, workspace: str) -> list[StoredMapping]:
        """They apply in this order, which is that of their names."""
        return [mapping for _, mapping in sorted(self._entities.all(_MAPPING, workspace).items())]

    def with_one(self, workspace: str, name: str, text: str) -> Mappings:
        """Gives the mappings as they would be after `set`."""
        texts = {each.name: each.text for each in self.all(workspace)} | {name: text}
        return mappings_from(tuple(texts[name] for name in sorted(texts)))

    def set(self, workspace: str, text: str, name: str | None = None) -> StoredMapping:
        name, rule_count = name_of(text, name), len(read_rule_file(text).rules)

        def put(edit: Edit) -> StoredMapping:
            others = [each.text for each in edit.all(_MAPPING) if each.name != name]
            if len(others) >= _MAX_MAPPINGS or sum(map(len, [*others, text])) > _MAX_CHARS:
                raise TooLargeError(
                    f"a workspace has at most {_MAX_MAPPINGS} mappings, of {_MAX_CHARS:,} characters together"
                )
            edit.put(_MAPPING, name, mapping := StoredMapping(name, text, rule_count, edit.now))
            _begin_again(edit)
            return mapping

        return self._entities.edit(workspace, put)

    def remove(self, workspace: str, name: str) -> StoredMapping:
        def delete(edit: Edit) -> StoredMapping:
            if not (mapping := edit.get(_MAPPING, name)):
                raise NotFoundError("no mapping has that name")
            edit.delete(_MAPPING, name)
            _begin_again(edit)
            return mapping

        return self._entities.edit(workspace, delete)

    def applying(self, workspace: str) -> Applying | None:
        return self._entities.get(_APPLYING, workspace, "")

    def being_applied(self) -> list[tuple[str, Applying]]:
        """Every server calls this every second or so."""
        self._apply_to_the_overtaken()
        waiting = [(workspace, applying) for workspace, _, applying in self._applying()]
        if any(applying.total is None for _, applying in waiting):
            # Another server may still be reading new records by the earlier mappings.
            self._entities.wait_for_the_others()
        return waiting

    def _apply_to_the_overtaken(self) -> None:
        """A record that was read by earlier mappings may lie behind the work's position."""
        for workspace in [*self._overtaken]:
            self._overtaken.discard(workspace)
            try:
                self._entities.edit(workspace, _begin_again)
            except Exception:
                self._overtaken.add(workspace)
                raise

    def note_step(
        self, workspace: str, began: Applying, done: int, total: int | None, after: str | None
    ) -> None:
        def advance(edit: Edit) -> None:
            if (now := edit.get(_APPLYING)) and now.change_id == began.change_id:
                further = replace(began, done=began.done + done, total=began.total or total or 0, after=after)
                edit.put(_APPLYING, "", further if after else None)

        self._entities.edit(workspace, advance)

    def _load(self, workspace: str) -> Mappings:
        return mappings_from(tuple(mapping.text for mapping in self.all(workspace)))


def _begin_again(edit: Edit) -> None:
    edit.put(_APPLYING, "", Applying(uuid4().hex))
