"""Making datasets from runs, and reading their rows."""

import secrets
from collections.abc import Collection, Iterator
from dataclasses import asdict
from functools import partial
from operator import attrgetter
from typing import Any
from uuid import UUID

import msgspec
from more_itertools import chunked

from spanfold.catalog.named import one_named
from spanfold.errors import ConflictError, TooLargeError
from spanfold.evaluation.datasets.rows import rows_of
from spanfold.evaluation.datasets.shapes import (
    MAX_DATASET_ROWS,
    Dataset,
    DatasetDetail,
    DatasetRow,
    NewDataset,
)
from spanfold.evaluation.datasets.versions import DATASET, NAMED, VERSION, Places, Versions
from spanfold.ingest.refolder import Refolder
from spanfold.mapping.content.json_values import to_text
from spanfold.model.filters import RunFilters
from spanfold.model.query import Paging
from spanfold.model.record import TraceKey, to_micros
from spanfold.runs.reading import Runs, parse_key
from spanfold.storage.datasets import DatasetStore, StoredRow
from spanfold.storage.engine.database import Database
from spanfold.storage.engine.removal import Removal
from spanfold.storage.entities.editing import Edit, Entities

_REVIEWED = NewDataset(
    name="Reviewed",
    description="The runs that an annotation adds to the dataset.",
    filters={"annotation": "add_to_dataset"},
)
_RUNS_AT_ONCE = 100
_TOO_MANY = f"that is over the limit of {MAX_DATASET_ROWS:,} rows in a dataset: narrow the filters"
_decode_row = msgspec.json.Decoder(DatasetRow).decode


class Datasets:
    def __init__(self, database: Database, entities: Entities, runs: Runs, refolder: Refolder) -> None:
        self._store = DatasetStore(database)
        self._entities = entities
        self._runs = runs
        self._refolder = refolder
        self._versions = Versions(self._store, entities)

    def page(self, workspace: str, paging: Paging) -> tuple[list[DatasetDetail], int]:
        """Newest first, and how many there are."""
        datasets, total = self._entities.page(DATASET, workspace, None, paging)
        return [self._detail(workspace, each) for each in datasets], total

    def all(self, workspace: str) -> list[Dataset]:
        return list(self._entities.all(DATASET, workspace).values())

    def get(self, workspace: str, id_or_name: str) -> DatasetDetail:
        return self._detail(workspace, self._find(workspace, id_or_name))

    def create(self, workspace: str, new: NewDataset) -> DatasetDetail:
        """With filters or runs, it has its first version."""
        named = self._keys_of(workspace, new.trace_ids)
        keys = named + (self._matching(workspace, new.filters) if new.filters is not None else [])
        dataset = self._entities.edit(workspace, partial(_create, new, False))
        self._versions.note_as_named(workspace, dataset.id, named)
        if keys or new.filters is not None:
            self._versions.add(workspace, dataset.id, True, lambda _: self._made(dataset.id, keys, {}))
        return self.get(workspace, dataset.id)

    def remove(self, workspace: str, id_or_name: str) -> None:
        dataset = self._find(workspace, id_or_name)

        def remove(edit: Edit) -> None:
            edit.delete(DATASET, dataset.id)
            for version in edit.all(VERSION, dataset.id):
                edit.delete(VERSION, version.id, dataset.id)
            for run_id in edit.all(NAMED, dataset.id):
                edit.delete(NAMED, str(run_id), dataset.id)

        self._entities.edit(workspace, remove)

    def build(self, workspace: str, id_or_name: str, more_filters: dict[str, Any]) -> DatasetDetail:
        """A new version, of the runs that match now. What was added or taken out by hand stays so.

        A dataset without filters keeps to its own rows.
        """
        dataset = self._find(workspace, id_or_name)
        matching = (
            [] if dataset.filters is None else self._matching(workspace, dataset.filters | more_filters)
        )

        def rows(current: Places) -> Iterator[StoredRow]:
            is_in = dict.fromkeys(current if dataset.filters is None else (), True)
            is_in |= self._versions.by_hand(workspace, dataset.id)
            own = [TraceKey(workspace, each.bytes) for each, is_wanted in is_in.items() if is_wanted]
            if more_filters and own:
                own = self._matching(workspace, more_filters, among=set(own))
            keys = {*own, *(key for key in matching if is_in.get(UUID(bytes=key.trace_id), True))}
            if len(keys) > MAX_DATASET_ROWS:
                raise TooLargeError(_TOO_MANY)
            left = {each: place for each, place in current.items() if is_in.get(each) and not more_filters}
            for row in self._made(dataset.id, sorted(keys), {}):
                left.pop(row.trace_id, None)
                yield row
            # What is left is of runs that have expired.
            yield from (
                row._replace(change=1) for row in self._store.rows(workspace, dataset.id, left.values())
            )

        self._versions.add(workspace, dataset.id, True, rows)
        return self.get(workspace, dataset.id)

    def change_rows(
        self, workspace: str, id_or_name: str, add: list[str], remove: list[str]
    ) -> DatasetDetail:
        """A new version with these runs' rows added, brought up to date, or taken out.

        None if nothing changes.
        """
        dataset_id, keys = self._find(workspace, id_or_name).id, self._keys_of(workspace, add)
        unwanted = {UUID(bytes=key.trace_id) for each in remove if (key := parse_key(workspace, each))}

        def rows(current: Places) -> Iterator[StoredRow]:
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

        self._versions.add(workspace, dataset_id, False, rows)
        self._versions.note_as_named(
            workspace, dataset_id, [key for key in keys if UUID(bytes=key.trace_id) not in unwanted]
        )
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
            self._versions.places(workspace, dataset_id, version).values(),
            key=attrgetter("started_us", "trace_id"),
        )
        rows = self._store.rows(workspace, dataset_id, places[offset : offset + limit])
        return (_decode_row(row.body) for row in rows), len(places)

    def some_rows(self, workspace: str, dataset_id: str, row_ids: Collection[str]) -> Iterator[DatasetRow]:
        """As the latest version has them. One that it lacks is left out."""
        keys = (parse_key(workspace, each.removeprefix(f"{dataset_id}.")) for each in row_ids)
        wanted = [UUID(bytes=key.trace_id) for key in keys if key]
        places = (
            self._versions.places(workspace, dataset_id, "latest", wanted[0] if len(wanted) == 1 else None)
            if wanted
            else {}
        )
        rows = self._store.rows(workspace, dataset_id, [places[each] for each in wanted if each in places])
        return (row for stored in rows if (row := _decode_row(stored.body)).id in row_ids)

    def purge(self, removal: Removal) -> None:
        self._store.purge(removal, lambda: {each[:2] for each in self._entities.in_every_workspace(DATASET)})

    def _find(self, workspace: str, id_or_name: str) -> Dataset:
        return self._entities.get(DATASET, workspace, id_or_name) or one_named(
            self.all(workspace), id_or_name, "dataset"
        )

    def _detail(self, workspace: str, dataset: Dataset) -> DatasetDetail:
        versions = self._versions.counted(workspace, dataset.id)
        agents = (dataset.filters or {}).get("agent_name", [])
        return DatasetDetail(
            **asdict(dataset),
            row_count=versions[-1].row_count if versions else 0,
            versions=versions,
            training_target_agent=", ".join(agents) or None,
        )

    def _keys_of(self, workspace: str, trace_ids: list[str]) -> list[TraceKey]:
        return [run.key for run in self._runs.find_each(workspace, trace_ids)]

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

    def _made(self, dataset_id: str, keys: list[TraceKey], current: Places) -> Iterator[StoredRow]:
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


def _create(new: NewDataset, may_exist: bool, edit: Edit) -> Dataset:
    if existing := next((each for each in edit.all(DATASET) if each.name == new.name), None):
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
    edit.put(DATASET, dataset.id, dataset, position=to_micros(edit.now))
    return dataset
