"""Deleting runs, retention, and the purge that frees their disk."""

from collections.abc import Callable, Sequence
from threading import Lock

from spanfold.ingest.pipeline import Pipeline
from spanfold.mapping.facts import TOMBSTONE
from spanfold.model.record import TraceKey
from spanfold.storage.database import Database
from spanfold.storage.deletions import Deletions
from spanfold.storage.expiry import Expiry
from spanfold.storage.journal import Journal
from spanfold.storage.positions import Positions
from spanfold.storage.removal import Removal
from spanfold.storage.run_filters import Selection

PURGE = "purge"

_DELETIONS = "deletions"
_RETENTION = "retention"
_MICROS_AN_HOUR = 3600 * 10**6


class Upkeep:
    def __init__(
        self,
        database: Database,
        journal: Journal,
        pipeline: Pipeline,
        removal: Removal,
        other_purges: Sequence[Callable[[Removal], None]],
    ) -> None:
        self._database = database
        self._journal = journal
        self._pipeline = pipeline
        self._folder = pipeline.folder
        self._removal = removal
        self._other_purges = other_purges
        self._deletions = Deletions(database)
        self._positions = Positions(database)
        self._finished = int((self._positions.load(_DELETIONS) or {}).get("finished", 0))
        self._deleting, self._purging = Lock(), Lock()

    def delete(self, chosen: TraceKey | Selection) -> int:
        """Returns how many runs that was, once no read shows them."""
        self._pipeline.disk.make_room_to_delete()
        self._folder.catch_up()
        # Another server's list may be as far behind as this one's was.
        self._journal.wait_for_the_others()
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
                self._folder.forget_recent()
            # The list changes last, because only the list still knows which parents have lost a child.
            self._folder.fold_again(self._deletions.parents_of_the_listed())
            self._folder.catch_up()
            self._deletions.hide()
            self._positions.save(_DELETIONS, {"finished": count})
            self._finished = count

    def retention_days(self, workspace: str) -> float | None:
        entries = self._journal.read(workspace, _RETENTION)
        return entries[-1].body["days"] if entries else None

    def set_retention(self, workspace: str, days: float | None) -> None:
        self._pipeline.disk.make_room_to_delete()
        self._journal.add(workspace, [(_RETENTION, "", {"days": days})])

    def purge(self) -> None:
        """Returns once the files that held deleted and expired runs are gone."""
        with self._purging:
            began_us = self._database.now_us()
            self._pipeline.disk.make_room_to_delete()
            self.finish_deleting()
            self._deletions.purge(self._removal)
            for workspace, kind in self._journal.sizes():
                if kind == _RETENTION and (days := self.retention_days(workspace)):
                    before_us = max(began_us - round(days * 24 * _MICROS_AN_HOUR), 0)
                    self._expire(Expiry(self._database, self._removal, workspace, before_us))
            for purge in self._other_purges:
                purge(self._removal)
            self._removal.wait_for_the_files("records", "runs", "journal")
            self._positions.save(PURGE, {"began_us": began_us})
            self._pipeline.disk.measure()

    def purge_if_due(self, hours: float) -> None:
        last_us = int((self._positions.load(PURGE) or {}).get("began_us", 0))
        if abs(self._database.now_us() - last_us) >= hours * _MICROS_AN_HOUR:
            try:
                self.purge()
            except Exception:
                self._pipeline.metrics.purge_failures.inc()
                raise

    def _expire(self, expiry: Expiry) -> None:
        if not expiry.is_due():
            return
        try:
            expiry.remove_records()
        finally:
            self._folder.forget_recent()
        self._folder.generation.begin_next()
        self._folder.fold_again(expiry.surviving_parents())
        self._folder.catch_up()
        expiry.remove_rows()
