"""Eight senders, each waiting for its answer before it sends again, and retrying as OTLP clients do."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from http.client import HTTPConnection
from threading import Lock

import grpc

from benchmarks.workload import Sending
from spanfold.otlp.signals import SIGNALS

SENDERS = 8
Send = Callable[[Sending], bool]
"""True when acknowledged, False when told to retry."""


@dataclass
class Delivered:
    began: float = field(default_factory=time.monotonic)
    spans: int = 0
    size: int = 0
    tokens: dict[bytes, int] = field(default_factory=dict)


def http_sender(address: str, key: str) -> Send:
    connection = HTTPConnection(address, timeout=120)
    headers = {"Content-Type": "application/x-protobuf", "Authorization": f"Bearer {key}"}

    def send(request: Sending) -> bool:
        connection.request("POST", f"/v1/{request.signal}", request.body, headers)
        response = connection.getresponse()
        body = response.read()
        if response.status not in (200, 429, 503):
            raise RuntimeError(f"HTTP {response.status}: {body!r}")
        return response.status == 200

    return send


def grpc_sender(address: str, key: str) -> Send:
    channel = grpc.insecure_channel(address, options=[("grpc.use_local_subchannel_pool", 1)])
    exports = {signal.name: channel.unary_unary(f"/{signal.grpc_service}/Export") for signal in SIGNALS}

    def send(request: Sending) -> bool:
        try:
            exports[request.signal](request.body, metadata=[("authorization", f"Bearer {key}")], timeout=120)
        except grpc.RpcError as error:
            if error.code() not in (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.RESOURCE_EXHAUSTED):
                raise
            return False
        return True

    return send


def deliver(
    connect: Callable[[], Send], groups: Iterator[Iterable[Sending]], keep_going: Callable[[Delivered], bool]
) -> Delivered:
    """The senders take turns at the same requests."""
    delivered, lock = Delivered(), Lock()

    def requests() -> Iterator[Sending]:
        while keep_going(delivered):
            yield from next(groups)

    def take() -> Sending | None:
        with lock:
            return next(shared, None)

    shared = requests()
    return deliver_in_order(connect, [iter(take, None) for _ in range(SENDERS)], delivered)


def deliver_in_order(
    connect: Callable[[], Send], senders: Sequence[Iterable[Sending]], delivered: Delivered | None = None
) -> Delivered:
    """Each sender has requests of its own."""
    delivered, lock = delivered or Delivered(), Lock()

    def sender(requests: Iterable[Sending]) -> None:
        send = connect()
        for request in requests:
            while not send(request):
                time.sleep(1)
            with lock:
                delivered.spans += request.spans
                delivered.size += len(request.body)
                delivered.tokens |= request.tokens

    with ThreadPoolExecutor(len(senders)) as pool:
        list(pool.map(sender, senders))
    return delivered


def for_seconds(seconds: float) -> Callable[[Delivered], bool]:
    return lambda delivered: time.monotonic() - delivered.began < seconds
