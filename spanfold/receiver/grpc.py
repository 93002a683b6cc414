"""OTLP/gRPC."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress
from functools import partial
from typing import Any
from urllib.parse import unquote

import grpc

from spanfold.access.keys import Keyring
from spanfold.errors import BadDataError, UnavailableError
from spanfold.ingest import limits
from spanfold.ingest.pipeline import Pipeline
from spanfold.otlp.signals import SIGNALS, Signal
from spanfold.receiver.refusals import refuse
from spanfold.runs.refusals import RefusalLog

_OPTIONS = (
    ("grpc.max_receive_message_length", limits.MAX_REQUEST_BYTES),
    # On by default, and it would let a second server bind a port that is in use.
    ("grpc.so_reuseport", 0),
    # Probing widens every stream's window, and with it what a caller can send before its key is checked.
    ("grpc.http2.bdp_probe", 0),
)
# gRPC tells a message's size only once it has all arrived, so memory is bounded by reading few at a time.
_CONCURRENT_READS = 3
_PATIENCE_SECONDS = 2

_Context = grpc.aio.ServicerContext[bytes, bytes]


def grpc_server(pipeline: Pipeline, keyring: Keyring, refusals: RefusalLog) -> grpc.aio.Server:
    receiver = _Receiver(pipeline, keyring, refusals)
    # A unary call is a stream of one on the wire. Declared as a stream, its body is not read until we ask.
    handlers = [
        grpc.method_handlers_generic_handler(
            signal.grpc_service,
            {"Export": grpc.stream_unary_rpc_method_handler(partial(receiver.export, signal))},
        )
        for signal in SIGNALS
    ]
    return grpc.aio.server(handlers=handlers, options=_OPTIONS)


class _Receiver:
    def __init__(self, pipeline: Pipeline, keyring: Keyring, refusals: RefusalLog) -> None:
        self._pipeline = pipeline
        self._keyring, self._refusals = keyring, refusals
        self._turns = asyncio.Semaphore(_CONCURRENT_READS)
        self._waiting = 0
        self._storing: set[asyncio.Task[bytes]] = set()

    async def export(self, signal: Signal, _: AsyncIterator[bytes], context: _Context) -> bytes:
        metadata: dict[str, Any] = dict(context.invocation_metadata() or ())
        try:
            workspace = self._keyring.access(metadata).require("ingest")
            # A task of its own, so that a caller who hangs up cannot free its share while its bytes are held.
            task = asyncio.create_task(self._store(workspace, signal, await self._read(context)))
            self._storing.add(task)
            task.add_done_callback(self._forget)
            return await asyncio.shield(task)
        except Exception as error:
            # A peer is written as `ipv4:10.0.0.7:51234`.
            address = unquote(context.peer()).partition(":")[2].rpartition(":")[0].strip("[]")
            self._refusals.note(error, "OTLP/gRPC", metadata, address)
            refusal = refuse(error, self._pipeline.metrics)
        details = (("grpc-status-details-bin", refusal.status.SerializeToString()),)
        # gRPC may have ended the call already, as it does when the message is over the limit.
        with suppress(grpc.aio.InternalError):
            await context.abort(refusal.grpc_code, refusal.status.message, details)
        return b""

    async def _store(self, workspace: str, signal: Signal, body: list[bytes]) -> bytes:
        """The body comes in a list so that the decoder can take the only reference to it."""
        try:
            with self._pipeline.share() as share:
                share.grow_to(len(body[0]))
                rejections = await self._pipeline.accept(workspace, signal, body.pop)
        finally:
            # A refusal's traceback would keep it until the next garbage collection.
            body.clear()
        return signal.response(rejections).SerializeToString()

    def _forget(self, task: asyncio.Task[bytes]) -> None:
        self._storing.discard(task)
        if not task.cancelled():
            task.exception()  # Marks it as seen, for when the caller has gone.

    async def _read(self, context: _Context) -> list[bytes]:
        await self._take_turn()
        body: list[bytes] = []
        reading = asyncio.create_task(_read_into(body, context))
        try:
            for _ in range(limits.MAX_UPLOAD_SECONDS // _PATIENCE_SECONDS):
                await asyncio.wait([reading], timeout=_PATIENCE_SECONDS)
                if reading.done() or (self._waiting and self._turns.locked()):
                    break
            if not reading.done():
                raise UnavailableError("the upload is too slow, or holds up others; try again")
        finally:
            self._turns.release()
            reading.cancel()
        reading.result()
        return body

    async def _take_turn(self) -> None:
        self._waiting += 1
        try:
            async with asyncio.timeout(2 * _PATIENCE_SECONDS):
                await self._turns.acquire()
        except TimeoutError:
            raise UnavailableError("too many uploads at once; try again") from None
        finally:
            self._waiting -= 1
        try:
            # Or a full server would spend its time and memory reading messages only to refuse them.
            self._pipeline.budget.check(limits.MAX_WAITING_BYTES // 2)
        except UnavailableError:
            self._turns.release()
            raise


async def _read_into(body: list[bytes], context: _Context) -> None:
    if not isinstance(message := await context.read(), bytes):
        raise BadDataError("the call has no message that can be read")
    body.append(message)
