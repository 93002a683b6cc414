"""Records that arrive apart from their run: a second tracer's call, and a score of a response id."""

from datetime import UTC, datetime
from itertools import chain, permutations

import pytest
from opentelemetry.proto.logs.v1.logs_pb2 import LogRecord

from tests.support.destination import Destination
from tests.support.disk import rows_holding
from tests.support.otlp import T0, Trace, logs, pairs, traces
from tests.support.posted import a_call, a_run, post
from tests.support.recordings import case
from tests.support.server import Server

RESPONSE = {"gen_ai.response.id": "chatcmpl-7"}
MONTH = 30 * 86_400_000


def score_of(response_id, at=10**9):
    """`at` is in milliseconds."""
    fields = {
        "gen_ai.evaluation.name": "tone",
        "gen_ai.evaluation.score.value": 0.2,
        "gen_ai.response.id": response_id,
    }
    return logs(
        LogRecord(
            event_name="gen_ai.evaluation.result", time_unix_nano=T0 + at * 10**6, attributes=pairs(fields)
        )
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


def test_a_guest_is_forwarded_once_and_outlasts_a_remap(tmp_path):
    with Destination() as destination, Server(tmp_path / "data", "--forward-to", destination.url) as server:
        server.send(agent_run(Trace(), tokens=None) + lone_call(Trace()))
        assert totals(server) == (1, 1, 100)
        assert server.cli("remap").stdout.endswith("and 0 changed.\n")
        server.send(traces(Trace().span(1)))
        destination.wait_for(4)
        assert (len(destination.records), totals(server)) == (4, (1, 1, 100))


def verdicts(team, *runs):
    team.settle()
    rows = team.rows()
    assert [rows[run.id.hex()]["eval_verdict"] for run in runs] == [
        team.run(run.id)["eval_verdict"] for run in runs
    ]
    return [rows[run.id.hex()]["eval_verdict"] for run in runs]


def run_at(trace, start, attributes=RESPONSE):
    at = start, start + 900
    return traces(trace.agent(1, at=at), trace.chat(2, 1, attributes=attributes, at=at), scope="chain")


@pytest.mark.parametrize("apart", [MONTH, 600_000], ids=["a month", "ten minutes"])
@pytest.mark.parametrize("order", list(permutations(range(3))))
def test_a_score_of_a_reused_id_goes_to_the_nearest_call_in_any_order(team, order, apart):
    old, new = Trace(), Trace()
    requests = [
        (run_at(old, 0), "traces"),
        (run_at(new, apart), "traces"),
        (score_of("chatcmpl-7", apart + 5000), "logs"),
    ]
    for index in order:
        team.send(*requests[index])
        team.settle()
    assert verdicts(team, old, new) == [None, "fail"]


def test_a_score_does_not_reach_a_call_of_a_month_before(team):
    team.send(run_at(old := Trace(), 0)), team.send(score_of("chatcmpl-7", MONTH), "logs")
    assert verdicts(team, old) == [None]


def test_deleting_a_run_leaves_the_scores_of_another_with_its_response_id(team):
    old, new = Trace(), Trace()
    team.send(run_at(old, 0) + run_at(new, MONTH))
    team.send(score_of("chatcmpl-7", 5000) + score_of("chatcmpl-7", MONTH + 5000), "logs")
    assert verdicts(team, old, new) == ["fail", "fail"]
    team.api(f"/traces/{old.id.hex()}", method="DELETE")
    (
        team.send(run_at(third := Trace(), 2 * MONTH)),
        team.send(score_of("chatcmpl-7", 2 * MONTH + 5000), "logs"),
    )
    assert verdicts(team, new, third) == ["fail", "fail"]


def test_a_score_follows_a_call_whose_id_only_the_second_tracer_has(team):
    team.send(score_of("chatcmpl-7"), "logs"), team.send(lone_call(Trace()))
    team.settle()
    team.send(agent_run(run := Trace(), attributes={}))
    assert verdicts(team, run) == ["fail"]


def test_a_call_that_was_joined_too_soon_is_given_back(team):
    run, other = Trace(), Trace()
    team.send(traces(run.chat(2, 1, at=(1010, 1990)), scope="chain") + lone_call(other, at=(1000, 2000)))
    assert (totals(team), list(team.rows())) == ((1, 1, 100), [other.id.hex()])
    team.send(traces(run.agent(1, at=(0, 3000)), scope="chain"))
    assert (totals(team), list(team.rows())) == ((1, 1, 100), [run.id.hex()])


def test_a_call_takes_one_guest_from_a_tracer(team):
    twins = lone_call(Trace(), attributes={}) + lone_call(Trace(), attributes={}, at=(1020, 1980))
    team.send(agent_run(Trace(), attributes={}) + twins)
    assert totals(team) == (2, 2, 200)


@pytest.mark.slow
def test_a_second_tracers_text_goes_with_a_deletion_from_either_side(own_server):
    server, runs, twins = own_server, [Trace() for _ in range(6)], [Trace() for _ in range(6)]

    def guest(number, **more):
        at, own = (number * 10_000 + 10, number * 10_000 + 890), {"gen_ai.response.id": f"r{number}"}
        return twins[number].chat(
            9, more.pop("parent", None), attributes=own | more, at=at, ask=f"hush {number}"
        )

    server.send(
        b"".join(run_at(run, n * 10_000, {"gen_ai.response.id": f"r{n}"}) for n, run in enumerate(runs))
    )
    named_above = twins[3].span(1, attributes={"user.id": "bo"}, at=(30_000, 30_900)), guest(3, parent=1)
    with_more = (
        twins[4].span(1, at=(0, 90_000)),
        guest(4, parent=1),
        twins[4].chat(3, 1, (7, 1), at=(80_000, 81_000)),
    )
    server.send(traces(guest(0, **{"user.id": "al"}), guest(1), *named_above, *with_more, scope="client"))
    assert totals(server) == (7, 7, 607)
    assert server.rows(user_id="al")[runs[0].id.hex()]["user_input"] == "hush 0"
    for path in (
        "users/al/traces",
        "users/bo/traces",
        *(f"traces/{each.id.hex()}" for each in (twins[1], runs[2], runs[4], runs[5])),
    ):
        assert server.api(f"/{path}", method="DELETE") == {"deleted": 1}, path
    server.send(traces(guest(2), scope="client"))
    server.api("/purge")
    server.send(traces(guest(5), scope="client"))
    assert (totals(server), set(server.rows())) == ((2, 2, 107), {runs[1].id.hex(), twins[4].id.hex()})
    assert server.rows(text="hush", include_non_runs=True).keys() <= {twins[4].id.hex()}
    server.api("/purge")
    assert (server.rows(text="hush", include_non_runs=True), server.log) == ({}, "")
    assert rows_holding(server, "hush") == 0


def test_a_like_call_of_the_same_tracer_or_another_time_is_not_deleted_with_a_run(team):
    team.send(agent_run(run := Trace(), attributes={}))
    team.api(f"/traces/{run.id.hex()}", method="DELETE")
    elsewhere = traces(Trace().chat(9, at=(1010, 1990)), scope="client", resource={"service.name": "bank"})
    team.send(lone_call(Trace(), scope="chain") + lone_call(Trace(), at=(9000, 9900)) + elsewhere)
    assert totals(team) == (3, 3, 300)


@pytest.mark.parametrize("order", list(permutations(range(3))))
def test_a_polled_response_counts_once_in_any_order(team, order):
    polled = case("polled-response")
    singles = list(polled.requests[0].one_record_each())
    for index in order:
        team.send(*singles[index])
        team.settle()
    assert (totals(team), list(team.rows())) == ((1, 1, 4000), [polled.runs[0]["trace_id"]])


@pytest.mark.parametrize(
    ("response_id", "second"),
    [
        ("chatcmpl-7", {}),
        ("resp_" + "a" * 40, {"tokens": (100, 11)}),
        ("resp_" + "a" * 40, {"answer": "Another"}),
        ("resp_" + "a" * 40, {"at": (MONTH, MONTH + 900)}),
    ],
    ids=["a short id", "other usage", "another answer", "a month later"],
)
def test_what_is_no_poll(team, response_id, second):
    same = {"attributes": {"gen_ai.response.id": response_id}, "answer": "One"}
    team.send(lone_call(Trace(), **same) + lone_call(Trace(), **same | {"at": (30_000, 30_900)} | second))
    assert totals(team)[:2] == (2, 2)


@pytest.mark.parametrize("is_the_richer_first", [True, False])
def test_two_whole_trees_of_one_run_are_one_run(team, is_the_richer_first):
    def tree(trace, scope, tools, late):
        calls = [
            trace.chat(
                n, 1, (n * 100, 10), {"gen_ai.response.id": f"r{n}"}, at=(n * 500 + late, n * 500 + 400)
            )
            for n in (2, 3)
        ]
        usage = {"gen_ai.usage.input_tokens": 500, "gen_ai.usage.output_tokens": 20}
        used = [trace.tool(10 + n, 1, at=(1400, 1490)) for n in range(tools)]
        return traces(trace.agent(1, attributes=usage, at=(late, 3000)), *calls, *used, scope=scope)

    richer = Trace()
    for body in [tree(richer, "chain", 2, 5), tree(Trace(), "other", 1, 0)][
        :: 1 if is_the_richer_first else -1
    ]:
        team.send(body)
        team.settle()
    assert (totals(team), list(team.rows())) == ((1, 2, 500), [richer.id.hex()])


def test_two_whole_runs_with_only_their_token_counts_in_common_stay_two(team):
    other = Trace()
    team.send(
        agent_run(Trace(), attributes={})
        + traces(other.agent(1, at=(0, 3000)), other.chat(2, 1, at=(1000, 2000)))
    )
    assert totals(team) == (2, 2, 200)


@pytest.mark.parametrize(("at", "runs"), [((2105, 2190), 1), ((9000, 9100), 2)])
def test_an_mcp_servers_own_trace_of_a_tool_is_no_second_run(team, at, runs):
    run, served = Trace(), Trace()
    team.send(
        agent_run(run) + traces(run.tool(3, 1, "mcp__shop__find_order", at=(2100, 2200)), scope="chain")
    )
    team.send(traces(served.tool(1, tool="find_order", at=at), scope="mcp-python-sdk"))
    assert (totals(team)[0], team.run(run.id)["tool_names"]) == (runs, ["mcp__shop__find_order"])


def test_a_posted_run_takes_the_spans_of_its_own_calls(team):
    at = {
        name: datetime.fromtimestamp(T0 // 10**9 + second, UTC).isoformat()
        for name, second in (("started_at", 1), ("ended_at", 2))
    }
    team.send(lone_call(Trace()))
    run_id = post(team, a_run(llm_calls=[a_call(**at)], **at))
    assert (totals(team), list(team.rows())) == ((1, 1, 100), [run_id.replace("-", "")])


def test_many_guests_show_in_the_detail_and_go_with_their_run(team):
    run, times = Trace(), {number: (number * 10, number * 10 + 9) for number in range(2, 302)}
    ids = {number: {"gen_ai.response.id": f"r{number}"} for number in times}
    calls = [run.chat(number, 1, attributes=ids[number], at=at) for number, at in times.items()]
    seen = [
        Trace().chat(1, attributes=ids[number], at=at, ask=f"Ask {number}") for number, at in times.items()
    ]
    team.send(traces(run.agent(1, at=(0, 4000)), *calls, scope="chain") + traces(*seen, scope="client"))
    assert totals(team) == (1, 300, 30_000)
    asked = [call["rendered_input"][0]["content"] for call in team.run(run.id)["llm_calls"]]
    assert asked == [f"Ask {number}" for number in times]
    assert team.api(f"/traces/{run.id.hex()}", method="DELETE") == {"deleted": 1}
    assert team.rows(include_non_runs=True) == {}


def test_a_run_outlasts_a_bare_trace_of_its_call_that_was_deleted_before_it_came(team):
    team.send(lone_call(twin := Trace()))
    team.api(f"/traces/{twin.id.hex()}", method="DELETE")
    team.send(agent_run(Trace()))
    assert totals(team) == (1, 1, 100)
