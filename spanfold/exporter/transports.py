"""One OTLP request to a destination, and what its answer means under the specification's rules."""

import gzip
import re
import ssl
import time
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any, Literal, NamedTuple, Protocol

import grpc
import httpx
from google.protobuf.message import DecodeError
from google.rpc import error_details_pb2, status_pb2

from spanfold.config.destinations import Destination
from spanfold.otlp.signals import Signal

_TIMEOUT_SECONDS = 30
_RETRYABLE_STATUSES = (429, 502, 503, 504)
_Code = grpc.StatusCode
_RETRYABLE_CODES = (
    _Code.CANCELLED,
    _Code.DEADLINE_EXCEEDED,
    _Code.ABORTED,
    _Code.OUT_OF_RANGE,
    _Code.UNAVAILABLE,
    _Code.DATA_LOSS,
)
# These say that the key or the address is wrong, and nothing about the records. So does any redirect.
_HOLDING_STATUSES = (401, 402, 403, 404, 405, 407, 410, 415, 421, 426, 501)
_HOLDING_CODES = (_Code.UNAUTHENTICATED, _Code.PERMISSION_DENIED, _Code.NOT_FOUND, _Code.UNIMPLEMENTED)
# gRPC has one code for a message that is too large and for a quota that is used up. Only the words differ.
_ABOUT_SIZE = re.compile(
    r"larger than max|exceeds maximum size|too[ _](?:large|big)|(?:message|payload|request|batch) size",
    re.IGNORECASE,
)


class Answer(NamedTuple):
    kind: Literal["taken", "retry", "hold", "too_large", "refused"]
    """`hold` is a retry that will fail until somebody mends the set-up."""
    reason: str = ""
    rejected: int = 0
    """Of a request that was taken, the records that were not."""
    delay_seconds: float = 0


class Transport(Protocol):
    def send(self, signal: Signal, body: bytes) -> Answer: ...

    def close(self) -> None:
        """May be called during `send`, from another thread."""


def transport_to(destination: Destination) -> Transport:
    """Raises OSError if a certificate cannot be used."""
    return _Grpc(destination) if destination.scheme.startswith("grpc") else _Http(destination)


class _Http:
    def __init__(self, destination: Destination) -> None:
        self._url, options = destination.url, destination.options
        self._compress = options.compression == "gzip"
        context = ssl.create_default_context(cafile=options.ca_file)
        if options.cert_file:
            context.load_cert_chain(options.cert_file, options.key_file)
        headers = destination.headers | {"content-type": "application/x-protobuf"}
        headers |= {"content-encoding": "gzip"} if self._compress else {}
        is_local = destination.host in ("localhost", "127.0.0.1", "::1")
        self._client = httpx.Client(
            headers=headers, verify=context, timeout=_TIMEOUT_SECONDS, trust_env=not is_local
        )

    def send(self, signal: Signal, body: bytes) -> Answer:
        try:
            response = self._client.post(
                f"{self._url}/v1/{signal.name}", content=gzip.compress(body, 1) if self._compress else body
            )
        except httpx.HTTPError as error:
            return Answer("retry", str(error) or type(error).__name__)
        if response.is_success:
            return _taken(signal, response.content)
        reason = f"HTTP {response.status_code}"
        with suppress(DecodeError):
            reason = f"{reason} {status_pb2.Status.FromString(response.content).message}".strip()
        if response.status_code in _RETRYABLE_STATUSES:
            return Answer(
                "retry", reason, delay_seconds=_retry_after(response.headers.get("retry-after", ""))
            )
        if response.status_code in _HOLDING_STATUSES or response.status_code < 400:
            return Answer("hold", reason)
        # The Collector answers 400 to a body that is over its limit.
        is_too_large = response.status_code == 413 or "request body too large" in reason
        return Answer("too_large" if is_too_large else "refused", reason)

    def close(self) -> None:
        self._client.close()


class _Grpc:
    def __init__(self, destination: Destination) -> None:
        options = destination.options
        self._metadata = tuple(destination.headers.items())
        compression = grpc.Compression.Gzip if options.compression == "gzip" else None
        # Or a destination that comes back would wait up to two minutes for us to notice.
        settings = [("grpc.max_reconnect_backoff_ms", 5000)]
        if destination.scheme == "grpcs":
            files = (options.ca_file, options.key_file or options.cert_file, options.cert_file)
            credentials = grpc.ssl_channel_credentials(
                *(file.read_bytes() if file else None for file in files)
            )
            self._channel = grpc.secure_channel(destination.authority, credentials, settings, compression)
        else:
            self._channel = grpc.insecure_channel(destination.authority, settings, compression)

    def send(self, signal: Signal, body: bytes) -> Answer:
        export: grpc.UnaryUnaryMultiCallable[bytes, bytes] = self._channel.unary_unary(
            f"/{signal.grpc_service}/Export"
        )
        try:
            return _taken(signal, export(body, _TIMEOUT_SECONDS, self._metadata))
        except grpc.RpcError as error:
            code, delay = error.code(), _retry_info(error)
            reason = f"{code.name} {error.details() or ''}".strip()
        if code is _Code.RESOURCE_EXHAUSTED and delay is None and _ABOUT_SIZE.search(reason):
            return Answer("too_large", reason)
        if code in _RETRYABLE_CODES or code is _Code.RESOURCE_EXHAUSTED:
            return Answer("retry", reason, delay_seconds=delay or 0)
        return Answer("hold" if code in _HOLDING_CODES else "refused", reason)

    def close(self) -> None:
        self._channel.close()


def _taken(signal: Signal, reply: bytes) -> Answer:
    try:
        partial = signal.response_type.FromString(reply).partial_success
    except DecodeError:
        return Answer("taken")
    return Answer("taken", partial.error_message, getattr(partial, signal.rejected_field))


def _retry_after(header: str) -> float:
    with suppress(ValueError, OverflowError):
        return (
            float(header)
            if header.strip().isdecimal()
            else parsedate_to_datetime(header).timestamp() - time.time()
        )
    return 0


def _retry_info(error: grpc.RpcError) -> float | None:
    metadata: Any = error.trailing_metadata()
    details = dict(metadata or ()).get("grpc-status-details-bin", b"")
    with suppress(DecodeError):
        for detail in status_pb2.Status.FromString(details).details:
            if detail.Unpack(info := error_details_pb2.RetryInfo()):
                return float(info.retry_delay.seconds + info.retry_delay.nanos / 10**9)
    return None
