"""Deleting runs, retention, and the purge that frees their disk."""

import logging
from collections.abc import Callable
from threading import Event, Lock, Thread

from spanfold.errors import UnavailableError
from spanfold.ingest.batch import pointer
from spanfold.ingest.pipeline import Pipeline
from spanfold.mapping.facts import TOMBSTONE
from spanfold.model.record import RecordColumns, TraceKey
from spanfold.storage.database import COMMIT_SLACK_US, Database
from spanfold.storage.deletions import Deletions
from spanfold.storage.journal import Journal
from spanfold.storage.positions import Positions
from spanfold.storage.run_filters import Selection

logger = logging.getLogger(__name__)

PURGE = "purge"

_RETENTION = "retention"
_MICROS_AN_HOUR = 3600 * 10**6
_CHECK_SECONDS = 60


class Upkeep:
    def __init__(self, database: Database, journal: Journal, pipeline: Pipeline) -> None:
        self._database = database
        self._journal = journal
        self._pipeline = pipeline
        self._deletions = Deletions(database)
        self._positions = Positions(database)
        self._stopping = Event()
        self._purging = Lock()

    def start(self, hours: float, is_our_turn: Callable[[str], bool]) -> None:
        self._thread = Thread(target=self._run, args=[hours, is_our_turn], name="purge")
        self._thread.start()

    def stop(self) -> None:
        self._stopping.set()
        self._thread.join()

    def delete(self, chosen: TraceKey | Selection) -> int:
        """Returns how many runs that was, once no read shows them."""
        folder = self._pipeline.folder
        folder.catch_up(self._database.now_us())
        # Another server's list may be as far behind as this one's was.
        self._journal.wait_for_the_others()
        try:
            count, families = self._deletions.delete(chosen, TOMBSTONE)
        finally:
            folder.forget_recent()
        if families:
            # Storing a pointer again is what makes a parent due.
            pointers = RecordColumns.of([pointer(*family) for family in families])
            self._pipeline.writer.submit(chosen.workspace, pointers, len(families)).result()
            folder.catch_up(self._database.now_us())
        return count

    def retention_days(self, workspace: str) -> float | None:
        entries = self._journal.read(workspace, _RETENTION)
        return entries[-1].body["days"] if entries else None

    def set_retention(self, workspace: str, days: float | None) -> None:
        self._journal.add(workspace, [(_RETENTION, "", {"days": days})])

    def purge(self) -> None:
        """Returns once deleted and expired runs are off the disk."""
        with self._purging:
            began_us = self._database.now_us()
            try:
                self._deletions.purge(self._last_purge_us() - COMMIT_SLACK_US, self._stopping.wait)
                for workspace, kind in self._journal.sizes():
                    if kind == _RETENTION and (days := self.retention_days(workspace)):
                        before_us = began_us - round(days * 24 * _MICROS_AN_HOUR)
                        self._deletions.expire(workspace, max(before_us, 0), self._stopping.wait)
            finally:
                self._pipeline.folder.forget_recent()
            self._positions.save(PURGE, {"began_us": began_us})

    def _last_purge_us(self) -> int:
        return int((self._positions.load(PURGE) or {}).get("began_us", 0))

    def _run(self, hours: float, is_our_turn: Callable[[str], bool]) -> None:
        while not self._stopping.wait(min(_CHECK_SECONDS, hours * 3600)):
            try:
                if (
                    is_our_turn(PURGE)
                    and abs(self._database.now_us() - self._last_purge_us()) >= hours * _MICROS_AN_HOUR
                ):
                    self.purge()
            except UnavailableError as error:
                if not self._stopping.is_set():
                    self._pipeline.metrics.purge_failures.inc()
                    logger.error("could not purge, and will try again: %s", error.__cause__ or error)
