"""Making datasets and their versions, and reading them."""

import secrets
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import asdict, replace
from functools import partial
from operator import attrgetter
from threading import Lock
from typing import Any
from uuid import UUID, uuid4

import msgspec
from more_itertools import chunked

from spanfold.catalog.named import one_named
from spanfold.errors import ConflictError, NotFoundError, TooLargeError
from spanfold.evaluation.datasets.rows import rows_of
from spanfold.evaluation.datasets.shapes import (
    MAX_DATASET_ROWS,
    Dataset,
    DatasetDetail,
    DatasetRow,
    DatasetVersion,
    NewDataset,
)
from spanfold.ingest.refolder import Refolder
from spanfold.mapping.content.json_values import to_text
from spanfold.model.filters import RunFilters
from spanfold.model.query import Paging
from spanfold.model.record import TraceKey, to_micros
from spanfold.runs.reading import Runs, parse_key
from spanfold.storage.datasets import DatasetStore, RowPlace, StoredRow
from spanfold.storage.engine.database import Database
from spanfold.storage.engine.removal import Removal
from spanfold.storage.entities.editing import Edit, Entities
from spanfold.storage.entities.table import Entity

# By its id.
_DATASET = Entity("dataset", Dataset)
# By the dataset's id and its own.
_VERSION = Entity("dataset version", DatasetVersion)
_REVIEWED = NewDataset(
    name="Reviewed",
    description="The runs that an annotation adds to the dataset.",
    filters={"annotation": "add_to_dataset"},
)
_RUNS_AT_ONCE = 100
_TOO_MANY = f"that is over the limit of {MAX_DATASET_ROWS:,} rows in a dataset: narrow the filters"
_decode_row = msgspec.json.Decoder(DatasetRow).decode
_Current = dict[UUID, RowPlace]


class Datasets:
    def __init__(self, database: Database, entities: Entities, runs: Runs, refolder: Refolder) -> None:
        self._store = DatasetStore(database)
        self._entities = entities
        self._runs = runs
        self._refolder = refolder
        self._locks: dict[str, Lock] = {}

    def page(self, workspace: str, paging: Paging) -> tuple[list[DatasetDetail], int]:
        """Newest first, and how many there are."""
        datasets, total = self._entities.page(_DATASET, workspace, None, paging)
        return [self._detail(workspace, each) for each in datasets], total

    def all(self, workspace: str) -> list[Dataset]:
        return list(self._entities.all(_DATASET, workspace).values())

    def get(self, workspace: str, id_or_name: str) -> DatasetDetail:
        return self._detail(workspace, self._find(workspace, id_or_name))

    def create(self, workspace: str, new: NewDataset) -> DatasetDetail:
        """With filters or runs, it has its first version."""
        keys = self._keys_of(workspace, new.trace_ids) + (
            self._matching(workspace, new.filters) if new.filters is not None else []
        )
        dataset = self._entities.edit(workspace, partial(_create, new, False))
        if keys or new.filters is not None:
            self._add_version(workspace, dataset.id, True, lambda _: self._made(dataset.id, keys, {}))
        return self.get(workspace, dataset.id)

    def remove(self, workspace: str, id_or_name: str) -> None:
        dataset = self._find(workspace, id_or_name)

        def remove(edit: Edit) -> None:
            edit.delete(_DATASET, dataset.id)
            for version in edit.all(_VERSION, dataset.id):
                edit.delete(_VERSION, version.id, dataset.id)

        self._entities.edit(workspace, remove)

    def build(self, workspace: str, id_or_name: str, more_filters: dict[str, Any]) -> DatasetDetail:
        """A new version, of the runs that match now. A dataset without filters keeps to its own rows."""
        dataset = self._find(workspace, id_or_name)
        matching = (
            self._matching(workspace, dataset.filters | more_filters) if dataset.filters is not None else None
        )

        def rows(current: _Current) -> Iterator[StoredRow]:
            keys = [TraceKey(workspace, each.bytes) for each in current] if matching is None else matching
            if matching is None and more_filters:
                keys = self._matching(workspace, more_filters, among=set(keys) or None)
            left = dict(current) if matching is None and not more_filters else {}
            for row in self._made(dataset.id, keys, {}):
                left.pop(row.trace_id, None)
                yield row
            # What is left is of runs that have expired.
            yield from (
                row._replace(change=1) for row in self._store.rows(workspace, dataset.id, left.values())
            )

        self._add_version(workspace, dataset.id, True, rows)
        return self.get(workspace, dataset.id)

    def change_rows(
        self, workspace: str, id_or_name: str, add: list[str], remove: list[str]
    ) -> DatasetDetail:
        """A new version with these runs' rows added, brought up to date, or taken out.

        None if nothing changes.
        """
        dataset_id, keys = self._find(workspace, id_or_name).id, self._keys_of(workspace, add)
        unwanted = {UUID(bytes=key.trace_id) for each in remove if (key := parse_key(workspace, each))}

        def rows(current: _Current) -> Iterator[StoredRow]:
            wanted = [key for key in keys if UUID(bytes=key.trace_id) not in unwanted]
            if (
                len(current.keys() - unwanted | {UUID(bytes=key.trace_id) for key in wanted})
                > MAX_DATASET_ROWS
            ):
                raise TooLargeError(_TOO_MANY)
            for row in self._made(dataset_id, wanted, current):
                old = self._store.rows(
                    workspace, dataset_id, [current[row.trace_id]] if not row.change else []
                )
                if not any(each.body == row.body for each in old):
                    yield row
            gone = self._store.rows(
                workspace, dataset_id, [current[each] for each in unwanted & current.keys()]
            )
            yield from (row._replace(change=-1, body=b"") for row in gone)

        self._add_version(workspace, dataset_id, False, rows)
        return self.get(workspace, dataset_id)

    def follow_annotations(self, workspace: str, trace_id: str) -> None:
        """Keeps the run's row in the dataset Reviewed while one of its annotations asks for that."""
        is_wanted = "add_to_dataset" in self._runs.find(workspace, trace_id).row.review_marks
        dataset = self._entities.edit(workspace, partial(_create, _REVIEWED, True))
        self.change_rows(workspace, dataset.id, *(([trace_id], []) if is_wanted else ([], [trace_id])))

    def rows(
        self, workspace: str, id_or_name: str, version: str, offset: int = 0, limit: int = MAX_DATASET_ROWS
    ) -> tuple[Iterator[DatasetRow], int]:
        """By their runs' start, and how many the version has.

        It is named by its id, as `v2`, or as `latest`.
        """
        dataset_id = self._find(workspace, id_or_name).id
        places = sorted(
            self._places(workspace, dataset_id, version).values(), key=attrgetter("started_us", "trace_id")
        )
        rows = self._store.rows(workspace, dataset_id, places[offset : offset + limit])
        return (_decode_row(row.body) for row in rows), len(places)

    def some_rows(self, workspace: str, dataset_id: str, row_ids: Collection[str]) -> Iterator[DatasetRow]:
        """As the latest version has them. One that it lacks is left out."""
        keys = (parse_key(workspace, each.removeprefix(f"{dataset_id}.")) for each in row_ids)
        wanted = [UUID(bytes=key.trace_id) for key in keys if key]
        places = (
            self._places(workspace, dataset_id, "latest", wanted[0] if len(wanted) == 1 else None)
            if wanted
            else {}
        )
        rows = self._store.rows(workspace, dataset_id, [places[each] for each in wanted if each in places])
        return (row for stored in rows if (row := _decode_row(stored.body)).id in row_ids)

    def purge(self, removal: Removal) -> None:
        self._store.purge(removal, lambda: {each[:2] for each in self._entities.in_every_workspace(_DATASET)})

    def _find(self, workspace: str, id_or_name: str) -> Dataset:
        return self._entities.get(_DATASET, workspace, id_or_name) or one_named(
            self.all(workspace), id_or_name, "dataset"
        )

    def _versions(self, workspace: str, dataset_id: str) -> list[DatasetVersion]:
        return list(self._entities.all(_VERSION, workspace, [dataset_id]).values())

    def _detail(self, workspace: str, dataset: Dataset) -> DatasetDetail:
        versions, changes, count = (
            self._versions(workspace, dataset.id),
            self._store.changes(workspace, dataset.id),
            0,
        )
        for version in versions:
            count = version.row_count = changes.get(UUID(version.id), 0) + (0 if version.is_whole else count)
        agents = (dataset.filters or {}).get("agent_name", [])
        return DatasetDetail(
            **asdict(dataset),
            row_count=count,
            versions=versions,
            training_target_agent=", ".join(agents) or None,
        )

    def _places(
        self, workspace: str, dataset_id: str, version: str, trace_id: UUID | None = None
    ) -> _Current:
        versions = self._versions(workspace, dataset_id)
        if version != "latest":
            named = (
                each
                for each in versions
                if version.lower() in (each.id, f"v{each.version_number}", str(each.version_number))
            )
            if not (last := next(named, None)):
                raise NotFoundError("this dataset has no such version")
            versions = versions[: last.version_number]
        first = max((place for place, each in enumerate(versions) if each.is_whole), default=0)
        order = {UUID(each.id): each.version_number for each in versions[first:]}
        places = sorted(
            self._store.places(workspace, dataset_id, list(order), trace_id),
            key=lambda each: order[each.version_id],
        )
        return {
            run: place for run, place in {each.trace_id: each for each in places}.items() if place.change >= 0
        }

    def _keys_of(self, workspace: str, trace_ids: list[str]) -> list[TraceKey]:
        runs, others = self._runs.find_all(workspace, trace_ids)
        return [run.key for run in (*runs, *(self._runs.find(workspace, each) for each in others))]

    def _matching(
        self, workspace: str, filters: dict[str, Any], among: set[TraceKey] | None = None
    ) -> list[TraceKey]:
        self._refolder.catch_up()
        try:
            ids = self._runs.ids(
                workspace,
                RunFilters.given(**filters).without_trials(),
                MAX_DATASET_ROWS * (100 if among else 1),
            )
        except TooLargeError:
            raise TooLargeError(_TOO_MANY) from None
        keys = (TraceKey(workspace, UUID(each).bytes) for each in ids)
        return [key for key in keys if not among or key in among]

    def _made(self, dataset_id: str, keys: list[TraceKey], current: _Current) -> Iterator[StoredRow]:
        for some in chunked(dict.fromkeys(keys), _RUNS_AT_ONCE):
            for run, row in rows_of(self._runs, dataset_id, self._runs.existing(some)):
                summary, trace_id = run.row.summary, UUID(row.trace_id)
                yield StoredRow(
                    trace_id,
                    int(trace_id not in current),
                    to_micros(summary.started_at),
                    run.row.part_id or run.key.trace_id,
                    summary.user_id or "",
                    summary.session_id or "",
                    summary.agent_name,
                    to_text(asdict(row)).encode(errors="replace"),
                )

    def _add_version(
        self, workspace: str, dataset_id: str, is_whole: bool, rows: Callable[[_Current], Iterable[StoredRow]]
    ) -> None:
        """The rows are stored first, and count once the version is.

        Another server may be quicker: then again.
        """
        with self._locks.setdefault(dataset_id, Lock()):
            while True:
                number, version_id = self._find(workspace, dataset_id).version_count + 1, uuid4()
                count = self._store.insert(
                    workspace, dataset_id, version_id, rows(self._places(workspace, dataset_id, "latest"))
                )
                version = partial(
                    DatasetVersion, id=str(version_id), version_number=number, is_whole=is_whole
                )
                if not (count or is_whole) or self._entities.edit(
                    workspace, partial(_commit, dataset_id, version)
                ):
                    return


def _create(new: NewDataset, may_exist: bool, edit: Edit) -> Dataset:
    if existing := next((each for each in edit.all(_DATASET) if each.name == new.name), None):
        if may_exist:
            return existing
        raise ConflictError(f"there is a dataset named {new.name} already")
    # The SDK shows the first twelve characters of an id, and takes what it showed.
    dataset = Dataset(
        id=secrets.token_hex(6),
        name=new.name,
        description=new.description,
        filters=new.filters,
        created_at=edit.now,
    )
    edit.put(_DATASET, dataset.id, dataset, position=to_micros(edit.now))
    return dataset


def _commit(dataset_id: str, make: Callable[..., DatasetVersion], edit: Edit) -> bool:
    dataset, version = edit.get(_DATASET, dataset_id), make(created_at=edit.now)
    if not dataset or dataset.version_count + 1 != version.version_number:
        return False
    edit.put(_VERSION, version.id, version, dataset_id, version.version_number)
    changed = replace(dataset, version_count=version.version_number, current_version_id=version.id)
    edit.put(_DATASET, dataset_id, changed, position=to_micros(dataset.created_at))
    return True
