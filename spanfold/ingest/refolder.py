"""Keeps the list of runs in step with the stored records, by folding each changed trace again."""

import gc
import logging
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from threading import Condition, Thread

from more_itertools import chunked

from spanfold.config.intervals import INTERVALS
from spanfold.errors import UnavailableError
from spanfold.fold.family import GENERATIONS, join_families
from spanfold.fold.groups import SplitGroup, find, fold_runs
from spanfold.fold.run import FoldedRun, fold, with_scales
from spanfold.ingest.backlog import Backlog
from spanfold.ingest.limits import MAX_RUN_RECORDS
from spanfold.ingest.linker import Linker
from spanfold.ingest.recent import RecentFacts
from spanfold.ingest.recovery import Recovery
from spanfold.metrics import Metrics
from spanfold.model.record import RecordColumns, RunRow, Stamp, StoredFacts, TraceKey
from spanfold.model.scales import ScalesOf
from spanfold.storage.engine.database import Database
from spanfold.storage.records.intake import Intake
from spanfold.storage.records.table import RecordStore
from spanfold.storage.runs.generation import Generation
from spanfold.storage.runs.table import RunStore

logger = logging.getLogger(__name__)

_TRACES_AN_INSERT = 3000
# Under a second of folding. Past it the writer waits, so that the list cannot fall ever further behind.
_MAX_BACKLOG = 1000
_TRACES_A_STEP = 700
_MAX_WAIT_FOR_ROOM_SECONDS = 5
_MAX_CATCH_UP_SECONDS = 30
# Several times what a record costs to fold. A large trace rests this long for each of its records, so that
# folding takes a fixed share of the time however large the trace grows.
_REST_SECONDS_A_RECORD = 0.0001
_SHORTEST_REST_SECONDS = 0.05
_REST_SECONDS_AFTER_A_FAULT = 300
_OBJECTS_A_ROUND = 300_000


class Refolder:
    def __init__(
        self, database: Database, intake: Intake, metrics: Metrics, recovery: Recovery, scales_of: ScalesOf
    ) -> None:
        self._records = records = RecordStore(database)
        self._database, self._runs = database, RunStore(database)
        self.generation = Generation(database)
        self._recovery = recovery
        self._scales_of = scales_of
        self._metrics = metrics
        self.started_us = database.now_us()
        self.full_runs: dict[str, frozenset[bytes]] = {}
        """By workspace, the traces that have reached the limit of records."""
        if recovery.load() > self.started_us:
            # The clock has gone back, so new records will be stamped before the saved position.
            recovery.save(self.started_us)
        unfolded = records.traces_since(recovery.load())
        self._backlog = Backlog(unfolded, self.started_us if unfolded else recovery.load())
        self._recent = RecentFacts()
        self._linker = Linker(database, intake, self._note_derived)
        self._stopping = self._is_awaited = False
        # Guards the backlog, the recent facts and the flags.
        self._changed = Condition()
        metrics.fold_lag.set_function(self._lag_seconds)
        self._thread = Thread(target=self._run, name="refolder")
        self._thread.start()

    def note(self, batches: Sequence[tuple[str, RecordColumns]], stamp: Stamp, all_stored: bool) -> None:
        """Call after each insert, in the order of the inserts. One that failed may have stored some rows."""
        by_trace: dict[TraceKey, list[StoredFacts]] = {}
        for workspace, records in batches:
            by_id = defaultdict(list)
            for trace_id, record_id, facts in zip(
                records.trace_id, records.record_id, records.facts, strict=True
            ):
                by_id[trace_id].append((record_id, *stamp, facts))
            for trace_id, stored in by_id.items():
                by_trace.setdefault(TraceKey(workspace, trace_id), []).extend(stored)
        with self._changed:
            if all_stored and not self._database.is_shared:
                self._recent.add(by_trace, sum(sum(map(len, records.facts)) for _, records in batches))
            else:
                self._recent.forget(by_trace)
            was_empty = not self._backlog
            self._backlog.add(by_trace, stamp.received_us)
            # In between, the refolder only waits for its next round, and waking it costs a request's time.
            if was_empty or self._backlog.due >= _MAX_BACKLOG:
                self._changed.notify_all()

    def may_exist(self, keys: Iterable[TraceKey]) -> list[TraceKey]:
        """Leaves out those of which no record has ever been stored."""
        with self._changed:
            return [key for key in keys if self._recent.may_exist(key)]

    def forget_recent(self) -> None:
        """Call after writing to `records` by any other way than the writer."""
        with self._changed:
            self._recent.forget_all()

    def fold_again(self, keys: Iterable[TraceKey]) -> None:
        with self._changed:
            self._recent.forget(keys := list(keys))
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
        """By any server, resting runs included. False if some trace cannot be folded."""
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
        """False if the backlog stays full."""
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
        self._recovery.close(all_folded=not self._backlog)

    def learn_the_store(self, pause: Callable[[float], None]) -> None:
        """A job for the embedded store. Until it has run, every trace is read from the disk to be folded."""
        for hashes in self._records.trace_id_hashes():
            pause(0)
            with self._changed:
                self._recent.add_stored(hashes)
        self._recent.knows_the_store = True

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
            self._recent.trim()
            self._changed.notify_all()
        try:
            for start in range(0, len(keys), _TRACES_AN_INSERT):
                with _collecting_seldom():
                    self._fold_some(keys[start : start + _TRACES_AN_INSERT])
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
        base = self.generation.version_base()
        rows, groups, faulty = self._fold_each(keys)
        families = join_families(rows, lambda more: self._fold_each(more)[0])
        rows = {key: family.row for key, family in families.items()}
        members = {
            group: [rows[key] for part in group.shown_parts() if (key := group.key_of(part)) in rows]
            for group in groups.values()
        }
        for group, own in members.items():
            self._linker.note_parts(group, own, base)
        self._runs.upsert(row._replace(version=base + row.version) for row in rows.values())
        self._linker.join_strays(rows.values(), partial(fold_runs, load=self._load))
        with self._changed:
            for key in keys:
                if key in faulty:
                    # It holds the saved position back until some version can fold it.
                    self._backlog.rest(key, _REST_SECONDS_AFTER_A_FAULT)
                    self._backlog.faulty.add(key)
                    continue
                own = members[groups[key]] if key in groups else [rows[key]] if key in rows else []
                if (
                    seconds := sum(row.record_count for row in own) * _REST_SECONDS_A_RECORD
                ) > _SHORTEST_REST_SECONDS:
                    self._backlog.rest(key, seconds)
                self._backlog.done(
                    key, [TraceKey(key.workspace, each) for row in own for each in row.parent_ids]
                )

    def _fold_each(
        self, keys: list[TraceKey]
    ) -> tuple[dict[TraceKey, RunRow], dict[TraceKey, SplitGroup], set[TraceKey]]:
        """The rows, the groups and the keys that failed. Of a group, every run is folded."""
        traces, groups = find(keys, self._load)
        rows: dict[TraceKey, RunRow] = {}
        faulty: set[TraceKey] = set()

        def add(key: TraceKey, job: Callable[[], FoldedRun | None]) -> None:
            try:
                run = job()
            except Exception:
                logger.exception("could not fold trace %s", key.trace_id.hex())
                self._metrics.fold_failures.inc()
                faulty.add(key)
                return
            if run:
                rows[run.key] = with_scales(run, self._scales_of).row
                run.tree.take_apart()
                if run.row.record_count >= MAX_RUN_RECORDS:
                    full = self.full_runs.get(key.workspace, frozenset())
                    self.full_runs[key.workspace] = full | {key.trace_id}

        for key, stored in traces.items():
            add(key, partial(fold, key, stored))
        for group in set(groups.values()):
            for part in group.shown_parts():
                add(group.key, partial(group.fold, part))
        return rows, groups, faulty

    def _load(self, keys: list[TraceKey]) -> dict[TraceKey, list[StoredFacts]]:
        with self._changed:
            stored = {key: facts for key in keys if (facts := self._recent.whole_trace(key))}
        return stored | self._records.facts_of([key for key in keys if key not in stored], for_writer=True)

    def _note_derived(self, keys: list[TraceKey], fold_again: bool) -> None:
        with self._changed:
            self._recent.forget(keys)
            if fold_again:
                # Dated as this round, so that whoever waits for the round waits for these too.
                self._backlog.adopt(dict.fromkeys(keys, self._backlog.oldest_us() or self._database.now_us()))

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


@contextmanager
def _collecting_seldom() -> Iterator[None]:
    """A round's rows have no cycles and are freed when it ends, so the collector would walk them in vain."""
    usual = gc.get_threshold()
    gc.set_threshold(_OBJECTS_A_ROUND)
    try:
        yield
    finally:
        gc.set_threshold(*usual)
