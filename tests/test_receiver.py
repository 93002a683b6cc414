"""The wire: encodings, refusals and partial success."""

import gzip
import json
import zlib

import grpc
import httpx
import pytest
from google.rpc.status_pb2 import Status
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import Span

from spanfold.ingest.limits import MAX_REQUEST_BYTES, MAX_REQUEST_RECORDS
from spanfold.otlp.envelope import Request
from spanfold.otlp.signals import TRACES
from spanfold.receiver.compression import zstd
from tests.support.otlp import Trace, as_json, logs, traces
from tests.support.server import JSON, PROTOBUF

COMPRESSORS = {"gzip": gzip.compress, "deflate": zlib.compress, "zstd": zstd.compress}


def refused(response):
    """The status code and the message, read in the encoding that the response declares."""
    if response.headers["content-type"] == JSON:
        return response.status_code, response.json()["message"]
    assert response.headers["content-type"] == PROTOBUF
    return response.status_code, Status.FromString(response.content).message


def grpc_refusal(server, body, **options):
    with pytest.raises(grpc.RpcError) as failure:
        server.call(body, **options)
    return failure.value


def test_full_success_leaves_partial_success_unset(server):
    body = traces(Trace().agent(1))
    assert server.send(body).content == b""
    assert server.send(json.dumps(as_json(body)), content_type=JSON).json() == {}
    assert not server.call(body).HasField("partial_success")


@pytest.mark.parametrize("signal", ["traces", "logs", "metrics"])
def test_an_empty_request_succeeds(server, signal):
    assert server.send(b"", signal).content == b""
    assert server.send(b"{}", signal, JSON).json() == {}
    assert not server.call(b"", signal).HasField("partial_success")


@pytest.mark.parametrize("authorization", [None, "", "Bearer", "Bearer wrong", "Basic dXNlcjpwYXNz"])
@pytest.mark.parametrize("signal", ["traces", "logs", "metrics"])
def test_every_transport_needs_a_key(server, signal, authorization):
    headers = {} if authorization is None else {"authorization": authorization}
    for content_type in (PROTOBUF, JSON):
        response = httpx.post(f"{server.url}/v1/{signal}", headers=headers | {"content-type": content_type})
        assert response.headers["content-type"] == content_type
        assert refused(response)[0] == 401
    error = grpc_refusal(server, b"", signal=signal, metadata=list(headers.items()))
    assert error.code() is grpc.StatusCode.UNAUTHENTICATED


@pytest.mark.parametrize("encoding", COMPRESSORS)
def test_compressed_bodies(server, encoding):
    compress, trace = COMPRESSORS[encoding], Trace()
    assert server.post(compress(traces(trace.agent(1))), content_encoding=encoding).status_code == 200
    document = json.dumps(as_json(traces(trace.chat(2, 1)))).encode()
    assert server.post(compress(document), content_type=JSON, content_encoding=encoding).status_code == 200
    assert server.run(trace.id)["span_count"] == 2

    for corrupt in (b"not compressed", compress(traces(trace.chat(3, 1)))[:-9]):
        status, message = refused(server.post(corrupt, content_encoding=encoding))
        assert (status, message.startswith(f"the body is not valid {encoding}")) == (400, True)

    status, message = refused(server.post(compress(bytes(MAX_REQUEST_BYTES + 1)), content_encoding=encoding))
    assert (status, "64 MiB" in message) == (413, True)


@pytest.mark.slow
def test_the_size_limit_is_exact_on_both_transports(server):
    def of_size(size):
        trace = Trace()
        spare = len(traces(trace.agent(1, attributes={"pad": "x" * (size - 1000)}))) - (size - 1000)
        body = traces(trace.agent(1, attributes={"pad": "x" * (size - spare)}))
        assert len(body) == size
        return body

    server.send(of_size(MAX_REQUEST_BYTES))
    server.call(of_size(MAX_REQUEST_BYTES))
    over = of_size(MAX_REQUEST_BYTES + 1)
    assert refused(server.post(over))[0] == 413
    assert refused(server.post(iter([over[:1000], over[1000:]])))[0] == 413
    for compression in (grpc.Compression.NoCompression, grpc.Compression.Gzip):
        assert (
            grpc_refusal(server, over, compression=compression).code() is grpc.StatusCode.RESOURCE_EXHAUSTED
        )


def test_too_many_records_names_the_limit(server):
    body = Request(groups=[{"scopes": [{"records": [b""] * (MAX_REQUEST_RECORDS + 1)}]}]).SerializeToString()
    assert refused(server.post(body)) == (413, "the request is over the limit of 200,000 records; send fewer")


def test_bad_data_is_refused_in_the_encoding_of_the_request(server):
    assert refused(server.post(b"\xff\xff")) == (400, "the body is not an OTLP export request in protobuf")
    for body in (b"{", b"[]", b'{"resourceSpans": 3}', b'{"resourceSpans": [3]}', b"\xff", b"[" * 5000):
        response = server.post(body, content_type=JSON)
        assert (response.headers["content-type"], refused(response)[0]) == (JSON, 400)
    error = grpc_refusal(server, b"\xff\xff")
    assert error.code() is grpc.StatusCode.INVALID_ARGUMENT
    assert (
        Status.FromString(dict(error.trailing_metadata())["grpc-status-details-bin"]).message
        == error.details()
    )


def test_unknown_types_and_methods(server):
    assert refused(server.post(b"", content_type="text/plain"))[0] == 415
    assert refused(server.post(b"", content_encoding="br"))[0] == 415
    assert refused(server.http.get("/v1/traces"))[0] == 405


def test_one_bad_span_is_rejected_alone(server):
    for export in (
        server.call,
        lambda body: TRACES.response_type.FromString(server.send(body).content),
    ):
        trace = Trace()
        body = traces(trace.agent(1), trace.span(2, 1, {"valueless": None}), Span(name="no ids"))
        partial = export(body).partial_success
        assert (partial.rejected_spans, "trace id" in partial.error_message) == (1, True)
        assert server.run(trace.id)["spans"][1]["attributes"] == {"valueless": None}


def test_a_malformed_span_is_rejected_alone(server):
    trace = Trace()
    body = traces(trace.agent(1), trace.span(2, 1, name="caf?")).replace(b"caf?", b"caf\xe9")
    assert server.call(body).partial_success.rejected_spans == 1
    document = as_json(traces(trace.chat(3, 1), trace.span(4, 1), trace.span(5, 1)))
    spans = document["resourceSpans"][0]["scopeSpans"][0]["spans"]
    spans[1]["spanId"], spans[2]["attributes"] = "not hex", 7
    assert (
        server.send(json.dumps(document), content_type=JSON).json()["partialSuccess"]["rejectedSpans"] == "2"
    )
    assert server.run(trace.id)["span_count"] == 2


def test_only_genai_events_are_kept_of_logs(server):
    trace = Trace()
    untraced = trace.log(1, "gen_ai.user.message", {"content": "lost"})
    untraced.trace_id = b""
    older_style = trace.log(1, "", {"content": "kept"}, {"event.name": "gen_ai.user.message"})
    body = logs(trace.log(1, "", "a log line"), trace.log(1, "app.click"), untraced, older_style)
    partial = server.call(body, "logs").partial_success
    assert partial.rejected_log_records == 3
    assert "2 rejected: not a GenAI event" in partial.error_message
    assert "1 rejected: a GenAI event with no trace id" in partial.error_message
    reply = server.send(json.dumps(as_json(body, ExportLogsServiceRequest)), "logs", JSON).json()
    assert reply["partialSuccess"]["rejectedLogRecords"] == "3"
    server.send(traces(trace.chat(1)))
    assert [message["content"] for message in server.run(trace.id)["llm_calls"][0]["rendered_input"]] == [
        "kept"
    ]


def test_metrics_are_rejected_by_data_point(server):
    metrics = [{"sum": {"data_points": [{"as_int": 1}, {"as_int": 2}]}}, {"histogram": {"data_points": [{}]}}]
    body = ExportMetricsServiceRequest(
        resource_metrics=[{"scope_metrics": [{"metrics": metrics}]}]
    ).SerializeToString()
    assert server.call(body, "metrics").partial_success.rejected_data_points == 3
    reply = server.send(json.dumps(as_json(body, ExportMetricsServiceRequest)), "metrics", JSON).json()
    assert reply["partialSuccess"]["rejectedDataPoints"] == "3"
    assert "does not store metrics" in reply["partialSuccess"]["errorMessage"]
