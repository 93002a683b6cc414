"""Puts records on disk, letting requests that arrive together share one insert."""

import logging
import secrets
from collections import deque
from concurrent.futures import Future
from threading import Condition, Thread
from typing import NamedTuple

from spanfold.errors import UnavailableError
from spanfold.ingest.facts import WrittenFacts, keys_in
from spanfold.ingest.recovery import Recovery
from spanfold.ingest.refolder import Refolder
from spanfold.mapping.facts import REVISION
from spanfold.metrics import Metrics
from spanfold.model.record import GAP_WRITER, TOMBSTONE_WRITER, RecordColumns, Stamp
from spanfold.storage.engine.database import Database, as_unavailable
from spanfold.storage.records.intake import Intake

logger = logging.getLogger(__name__)

_MAX_INSERT_BYTES = 16 * 2**20
_MAX_LINGER_SECONDS = 0.1


class _Submission(NamedTuple):
    workspace: str
    records: RecordColumns
    size: int
    stored: Future[None]


class Writer:
    def __init__(
        self,
        database: Database,
        intake: Intake,
        facts: WrittenFacts,
        refolder: Refolder,
        metrics: Metrics,
        recovery: Recovery,
    ) -> None:
        self._database = database
        self._intake, self._facts = intake, facts
        self._recovery = recovery
        self._refolder = refolder
        self._metrics = metrics
        self._id = _new_id()
        self._received_us = refolder.started_us
        self._queue: deque[_Submission] = deque()
        self._on_the_way = 0
        self._stopping = False
        self._changed = Condition()
        self._thread = Thread(target=self._run, name="writer")
        self._thread.start()

    def expect(self, change: int) -> None:
        """Count requests that are being decoded. An insert waits a moment for those, and for nothing else."""
        with self._changed:
            self._on_the_way += change
            if change < 0 and self._queue:
                self._changed.notify()

    def submit(self, workspace: str, records: RecordColumns, size: int) -> Future[None]:
        """The future succeeds once the records are on disk, and fails with UnavailableError."""
        submission = _Submission(workspace, records, size, Future())
        with self._changed:
            self._queue.append(submission)
            self._changed.notify()
        return submission.stored

    def stop(self) -> None:
        """Stores what was submitted, then returns."""
        with self._changed:
            self._stopping = True
            self._changed.notify()
        self._thread.join()

    def _run(self) -> None:
        while submissions := self._next_submissions():
            if self._refolder.wait_for_room():
                self._store(submissions)
            else:
                while submissions:
                    submissions.pop().stored.set_exception(UnavailableError("folding is behind; try again"))
            del submissions  # An idle server would otherwise keep its last batch.

    def _next_submissions(self) -> list[_Submission]:
        with self._changed:
            while not self._changed.wait_for(
                lambda: self._queue or self._stopping, self._recovery.idle_seconds
            ):
                # Move the position on while idle, so that a stand-in has little to fold if this process dies.
                self._refolder.note([], self._stamp().received_us)
            # Insert once half of the pending requests are decoded, so that decoding overlaps the insert.
            self._changed.wait_for(lambda: len(self._queue) >= self._on_the_way, _MAX_LINGER_SECONDS)
            taken, size = [], 0
            while self._queue and (not size or size + self._queue[0].size <= _MAX_INSERT_BYTES):
                taken.append(self._queue.popleft())
                size += taken[-1].size
            return taken

    def _store(self, submissions: list[_Submission]) -> None:
        try:
            self._insert([(each.workspace, each.records) for each in submissions])
        except Exception as error:
            if len(submissions) == 1:
                logger.error("could not store a batch: %s", error.__cause__ or error)
                submissions[0].stored.set_exception(as_unavailable(str(error.__cause__ or error)))
                return
            # The fault may be one request's, and the others must not fail with it.
            for submission in submissions:
                self._store([submission])
        else:
            for submission in submissions:
                submission.stored.set_result(None)

    def _insert(self, batches: list[tuple[str, RecordColumns]]) -> None:
        stamp = self._stamp()
        try:
            with self._metrics.insert_seconds.time():
                self._intake.insert([(*batch, stamp) for batch in batches])
            self._recovery.confirm(stamp)
        except BaseException:
            self._facts.forget(keys := keys_in(batches))
            self._refolder.note(keys, stamp.received_us)
            # The store may yet commit it, and one writer's inserts must commit in order.
            self._id = _new_id()
            raise
        self._refolder.note(self._facts.note(batches, stamp), stamp.received_us)

    def _stamp(self) -> Stamp:
        # Strictly rising even if the clock steps back: a run's key and the recovery point both rely on it.
        self._received_us = max(self._database.now_us(), self._received_us + 1)
        return Stamp(self._id, self._received_us, REVISION)


def _new_id() -> int:
    return TOMBSTONE_WRITER + 1 + secrets.randbelow(GAP_WRITER - 1)
