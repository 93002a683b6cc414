"""The one way in: every transport hands its requests to `Pipeline.accept`."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor

from google.protobuf.message import Message

from spanfold.errors import UnavailableError
from spanfold.ingest.batch import read_batch
from spanfold.ingest.budget import Budget, Share
from spanfold.ingest.folder import Folder
from spanfold.ingest.limits import MAX_WAITING_BYTES
from spanfold.ingest.writer import Writer
from spanfold.mapping.pricing import PriceBook
from spanfold.metrics import Metrics
from spanfold.otlp.signals import Signal
from spanfold.storage.database import Database
from spanfold.storage.progress import Progress
from spanfold.storage.records import RecordStore
from spanfold.storage.runs import RunStore

# Decoding holds the interpreter lock, so a second thread only lets small requests pass a huge one.
_DECODERS = 2


class Pipeline:
    def __init__(self, database: Database, prices: PriceBook, metrics: Metrics) -> None:
        self.budget = Budget(MAX_WAITING_BYTES)
        self.metrics = metrics
        self._prices = prices
        records = RecordStore(database)
        self._folder = Folder(records, RunStore(database), Progress(database, "fold"), metrics)
        self._writer = Writer(records, self._folder, metrics)
        self._decoders = ThreadPoolExecutor(_DECODERS, thread_name_prefix="decoder")
        metrics.waiting_bytes.set_function(lambda: self.budget.used)

    def share(self) -> Share:
        return Share(self.budget)

    async def accept(self, workspace: str, signal: Signal, protobuf_body: Callable[[], bytes]) -> Message:
        """Store a request and return the response to it, which means that its records are on disk.

        `protobuf_body` runs off the event loop. A RefusalError means that nothing is acknowledged.
        """
        self._writer.expect(+1)
        decoding = self._decoders.submit(self._decode_and_submit, workspace, signal, protobuf_body)
        decoding.add_done_callback(lambda _: self._writer.expect(-1))
        stored, count, rejected, explanation = await asyncio.wrap_future(decoding)
        try:
            if stored:
                await asyncio.shield(asyncio.wrap_future(stored))
        except UnavailableError:
            self.metrics.failed.labels(signal.name).inc(count)
            raise
        self.metrics.accepted.labels(signal.name).inc(count)
        self.metrics.rejected.labels(signal.name).inc(rejected)
        return signal.response(rejected, explanation)

    def stop(self) -> None:
        """Finishes all that was handed in: each stage drains into the next before that one stops."""
        self._decoders.shutdown()
        self._writer.stop()
        self._folder.stop()

    def _decode_and_submit(
        self, workspace: str, signal: Signal, protobuf_body: Callable[[], bytes]
    ) -> tuple[Future[None] | None, int, int, str]:
        body = protobuf_body()
        batch = read_batch(signal, body, self._prices, self._folder.full_runs[workspace])
        stored = self._writer.submit(workspace, batch.records, len(body)) if batch.records else None
        return stored, len(batch.records), batch.rejections.total(), batch.explain()
