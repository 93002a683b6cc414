"""The `dataset_rows` table. No read gives a row whose run was deleted."""

from collections.abc import Callable, Iterable, Iterator
from operator import attrgetter
from typing import NamedTuple
from uuid import UUID

from more_itertools import chunked, constrained_batches

from spanfold.storage.engine.database import Database
from spanfold.storage.engine.removal import Removal

_COLUMNS = {
    "workspace": "LowCardinality(String)",
    "dataset_id": "LowCardinality(String)",
    "version_id": "UUID",
    "trace_id": "UUID",
    "change": "Int8",
    "started_us": "Int64",
    "own_id": "FixedString(16)",
    "user_id": "String",
    "session_id": "String",
    "agent_name": "String",
    "body": "String",
}
_IS_DELETED = "(workspace, own_id) IN (SELECT workspace, trace_id FROM deletions)"
_OF_DATASET = f"workspace = {{workspace:String}} AND dataset_id = {{dataset:String}} AND NOT {_IS_DELETED}"
_BYTES_AT_ONCE, _ROWS_AT_ONCE = 16 * 2**20, 500
_DIGESTS_AT_ONCE = 4000


class StoredRow(NamedTuple):
    trace_id: UUID
    change: int
    started_us: int
    own_id: bytes
    user_id: str
    session_id: str
    agent_name: str
    body: bytes


class RowPlace(NamedTuple):
    version_id: UUID
    trace_id: UUID
    change: int
    started_us: int
    size: int


class DatasetStore:
    def __init__(self, database: Database) -> None:
        self._database = database

    def insert(self, workspace: str, dataset_id: str, version_id: UUID, rows: Iterable[StoredRow]) -> int:
        """Returns how many they were."""
        count = 0
        for batch in constrained_batches(
            rows, _BYTES_AT_ONCE, get_len=lambda row: len(row.body), strict=False
        ):
            with self._database.writing() as client:
                whole = [(workspace, dataset_id, version_id, *row) for row in batch]
                client.insert(
                    "dataset_rows", whole, list(_COLUMNS), column_type_names=list(_COLUMNS.values())
                )
            count += len(batch)
        return count

    def changes(self, workspace: str, dataset_id: str) -> dict[UUID, int]:
        """By version, how many rows it has added."""
        # A row that is being rewritten is there twice.
        rows = f"SELECT DISTINCT version_id, trace_id, change FROM dataset_rows WHERE {_OF_DATASET}"
        query = f"SELECT version_id, sum(change) FROM ({rows}) GROUP BY version_id"
        with self._database.reading() as client:
            return {
                row[0]: row[1]
                for row in client.query(query, {"workspace": workspace, "dataset": dataset_id}).result_rows
            }

    def places(
        self, workspace: str, dataset_id: str, version_ids: list[UUID], trace_id: UUID | None = None
    ) -> list[RowPlace]:
        """Of the rows that these versions wrote, or only of that run's."""
        query = (
            f"SELECT version_id, trace_id, change, started_us, length(body) FROM dataset_rows WHERE "
            f"{_OF_DATASET} "
            f"AND version_id IN {{versions:Array(UUID)}}{' AND trace_id = {run:UUID}' if trace_id else ''}"
        )
        values = {"workspace": workspace, "dataset": dataset_id, "run": trace_id}
        with self._database.reading() as client:
            return [
                RowPlace(*row)
                for some in chunked(version_ids, _ROWS_AT_ONCE)
                for row in client.query(query, values | {"versions": some}).result_rows
            ]

    def rows(self, workspace: str, dataset_id: str, places: Iterable[RowPlace]) -> Iterator[StoredRow]:
        """In the given order."""
        query = (
            f"SELECT version_id, {', '.join(StoredRow._fields)} FROM dataset_rows WHERE {_OF_DATASET} "
            "AND (version_id, trace_id) IN {places:Array(Tuple(UUID, UUID))}"
        )
        for batch in constrained_batches(
            places, _BYTES_AT_ONCE, _ROWS_AT_ONCE, attrgetter("size"), strict=False
        ):
            values = {
                "workspace": workspace,
                "dataset": dataset_id,
                "places": [tuple(map(str, each[:2])) for each in batch],
            }
            with self._database.reading() as client:
                rows = client.query(
                    query, values, column_formats={"own_id": "bytes", "body": "bytes"}
                ).result_rows
            found = {(row[0], row[1]): StoredRow(*row[1:]) for row in rows}
            yield from (found[each[:2]] for each in batch if each[:2] in found)

    def remove_bodies(self, removal: Removal, workspace: str, dataset_id: str, bodies: Iterable[int]) -> None:
        """Takes their XXH3 digests. Call once the rows that replace them are stored."""
        for some in chunked(bodies, _DIGESTS_AT_ONCE):
            values = {"workspace": workspace, "dataset": dataset_id, "bodies": some}
            removal.remove(
                "dataset_rows", f"{_OF_DATASET} AND xxh3(body) IN {{bodies:Array(UInt64)}}", values
            )

    def note_as_deleted(self, workspace: str, column: str, values: list[str], at_us: int) -> int:
        """For the rows whose run has expired, and so is not found among the runs.

        Returns how many runs that was.
        """
        chosen = (
            f"workspace = {{workspace:String}} AND toString({column}) IN {{values:Array(String)}} AND NOT "
            f"{_IS_DELETED}"
        )
        given = {"workspace": workspace, "values": values, "at": at_us}
        with self._database.apart() as client:
            if count := client.query(
                f"SELECT uniqExact(own_id) FROM dataset_rows WHERE {chosen}", given
            ).result_rows[0][0]:
                at = "fromUnixTimestamp64Micro({at:Int64})"
                client.command(
                    "INSERT INTO deletions (workspace, trace_id, at) SELECT DISTINCT "
                    f"workspace, own_id, {at} FROM dataset_rows "
                    f"WHERE {chosen}",
                    given,
                )
        return int(count)

    def purge(self, removal: Removal, existing: Callable[[], set[tuple[str, str]]]) -> None:
        """`existing` gives the workspace and the id of every dataset."""
        removal.remove("dataset_rows", _IS_DELETED, {})
        with self._database.apart() as client:
            stored = set(client.query("SELECT DISTINCT workspace, dataset_id FROM dataset_rows").result_rows)
        # Asked for second, since a dataset is made before its rows.
        for workspace, dataset_id in stored - existing():
            condition = "workspace = {workspace:String} AND dataset_id = {dataset:String}"
            removal.remove("dataset_rows", condition, {"workspace": workspace, "dataset": dataset_id})
