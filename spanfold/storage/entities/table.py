"""Reading and writing the rows of the `entities` table."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any, Generic, NamedTuple, TypeVar

from more_itertools import constrained_batches
from pydantic import ConfigDict, TypeAdapter

from spanfold.model.query import Paging
from spanfold.storage.engine.database import PARAMETER_CHARS, Database
from spanfold.storage.engine.removal import Removal

_Value = TypeVar("_Value")
# Entities that belong to the server, such as keys, are stored under this name, which no workspace can have.
NO_WORKSPACE = ""
_COLUMNS = {
    "kind": "LowCardinality(String)",
    "workspace": "LowCardinality(String)",
    "parent": "String",
    "key": "String",
    "position": "Int64",
    "revision": "UInt64",
    "is_deleted": "UInt8",
    "body": "String",
}
_OF_KIND = "kind = {kind:String} AND workspace = {workspace:String}"

Place = tuple[str, str]
"""An entity's parent and its key."""


class Entity(Generic[_Value]):
    """One kind of entity. It is stored as JSON, so a field may be added with a default, but never renamed."""

    def __init__(self, name: str, shape: type[_Value], is_cached: bool = False) -> None:
        self.name = name
        self.is_cached = is_cached
        """Whether requests read this kind from a `Cache`. An edit then waits until every server sees it."""
        # The adapter is for a list, because Pydantic takes no settings for a dataclass or a model by itself.
        self._adapter: TypeAdapter[list[_Value]] = TypeAdapter(
            list[shape],  # type: ignore[valid-type]
            config=ConfigDict(defer_build=True, ser_json_inf_nan="null"),
        )

    def encode(self, value: _Value) -> bytes:
        return self._adapter.dump_json([value])[1:-1]

    def decode(self, body: str) -> _Value:
        return self._adapter.validate_json(f"[{body}]")[0]


class Row(NamedTuple):
    kind: str
    workspace: str
    parent: str
    key: str
    position: int
    revision: int
    is_deleted: int
    body: bytes


class EntityTable:
    def __init__(self, database: Database) -> None:
        self._database = database

    def get(self, kind: Entity[_Value], workspace: str, key: str = "", parent: str = "") -> _Value | None:
        return self.get_many(kind, workspace, [(parent, key)]).get((parent, key))

    def get_many(
        self, kind: Entity[_Value], workspace: str, places: Collection[Place]
    ) -> dict[Place, _Value]:
        """Returns the entities at these places, and leaves out the places that have none."""
        chosen = "(parent, key) IN {places:Array(Tuple(String, String))}"
        return {
            place: value
            for group in _in_groups(places)
            for place, value in self._read(kind, f"{_OF_KIND} AND {chosen}", workspace, places=group).items()
        }

    def all(
        self, kind: Entity[_Value], workspace: str, parents: Collection[str] | None = None
    ) -> dict[Place, _Value]:
        """Returns the entities of these parents, or of any. Each parent's are in order of position."""
        if parents is None:
            return self._read(kind, f"{_OF_KIND} ORDER BY position, parent, key", workspace)
        chosen = f"{_OF_KIND} AND parent IN {{parents:Array(String)}} ORDER BY position, key"
        return {
            place: value
            for group in _in_groups([(parent,) for parent in parents])
            for place, value in self._read(
                kind, chosen, workspace, parents=[parent for (parent,) in group]
            ).items()
        }

    def page(
        self, kind: Entity[_Value], workspace: str, parent: str | None, paging: Paging
    ) -> tuple[list[_Value], int]:
        """Returns a page of entities, highest position first, and how many there are in all."""
        chosen = _OF_KIND if parent is None else f"{_OF_KIND} AND parent = {{parent:String}}"
        values = {"kind": kind.name, "workspace": workspace, "parent": parent or ""}
        with self._database.reading() as client:
            total = client.query(f"SELECT count() FROM entities FINAL WHERE {chosen}", values).result_rows[0][
                0
            ]
            places = client.query(
                f"SELECT parent, key FROM entities FINAL WHERE {chosen} ORDER BY position DESC, parent, key "
                f"LIMIT {int(paging.limit)} OFFSET {min(paging.offset, total)}",
                values,
            ).result_rows
        found = self.get_many(kind, workspace, wanted := [(row[0], row[1]) for row in places])
        return [found[place] for place in wanted if place in found], total

    def in_every_workspace(self, kind: Entity[_Value]) -> list[tuple[str, str, _Value]]:
        """Returns the workspace, the key and the value of each entity."""
        with self._database.looking_up() as client:
            query = "SELECT workspace, key, body FROM entities FINAL WHERE kind = {kind:String}"
            rows = client.query(query, {"kind": kind.name}).result_rows
        return [(workspace, key, kind.decode(body)) for workspace, key, body in rows]

    def insert(self, rows: Sequence[Row]) -> None:
        """Stores all the rows or none. Of the rows in one place, the highest revision is read."""
        with self._database.writing() as client:
            client.insert(
                "entities",
                rows,
                list(_COLUMNS),
                column_type_names=list(_COLUMNS.values()),
                # One block makes one part, and a part appears whole.
                settings={"min_insert_block_size_rows": 0, "min_insert_block_size_bytes": 10**12},
            )

    def purge(self, kind: Entity[Any], removal: Removal) -> None:
        """Takes the earlier revisions of each entity off the disk, without waiting for a merge."""
        with self._database.looking_up() as client:
            outdated = client.query(
                "SELECT workspace, parent, key, "
                "toString(arrayJoin(arrayPopBack(arraySort(groupArray(revision))))) "
                "FROM entities WHERE kind = {kind:String} GROUP BY workspace, parent, key",
                {"kind": kind.name},
            ).result_rows
        chosen = (
            "(workspace, parent, key, toString(revision)) "
            "IN {rows:Array(Tuple(String, String, String, String))}"
        )
        for group in _in_groups([tuple(row) for row in outdated]):
            removal.remove(
                "entities", f"kind = {{kind:String}} AND {chosen}", {"kind": kind.name, "rows": group}
            )

    def _read(self, kind: Entity[_Value], chosen: str, workspace: str, **values: Any) -> dict[Place, _Value]:
        query = f"SELECT parent, key, body FROM entities FINAL WHERE {chosen}"
        with self._database.looking_up() as client:
            rows = client.query(query, values | {"kind": kind.name, "workspace": workspace}).result_rows
        return {(parent, key): kind.decode(body) for parent, key, body in rows}


def _in_groups(items: Collection[tuple[str, ...]]) -> Iterator[list[tuple[str, ...]]]:
    def size(item: tuple[str, ...]) -> int:
        return sum(len(text) + 4 for text in item)

    # A longer key would not fit into a query parameter, and no entity has one.
    fitting = (item for item in items if size(item) <= PARAMETER_CHARS)
    return map(list, constrained_batches(fitting, PARAMETER_CHARS, get_len=size))
