"""Kinds of input that have broken trace stores, on each transport and encoding that they can reach."""

import json
from concurrent.futures import ThreadPoolExecutor
from itertools import permutations

import pytest

from spanfold.mapping.attribute_names import USAGE
from tests.support.otlp import T0, Trace, as_json, logs, says, span_id, traces
from tests.support.server import JSON

INPUT, OUTPUT = "gen_ai.usage.input_tokens", "gen_ai.usage.output_tokens"
SONNET = {"gen_ai.provider.name": "anthropic", "gen_ai.request.model": "claude-sonnet-4-5"}


@pytest.fixture(params=["http", "json", "grpc"])
def send(request, server):
    transports = {
        "http": server.send,
        "json": lambda body: server.send(json.dumps(as_json(body)), content_type=JSON),
        "grpc": server.call,
    }
    return lambda *spans: transports[request.param](traces(*spans))


def row_of(server, trace):
    """The run's row in the list, which must agree with its detail."""
    server.settle()
    row = next(
        (row for row in server.page(limit=100)["traces"] if row["id"].replace("-", "") == trace.id.hex()),
        None,
    )
    detail = server.run(trace.id, include_content=False)
    assert row is None or row == {key: detail[key] for key in row}
    return row


def test_rolled_up_usage_in_all_six_orders(server, send):
    for order in permutations(range(3)):
        trace = Trace()
        spans = [trace.agent(1, attributes={INPUT: 100}), trace.span(2, 1), trace.chat(3, 2, (100, 0))]
        for index in order:
            send(spans[index])
            assert server.run(trace.id)["input_tokens"] in (None, 100)
        assert server.run(trace.id)["input_tokens"] == 100
    assert row_of(server, trace)["input_tokens"] == 100


def test_cache_pricing_under_every_spelling(server, send):
    for read, write in zip(USAGE["cache_read"] * 2, USAGE["cache_write"], strict=False):
        trace = Trace()
        send(trace.chat(1, None, (1000, 0), SONNET | {read: 900, write: 50}))
        run = server.run(trace.id)
        # 50 fresh at $3, 900 read at $0.30 and 50 written at $3.75 a million.
        assert (run["input_tokens"], run["cost_usd"]) == (1000, 0.0006075)


def test_input_that_leaves_out_the_cache_and_a_zero(server, send):
    trace = Trace()
    send(trace.chat(1, None, (5, 0), {"gen_ai.usage.cache_read_input_tokens": 900}))
    row = row_of(server, trace)
    assert (row["input_tokens"], row["output_tokens"], row["cache_creation_tokens"]) == (905, 0, None)


@pytest.mark.parametrize(
    ("value", "count"),
    [(25, 25), ("25", 25), (25.0, 25), (" 25.0 ", 25)]
    + [
        (nonsense, None)
        for nonsense in (-1, float("nan"), float("inf"), "many", 1e30, str(2**64), 2.5, True, [25])
    ],
    ids=repr,
)
def test_numbers_in_other_types(server, send, value, count):
    trace = Trace()
    send(
        trace.chat(
            1, None, (value, 10), {"decimal.prompt.source": "decimalai", "decimal.prompt.version": value}
        )
    )
    run = server.run(trace.id)
    assert (run["input_tokens"], run["prompt"]["version"], run["output_tokens"]) == (count, count, 10)


@pytest.mark.parametrize(
    ("literal", "count"),
    [("25", 25), ('"25"', 25), ("25.0", 25), (f'"{2**64}"', None), ('"many"', None), ("1e400", None)],
)
def test_int_values_in_json(server, literal, count):
    trace = Trace()
    document = json.dumps(as_json(traces(trace.chat(1, None, (424242, 10))))).replace('"424242"', literal)
    server.send(document, content_type=JSON)
    run = server.run(trace.id)
    assert (run["input_tokens"], run["output_tokens"]) == (count, 10)


def test_json_spellings_give_the_run_that_protobuf_gives(server):
    def request(trace):
        root = trace.agent(
            0xAB, attributes={"bytes": b"\xfb\xff", "flag": False, "nested": {"list": [1.5, "x"]}}
        )
        root.links.add(trace_id=b"\xcd" * 16, span_id=span_id(0xEF))
        return traces(root, trace.chat(0xAC, 0xAB, ask="Hi"))

    in_protobuf, in_json = Trace(), Trace()
    server.send(request(in_protobuf))
    document = as_json(request(in_json)) | {"unknown": {"a": 1}}
    for span in document["resourceSpans"][0]["scopeSpans"][0]["spans"]:
        span |= {"newField": [1], "kind": "SPAN_KIND_UNSPECIFIED", "startTimeUnixNano": T0, "status": None}
        for holder in (span, *span.get("links", ())):
            holder |= {
                key: holder[key].upper() for key in ("traceId", "spanId", "parentSpanId") if key in holder
            }
    server.send("\ufeff" + json.dumps(document), content_type="Application/JSON; charset=utf-8")
    ignored = {"id": None, "created_at": None}
    assert server.run(in_json.id) | ignored == server.run(in_protobuf.id) | ignored


def test_large_content_is_kept_whole(server, send):
    trace, large = Trace(), "0123456789" * 500_000
    send(trace.tool(1, None, attributes={"gen_ai.tool.call.result": large}), trace.span(2, 1, {"small": "x"}))
    tool, small = server.run(trace.id)["spans"]
    assert (tool["attributes"]["gen_ai.tool.call.result"] == large, small["attributes"]) == (
        True,
        {"small": "x"},
    )


def test_retries_change_nothing(server, send):
    trace = Trace()
    spans = (trace.agent(1), trace.chat(2, 1))
    send(*spans)
    before = server.run(trace.id)
    with ThreadPoolExecutor(2) as senders:
        list(senders.map(lambda _: send(*spans), range(2)))
    assert server.run(trace.id) == before
    assert row_of(server, trace)["input_tokens"] == 100


def test_a_nul_and_half_an_emoji_inside_a_json_attribute(server, send):
    trace = Trace()
    send(
        trace.agent(1, None, "a\0b", {"session.id": "\0"}),
        trace.chat(2, 1, ask="nul\0 half\ud83d whole😀 \\ud83d"),
    )
    row = row_of(server, trace)
    assert (row["agent_name"], row["session_id"], row["user_input"]) == (
        "a\0b",
        "\0",
        "nul\0 half\ufffd whole😀 \\ud83d",
    )
    assert trace.id.hex() in server.rows(agent_name="a\0b", search="NUL\0 half")


def test_half_an_emoji_in_a_json_request(server):
    trace = Trace()
    server.send(
        json.dumps(as_json(traces(trace.agent(1, None, "cut?")))).replace("?", "\\udc00"), content_type=JSON
    )
    assert row_of(server, trace)["agent_name"] == "cut\ufffd"


def test_media_is_kept_but_never_previewed_or_searched(server, send):
    trace, image = Trace(), "iVBORw0KGgo" * 100
    parts = [
        {"type": "text", "content": "What is this?"},
        {"type": "blob", "mime_type": "image/png", "content": image},
    ]
    messages = {"gen_ai.input.messages": json.dumps([{"role": "user", "parts": parts}])}
    screenshot = {"gen_ai.tool.call.result": json.dumps({"png": image})}
    send(
        trace.chat(1, attributes=messages, answer=f"See data:image/png;base64,{image} here"),
        trace.tool(2, 1, attributes=screenshot),
    )
    row, run = row_of(server, trace), server.run(trace.id)
    assert (row["user_input"], row["final_output"]) == ("What is this?", "See [media] here")
    assert run["spans"][1]["output_preview"] == '{"png":"[media]"}'
    assert run["llm_calls"][0]["rendered_input"][0]["media"][0]["data"] == image
    assert server.page(search="iVBORw0KGgo")["total"] == 0


def test_cut_json_is_kept_and_flagged(server, send):
    trace = Trace()
    whole = json.dumps([says("system", "Be brief."), says("user", "Tell me about café culture")])
    send(trace.chat(1, attributes={"gen_ai.input.messages": whole[: whole.index("e9 culture")]}))
    (call,) = server.run(trace.id)["llm_calls"]
    assert [message["content"] for message in call["rendered_input"]] == ["Be brief.", "Tell me about caf"]
    assert (call["content_truncated"], call["model_name"], call["input_tokens"]) == (True, "gpt-4o", 100)


@pytest.mark.parametrize("logs_first", [True, False])
def test_content_in_logs(server, send, logs_first):
    trace = Trace()
    events = logs(
        trace.log(1, "gen_ai.user.message", {"content": "Hi"}),
        trace.log(1, "gen_ai.choice", {"message": {"content": "Yo"}}),
    )
    steps = [lambda: server.call(events, "logs"), lambda: send(trace.chat(1))]
    for step in steps if logs_first else steps[::-1]:
        step()
        server.settle()
    row, (call,) = row_of(server, trace), server.run(trace.id)["llm_calls"]
    assert (row["user_input"], call["rendered_input"][0]["content"], call["output"]["content"]) == (
        "Hi",
        "Hi",
        "Yo",
    )


def test_a_root_that_comes_late_corrects_the_one_row(server, send):
    trace, day = Trace(), 86_400_000
    send(trace.chat(2, 1, attributes={"session.id": trace.id.hex()}))
    early = row_of(server, trace)
    assert (early["complete"], early["agent_name"]) == (False, "shop")
    send(trace.agent(1, at=(-40 * day, day)))
    late = row_of(server, trace)
    assert (late["complete"], late["agent_name"], late["created_at"]) == (True, "helper", early["created_at"])
    assert server.page(session_id=trace.id.hex(), sort="started_at")["traces"] == [late]
    for outdated in ({"agent_name": "shop"}, {"started_at_from": early["started_at"]}):
        assert server.page(session_id=trace.id.hex(), **outdated)["total"] == 0


@pytest.mark.parametrize(
    "parents",
    [[1], [2, 3, 1, 3], [None, None, 2], [None, *range(1, 5000)]],
    ids=["own", "cycle", "two roots", "deep"],
)
def test_a_broken_tree_keeps_every_span(server, send, parents):
    trace = Trace()
    *steps, (last, parent) = enumerate(parents, 1)
    send(*[trace.span(number, above) for number, above in steps], trace.chat(last, parent))
    assert (len(server.run(trace.id)["spans"]), row_of(server, trace)["input_tokens"]) == (len(parents), 100)


@pytest.mark.parametrize(
    ("on_root", "on_child", "expected"), [("r", None, "r"), (None, "c", "c"), ("r", "c", "r")]
)
def test_the_session_nearest_the_root_wins(server, send, on_root, on_child, expected):
    trace = Trace()
    send(
        trace.chat(3, 2, attributes={"session.id": "deepest"}, at=(-5, 0)),
        trace.span(2, 1, {"session.id": on_child}),
    )
    send(trace.agent(1, attributes={"gen_ai.conversation.id": on_root}))
    assert server.run(trace.id)["session_id"] == expected


@pytest.mark.parametrize(
    ("start", "end"), [(0, T0), (0, 0), (16_725_225_600 * 10**9,) * 2, (T0, T0 - 10**9), (T0, 2**64 - 1)]
)
def test_bad_clocks(server, send, start, end, pytestconfig):
    alone, beside = Trace(), Trace()
    for trace, others in ((alone, []), (beside, [beside.agent(1)])):
        span = trace.chat(2, 1)
        span.start_time_unix_nano, span.end_time_unix_nano = start, end
        send(span, *others)
        assert min(span["duration_ms"] for span in server.run(trace.id)["spans"]) >= 0
    assert (row_of(server, alone)["duration_ms"], row_of(server, beside)["duration_ms"]) == (0, 1000)
    assert len(server.rows(sort="-started_at", model_name="gpt-4o")) >= 2
    # A part's name begins with its partition, and those go by the month of arrival.
    partitions = {
        part.name.partition("_")[0] for part in server.data_dir.glob("clickhouse/data/spanfold/r*/[0-9]*")
    }
    assert 1 <= len(partitions) <= 2 or pytestconfig.getoption("on_clickhouse")


def test_noise_is_stored_but_not_listed(server, send):
    noise, served = Trace(), Trace()
    send(noise.span(1, name="GET /health"), served.span(1, name="POST /chat"), served.chat(2, 1))
    assert (row_of(server, noise), server.run(noise.id)["span_count"]) == (None, 1)
    assert row_of(server, served)["span_count"] == 2


@pytest.mark.slow
def test_a_huge_run_over_200_requests(server):
    trace = Trace()
    for first in range(2, 10_002, 50):
        spans = [trace.chat(n, 1, ask=f"Question {n} " * 20, at=(n, n + 1)) for n in range(first, first + 50)]
        server.call(traces(*spans))
    server.send(traces(trace.agent(1)))
    row = row_of(server, trace)
    assert (row["span_count"], row["llm_call_count"], row["input_tokens"]) == (10_001, 10_000, 1_000_000)
    outline = server.http.get(f"/api/v1/traces/{trace.id.hex()}?include_content=false")
    assert (len(outline.json()["spans"]), "Question 5000" in outline.text) == (10_001, False)
    assert server.run(f"{trace.id.hex()}/spans/{span_id(5000).hex()}")["span"]["input_preview"].startswith(
        "Question 5000"
    )


@pytest.mark.slow
def test_a_huge_session_pages(server):
    runs = [Trace() for _ in range(5000)]
    server.send(
        traces(*[run.agent(1, attributes={"session.id": "huge"}, at=(n, n)) for n, run in enumerate(runs)])
    )
    server.settle()
    assert list(server.rows(session_id="huge", sort="started_at")) == [run.id.hex() for run in runs]
    assert server.page(session_id="huge", offset=4990)["total"] == 5000
