"""The one way in: every transport hands its requests to `Pipeline.accept`."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

from google.protobuf.message import Message

from spanfold.errors import UnavailableError
from spanfold.ingest.budget import Budget, Share
from spanfold.ingest.decoders import DECODERS, Decoders, Job
from spanfold.ingest.folder import Folder
from spanfold.ingest.limits import MAX_WAITING_BYTES
from spanfold.ingest.writer import Writer
from spanfold.metrics import Metrics
from spanfold.otlp.signals import Signal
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
    def __init__(self, database: Database, decoders: Decoders, metrics: Metrics) -> None:
        self.budget = Budget(MAX_WAITING_BYTES)
        self.metrics = metrics
        self._decoders = decoders
        records = RecordStore(database)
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
        try:
            if submitted.stored:
                await asyncio.shield(asyncio.wrap_future(submitted.stored))
        except UnavailableError:
            self.metrics.failed.labels(signal.name).inc(submitted.accepted)
            raise
        self.metrics.accepted.labels(signal.name).inc(submitted.accepted)
        self.metrics.rejected.labels(signal.name).inc(submitted.rejected)
        return signal.response(submitted.rejected, submitted.explanation)

    def stop(self) -> None:
        """Finishes all that was handed in: each stage drains into the next before that one stops."""
        self._feeders.shutdown()
        self._writer.stop()
        self._folder.stop()

    def _decode_and_submit(
        self, workspace: str, signal: Signal, body: Callable[[], bytes], is_json: bool
    ) -> _Submitted:
        job = Job(signal.name, body(), is_json, self._folder.full_runs.get(workspace, frozenset()))
        records, rejected, explanation = self._decoders.decode(job)
        count = len(records.trace_id)
        stored = self._writer.submit(workspace, records, len(job.body)) if count else None
        return _Submitted(stored, count, rejected, explanation)
