"""Keeps the list of runs in step with the stored records, by folding each changed trace again."""

import logging
import time
from collections.abc import Iterable
from threading import Condition, Thread

from more_itertools import chunked

from spanfold.config.intervals import INTERVALS
from spanfold.errors import UnavailableError
from spanfold.fold.family import GENERATIONS
from spanfold.ingest.backlog import Backlog
from spanfold.ingest.facts import WrittenFacts
from spanfold.ingest.limits import MAX_RUN_RECORDS
from spanfold.ingest.listing import Listing, Pass
from spanfold.ingest.recovery import Recovery
from spanfold.metrics import Metrics
from spanfold.model.record import TraceKey
from spanfold.storage.engine.database import Database

logger = logging.getLogger(__name__)

_TRACES_AN_INSERT = 3000
# These take under a second to fold. With more the writer waits, so the list cannot fall ever further behind.
_MAX_BACKLOG = 1000
_TRACES_A_STEP = 700
_MAX_WAIT_FOR_ROOM_SECONDS = 5
_MAX_CATCH_UP_SECONDS = 30
# After a fold, a large trace rests this long for each of its records. That is several times what they cost,
# so folding takes a fixed share of the time however large the trace grows.
_REST_SECONDS_A_RECORD = 0.0001
_SHORTEST_REST_SECONDS = 0.05
_REST_SECONDS_AFTER_A_FAULT = 300
# A change of members makes runs due, whose folds may change members again. Deleting a prompt takes the most.
_MAX_PASSES = 8


class Refolder:
    def __init__(
        self, database: Database, facts: WrittenFacts, listing: Listing, metrics: Metrics, recovery: Recovery
    ) -> None:
        self._database, self._facts, self._listing = database, facts, listing
        self.generation = listing.generation
        self._recovery = recovery
        self._metrics = metrics
        self.started_us = database.now_us()
        self.full_runs: dict[str, frozenset[bytes]] = {}
        """By workspace, the traces that have reached the limit of records."""
        if recovery.load() > self.started_us:
            # The clock has gone back, so new records will be stamped before the saved position.
            recovery.save(self.started_us)
        unfolded = facts.traces_since(recovery.load())
        self._backlog = Backlog(unfolded, self.started_us if unfolded else recovery.load())
        self._stopping = self._is_awaited = False
        # Guards the backlog and the flags.
        self._changed = Condition()
        metrics.fold_lag.set_function(self._lag_seconds)
        self._thread = Thread(target=self._run, name="refolder")
        self._thread.start()

    def note(self, keys: Iterable[TraceKey], received_us: int) -> None:
        """Call after each insert, in the order of the inserts. One that failed may have stored some rows."""
        with self._changed:
            was_empty = not self._backlog
            self._backlog.add(keys, received_us)
            # In between, the refolder only waits for its next round, and waking it costs a request's time.
            if was_empty or self._backlog.due >= _MAX_BACKLOG:
                self._changed.notify_all()

    def fold_again(self, keys: Iterable[TraceKey]) -> None:
        """Folds these, and the runs that have records in them, from what is on the disk."""
        self._facts.forget(keys := list(keys))
        members = (member for some in self._facts.members_of(keys).values() for member in some)
        keys += {member.run for member in members if member.is_current}
        with self._changed:
            self._backlog.adopt(dict.fromkeys(keys, self._database.now_us()))
            self._backlog.wake(keys)
            self._changed.notify_all()

    def hurry(self) -> None:
        """Begins the next round without the usual pause."""
        with self._changed:
            self._is_awaited = bool(self._backlog.due)
            self._changed.notify_all()

    def catch_up(self, seconds: float = _MAX_CATCH_UP_SECONDS) -> None:
        """Returns once the list shows what arrived here before now, but for runs that are resting."""
        self.hurry()
        with self._changed:
            # After the clock has stepped back, the writer's stamps are ahead of it.
            now_us = max(self._database.now_us(), self._backlog.noted_before_us)
            if not self._changed.wait_for(lambda: not self._backlog.has_due_before(now_us), seconds):
                raise UnavailableError("folding is behind; try again")

    def fold_now(self, keys: Iterable[TraceKey]) -> None:
        """Returns once the list shows these as they are stored."""
        for some in chunked(keys, _TRACES_A_STEP):
            self.fold_again(some)
            self.catch_up()

    def fold_all_that_was_acknowledged(self, workspace: str) -> bool:
        """Covers every server's records, and resting runs. Returns False if some trace cannot be folded."""
        self.fold_now(key for key in self._recovery.unfolded_elsewhere() if key.workspace == workspace)
        now_us = max(self._database.now_us(), self._backlog.noted_before_us)
        while True:
            with self._changed:
                if not (left := self._backlog.waiting_before(workspace, now_us)) - self._backlog.faulty:
                    return not left
                # A trace that is being folded now may be put to rest with a later record still waiting.
                self._backlog.wake(left)
            self.catch_up()

    def wait_for_room(self) -> bool:
        """Returns False if the backlog stays full."""
        with self._changed:
            return self._changed.wait_for(
                lambda: self._backlog.due < _MAX_BACKLOG, _MAX_WAIT_FOR_ROOM_SECONDS
            )

    def stop(self) -> None:
        """Folds what is left, then returns. Whatever fails is folded at the next start."""
        with self._changed:
            self._stopping = True
            self._changed.notify_all()
        self._thread.join()
        self._listing.close()
        self._recovery.close(all_folded=not self._backlog)

    def _run(self) -> None:
        next_save = 0.0
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._backlog or self._stopping, INTERVALS.save_position)
                stopping = self._stopping
            began = time.monotonic()
            if save := stopping or began >= next_save:
                next_save = began + INTERVALS.save_position
            succeeded = self._round(stopping, save)
            if stopping:
                # Each round makes the parents of its runs due.
                for _ in range(GENERATIONS):
                    if succeeded and self._backlog:
                        succeeded = self._round(True, True)
                return
            self._pause(began + INTERVALS.fold, may_end_early=succeeded)

    def _pause(self, deadline: float, may_end_early: bool) -> None:
        """Each round makes a part to merge, so rounds keep their distance unless someone waits for one."""

        def is_needed() -> bool:
            is_urgent = self._is_awaited or self._backlog.due >= _MAX_BACKLOG
            return self._stopping or (may_end_early and is_urgent)

        with self._changed:
            self._changed.wait_for(is_needed, deadline - time.monotonic())

    def _round(self, even_resting: bool, save: bool) -> bool:
        with self._changed:
            keys, self._is_awaited = self._backlog.take(even_resting), False
            self._changed.notify_all()
        try:
            for some in chunked(keys, _TRACES_AN_INSERT):
                self._fold_some(some)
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
                self._backlog.put_back_the_rest()
                self._changed.notify_all()
        return True

    def _fold_some(self, keys: list[TraceKey]) -> None:
        """Goes on until the members that these runs change have stopped changing others."""
        for passes_left in reversed(range(_MAX_PASSES)):
            done = self._listing.update(keys)
            following = done.changes.touched() if passes_left else set()
            with self._changed:
                # They are due before the changes are stored, so that no failure can leave them out.
                self._backlog.take_too(following)
                for key in keys:
                    if key not in following:
                        self._finish(key, done)
            if not (keys := list(following)):
                return
            self._listing.membership.store(done.changes)

    def _finish(self, key: TraceKey, done: Pass) -> None:
        if key in done.faulty:
            # It holds the saved position back until some version can fold it.
            self._backlog.rest(key, _REST_SECONDS_AFTER_A_FAULT)
            self._backlog.faulty.add(key)
            return
        record_count, parent_ids, _ = done.folded.get(key, (0, (), None))
        if record_count >= MAX_RUN_RECORDS:
            self.full_runs[key.workspace] = self.full_runs.get(key.workspace, frozenset()) | {key.trace_id}
        if (seconds := record_count * _REST_SECONDS_A_RECORD) > _SHORTEST_REST_SECONDS:
            self._backlog.rest(key, seconds)
        self._backlog.done(key, [TraceKey(key.workspace, each) for each in parent_ids])

    def _save_progress(self) -> None:
        left = self._recovery.abandoned()
        with self._changed:
            self._backlog.adopt(left)
            position = self._backlog.folded_before_us()
        self._recovery.save(position)

    def _lag_seconds(self) -> float:
        with self._changed:
            oldest = self._backlog.oldest_us()
        return max(1e-6, time.time() - oldest / 10**6) if oldest else 0.0
