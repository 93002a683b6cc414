"""`--forward-to`."""

import json
import signal
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import grpc
import pytest
import trustme
from google.rpc import error_details_pb2, status_pb2
from opentelemetry.proto.trace.v1.trace_pb2 import Span

from spanfold.exporter.genai import with_genai
from spanfold.ingest.batch import read_batch
from spanfold.mapping.facts import REVISION
from spanfold.mapping.rules.mappings import NO_MAPPINGS
from spanfold.model.record import Stamp, StoredRecord
from spanfold.otlp.envelope import split_request
from spanfold.otlp.signals import TRACES
from spanfold.otlp.values import read_attributes
from tests.support.destination import Destination
from tests.support.every_run import assert_same_runs, everything_in, send_everything
from tests.support.folding import KNOWN, fold_requests, fold_spans
from tests.support.otlp import Trace, logs, traces
from tests.support.posted import post, recorded
from tests.support.recordings import CASES, Sent, case
from tests.support.server import KEY, Server, eventually
from tests.test_start import refusal

FORWARDED, DROPPED, LAG = (
    f"spanfold_{name}"
    for name in ("forwarded_records_total", "forward_dropped_records_total", "forward_lag_seconds")
)


@pytest.fixture
def destination():
    with Destination() as running:
        yield running


def reaches(server, metric, value):
    def has_it():
        assert server.total(metric) == value

    eventually(has_it, 90)


def records_in(body):
    return [(origin, payload) for origin, payloads in split_request(body) for payload in payloads]


def enriched(requests):
    """As forwarded with `genai`, each request before the next one arrives."""
    facts = defaultdict(list)
    for arrival, sent in enumerate(requests):
        stamp = Stamp(1, arrival, REVISION)
        stored = [StoredRecord(each, stamp, "w") for each in read_batch(TRACES, sent.protobuf, KNOWN).records]
        for each in stored:
            facts[each.key].append((each.record.record_id, *stamp, each.record.facts))
        yield from with_genai(stored, facts, {each.workspace: NO_MAPPINGS for each in stored})


@pytest.mark.parametrize("order", [(0, 1), (1, 0)])
def test_of_a_calls_nested_spans_one_carries_its_tokens_whichever_comes_first(order):
    spans = [(trace := Trace()).chat(1), trace.chat(2, 1, at=(1, 999))]
    sent = [Span.FromString(each.record.payload) for each in enriched(Sent(traces(spans[i])) for i in order)]
    assert [read_attributes(span.attributes).get("gen_ai.usage.input_tokens") for span in sent] == [100, None]
    assert fold_spans(*sent) == fold_spans(*spans)


def test_a_wrong_key_or_path_holds_the_records_until_it_is_mended(tmp_path, destination):
    statuses, doomed = iter([401, 403, 308]), Trace()
    destination.answer = lambda _: (next(statuses, 404), {}, b"")
    with Server(tmp_path / "data", "--forward-to", f"{destination.url}/wrong") as server:
        server.send(traces(Trace().chat(1), doomed.chat(1)))
        server.send(traces(Trace().chat(1)))

        def says_so():
            assert "HTTP 404" in server.http.get("/traces").text

        eventually(says_so)
        assert (server.total("spanfold_forward_held"), server.total(DROPPED)) == (1, 0)
        assert "is held" in server.log
        server.api(f"/traces/{doomed.id.hex()}", method="DELETE")
    # This one takes traces, and has no route for logs.
    destination.answer = lambda _: (200 if destination.requests[-1][1] == "/v1/traces" else 404, {}, b"")
    with Server(tmp_path / "data", "--forward-to", destination.url) as server:
        reaches(server, FORWARDED, 2)
        server.send(logs(Trace().log(1, "gen_ai.choice")), "logs")
        reaches(server, "spanfold_forward_held", 1)
        server.send(traces(Trace().chat(1)))
        reaches(server, FORWARDED, 3)
        destination.answer = lambda _: (200, {}, b"")
        reaches(server, FORWARDED, 4)
        assert (server.total("spanfold_forward_held"), server.total(DROPPED), len(destination.records)) == (
            0,
            0,
            4,
        )


def test_a_second_spanfold_shows_the_same_runs_in_both_modes(own_server, tmp_path):
    plain, enriched = own_server.new_workspace(), own_server.new_workspace()
    keys = {"PLAIN": f"Authorization=Bearer%20{plain.key}", "RICH": f"authorization=Bearer {enriched.key}"}
    urls = f"{plain.url}/v1/traces?headers_from=PLAIN, grpc://{plain.grpc_address}?genai=true&compression=gzip&headers_from=RICH"
    with Server(tmp_path / "first", env=keys | {"SPANFOLD_FORWARD_TO": urls}) as first:
        send_everything(first)
        reaches(first, FORWARDED, 2 * first.total("spanfold_records_accepted_total"))
        expected = everything_in(first)
        assert first.log == ""
    for second in (plain, enriched):
        assert_same_runs(everything_in(second), expected)


def test_records_go_out_as_they_came_and_posted_runs_as_genai_spans(tmp_path, destination):
    sent = [
        record
        for request in case("otel-openai-v2-logs--tool-loop").requests
        for record in records_in(request.body)
    ]
    with Server(
        tmp_path / "data",
        "--forward-to",
        f"{destination.url}/otlp/?compression=gzip&workspace=default",
        env={"SPANFOLD_FORWARD_HEADERS": "x-team=a%2Cb"},
    ) as server:
        server.new_workspace().send(traces(Trace().chat(1)))
        for request in case("otel-openai-v2-logs--tool-loop").requests:
            server.send(*request)
        destination.wait_for(len(sent))
        assert sorted(destination.records) == sorted(sent)
        assert {
            (path, headers["x-team"], headers["authorization"]) for _, path, headers in destination.requests
        } == {
            ("/otlp/v1/traces", "a,b", None),
            ("/otlp/v1/logs", "a,b", None),
        }
        post(server, recorded("trace_decorator"))
        destination.wait_for(len(sent) + 4)
    spans = sorted(map(Span.FromString, destination.payloads[len(sent) :]), key=lambda span: span.span_id)
    root, tool, call, _ = (read_attributes(span.attributes) for span in spans)
    assert [each["gen_ai.operation.name"] for each in (root, tool, call)] == [
        "invoke_agent",
        "execute_tool",
        "chat",
    ]
    assert (root["gen_ai.agent.name"], tool["gen_ai.tool.name"], call["gen_ai.usage.input_tokens"]) == (
        "weather-bot",
        "get_weather",
        40,
    )
    assert json.loads(call["gen_ai.output.messages"]) == [
        {
            "role": "assistant",
            "finish_reason": "tool_call",
            "parts": [
                {"type": "tool_call", "id": None, "name": "get_weather", "arguments": {"city": "Oslo"}}
            ],
        }
    ]


@pytest.mark.parametrize(
    "recording", [each for each in CASES if all(sent.signal == "traces" for sent in each.requests)], ids=str
)
def test_the_added_attributes_are_enough_for_a_backend_that_knows_only_the_conventions(recording):
    spans = [Span.FromString(each.record.payload) for each in enriched(recording.requests)]
    by_span = {span.span_id.hex(): read_attributes(span.attributes) for span in spans}
    for run in fold_requests(recording.requests).values():
        for span in run["spans"]:
            if span["tool_name"]:
                assert by_span[span["id"]]["gen_ai.tool.name"] == span["tool_name"]
        totals = {
            by_span[span["id"]].get("gen_ai.usage.input_tokens")
            for span in run["spans"]
            if by_span[span["id"]].get("gen_ai.operation.name")
            in ("chat", "generate_content", "text_completion")
        }
        assert {call["input_tokens"] for call in run["llm_calls"]} - {None} <= totals
        for count in ("input_tokens", "output_tokens"):
            assert sum(by_span[span["id"]].get(f"gen_ai.usage.{count}", 0) for span in run["spans"]) == (
                run[count] or 0
            )
    for attributes in by_span.values():
        for message in (
            json.loads(attributes.get("gen_ai.input.messages", "[]"))
            if attributes.get("gen_ai.operation.name") == "chat"
            else ()
        ):
            assert all("type" in part for part in message["parts"])


def test_an_outage_and_a_kill_lose_nothing(tmp_path, destination):
    with Server(tmp_path / "data") as server:
        server.send(traces(Trace().chat(1)))
    with Server(tmp_path / "data", "--forward-to", destination.url) as server:
        server.send(traces(Trace().chat(1)))
        reaches(server, FORWARDED, 1)
        destination.answer = lambda _: (503, {}, b"")
        for _ in range(20):
            server.send(traces(*[Trace().chat(1) for _ in range(100)]))

        def is_behind():
            assert (server.total(LAG) > 0, server.total("spanfold_forward_retries_total") > 0) == (True, True)

        eventually(is_behind)
        assert server.stop() == 0
        server.start().send(traces((deleted := Trace()).chat(1), Trace().chat(1)))
        server.api(f"/traces/{deleted.id.hex()}", method="DELETE")
        server.stop(signal.SIGKILL)
        destination.answer = lambda _: (200, {}, b"")
        server.start()
        destination.wait_for(2002)
        reaches(server, LAG, 0)
        assert (len(destination.records), server.total(DROPPED)) == (2002, 0)
    with Server(tmp_path / "data", "--forward-to", f"{destination.url}?since=2020-01-01T00:00:00+01:00"):
        destination.wait_for(2003)


def test_the_http_client_rules(tmp_path, destination):
    with Server(tmp_path / "data", "--forward-to", destination.url) as server:

        def send(count, *answers):
            script = list(answers)
            destination.answer = lambda _: script.pop(0)
            destination.requests.clear()
            done = server.total(FORWARDED) + server.total(DROPPED) + count
            server.send(traces(*[Trace().chat(1) for _ in range(count)]))

            def is_done():
                assert server.total(FORWARDED) + server.total(DROPPED) == done

            eventually(is_done)
            assert script == []
            return [later[0] - earlier[0] for earlier, later in pairwise(destination.requests)]

        ok = (200, {}, b"")
        waits = send(
            1, (429, {"Retry-After": "2"}, b""), (502, {}, b""), (504, {"Retry-After": "soon"}, b""), ok
        )
        assert [wait >= least for wait, least in zip(waits, (2, 0.5, 1), strict=True)] == [True] * 3
        for status in (400, 500):
            send(2, (status, {}, status_pb2.Status(message="no\x1b").SerializeToString()))
        send(3, (200, {}, TRACES.response_type(partial_success={"rejected_spans": 1}).SerializeToString()))
        send(3, (413, {}, b""), (413, {}, b""), (413, {}, b""), ok, ok)
        assert (server.total(FORWARDED), server.total(DROPPED)) == (1 + 2 + 2, 4 + 1 + 1)
        assert "refused for good: 'HTTP 400 no\\x1b'" in server.log


def test_the_grpc_client_rules(tmp_path):
    taken, throttles, sizes = [], [True], []
    refusals = [
        (grpc.StatusCode.RESOURCE_EXHAUSTED, "rate limit exceeded"),
        (grpc.StatusCode.UNAUTHENTICATED, "no"),
    ]

    def export(body, context):
        if b"patient" in body:
            sizes.append(len(records_in(body)))
            if refusals:
                context.abort(*refusals.pop())
            return b""
        if throttles and throttles.pop():
            status = status_pb2.Status(code=8)
            status.details.add().Pack(error_details_pb2.RetryInfo(retry_delay={"seconds": 1}))
            context.set_trailing_metadata([("grpc-status-details-bin", status.SerializeToString())])
            context.abort(grpc.StatusCode.RESOURCE_EXHAUSTED, "slow down")
        if b"poison" in body:
            context.abort(grpc.StatusCode.INVALID_ARGUMENT, "bad")
        taken.extend(records_in(body))
        return b""

    handler = grpc.method_handlers_generic_handler(
        TRACES.grpc_service, {"Export": grpc.unary_unary_rpc_method_handler(export)}
    )
    with ThreadPoolExecutor(1) as pool:
        peer = grpc.server(pool, [handler], options=[("grpc.max_receive_message_length", 2000)])
        port = peer.add_insecure_port("127.0.0.1:0")
        peer.start()
        with Server(tmp_path / "data", "--forward-to", f"grpc://127.0.0.1:{port}") as server:
            server.send(traces(*[Trace().chat(1) for _ in range(50)], Trace().chat(1, ask="x" * 3000)))
            reaches(server, FORWARDED, 50)
            server.send(traces(Trace().chat(1, ask="poison")))
            reaches(server, DROPPED, 2)
            server.send(traces(*[Trace().chat(1, name="patient") for _ in range(4)]))
            reaches(server, FORWARDED, 54)
            assert sizes == [4, 4, 4]
        peer.stop(None).wait()
    assert len(taken) == len(set(taken)) == 50


def test_tls_on_both_ports_and_to_both_kinds_of_destination(tmp_path):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(ca_file := tmp_path / "ca.pem")
    issued = authority.issue_cert("127.0.0.1")
    issued.cert_chain_pems[0].write_to_path(tmp_path / "cert.pem")
    issued.private_key_pem.write_to_path(tmp_path / "key.pem")
    assert "not a PEM certificate and its" in refusal(
        tmp_path / "x", "--tls-cert", ca_file, "--tls-key", tmp_path / "key.pem"
    )
    with Server(tmp_path / "second", "--tls-cert", "cert.pem", "--tls-key", "key.pem") as second:
        urls = [
            f"{base}?headers_from=KEY&ca_file={ca_file}"
            for base in (second.url, f"grpcs://{second.grpc_address}")
        ]
        distrusted = f"{second.url}?headers_from=KEY&workspace=default"
        with Server(
            tmp_path / "first",
            env={"SPANFOLD_FORWARD_TO": " ".join([*urls, distrusted]), "KEY": f"authorization=Bearer {KEY}"},
        ) as first:
            first.send(traces((trace := Trace()).chat(1)))
            reaches(first, FORWARDED, 2)

            def is_refused():
                assert "CERTIFICATE_VERIFY_FAILED" in first.log

            eventually(is_refused)
        assert second.url.startswith("https://")
        assert (
            json.loads(second.cli("traces", "show", trace.id.hex(), "--json").stdout)["input_tokens"] == 100
        )
        with pytest.raises(grpc.RpcError):
            second.call(b"")


@pytest.mark.parametrize(
    ("flags", "variables", "words"),
    [
        (["collector:4317"], {}, "must begin with http://"),
        (["http://user:hunter2@127.0.0.1:1"], {}, "as a header"),
        (["http://127.0.0.1:1?token=hunter2"], {}, "token: the options are workspace"),
        (["https://127.0.0.1:1?ca_file=/nowhere"], {}, "ca_file"),
        (["http://127.0.0.1:1?headers_from=UNSET"], {}, "is not set"),
        (["http://127.0.0.1:1"], {"SPANFOLD_FORWARD_HEADERS": "hunter2"}, "name=value"),
        (
            ["http://127.0.0.1:1", "--forward-to", "http://127.0.0.1:2"],
            {"SPANFOLD_FORWARD_HEADERS": "a=hunter2"},
            "every destination",
        ),
        (["http://localhost:24318", "--http-port", "24318"], {}, "that is this server"),
    ],
)
def test_a_bad_destination_is_explained_without_its_secrets(tmp_path, flags, variables, words):
    line = refusal(tmp_path, "--forward-to", *flags, **variables)
    assert (words in line, "hunter2" in line) == (True, False)
