"""Rebuilds runs from their stored records, a step at a time so that it can go on beside ingest."""

import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from functools import partial

from more_itertools import chunked

from spanfold.catalog.mappings import StoredMappings
from spanfold.errors import InvalidError
from spanfold.fold.stored import latest_stamps
from spanfold.ingest.pipeline import Pipeline
from spanfold.ingest.remap import remapped
from spanfold.ingest.workers import Workers
from spanfold.mapping.facts import REVISION
from spanfold.model.record import StoredRecord, TraceKey
from spanfold.runs.deletion import Deletion
from spanfold.runs.retraction import Retraction
from spanfold.storage.engine.checkpoints import Checkpoints
from spanfold.storage.engine.database import Database
from spanfold.storage.records.repeats import Repeats
from spanfold.storage.records.rewrites import Rewrites
from spanfold.storage.records.table import RecordStore
from spanfold.storage.records.whole import WholeRecords

_TRACES_A_STEP = 700
_RECORDS_A_JOB = 1000
_TASK = "remap"


@dataclass
class RemapStep:
    records: int
    changed: int
    next: str | None
    """Give it as `after` for the next step. Null when all is done."""
    total: int | None
    """In the first step, how many records there are."""


@dataclass(frozen=True)
class _Progress:
    revision: int
    after: str | None
    """None when all is done."""
    done: int
    total: int


class Remapping:
    def __init__(
        self,
        database: Database,
        workers: Workers,
        pipeline: Pipeline,
        deletion: Deletion,
        mask_copies: Callable[[str | None], None],
        mappings: StoredMappings,
    ) -> None:
        """`mask_copies` masks what was copied out of runs, in one workspace or in all."""
        self._mask_copies, self._mappings = mask_copies, mappings
        self._disk, self._intake = pipeline.disk, pipeline.intake
        self._deletion = deletion
        self._workers = workers
        self._refolder = pipeline.refolder
        self._whole, self._records = WholeRecords(database), RecordStore(database, for_writer=True)
        self._rewrites, self._retraction = Rewrites(database), Retraction(database, pipeline)
        self._checkpoints = Checkpoints(database)
        if not (saved := self._checkpoints.load(_TASK)) or saved["revision"] < REVISION:
            total = self._whole.count(None) + len(database.traces_in_the_log())
            self._checkpoints.save(
                _TASK, saved := asdict(_Progress(REVISION, "/" if total else None, 0, total))
            )
        self._progress = _Progress(**saved)

    @property
    def share_left(self) -> float:
        """Of the records that were stored before the last upgrade."""
        progress = self._progress
        return max(1 - progress.done / progress.total, 0.001) if progress.after else 0

    @property
    def notice(self) -> str | None:
        if not (left := self.share_left):
            return None
        return (
            f"Stored runs are being mapped again after an upgrade: {1 - left:.0%} done. "
            "Until then, some show their old figures."
        )

    def follow_an_upgrade(self, is_our_turn: Callable[[], bool], pause: Callable[[float], None]) -> None:
        """A job that brings the new mapping to every stored run. It goes on where it was after a restart."""
        while self._progress.after:
            self._progress = progress = _Progress(**self._checkpoints.load(_TASK) or asdict(self._progress))
            if not progress.after or not is_our_turn():
                return
            began, step = time.monotonic(), self.step(None, progress.after)
            if not step.next:
                self._whole.merge_away_outdated()
            progress = replace(progress, after=step.next, done=progress.done + step.records)
            self._checkpoints.save(_TASK, asdict(progress))
            self._progress = progress
            # Half of the time is left to ingest and to reads.
            pause(time.monotonic() - began)

    def follow_the_mappings(self, is_our_turn: Callable[[], bool], pause: Callable[[float], None]) -> None:
        """A job that brings changed mappings to stored runs. Workspaces take turns, a step at a time."""
        while (waiting := self._mappings.being_applied()) and is_our_turn():
            for workspace, applying in waiting:
                began = time.monotonic()
                step = self.step(workspace, applying.after, is_for_mappings=True)
                self._mappings.note_step(workspace, applying, step.records, step.total, step.next)
                pause(time.monotonic() - began if step.next else 0)

    def step(self, only_workspace: str | None, after: str | None, is_for_mappings: bool = False) -> RemapStep:
        keys = self._whole.traces_after(_key_in(after), _TRACES_A_STEP, only_workspace)
        with self._deletion.purging:
            records, changed = self._remap_traces(keys, is_for_mappings)
        # Every trace, changed or not: the fold may be new too, or an earlier step may have been cut short.
        self._refolder.fold_now(keys)
        following = f"{keys[-1].workspace}/{keys[-1].trace_id.hex()}" if len(keys) == _TRACES_A_STEP else None
        if not (following or is_for_mappings):
            self._mask_copies(only_workspace)
            self._deletion.purge_the_rewritten()
        return RemapStep(records, changed, following, None if after else self._whole.count(only_workspace))

    def _remap_traces(self, keys: list[TraceKey], is_for_mappings: bool) -> tuple[int, int]:
        """Returns how many records they have, and how many of those changed."""
        traces = self._records.facts_of(keys)
        if changed := self._retraction.follow_all(traces):
            traces = self._records.facts_of(keys)
        repeats = self._intake.stored_chunks(keys)
        kept = {
            (key, *copy): stamp
            for key, stored in traces.items()
            for copy, stamp in latest_stamps(stored).items()
        }
        left = len(kept)
        for piece in self._whole.of_traces(keys):
            current = []
            for each in piece:
                place = each.key, each.record.record_id, each.stamp.writer
                if kept.get(place) == each.stamp and each.record.payload:
                    del kept[place]
                    current.append(each)
            changed += sum(
                self._remap(job, repeats, is_for_mappings) for job in chunked(current, _RECORDS_A_JOB)
            )
        return left - len(kept), changed

    def _remap(self, current: list[StoredRecord], repeats: Repeats, is_for_mappings: bool) -> int:
        mappings = {name: self._mappings.of(name) for name in {each.workspace for each in current}}
        copies, rewritten = self._workers.run(partial(remapped, current, mappings, is_for_mappings))
        if copies:
            self._disk.check_room_for(sum(len(stored.record.payload) for stored in copies))
            self._rewrites.note(rewritten)
            self._intake.insert_again(copies, repeats)
        return sum(bool(stored.record.payload) for stored in copies)


def _key_in(after: str | None) -> TraceKey:
    workspace, _, digits = (after or "/").partition("/")
    try:
        return TraceKey(workspace, bytes.fromhex(digits)[:16])
    except ValueError:
        raise InvalidError("not the `next` of an earlier step", "query", "after") from None
