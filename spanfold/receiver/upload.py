"""Reads an HTTP body within the limits of size and time."""

import asyncio
from io import BytesIO

from starlette.requests import ClientDisconnect, Request

from spanfold.config.intervals import INTERVALS
from spanfold.errors import TooLargeError, UnavailableError
from spanfold.ingest import limits
from spanfold.ingest.budget import Share
from spanfold.receiver.compression import inflate


async def read_body(
    request: Request, share: Share, upload: BytesIO, limit: int = limits.MAX_REQUEST_BYTES
) -> None:
    too_large = (
        limits.REQUEST_TOO_LARGE
        if limit == limits.MAX_REQUEST_BYTES
        else f"the body is over the limit of {limit >> 20} MiB"
    )
    declared = int(request.headers.get("content-length", 0))
    if declared > limit:
        raise TooLargeError(too_large)
    share.check(declared)
    clock = asyncio.get_running_loop().time
    deadline = clock() + limits.MAX_UPLOAD_SECONDS
    try:
        async with asyncio.timeout(INTERVALS.upload_stall) as timeout:
            async for chunk in request.stream():
                if upload.tell() + len(chunk) > limit:
                    raise TooLargeError(too_large)
                share.grow_to(upload.tell() + len(chunk))
                upload.write(chunk)
                timeout.reschedule(min(deadline, clock() + INTERVALS.upload_stall))
    except (TimeoutError, ClientDisconnect):
        raise UnavailableError(limits.UPLOAD_TOO_SLOW) from None


def inflated(upload: BytesIO, encoding: str | None, share: Share) -> bytes:
    # Closing the upload frees it now, and not when the request is answered.
    with upload:
        body = upload.getvalue()
    return inflate(body, encoding, share) if encoding else body
