"""Too much, too slow, or with no key: memory stays bounded, and the rest is still served."""

import gzip
import socket
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from threading import Event

import grpc
import pytest

from spanfold.ingest.limits import MAX_REQUEST_BYTES, MAX_RUN_RECORDS, MAX_WAITING_BYTES
from spanfold.otlp.signals import TRACES
from tests.support.otlp import Trace, as_json, traces
from tests.support.server import JSON, SPANFOLD, Server, eventually

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(sys.platform != "linux", reason="reads memory use from /proc"),
]
MIB = 2**20


@pytest.fixture
def own_server(tmp_path):
    with Server(tmp_path / "data", command=SPANFOLD) as running:
        yield running


def begin_upload(server, length, key):
    host, port = server.url.removeprefix("http://").split(":")
    connection = socket.create_connection((host, int(port)), timeout=60)
    head = f"POST /v1/traces HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {key}\r\n"
    connection.sendall(
        f"{head}Content-Type: application/x-protobuf\r\nContent-Length: {length}\r\n\r\n".encode()
    )
    return connection


def status_of(connection):
    return int(connection.recv(4096).split()[1])


def assert_holds(server, size):
    assert server.metric("spanfold_waiting_bytes") == size


def assert_still_serving(server):
    trace = Trace()
    server.send(traces(trace.agent(1)))
    assert server.run(trace.id)["span_count"] == 1
    assert server.get("/healthz") == {"status": "ok"}


@pytest.mark.parametrize("transport", ["http", "gzip", "grpc"])
def test_many_large_requests_at_once(own_server, transport):
    server, trace = own_server, Trace()
    body = traces(*[trace.chat(number, ask="word " * 200_000) for number in range(1, 41)])
    compressed = gzip.compress(body, 1)

    def attempt(_):
        if transport == "grpc":
            try:
                server.call(body)
            except grpc.RpcError as error:
                return {grpc.StatusCode.UNAVAILABLE: 503}[error.code()]
            return 200
        return (
            server.post(compressed, content_encoding="gzip") if transport == "gzip" else server.post(body)
        ).status_code

    # A stalled upload holds so much of the budget that no request fits, however fast the machine is.
    with begin_upload(server, 60 * MIB, server.key) as holder:
        holder.sendall(bytes(59 * MIB))
        eventually(lambda: assert_holds(server, 59 * MIB))
        refused = attempt(0)
    eventually(lambda: assert_holds(server, 0))
    with ThreadPoolExecutor(24) as senders:
        attempts = senders.map(attempt, range(48))
        assert server.get("/healthz") == {"status": "ok"}
        assert server.page()["limit"] == 20
        outcomes = Counter([refused, *attempts])
    outcomes[attempt(0)] += 1
    assert (refused, outcomes.keys()) == (503, {200, 503})
    assert server.metric('spanfold_records_accepted_total{signal="traces"}') == 40 * outcomes[200]
    # The upload that was broken off counts too.
    assert server.metric('spanfold_requests_refused_total{reason="unavailable"}') == outcomes[503] + 1
    assert server.metric("spanfold_waiting_bytes") == 0
    # 1.9 GB were offered.
    assert server.memory("VmHWM") < 1500 * 10**6


def test_stalled_uploads_hold_only_what_they_sent_and_are_dropped(own_server):
    server = own_server
    with ExitStack() as stack:
        stalled = [stack.enter_context(begin_upload(server, 60 * MIB, server.key)) for _ in range(50)]
        for connection in stalled:
            connection.sendall(bytes(1000))
        eventually(lambda: assert_holds(server, 50_000))
        assert_still_serving(server)
        assert {status_of(connection) for connection in stalled} == {503}
        eventually(lambda: assert_holds(server, 0))


def test_what_cannot_fit_is_refused_before_its_body_is_sent(own_server):
    server = own_server
    with begin_upload(server, MAX_REQUEST_BYTES + 1, server.key) as oversized:
        assert status_of(oversized) == 413
    with begin_upload(server, 60 * MIB, server.key) as first:
        first.sendall(bytes(59 * MIB))
        eventually(lambda: assert_holds(server, 59 * MIB))
        with begin_upload(server, MAX_WAITING_BYTES - 58 * MIB, server.key) as second:
            assert status_of(second) == 503
        assert_still_serving(server)


def test_stalled_grpc_calls_give_way(own_server):
    release = Event()

    def never_sends():
        release.wait(60)
        yield b""

    export = own_server.channel.stream_unary(f"/{TRACES.grpc_service}/Export")
    stalled = [
        export.future(never_sends(), metadata=[("authorization", f"Bearer {own_server.key}")])
        for _ in range(5)
    ]
    assert_still_serving(own_server)

    def gets_through():
        with suppress(grpc.RpcError):
            return own_server.call(traces(Trace().agent(1)))
        raise AssertionError("refused")

    eventually(gets_through)

    def one_was_dropped():
        assert grpc.StatusCode.UNAVAILABLE in {call.code() for call in stalled if call.done()}

    eventually(one_was_dropped)
    release.set()


def test_nobody_without_a_key_can_make_the_server_hold_a_body(own_server):
    server, body = own_server, bytes(60 * MIB)
    before = server.memory("VmHWM")

    def over_http(_):
        with begin_upload(server, len(body), "wrong") as connection:
            status = status_of(connection)
            connection.sendall(body)
            return status

    def over_grpc(_):
        with pytest.raises(grpc.RpcError) as failure:
            server.call(body, metadata=[])
        return failure.value.code()

    with ThreadPoolExecutor(8) as senders:
        assert set(senders.map(over_http, range(8))) == {401}
        assert set(senders.map(over_grpc, range(8))) == {grpc.StatusCode.UNAUTHENTICATED}
    assert server.memory("VmHWM") - before < 40 * MIB


def nested(depth):
    value = "leaf"
    for _ in range(depth):
        value = {"inner": value}
    return value


def test_the_limit_on_nesting(server):
    trace = Trace()
    within = traces(trace.agent(1, events=[("event", {"value": nested(32)})]))
    assert not server.call(within).HasField("partial_success")
    assert server.run(trace.id)["spans"][0]["events"][0]["attributes"] == {"value": nested(32)}

    document = as_json(traces(trace.span(2, 1, {"value": "PLACE"}), trace.span(3, 1)))
    value = {"stringValue": "leaf"}
    for _ in range(40):
        value = {"kvlistValue": {"values": [{"key": "inner", "value": value}]}}
    document["resourceSpans"][0]["scopeSpans"][0]["spans"][0]["attributes"][0]["value"] = value
    reply = server.http.post("/v1/traces", json=document, headers={"Content-Type": JSON}).json()[
        "partialSuccess"
    ]
    assert (reply["rejectedSpans"], "nested over 32 deep" in reply["errorMessage"]) == ("1", True)

    # JSON inside a string may be of any depth. Past what the parser takes, it stays text.
    for depth in (190, 100_000):
        server.send(
            traces(
                trace.tool(4 + depth, 1, attributes={"gen_ai.tool.call.result": "[" * depth + "]" * depth})
            )
        )
    assert [type(span["output"]) for span in server.run(trace.id)["spans"][2:]] == [list, str]


def test_the_limit_on_a_runs_records(own_server):
    server, trace, other = own_server, Trace(), Trace()
    span = trace.span(1)
    spans = []
    for number in range(1, MAX_RUN_RECORDS + 1):
        span.span_id = number.to_bytes(8)
        spans.append(type(span).FromString(span.SerializeToString()))
    server.send(traces(*spans))
    server.settle()
    partial = server.call(traces(trace.chat(MAX_RUN_RECORDS + 1), other.chat(1))).partial_success
    assert (partial.rejected_spans, "limit of 200,000" in partial.error_message) == (1, True)
    assert server.run(other.id)["span_count"] == 1


def size_of_the_detail(server, trace):
    with server.http.stream("GET", f"/api/v1/traces/{trace.id.hex()}") as response:
        return sum(map(len, response.raise_for_status().iter_raw()))


def test_a_run_of_the_largest_spans_is_answered(own_server):
    trace = Trace()
    for number in range(1, 6):
        own_server.send(traces(trace.span(number, attributes={"large": "x" * 60 * MIB})))
    assert 300 * MIB < size_of_the_detail(own_server, trace) < 301 * MIB
    first = own_server.run(trace.id, include_content=False)["spans"][0]["id"]
    assert len(own_server.run(f"{trace.id.hex()}/spans/{first}")["span"]["attributes"]["large"]) == 60 * MIB


def test_a_large_resource_is_not_multiplied_without_bound(server):
    trace, resource = Trace(), {"large": "x" * MIB}
    body = traces(*[trace.span(number) for number in range(1, 301)], resource=resource)
    server.send(body)
    assert 300 * MIB < size_of_the_detail(server, trace) < 301 * MIB
    assert server.run(trace.id, include_content=False)["span_count"] == 300

    request = TRACES.request_type.FromString(body)
    for number in range(100):
        request.resource_spans[0].scope_spans.add(scope={"name": str(number)}, spans=[trace.span(1)])
    assert server.post(request.SerializeToString()).status_code == 413
