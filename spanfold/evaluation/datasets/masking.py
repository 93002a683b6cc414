"""Masks the rows of datasets by today's rules, as remapping does for the runs that they were made from."""

from functools import partial
from uuid import UUID

import msgspec
from more_itertools import constrained_batches
from xxhash import xxh3_64_intdigest

from spanfold.evaluation.datasets.versions import DATASET, VERSION
from spanfold.ingest.workers import Workers
from spanfold.mapping.content.json_values import to_text
from spanfold.mapping.extract import Knowledge
from spanfold.storage.datasets import DatasetStore, StoredRow
from spanfold.storage.engine.database import Database
from spanfold.storage.engine.removal import Removal
from spanfold.storage.entities.editing import Entities

_CONTENT = ("input", "expected_output", "messages", "tools")
_BYTES_A_JOB = 4 * 2**20


class RowMasking:
    def __init__(self, database: Database, entities: Entities, workers: Workers, removal: Removal) -> None:
        self._store = DatasetStore(database)
        self._entities = entities
        self._workers = workers
        self._removal = removal

    def mask(self, only_workspace: str | None) -> None:
        for workspace, dataset_id, _ in self._entities.in_every_workspace(DATASET):
            if only_workspace in (None, workspace):
                versions = self._entities.all(VERSION, workspace, [dataset_id]).values()
                # Versions share bodies, so none goes before every version has its replacement.
                outdated = [self._mask_version(workspace, dataset_id, UUID(each.id)) for each in versions]
                self._store.remove_bodies(self._removal, workspace, dataset_id, set().union(*outdated))
        self._removal.wait_for_the_files("dataset_rows")

    def _mask_version(self, workspace: str, dataset_id: str, version_id: UUID) -> set[int]:
        """Returns the digests of the bodies that it has replaced."""
        places = self._store.places(workspace, dataset_id, [version_id])
        rows, outdated = self._store.rows(workspace, dataset_id, places), set()
        for batch in constrained_batches(rows, _BYTES_A_JOB, get_len=lambda row: len(row.body), strict=False):
            pairs = zip(batch, self._workers.run(partial(_masked, batch)), strict=True)
            changed = {old.body: new for old, new in pairs if new.body != old.body}
            self._store.insert(workspace, dataset_id, version_id, changed.values())
            outdated |= {xxh3_64_intdigest(body) for body in changed}
        return outdated


def _masked(rows: tuple[StoredRow, ...], known: Knowledge) -> list[StoredRow]:
    def masked(row: StoredRow) -> StoredRow:
        fields = msgspec.json.decode(row.body)
        content = to_text({name: fields[name] for name in _CONTENT})
        if (text := known.redactor.content(content)) == content:
            return row
        return row._replace(body=to_text(fields | msgspec.json.decode(text)).encode())

    return [masked(row) if row.body else row for row in rows]
