"""Keeps the list of runs in step with the stored records, by folding each changed trace again."""

import logging
import time
from collections import defaultdict
from collections.abc import Iterable
from threading import Condition, Thread

from spanfold.errors import UnavailableError
from spanfold.ingest.limits import MAX_RUN_RECORDS
from spanfold.mapping.fold.run import fold
from spanfold.metrics import Metrics
from spanfold.model.record import Record, RunRow, StoredFacts, TraceKey
from spanfold.storage.progress import Progress
from spanfold.storage.records import RecordStore
from spanfold.storage.runs import RunStore

logger = logging.getLogger(__name__)

_ROUND_SECONDS = 0.5
_TRACES_A_QUERY = 3000
_SAVE_SECONDS = 5
# About a second of folding. Past it the writer waits, so that the list cannot fall ever further behind.
_MAX_BACKLOG = 8000
_MAX_WAIT_FOR_ROOM_SECONDS = 3
# Several times what a record costs to fold. A large trace rests this long for each of its records, so that
# folding takes a fixed share of the time however large the trace grows.
_REST_SECONDS_A_RECORD = 0.0001
_REST_SECONDS_AFTER_A_FAULT = 300


class Folder:
    def __init__(self, records: RecordStore, runs: RunStore, progress: Progress, metrics: Metrics) -> None:
        self._records = records
        self._runs = runs
        self._progress = progress
        self._metrics = metrics
        self.started_us = time.time_ns() // 1000
        self.full_runs: dict[str, set[bytes]] = defaultdict(set)
        """By workspace, the traces that have reached the limit of records."""
        self._saved_us = progress.load()
        if self._saved_us > self.started_us:
            # The clock has gone back, so new records will be stamped before the saved position.
            progress.save(self.started_us)
            self._saved_us = self.started_us
        # The traces to fold, each with the arrival of its oldest unfolded record. A crash leaves some.
        self._stale = records.traces_since(self._saved_us)
        self._folding: dict[TraceKey, int] = {}
        self._resting: dict[TraceKey, float] = {}
        self._noted_before_us = self.started_us if self._stale else self._saved_us
        self._stopping = False
        self._changed = Condition()
        metrics.fold_lag.set_function(self._lag_seconds)
        self._thread = Thread(target=self._run, name="folder")
        self._thread.start()

    def note(self, batches: Iterable[tuple[str, list[Record]]], received_us: int) -> None:
        """Call after each insert, in the order of the inserts."""
        changed = {(workspace, record.trace_id) for workspace, records in batches for record in records}
        with self._changed:
            for key in changed:
                self._stale.setdefault(TraceKey(*key), received_us)
            self._noted_before_us = received_us + 1
            self._changed.notify_all()

    def wait_for_room(self) -> None:
        with self._changed:
            if not self._changed.wait_for(
                lambda: len(self._stale) < _MAX_BACKLOG, _MAX_WAIT_FOR_ROOM_SECONDS
            ):
                raise UnavailableError("the list of runs has fallen behind")

    def stop(self) -> None:
        """Folds what is left, then returns. Whatever fails is folded at the next start."""
        with self._changed:
            self._stopping = True
            self._changed.notify_all()
        self._thread.join()

    def _run(self) -> None:
        next_save = 0.0
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._stale or self._stopping, _SAVE_SECONDS)
                stopping = self._stopping
            began = time.monotonic()
            succeeded = self._round(stopping, save=stopping or began >= next_save)
            if stopping:
                return
            if began >= next_save:
                next_save = began + _SAVE_SECONDS
            self._pause(began + _ROUND_SECONDS, until_backlog=succeeded)

    def _pause(self, deadline: float, until_backlog: bool) -> None:
        """Fewer rounds make fewer parts to merge, and fold a run that is still arriving less often."""
        with self._changed:
            self._changed.wait_for(
                lambda: (
                    self._stopping
                    or (until_backlog and len(self._stale) >= _TRACES_A_QUERY + len(self._resting))
                ),
                deadline - time.monotonic(),
            )

    def _round(self, everything: bool, save: bool) -> bool:
        now = time.monotonic()
        with self._changed:
            self._resting = {
                key: until for key, until in self._resting.items() if until > now and not everything
            }
            self._folding = self._stale
            self._stale = {key: self._folding.pop(key) for key in self._resting if key in self._folding}
            self._changed.notify_all()
        try:
            self._fold_all(list(self._folding))
            if save:
                self._save_progress()
        except Exception as error:
            self._metrics.fold_failures.inc()
            logger.error(
                "could not update the list of runs, and will try again: %s", error.__cause__ or error
            )
            return False
        finally:
            with self._changed:
                self._stale |= self._folding
                self._folding = {}
        return True

    def _fold_all(self, keys: list[TraceKey]) -> None:
        by_workspace = defaultdict(list)
        for key in keys:
            by_workspace[key.workspace].append(key)
        for workspace, own_keys in by_workspace.items():
            for start in range(0, len(own_keys), _TRACES_A_QUERY):
                self._fold_some(workspace, own_keys[start : start + _TRACES_A_QUERY])

    def _fold_some(self, workspace: str, keys: list[TraceKey]) -> None:
        stored = self._records.facts_to_fold(workspace, [key.trace_id for key in keys])
        rows = {key: self._fold(key, stored[key.trace_id]) for key in keys if key.trace_id in stored}
        self._runs.upsert(row for row in rows.values() if row)
        with self._changed:
            for key in keys:
                if rows.get(key, True):
                    del self._folding[key]

    def _fold(self, key: TraceKey, stored: list[StoredFacts]) -> RunRow | None:
        try:
            run = fold(key, stored)
        except Exception:
            # It stays stale, and so holds the saved position back until a version that can fold it starts.
            logger.exception("could not fold trace %s", key.trace_id.hex())
            self._metrics.fold_failures.inc()
            self._resting[key] = time.monotonic() + _REST_SECONDS_AFTER_A_FAULT
            return None
        if (rest := len(stored) * _REST_SECONDS_A_RECORD) > _ROUND_SECONDS / 10:
            self._resting[key] = time.monotonic() + rest
        if len(run.tree.nodes) + len(run.logs) >= MAX_RUN_RECORDS:
            self.full_runs[key.workspace].add(key.trace_id)
        return run.row

    def _oldest_unfolded_us(self) -> int | None:
        with self._changed:
            return min([*self._stale.values(), *self._folding.values()], default=None)

    def _save_progress(self) -> None:
        with self._changed:
            position = min(self._oldest_unfolded_us() or self._noted_before_us, self._noted_before_us)
        if position != self._saved_us:
            self._progress.save(position)
            self._saved_us = position

    def _lag_seconds(self) -> float:
        oldest = self._oldest_unfolded_us()
        return max(0.0, time.time() - oldest / 10**6) if oldest else 0.0
