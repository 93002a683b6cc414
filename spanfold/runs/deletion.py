"""Deleting runs, retention, and the purge that frees their disk."""

from collections.abc import Callable, Sequence
from threading import Lock
from typing import Literal

from spanfold.errors import NotFoundError
from spanfold.fold.groups import find
from spanfold.fold.run import FoldedRun
from spanfold.ingest.pipeline import Pipeline
from spanfold.mapping.facts import TOMBSTONE
from spanfold.model.filters import RunFilters
from spanfold.model.record import RunRow
from spanfold.runs.reading import parse_key
from spanfold.storage.datasets import DatasetStore
from spanfold.storage.engine.checkpoints import Checkpoints
from spanfold.storage.engine.database import Database
from spanfold.storage.engine.removal import Removal
from spanfold.storage.entities.editing import Entities
from spanfold.storage.entities.table import Entity
from spanfold.storage.records.deletions import Deletions
from spanfold.storage.records.expiry import Expiry
from spanfold.storage.records.table import RecordStore
from spanfold.storage.runs.filters import Selection
from spanfold.storage.runs.rows import as_uuid

PURGE = "purge"

_DELETIONS = "deletions"
RETENTION_DAYS = Entity("retention", float)
_MICROS_AN_HOUR = 3600 * 10**6


class Deletion:
    def __init__(
        self,
        database: Database,
        entities: Entities,
        pipeline: Pipeline,
        removal: Removal,
        other_purges: Sequence[Callable[[Removal], None]],
    ) -> None:
        self._database = database
        self._entities = entities
        self._pipeline = pipeline
        self._refolder = pipeline.refolder
        self._removal = removal
        self._other_purges = other_purges
        self._deletions = Deletions(database)
        self._checkpoints = Checkpoints(database)
        self._finished = int((self._checkpoints.load(_DELETIONS) or {}).get("finished", 0))
        self._deleting, self.purging = Lock(), Lock()
        """Held by work that must not see records without their chunks."""

    def delete_matching(
        self, workspace: str, field: Literal["session_id", "agent_name", "user_id"], *values: str
    ) -> int:
        """Traces that are no runs go too."""
        count = self.delete(Selection(workspace, RunFilters.given(**{field: values}, include_non_runs=True)))
        return count + self._delete_expired(workspace, field, *values)

    def delete_run(self, workspace: str, trace_id: str, find: Callable[[str, str], FoldedRun]) -> int:
        try:
            return self.delete(find(workspace, trace_id).row)
        except NotFoundError:
            key = parse_key(workspace, trace_id)
            if not key or not self._delete_expired(workspace, "trace_id", as_uuid(key.trace_id)):
                raise
            return 1

    def delete(self, chosen: RunRow | Selection) -> int:
        """Returns how many runs that was, once no read shows them."""
        self._pipeline.disk.make_room_to_delete()
        self._refolder.catch_up()
        # Another server's list may be as far behind as this one's was.
        self._database.wait_for_the_others()
        count = self._deletions.note(chosen, self._database.now_us())
        self.finish_deleting()
        return count

    def finish_deleting(self, even_if_finished: bool = False) -> None:
        """Takes the deleted runs out of every read.

        Called again and again, since a delete may be cut short.
        """
        with self._deleting:
            if (count := self._pipeline.deleted.refresh()) == self._finished and not even_if_finished:
                return
            try:
                self._deletions.add_tombstones(TOMBSTONE, self._database.now_us())
            finally:
                self._refolder.forget_recent()
            # The list changes last, because only it knows which parents and groups have lost a run.
            self._refolder.fold_again(self._deletions.affected_by_the_listed())
            self._refolder.catch_up()
            self._deletions.hide()
            self._pipeline.deleted.refresh()
            self._checkpoints.save(_DELETIONS, {"finished": count})
            self._finished = count

    def retention_days(self, workspace: str) -> float | None:
        return self._entities.get(RETENTION_DAYS, workspace)

    def set_retention(self, workspace: str, days: float | None) -> None:
        self._pipeline.disk.make_room_to_delete()
        self._entities.edit(workspace, lambda edit: edit.put(RETENTION_DAYS, "", days))

    def purge(self) -> None:
        """Returns once the files that held deleted and expired runs are gone."""
        with self.purging:
            began_us = self._database.now_us()
            self._pipeline.disk.make_room_to_delete()
            self.finish_deleting()
            self._deletions.purge(self._removal)
            thinned = self._deletions.thinned_traces()
            for workspace, _, days in self._entities.in_every_workspace(RETENTION_DAYS):
                before_us = max(began_us - round(days * 24 * _MICROS_AN_HOUR), 0)
                self._expire(expiry := Expiry(self._database, self._removal, workspace, before_us))
                thinned += expiry.thinned_traces()
            self._pipeline.intake.sweep(self._removal, thinned)
            for purge in self._other_purges:
                purge(self._removal)
            self._removal.wait_for_the_files("records", "chunks", "texts", "runs", "entities", "dataset_rows")
            self._checkpoints.save(PURGE, {"began_us": began_us})
            self._pipeline.disk.measure()

    def purge_if_due(self, hours: float) -> None:
        last_us = int((self._checkpoints.load(PURGE) or {}).get("began_us", 0))
        if abs(self._database.now_us() - last_us) >= hours * _MICROS_AN_HOUR:
            try:
                self.purge()
            except Exception:
                self._pipeline.metrics.purge_failures.inc()
                raise

    def _delete_expired(self, workspace: str, field: str, *values: str) -> int:
        """A run that has expired may still have rows in datasets."""
        count = DatasetStore(self._database).note_as_deleted(
            workspace, field, list(values), self._database.now_us()
        )
        self.finish_deleting()
        return count

    def _expire(self, expiry: Expiry) -> None:
        if not expiry.is_due():
            return
        try:
            groups = find(expiry.old_parts(), RecordStore(self._database).facts_of).groups
            for key, group in groups.items():
                for part in group.parts:
                    if part.own_id == key.trace_id:
                        expiry.remove_late_records(group.key, group.stored_of(part))
            expiry.remove_records()
        finally:
            self._refolder.forget_recent()
        self._refolder.generation.begin_next()
        self._refolder.fold_again(expiry.surviving_parents())
        self._refolder.catch_up()
        expiry.remove_rows()
