"""The one way in: OTLP requests go to `Pipeline.accept`, and posted runs to `Pipeline.post`."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import NamedTuple, TypeVar
from uuid import UUID

from google.protobuf.message import Message

from spanfold.errors import UnavailableError
from spanfold.ingest.batch import read_request
from spanfold.ingest.budget import Budget, Share
from spanfold.ingest.claims import Claims
from spanfold.ingest.decoders import DECODERS, Decoders
from spanfold.ingest.folder import Folder
from spanfold.ingest.limits import MAX_WAITING_BYTES
from spanfold.ingest.posted import PostJob, read_runs
from spanfold.ingest.writer import Writer
from spanfold.mapping.extract import Knowledge
from spanfold.metrics import Metrics
from spanfold.model.posted import ItemError, Posted
from spanfold.model.record import RecordColumns, TraceKey
from spanfold.model.skill import KnownSkills
from spanfold.otlp.signals import TRACES, Signal
from spanfold.storage.database import Database
from spanfold.storage.members import Members
from spanfold.storage.records import RecordStore

_Result = TypeVar("_Result")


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
        members: Members | None,
    ) -> None:
        self.budget = Budget(MAX_WAITING_BYTES)
        self.metrics = metrics
        self._decoders = decoders
        self._skills_of = skills_of
        self._records = RecordStore(database)
        self._claims = Claims()
        self.folder = Folder(database, metrics, members)
        self.writer = Writer(database, self.folder, metrics, members)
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
        self.writer.expect(+1)
        decoding = self._feeders.submit(self._decode_and_submit, workspace, signal, body, is_json)
        decoding.add_done_callback(lambda _: self.writer.expect(-1))
        submitted = await asyncio.wrap_future(decoding)
        await self._until_stored(submitted.stored, signal, submitted.accepted)
        self.metrics.rejected.labels(signal.name).inc(submitted.rejected)
        return signal.response(submitted.rejected, submitted.explanation)

    async def post(self, workspace: str, job: PostJob) -> Posted:
        """Store the runs of a request, but for those that are invalid or whose id is taken."""
        decoding = self._feeders.submit(self._decode, workspace, partial(read_runs, job))
        runs, errors = await asyncio.wrap_future(decoding)
        keys = [TraceKey(workspace, UUID(receipt.id).bytes) for _, receipt, _ in runs]
        async with self._claims.hold(keys):
            doubtful = self.folder.may_exist(keys)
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
        self.folder.stop()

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
        data, full_runs = body(), self.folder.full_runs.get(workspace, frozenset())
        records, count, rejected, explanation = self._decode(
            workspace, partial(read_request, signal.name, data, is_json, full_runs)
        )
        stored = self.writer.submit(workspace, records, len(data)) if count else None
        return _Submitted(stored, count, rejected, explanation)

    def _decode(self, workspace: str, job: Callable[[Knowledge], _Result]) -> _Result:
        return self._decoders.run(job, workspace, self._skills_of(workspace))
