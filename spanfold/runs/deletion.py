"""Deleting runs, retention, and the purge that frees their disk."""

from collections.abc import Callable, Collection, Mapping, Sequence
from threading import Lock
from typing import Literal

from spanfold.errors import NotFoundError, UnavailableError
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
from spanfold.storage.records.rewrites import Rewrites
from spanfold.storage.runs.filters import Selection
from spanfold.storage.runs.rows import as_uuid
from spanfold.storage.runs.values import ValueStore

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
        forget: Callable[[str, Mapping[str, Collection[str]]], None],
    ) -> None:
        """`forget` takes the ids of deleted users and sessions out of whatever else has them."""
        self._forget = forget
        self._values, self._rewrites = ValueStore(database), Rewrites(database)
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
        """Of all that has been acknowledged. Traces that are no runs go too."""
        self._pipeline.disk.make_room_to_delete()
        began_us = self._database.now_us()
        is_all_listed = self._refolder.fold_all_that_was_acknowledged(workspace)
        chosen = Selection(workspace, RunFilters.given(**{field: values}, include_non_runs=True))
        sessions = self._values.of(chosen, "session_id") if field == "user_id" else {*values}
        count = self._delete(chosen, began_us) + self._delete_expired(workspace, field, *values)
        if field != "agent_name":
            # A session that someone else took part in is still theirs.
            sessions -= self._values.in_use(workspace, "session_id", sessions)
            self._forget(workspace, {field: values, "session_id": sessions})
        if not is_all_listed:
            raise UnavailableError(
                "the runs that match were deleted, but some trace could not be read, and may match too. "
                "The server's log has its id"
            )
        return count

    def delete_run(self, workspace: str, trace_id: str, find: Callable[[str, str], FoldedRun]) -> int:
        self._pipeline.disk.make_room_to_delete()
        began_us = self._database.now_us()
        # Folding is what joins other traces to the run, and those go with it.
        self._refolder.fold_all_that_was_acknowledged(workspace)
        try:
            return self._delete(find(workspace, trace_id).row, began_us)
        except NotFoundError:
            key = parse_key(workspace, trace_id)
            if not key or not self._delete_expired(workspace, "trace_id", as_uuid(key.trace_id)):
                raise
            return 1

    def finish_deleting(self, even_if_finished: bool = False) -> None:
        """Takes the deleted runs out of every read.

        Called again and again, since a delete may be cut short.
        """
        with self._deleting:
            if self._pipeline.deleted.refresh() == self._finished and not even_if_finished:
                return
            self._deletions.note_the_repeats(self._database.now_us())
            count = self._pipeline.deleted.refresh()
            try:
                self._deletions.add_tombstones(TOMBSTONE, self._database.now_us())
            finally:
                self._pipeline.facts.forget()
            # The list changes last, because only it knows which parents have lost a run.
            self._refolder.fold_now(self._deletions.affected())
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
            # Folding is what finds the late records of deleted runs.
            self._refolder.catch_up()
            # A pass that was under way may have sent runs for a row after that was deleted.
            self.finish_deleting(even_if_finished=True)
            self._deletions.purge(self._removal)
            thinned = self._deletions.thinned_traces() + self._rewrites.purge(self._removal)
            for workspace, _, days in self._entities.in_every_workspace(RETENTION_DAYS):
                before_us = max(began_us - round(days * 24 * _MICROS_AN_HOUR), 0)
                self._expire(expiry := Expiry(self._database, self._removal, workspace, before_us))
                thinned += expiry.thinned_traces()
            self._pipeline.intake.sweep(self._removal, thinned)
            for purge in self._other_purges:
                purge(self._removal)
            self._removal.wait_for_the_files("records", "chunks", "texts", "runs", "entities", "dataset_rows")
            self._rewrites.forget(self._removal, began_us)
            self._checkpoints.save(PURGE, {"began_us": began_us})
            self._pipeline.disk.measure()

    def purge_the_rewritten(self) -> None:
        """Returns once the files that held the earlier bytes of rewritten records are gone."""
        with self.purging:
            self._pipeline.intake.sweep(self._removal, self._rewrites.purge(self._removal))
            self._removal.wait_for_the_files("records", "chunks", "texts", "runs")

    def purge_if_due(self, hours: float) -> None:
        if abs(self._database.now_us() - self._last_purge_us()) >= hours * _MICROS_AN_HOUR:
            try:
                self.purge()
            except Exception:
                self._pipeline.metrics.purge_failures.inc()
                raise

    def _delete(self, chosen: RunRow | Selection, began_us: int) -> int:
        """Returns how many runs that was, once no read shows them.

        All that arrived before `began_us` must be folded. What came later is compared with the deleted runs.
        """
        count = self._deletions.note(chosen, began_us)
        self.finish_deleting()
        return count

    def _last_purge_us(self) -> int:
        return int((self._checkpoints.load(PURGE) or {}).get("began_us", 0))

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
        # A run that is sent again must store its texts again, whether it comes during the removal or after.
        self._pipeline.intake.begin_an_epoch()
        try:
            expiry.remove_late_members()
            expiry.remove_records()
        finally:
            self._pipeline.facts.forget()
            self._pipeline.intake.begin_an_epoch()
        affected = expiry.affected()
        expiry.remove_members()
        self._refolder.generation.begin_next()
        self._refolder.fold_now(affected)
        expiry.remove_rows()
