"""The store for all that is not a run."""

from dataclasses import dataclass

import pytest

from spanfold.errors import ConflictError
from spanfold.model.query import Paging
from spanfold.storage.entities.cache import Cache
from spanfold.storage.entities.editing import Entities
from spanfold.storage.entities.table import Entity


@dataclass
class Note:
    text: str


NOTE = Entity("note", Note)


def put_notes(entities, workspace, keys, parent=""):
    def put(edit):
        for position, key in enumerate(keys):
            edit.put(NOTE, key, Note(key), parent, position)

    entities.edit(workspace, put)


def test_entities_are_read_by_key_paged_and_deleted(database):
    entities, keys = Entities(database), [f"{number} '\\ \0 {'😀' * 200}" for number in range(400)]
    put_notes(entities, "w", keys, "book")
    put_notes(entities, "other", keys[:1], "book")
    entities.edit("w", lambda edit: edit.delete(NOTE, keys[398], "book"))
    assert len(entities.get_many(NOTE, "w", [("book", key) for key in keys])) == 399
    assert entities.page(NOTE, "w", "book", Paging(limit=2)) == ([Note(keys[399]), Note(keys[397])], 399)
    assert [entities.get(NOTE, "other", key, "book") for key in keys[:2]] == [Note(keys[0]), None]
    assert entities.get(NOTE, "w", "x" * 200_000) is None


def test_an_edit_that_fails_stores_nothing(database):
    def fail(edit):
        edit.put(NOTE, "a", Note("a"))
        raise ConflictError("no")

    with pytest.raises(ConflictError):
        Entities(database).edit("w", fail)
    assert Entities(database).all(NOTE, "w") == {}


def test_the_later_edit_wins_after_the_clock_has_gone_back(database, monkeypatch):
    Entities(database).edit("w", lambda edit: edit.put(NOTE, "a", Note("first")))
    monkeypatch.setattr(database, "now_us", lambda: 10**15)
    Entities(database).edit("w", lambda edit: edit.put(NOTE, "a", Note("second")))
    assert Entities(database).get(NOTE, "w", "a") == Note("second")


def test_a_cache_loads_again_only_after_its_kind_has_changed_in_its_workspace(database):
    entities, loads = Entities(database), []
    cache = Cache(entities, [NOTE], lambda workspace: loads.append(workspace), 10)
    for changed in ("other", "w", "other"):
        cache.get("w")
        put_notes(entities, changed, ["a"])
    cache.get("w")
    assert loads == ["w", "w"]
