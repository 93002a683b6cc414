"""OTLP/HTTP, in protobuf and in JSON."""

from functools import partial
from io import BytesIO

from google.protobuf import json_format
from google.protobuf.message import Message
from google.rpc import status_pb2
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from spanfold.access.keys import Keyring
from spanfold.errors import UnsupportedEncodingError
from spanfold.ingest.pipeline import Pipeline
from spanfold.otlp.rejections import HEADER, to_header
from spanfold.otlp.signals import SIGNALS, Signal
from spanfold.receiver.compression import content_encoding
from spanfold.receiver.refusals import http_headers, refuse
from spanfold.receiver.upload import inflated, read_body
from spanfold.runs.refusals import RefusalLog

_PROTOBUF, _JSON = "application/x-protobuf", "application/json"
# What the SDKs of Langfuse, LangWatch and traceAI add to their base URL.
_PREFIXES = ("", "/api/public/otel", "/api/otel", "/tracer")
_SIGNALS = {
    # Exporters do not follow the redirect that a trailing slash would otherwise get.
    f"{prefix}/v1/{signal.name}{slash}": signal
    for signal in SIGNALS
    for prefix in _PREFIXES
    for slash in ("", "/")
}


class OtlpReceiver:
    """Stands in front of the API, whose layers would add much to the cost of a small export."""

    def __init__(self, api: ASGIApp, pipeline: Pipeline, keyring: Keyring, refusals: RefusalLog) -> None:
        self._api = api
        self._export = partial(_export, pipeline, keyring, refusals)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        signal = _SIGNALS.get(scope["path"])
        answer = await self._export(signal, Request(scope, receive)) if signal else self._api
        await answer(scope, receive, send)


async def _export(
    pipeline: Pipeline, keyring: Keyring, refusals: RefusalLog, signal: Signal, request: Request
) -> Response:
    headers = request.headers
    content_type = headers.get("content-type", "").partition(";")[0].strip().lower()
    is_json = content_type == _JSON
    if request.method != "POST":
        return _reply(status_pb2.Status(message="OTLP requests use POST"), is_json, 405, {"Allow": "POST"})
    try:
        workspace = keyring.access(headers).require("ingest")
        if content_type not in (_PROTOBUF, _JSON, "application/protobuf"):
            raise UnsupportedEncodingError(f"Content-Type must be {_PROTOBUF} or {_JSON}")
        encoding = content_encoding(headers.get("content-encoding", ""))
        # Closed on the way out: a refusal's traceback would keep it until the next garbage collection.
        with pipeline.share() as share, BytesIO() as upload:
            await read_body(request, share, upload)
            rejections = await pipeline.accept(
                workspace, signal, partial(inflated, upload, encoding, share), is_json
            )
        counts = {HEADER: to_header(rejections)} if rejections.total() else None
        return _reply(signal.response(rejections), is_json, headers=counts)
    except Exception as error:
        refusals.note(error, "OTLP/HTTP", headers, address_of(request))
        refusal = refuse(error, pipeline.metrics)
        return _reply(refusal.status, is_json, refusal.http_status, http_headers(error))


def address_of(request: Request) -> str:
    return request.client.host if request.client else ""


def _reply(
    message: Message, is_json: bool, status: int = 200, headers: dict[str, str] | None = None
) -> Response:
    if is_json:
        return Response(json_format.MessageToJson(message, indent=None), status, headers, _JSON)
    return Response(message.SerializeToString(), status, headers, _PROTOBUF)
