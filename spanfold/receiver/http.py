"""OTLP/HTTP, in protobuf and in JSON."""

import asyncio
from functools import partial
from io import BytesIO

from google.protobuf import json_format
from google.protobuf.message import Message
from google.rpc import status_pb2
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route

from spanfold.errors import TooLargeError, UnavailableError, UnsupportedEncodingError
from spanfold.ingest import limits
from spanfold.ingest.budget import Share
from spanfold.ingest.pipeline import Pipeline
from spanfold.keys import Keyring
from spanfold.otlp.signals import SIGNALS, Signal
from spanfold.receiver.compression import content_encoding, inflate
from spanfold.receiver.refusals import RETRY_SECONDS, refuse

_PROTOBUF, _JSON = "application/x-protobuf", "application/json"
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": str(RETRY_SECONDS)}}
_METHODS = ["GET", "POST", "PUT", "PATCH", "DELETE"]


def otlp_routes(pipeline: Pipeline, keyring: Keyring) -> list[Route]:
    return [
        Route(path, partial(_export, pipeline, keyring, signal), methods=_METHODS, include_in_schema=False)
        for signal in SIGNALS
        # Exporters do not follow the redirect that a trailing slash would otherwise get.
        for path in (f"/v1/{signal.name}", f"/v1/{signal.name}/")
    ]


async def _export(pipeline: Pipeline, keyring: Keyring, signal: Signal, request: Request) -> Response:
    content_type = request.headers.get("content-type", "").partition(";")[0].strip().lower()
    is_json = content_type == _JSON
    if request.method != "POST":
        return _reply(status_pb2.Status(message="OTLP requests use POST"), is_json, 405, {"Allow": "POST"})
    try:
        workspace = keyring.workspace_for(request.headers.get("authorization"))
        if content_type not in (_PROTOBUF, _JSON, "application/protobuf"):
            raise UnsupportedEncodingError(f"Content-Type must be {_PROTOBUF} or {_JSON}")
        encoding = content_encoding(request.headers.get("content-encoding", ""))
        # Closed on the way out: a refusal's traceback would keep it until the next garbage collection.
        with pipeline.share() as share, BytesIO() as upload:
            await _read_body(request, pipeline, share, upload)
            response = await pipeline.accept(
                workspace, signal, partial(_inflated, upload, encoding, share), is_json
            )
        return _reply(response, is_json)
    except Exception as error:
        refusal = refuse(error, pipeline.metrics)
        return _reply(refusal.status, is_json, refusal.http_status, _HEADERS.get(refusal.http_status))


async def _read_body(request: Request, pipeline: Pipeline, share: Share, upload: BytesIO) -> None:
    declared = int(request.headers.get("content-length", 0))
    if declared > limits.MAX_REQUEST_BYTES:
        raise TooLargeError(limits.REQUEST_TOO_LARGE)
    pipeline.budget.check(declared)
    clock = asyncio.get_running_loop().time
    deadline = clock() + limits.MAX_UPLOAD_SECONDS
    try:
        async with asyncio.timeout(limits.MAX_STALL_SECONDS) as timeout:
            async for chunk in request.stream():
                if upload.tell() + len(chunk) > limits.MAX_REQUEST_BYTES:
                    raise TooLargeError(limits.REQUEST_TOO_LARGE)
                share.grow_to(upload.tell() + len(chunk))
                upload.write(chunk)
                timeout.reschedule(min(deadline, clock() + limits.MAX_STALL_SECONDS))
    except (TimeoutError, ClientDisconnect):
        raise UnavailableError(limits.UPLOAD_TOO_SLOW) from None


def _inflated(upload: BytesIO, encoding: str | None, share: Share) -> bytes:
    # Closing the upload frees it now, and not when the request is answered.
    with upload:
        body = upload.getvalue()
    return inflate(body, encoding, share) if encoding else body


def _reply(
    message: Message, is_json: bool, status: int = 200, headers: dict[str, str] | None = None
) -> Response:
    if is_json:
        return Response(json_format.MessageToJson(message, indent=None), status, headers, _JSON)
    return Response(message.SerializeToString(), status, headers, _PROTOBUF)
