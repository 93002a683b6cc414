"""Files that Langfuse's SDKs take out of their spans and upload apart. Each becomes a record of its trace."""

import asyncio
import time
from base64 import b64encode
from functools import partial
from hashlib import sha256
from io import BytesIO

import msgspec

from spanfold.access.seal import Seal
from spanfold.errors import BadDataError, ConflictError, ForbiddenError, TooLargeError
from spanfold.ingest.pipeline import Pipeline
from spanfold.mapping.remarks import logs_request, media_record
from spanfold.otlp.rejections import Rejection, in_words
from spanfold.otlp.signals import LOGS
from spanfold.runs.reading import Runs

# As base64 in OTLP/JSON, a file of this size still fits in a request to another Spanfold.
MAX_FILE_BYTES = 32 * 2**20
_PERMIT_SECONDS = 600
_PURPOSE = "upload"


class Upload(msgspec.Struct, array_like=True, frozen=True):
    workspace: str
    trace_id: bytes
    length: int
    digest: str
    """SHA-256, in base64."""
    time: int = msgspec.field(default_factory=time.time_ns)
    """Fixed beforehand, so that an upload that is tried again makes the same record."""

    @property
    def media_id(self) -> str:
        """The SDK works this out too, and cancels the upload if ours differs."""
        return self.digest.replace("+", "-").replace("/", "_")[:22]


class Uploads:
    def __init__(self, runs: Runs, pipeline: Pipeline, seal: Seal) -> None:
        self._runs = runs
        self._pipeline = pipeline
        self._seal = seal

    def permit(self, upload: Upload) -> str | None:
        """A token that stands in for a key, for this one file. None if the trace has the file already."""
        if upload.length > MAX_FILE_BYTES:
            raise TooLargeError(f"the file is over the limit of {MAX_FILE_BYTES >> 20} MiB")
        runs, _ = self._runs.find_all(upload.workspace, [upload.trace_id.hex()])
        if any(remark.media_id == upload.media_id for run in runs for remark in run.remarks):
            return None
        return self._seal.close(_PURPOSE, msgspec.json.encode(upload).decode())

    def permitted(self, token: str) -> Upload:
        if not (text := self._seal.open(_PURPOSE, token, _PERMIT_SECONDS)):
            raise ForbiddenError("this upload URL has expired, or is not this server's")
        return msgspec.json.decode(text, type=Upload)

    async def store(self, upload: Upload, body: BytesIO) -> None:
        """The trace's spans need not have arrived."""
        await asyncio.to_thread(_check, upload, body)
        rejections = await self._pipeline.accept(upload.workspace, LOGS, partial(_request, upload, body))
        if rejections.total():
            raise (TooLargeError if rejections[Rejection.RUN_FULL] else ConflictError)(in_words(rejections))


def _check(upload: Upload, body: BytesIO) -> None:
    if len(data := body.getvalue()) != upload.length:
        raise BadDataError(
            f"the file has {len(data):,} bytes: expected the {upload.length:,} that were announced"
        )
    if b64encode(sha256(data).digest()).decode() != upload.digest:
        raise BadDataError("the file does not have the SHA-256 hash that was announced")


def _request(upload: Upload, body: BytesIO) -> bytes:
    return logs_request([media_record(upload.trace_id, upload.media_id, body.getvalue(), upload.time)])
