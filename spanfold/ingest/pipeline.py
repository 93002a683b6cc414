"""The one way in: OTLP requests go to `Pipeline.accept`, and posted runs to `Pipeline.post`."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple
from uuid import UUID

from google.protobuf.message import Message

from spanfold.errors import UnavailableError
from spanfold.ingest.budget import Budget, Share
from spanfold.ingest.claims import Claims
from spanfold.ingest.decoders import DECODERS, Decoders, Job, PostJob
from spanfold.ingest.folder import Folder
from spanfold.ingest.limits import MAX_WAITING_BYTES
from spanfold.ingest.writer import Writer
from spanfold.metrics import Metrics
from spanfold.model.posted import ItemError, Posted
from spanfold.model.record import RecordColumns, TraceKey
from spanfold.model.skill import KnownSkills
from spanfold.otlp.signals import TRACES, Signal
from spanfold.storage.database import Database
from spanfold.storage.progress import Progress
from spanfold.storage.records import RecordStore
from spanfold.storage.runs import RunStore


class _Submitted(NamedTuple):
    stored: Future[None] | None
    accepted: int
    rejected: int
    explanation: str


class Pipeline:
    def __init__(
        self,
        database: Database,
        decoders: Decoders,
        metrics: Metrics,
        skills_of: Callable[[str], KnownSkills],
    ) -> None:
        self.budget = Budget(MAX_WAITING_BYTES)
        self.metrics = metrics
        self._decoders = decoders
        self._skills_of = skills_of
        self._records = records = RecordStore(database)
        self._claims = Claims()
        self._folder = Folder(records, RunStore(database), Progress(database, "fold"), metrics)
        self._writer = Writer(records, self._folder, metrics)
        self._feeders = ThreadPoolExecutor(DECODERS, thread_name_prefix="feeder")
        metrics.waiting_bytes.set_function(lambda: self.budget.used)

    def share(self) -> Share:
        return Share(self.budget)

    async def accept(
        self, workspace: str, signal: Signal, body: Callable[[], bytes], is_json: bool = False
    ) -> Message:
        """Store a request and return the response to it, which means that its records are on disk.

        `body` runs off the event loop, and may inflate. A RefusalError means that nothing is acknowledged.
        """
        self._writer.expect(+1)
        decoding = self._feeders.submit(self._decode_and_submit, workspace, signal, body, is_json)
        decoding.add_done_callback(lambda _: self._writer.expect(-1))
        submitted = await asyncio.wrap_future(decoding)
        await self._until_stored(submitted.stored, signal, submitted.accepted)
        self.metrics.rejected.labels(signal.name).inc(submitted.rejected)
        return signal.response(submitted.rejected, submitted.explanation)

    async def post(self, workspace: str, job: PostJob) -> Posted:
        """Store the runs of a request, but for those that are invalid or whose id is taken."""
        decoding = self._feeders.submit(
            lambda: self._decoders.decode_runs(job, workspace, self._skills_of(workspace))
        )
        runs, errors = await asyncio.wrap_future(decoding)
        keys = [TraceKey(workspace, UUID(receipt.id).bytes) for _, receipt, _ in runs]
        async with self._claims.hold(keys):
            doubtful = self._folder.may_exist(keys)
            taken = await asyncio.to_thread(self._records.with_spans, doubtful) if doubtful else set()
            receipts, columns = [], []
            for key, (index, receipt, records) in zip(keys, runs, strict=True):
                if key in taken:
                    message = f"a trace with the id {receipt.id} already exists"
                    errors.append(ItemError(index, receipt.id, "trace_id_conflict", message, []))
                else:
                    taken.add(key)
                    receipts.append(receipt)
                    columns.append(records)
            stored = (
                self._writer.submit(workspace, RecordColumns.join(columns), len(job.body))
                if columns
                else None
            )
            await self._until_stored(
                stored, TRACES, sum(1 + each.spans + each.llm_calls for each in receipts)
            )
        return Posted(receipts, sorted(errors, key=lambda error: error.index))

    def stop(self) -> None:
        """Finishes all that was handed in: each stage drains into the next before that one stops."""
        self._feeders.shutdown()
        self._writer.stop()
        self._folder.stop()

    async def _until_stored(self, stored: Future[None] | None, signal: Signal, count: int) -> None:
        try:
            if stored:
                await asyncio.shield(asyncio.wrap_future(stored))
        except UnavailableError:
            self.metrics.failed.labels(signal.name).inc(count)
            raise
        self.metrics.accepted.labels(signal.name).inc(count)

    def _decode_and_submit(
        self, workspace: str, signal: Signal, body: Callable[[], bytes], is_json: bool
    ) -> _Submitted:
        job = Job(signal.name, body(), is_json, self._folder.full_runs.get(workspace, frozenset()))
        records, count, rejected, explanation = self._decoders.decode(
            job, workspace, self._skills_of(workspace)
        )
        stored = self._writer.submit(workspace, records, len(job.body)) if count else None
        return _Submitted(stored, count, rejected, explanation)
