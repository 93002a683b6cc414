"""The one way in: OTLP requests go to `Pipeline.accept`, and posted runs to `Pipeline.post`."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple, Protocol, TypeVar
from uuid import UUID

from spanfold.errors import UnavailableError
from spanfold.ingest.batch import Decoded, read_request
from spanfold.ingest.budget import Budget, Share
from spanfold.ingest.claims import Claims
from spanfold.ingest.deleted import DeletedRuns
from spanfold.ingest.facts import WrittenFacts
from spanfold.ingest.limits import MAX_WAITING_BYTES
from spanfold.ingest.listing import Listing
from spanfold.ingest.membership import Membership
from spanfold.ingest.posted import PostJob, read_runs
from spanfold.ingest.recovery import Recovery
from spanfold.ingest.refolder import Refolder
from spanfold.ingest.tally import SourceTally
from spanfold.ingest.workers import Workers
from spanfold.ingest.writer import Writer
from spanfold.mapping.extract import Knowledge
from spanfold.mapping.rules.mappings import Mappings
from spanfold.metrics import Metrics
from spanfold.model.posted import ItemError, Posted
from spanfold.model.record import RecordColumns, TraceKey
from spanfold.model.scales import ScalesOf
from spanfold.model.skill import KnownSkills
from spanfold.otlp.rejections import Rejection, Rejections
from spanfold.otlp.signals import TRACES, Signal
from spanfold.storage.engine.database import Database
from spanfold.storage.records.intake import Intake
from spanfold.storage.records.table import RecordStore

_Result = TypeVar("_Result")


class MappingsInForce(Protocol):
    def of(self, workspace: str) -> Mappings: ...

    def note_use(self, workspace: str, used: Mappings) -> None:
        """Call once records are stored, since the mappings may have changed on the way. It does no I/O."""


class _Submitted(NamedTuple):
    stored: Future[None] | None
    decoded: Decoded


class Pipeline:
    def __init__(
        self,
        database: Database,
        workers: Workers,
        metrics: Metrics,
        skills_of: Callable[[str], KnownSkills],
        scales_of: ScalesOf,
        mappings: MappingsInForce,
        recovery: Recovery,
        facts: WrittenFacts,
        deleted: DeletedRuns,
    ) -> None:
        self.budget = Budget(MAX_WAITING_BYTES)
        self.metrics = metrics
        self.disk = database.disk
        self.deleted = deleted
        self._workers = workers
        self._skills_of, self._mappings = skills_of, mappings
        self._records = RecordStore(database)
        self._claims = Claims()
        self.sources = SourceTally(database)
        self.intake = Intake(database)
        self.facts = facts
        membership = Membership(database, self.intake, facts, deleted)
        listing = Listing(database, facts, membership, workers, scales_of, metrics)
        self.refolder = Refolder(database, facts, listing, metrics, recovery)
        self.writer = Writer(database, self.intake, facts, self.refolder, metrics, recovery)
        self._feeders = ThreadPoolExecutor(workers.count, thread_name_prefix="feeder")
        metrics.waiting_bytes.set_function(lambda: self.budget.used)

    def share(self) -> Share:
        return Share(self.budget)

    async def accept(
        self, workspace: str, signal: Signal, body: Callable[[], bytes], is_json: bool = False
    ) -> Rejections:
        """Stores a request. Returns the records that it turned down, once all the others are on disk.

        `body` runs off the event loop, and may inflate. A RefusalError means that nothing is acknowledged.
        """
        self.writer.expect(+1)
        decoding = self._feeders.submit(self._decode_and_submit, workspace, signal, body, is_json)
        decoding.add_done_callback(lambda _: self.writer.expect(-1))
        try:
            await asyncio.wrap_future(_after_its_write(decoding))
        finally:
            # A sender that has left gives up its share of the budget, so its request must not stay queued.
            decoding.cancel()
        stored, decoded = decoding.result()
        await self._until_stored(stored, signal, decoded.accepted)
        self.metrics.rejected.labels(signal.name).inc(decoded.rejections.total())
        self._count_faults(decoded.unmapped, decoded.rejections[Rejection.FAULT])
        return decoded.rejections

    async def post(self, workspace: str, job: PostJob) -> Posted:
        """Store the runs of a request, but for those that are invalid or whose id is taken."""
        self.disk.check_room_for(len(job.body))
        decoding = self._feeders.submit(self._decode, workspace, partial(read_runs, job))
        runs, errors, unmapped = await asyncio.wrap_future(decoding)
        self._count_faults(unmapped, sum(error.code == "server_fault" for error in errors))
        keys = [TraceKey(workspace, UUID(run.receipt.id).bytes) for run in runs]
        async with self._claims.hold(keys):
            doubtful = self.facts.may_exist(keys)
            taken = await asyncio.to_thread(self._records.with_spans, doubtful) if doubtful else set()
            deleted = self.deleted.among(workspace, [key.trace_id for key in keys])
            receipts, columns = [], []
            for key, (index, receipt, records) in zip(keys, runs, strict=True):
                if key in taken or key.trace_id in deleted:
                    errors.append(_conflict(index, receipt.id, key.trace_id in deleted))
                else:
                    taken.add(key)
                    receipts.append(receipt)
                    columns.append(records)
            stored = (
                self.writer.submit(workspace, RecordColumns.join(columns), len(job.body)) if columns else None
            )
            await self._until_stored(
                stored, TRACES, sum(1 + each.spans + each.llm_calls for each in receipts)
            )
        return Posted(receipts, sorted(errors, key=lambda error: error.index))

    def stop(self) -> None:
        """Finishes all that was handed in: each stage drains into the next before that one stops."""
        self._feeders.shutdown()
        self.writer.stop()
        self.refolder.stop()
        with suppress(UnavailableError):
            self.sources.save()

    async def _until_stored(self, stored: Future[None] | None, signal: Signal, count: int) -> None:
        try:
            if stored and stored.done():
                stored.result()
            elif stored:
                await asyncio.shield(asyncio.wrap_future(stored))
        except UnavailableError:
            self.metrics.failed.labels(signal.name).inc(count)
            raise
        self.metrics.accepted.labels(signal.name).inc(count)

    def _decode_and_submit(
        self, workspace: str, signal: Signal, body: Callable[[], bytes], is_json: bool
    ) -> _Submitted:
        data, full_runs = body(), self.refolder.full_runs.get(workspace, frozenset())
        self.disk.check_room_for(len(data))
        mappings = self._mappings.of(workspace)
        decoded = self._decode(
            workspace, partial(read_request, signal.name, data, is_json, full_runs, mappings)
        )
        if deleted := self.deleted.places_among(workspace, *decoded.records[:2]):
            decoded = decoded.without(deleted)
        self.sources.note(workspace, decoded.sources)
        stored = self.writer.submit(workspace, decoded.records, len(data)) if decoded.accepted else None
        if stored:
            stored.add_done_callback(lambda _: self._mappings.note_use(workspace, mappings))
        return _Submitted(stored, decoded._replace(records=RecordColumns()))

    def _count_faults(self, unmapped: int, rejected: int) -> None:
        if unmapped or rejected:
            self.metrics.faults.labels("unmapped").inc(unmapped)
            self.metrics.faults.labels("rejected").inc(rejected)

    def _decode(self, workspace: str, job: Callable[[Knowledge], _Result]) -> _Result:
        return self._workers.run(job, workspace, self._skills_of(workspace))


def _after_its_write(decoding: Future[_Submitted]) -> Future[None]:
    """Ends once the request is stored or has failed. The event loop then wakes once for it, and not twice."""
    ended: Future[None] = Future()
    ended.set_running_or_notify_cancel()

    def follow(done: Future[_Submitted]) -> None:
        has_failed = done.cancelled() or done.exception() is not None
        last: Future[Any] = done if has_failed else done.result().stored or done
        last.add_done_callback(lambda _: ended.set_result(None))

    decoding.add_done_callback(follow)
    return ended


def _conflict(index: int, run_id: str, is_deleted: bool) -> ItemError:
    message = (
        f"the run with the id {run_id} was deleted, and its id cannot be used again"
        if is_deleted
        else f"a trace with the id {run_id} already exists"
    )
    return ItemError(index, run_id, "trace_id_conflict", message, [], is_deleted)
