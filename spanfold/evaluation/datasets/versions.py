"""A dataset's versions. Each holds all its rows, or only what changed since the one before."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from threading import Lock
from uuid import UUID, uuid4

from spanfold.errors import NotFoundError
from spanfold.evaluation.datasets.shapes import Dataset, DatasetVersion
from spanfold.model.record import TraceKey, to_micros
from spanfold.storage.datasets import DatasetStore, RowPlace, StoredRow
from spanfold.storage.entities.editing import Edit, Entities
from spanfold.storage.entities.table import Entity

# By its id.
DATASET = Entity("dataset", Dataset)
# By the dataset's id and its own.
VERSION = Entity("dataset version", DatasetVersion)
# By the dataset's id and the run's, a run that someone named. Its filters may have given it as well.
NAMED = Entity("dataset run", UUID)
# By the id of the row's run.
Places = dict[UUID, RowPlace]


class Versions:
    def __init__(self, store: DatasetStore, entities: Entities) -> None:
        self._store = store
        self._entities = entities
        self._locks: dict[str, Lock] = {}

    def counted(self, workspace: str, dataset_id: str) -> list[DatasetVersion]:
        """Oldest first. Rows are counted each time, since deleting a run takes its rows out."""
        versions, count = self._all(workspace, dataset_id), 0
        changes = self._store.changes(workspace, dataset_id)
        for version in versions:
            count = version.row_count = changes.get(UUID(version.id), 0) + (0 if version.is_whole else count)
        return versions

    def places(self, workspace: str, dataset_id: str, version: str, trace_id: UUID | None = None) -> Places:
        versions = self._all(workspace, dataset_id)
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

    def by_hand(self, workspace: str, dataset_id: str) -> dict[UUID, bool]:
        """The runs whose rows were added or taken out one by one, each with whether it is in now."""
        numbers = {
            UUID(each.id): each.version_number
            for each in self._all(workspace, dataset_id)
            if not each.is_whole
        }
        places = self._store.places(workspace, dataset_id, list(numbers))
        changes = sorted((each for each in places if each.change), key=lambda each: numbers[each.version_id])
        named = dict.fromkeys(self._entities.all(NAMED, workspace, [dataset_id]).values(), True)
        return named | {each.trace_id: each.change > 0 for each in changes}

    def note_as_named(self, workspace: str, dataset_id: str, keys: list[TraceKey]) -> None:
        def note(edit: Edit) -> None:
            for run_id in (UUID(bytes=key.trace_id) for key in keys):
                edit.put(NAMED, str(run_id), run_id, dataset_id)

        self._entities.edit(workspace, note)

    def add(
        self, workspace: str, dataset_id: str, is_whole: bool, rows: Callable[[Places], Iterable[StoredRow]]
    ) -> None:
        """The rows are stored first, and count once the version is. If another server is quicker, again."""
        with self._locks.setdefault(dataset_id, Lock()):
            while True:
                if not (dataset := self._entities.get(DATASET, workspace, dataset_id)):
                    raise NotFoundError("this dataset has been deleted")
                number, version_id = dataset.version_count + 1, uuid4()
                count = self._store.insert(
                    workspace, dataset_id, version_id, rows(self.places(workspace, dataset_id, "latest"))
                )
                version = partial(
                    DatasetVersion, id=str(version_id), version_number=number, is_whole=is_whole
                )
                if not (count or is_whole) or self._entities.edit(
                    workspace, partial(_commit, dataset_id, version)
                ):
                    return

    def _all(self, workspace: str, dataset_id: str) -> list[DatasetVersion]:
        return list(self._entities.all(VERSION, workspace, [dataset_id]).values())


def _commit(dataset_id: str, make: Callable[..., DatasetVersion], edit: Edit) -> bool:
    dataset, version = edit.get(DATASET, dataset_id), make(created_at=edit.now)
    if not dataset or dataset.version_count + 1 != version.version_number:
        return False
    edit.put(VERSION, version.id, version, dataset_id, version.version_number)
    changed = replace(dataset, version_count=version.version_number, current_version_id=version.id)
    edit.put(DATASET, dataset_id, changed, position=to_micros(dataset.created_at))
    return True
