"""Records that arrive apart from their run: a second tracer's call, and a score of a response id."""

from itertools import chain, permutations

import pytest
from opentelemetry.proto.logs.v1.logs_pb2 import LogRecord

from tests.support.destination import Destination
from tests.support.otlp import T0, Trace, logs, pairs, traces
from tests.support.server import Server

RESPONSE = {"gen_ai.response.id": "chatcmpl-7"}


def score_of(response_id):
    fields = {
        "gen_ai.evaluation.name": "tone",
        "gen_ai.evaluation.score.value": 0.2,
        "gen_ai.response.id": response_id,
    }
    return logs(
        LogRecord(event_name="gen_ai.evaluation.result", time_unix_nano=T0 + 10**15, attributes=pairs(fields))
    )


def agent_run(trace, tokens=(100, 10), attributes=RESPONSE, **call):
    return traces(
        trace.agent(1, at=(0, 3000)),
        trace.chat(2, 1, tokens, attributes, at=(1000, 2000), **call),
        scope="chain",
    )


def lone_call(trace, tokens=(100, 10), attributes=RESPONSE, scope="client", at=(1010, 1990), **call):
    return traces(trace.chat(9, None, tokens, attributes, at=at, **call), scope=scope)


def totals(team):
    team.settle()
    stats = team.get("/api/v1/traces/stats", include_non_runs=True)
    return len(team.rows()), stats["llm_call_count"], stats["input_tokens"]


@pytest.mark.parametrize("order", list(permutations(range(3))))
def test_a_twin_and_a_score_reach_the_run_in_any_order(team, order):
    run, twin = Trace(), Trace()
    cached = RESPONSE | {"gen_ai.usage.cache_read.input_tokens": 64}
    requests = [
        (agent_run(run), "traces"),
        (lone_call(twin, attributes=cached), "traces"),
        (score_of("chatcmpl-7"), "logs"),
    ]
    for index in order:
        team.send(*requests[index])
        team.settle()
    assert totals(team) == (1, 1, 100)
    detail = team.run(run.id)
    assert (detail["span_count"], detail["cache_read_tokens"], team.rows()[run.id.hex()]["eval_verdict"]) == (
        2,
        64,
        "fail",
    )
    assert [score["span_id"] for score in detail["eval_scores"]] == [detail["llm_calls"][0]["span_id"]]
    assert (team.run(twin.id)["is_run"], len(team.run(twin.id)["spans"])) == (False, 1)


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ({"attributes": {}}, {}, (1, 1, 100)),
        ({"attributes": {}, "tokens": None, "ask": "Hi"}, {"ask": "Hi"}, (1, 1, 100)),
        (
            {"attributes": {}, "tokens": None, "ask": "Hi", "error": "429"},
            {"attributes": {}, "tokens": None, "ask": "Hi", "error": "x"},
            (1, 1, None),
        ),
        ({}, {"scope": "chain"}, (2, 2, 200)),
        ({}, {"at": (9000, 9900)}, (2, 2, 200)),
        ({}, {"tokens": (100, 11)}, (2, 2, 200)),
        ({}, {"attributes": {"gen_ai.response.id": "other"}}, (2, 2, 200)),
        ({"attributes": {}, "ask": "Hi"}, {"ask": "Bye"}, (2, 2, 200)),
        ({"ask": "Hi"}, {"ask": "Bye", "tokens": (900, 10)}, (2, 2, 1000)),
    ],
    ids=[
        "no id",
        "no usage",
        "failed",
        "one tracer",
        "another time",
        "another reply",
        "another id",
        "another question",
        "a reused id",
    ],
)
def test_what_is_one_call_and_what_is_two(team, first, second, expected):
    team.send(agent_run(Trace(), **first) + lone_call(Trace(), **second))
    assert totals(team) == expected


def test_of_two_lone_calls_the_inner_joins_the_outer(team):
    team.send(lone_call(Trace()) + lone_call(outer := Trace(), scope="chain", at=(1000, 2000)))
    assert (totals(team), list(team.rows())) == ((1, 1, 100), [outer.id.hex()])


@pytest.mark.parametrize("order", list(permutations(range(3))))
def test_a_trace_of_several_twins_joins_the_run_in_any_order(team, order):
    run, twins = Trace(), Trace()
    times = {100: (1000, 1400), 200: (1500, 1900)}
    calls = [run.chat(size, 1, (size, 10), at=at) for size, at in times.items()]
    seen = [twins.chat(size, 1, (size, 10), at=(start + 5, end - 5)) for size, (start, end) in times.items()]
    requests = [
        traces(run.agent(1, at=(0, 3000)), calls[0], scope="chain"),
        traces(calls[1], scope="chain"),
        traces(twins.span(1, name="POST /ask"), *seen, scope="client"),
    ]
    for index in order:
        team.send(requests[index])
        team.settle()
    assert (totals(team), list(team.rows())) == ((1, 2, 300), [run.id.hex()])


@pytest.mark.parametrize(("at", "calls"), [((1010, 1990), 1), ((990, 1990), 2)])
def test_a_refused_call_with_no_messages_is_a_twin_only_inside_the_other(team, at, calls):
    refused = {"attributes": {}, "tokens": None, "error": "400"}
    team.send(agent_run(Trace(), ask="Hi", **refused) + lone_call(Trace(), at=at, **refused))
    assert totals(team) == (calls, calls, None)


def test_equal_calls_of_other_times_do_not_keep_a_twin_from_its_run(team):
    times = [(start, start + 900) for start in range(0, 5_000_000, 100_000)]
    runs = [Trace() for _ in times]
    spans = [(run.agent(1, at=at), run.chat(2, 1, at=at)) for run, at in zip(runs, times, strict=True)]
    team.send(traces(*chain(*spans), scope="chain"))
    team.settle()
    team.send(b"".join(lone_call(Trace(), attributes={}, at=(start + 5, end - 5)) for start, end in times))
    assert totals(team) == (50, 50, 5000)


def test_a_run_is_deleted_with_what_was_joined_to_it(team):
    run, twin = Trace(), Trace()
    team.send(agent_run(run) + lone_call(twin, ask="private"))
    team.send(score_of("chatcmpl-7"), "logs")
    team.settle()
    assert team.api("/agents/helper/traces", method="DELETE") == {"deleted": 1}
    assert team.rows(include_non_runs=True) == {}
    team.api(f"/traces/{twin.id.hex()}", status=404, method="GET")


@pytest.mark.parametrize("path", ["/agents/helper/traces", "/traces/{}"])
def test_a_joined_trace_with_a_call_of_its_own_outlasts_the_run(team, path):
    run, batch = Trace(), Trace()
    calls = batch.chat(2, 1, attributes=RESPONSE, at=(1010, 1990)), batch.chat(3, 1, (7, 1), at=(8000, 9000))
    team.send(agent_run(run) + traces(batch.span(1, at=(0, 9000)), *calls, scope="client"))
    assert totals(team) == (2, 2, 107)
    assert team.api(path.format(run.id.hex()), method="DELETE") == {"deleted": 1}
    assert (totals(team), list(team.rows())) == ((1, 1, 7), [batch.id.hex()])


def test_a_copy_is_not_forwarded_and_outlasts_a_remap(tmp_path):
    with Destination() as destination, Server(tmp_path / "data", "--forward-to", destination.url) as server:
        server.send(agent_run(Trace(), tokens=None) + lone_call(Trace()))
        assert totals(server) == (1, 1, 100)
        assert server.cli("remap").stdout.endswith("and 0 changed.\n")
        server.send(traces(Trace().span(1)))
        destination.wait_for(4)
        assert (len(destination.records), totals(server)) == (4, (1, 1, 100))
