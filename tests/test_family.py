"""Parent and child runs, sessions, agents and totals."""

import signal
from itertools import pairwise, permutations
from uuid import UUID

import pytest

from tests.support.otlp import Trace, traces
from tests.support.posted import a_call, a_run, listed_ids, post, recorded


def status_of(server, trace_id):
    """The detail's at once, and the list's soon after."""
    run = server.run(trace_id)
    server.settle()
    assert server.rows()[UUID(run["id"]).hex].items() <= run.items()
    return run["status"]


@pytest.mark.parametrize("order", list(permutations(["trace_child", "trace_parent"])))
def test_a_parent_follows_its_child_in_either_order(team, order):
    parent, child = recorded("trace_parent"), recorded("trace_child")
    post(team, recorded(order[0]))
    assert listed_ids(team, include_non_runs=True) == {recorded(order[0])["id"]}
    assert team.http.get(f"/api/v1/traces/{recorded(order[1])['id']}").status_code == 404
    post(team, recorded(order[1]))
    run = team.run(parent["id"])
    assert (status_of(team, parent["id"]), run["child_agents"]) == ("error", ["researcher"])
    assert run["error_message"] == "every child run failed; researcher: flight search timed out"
    assert run["children"] == team.page(agent_name="researcher")["traces"]
    assert listed_ids(team, child_agent_name="researcher", child_status="error") == {parent["id"]}
    assert listed_ids(team, child_status="success") == set()
    assert (
        team.page(sort="created_at")["traces"][0]["id"]
        == (child if order[0] == "trace_child" else parent)["id"]
    )


@pytest.mark.parametrize(
    ("own", "children", "expected"),
    [
        ("success", [("a", "success", 0, "x")], "success"),
        ("error", [("a", "success", 0, "x")], "error"),
        ("success", [("a", "degraded", 0, "x")], "degraded"),
        ("success", [("a", "error", 0, "x"), ("b", "success", 5, "x")], "degraded"),
        ("success", [("a", "error", 0, "x"), ("b", "error", 5, "x")], "error"),
        ("success", [("a", "error", 0, "x"), ("a", "success", 5, "another job")], "degraded"),
        ("success", [("a", "error", 0, None), ("a", "success", 5, None)], "success"),
        ("success", [("a", "error", 0, None), ("a", "success", 1, None)], "degraded"),
        ("success", [("a", "error", 0, "x"), ("a", "success", 1, "x")], "success"),
        ("success", [("a", "error", 0, "x"), ("a", "success", 1, "in parallel")], "degraded"),
        ("success", [("a", "success", 0, "x"), ("a", "error", 5, "x")], "degraded"),
    ],
)
def test_the_parents_status(team, own, children, expected):
    parent = post(team, a_run(status=own, llm_calls=[a_call()]))
    for agent, status, start, text in children[::-1]:
        post(
            team,
            a_run(
                agent,
                (start, start + 2),
                status=status,
                user_input=text,
                parent_trace_id=parent,
                llm_calls=[a_call()],
            ),
        )
    assert (status_of(team, parent), team.run(parent)["input_tokens"]) == (expected, 100)


def test_a_late_span_of_an_otlp_grandchild_reaches_the_top_even_across_a_kill(own_server):
    top, below = post(own_server, a_run("top")), Trace()
    middle = post(own_server, a_run("middle", parent_trace_id=top))
    link = {"decimal.parent_trace_id": middle.replace("-", "")}
    own_server.send(traces(below.agent(1, attributes=link)))
    assert status_of(own_server, top) == "success"
    own_server.send(traces(below.tool(2, 1, error="late")))
    own_server.stop(signal.SIGKILL)
    assert status_of(own_server.start(), top) == "degraded"


def test_a_child_that_turns_out_to_have_another_parent_leaves_the_first(team):
    first, second, child = post(team, a_run()), post(team, a_run()), Trace()
    team.send(traces(child.tool(2, 1, attributes={"decimal.parent_trace_id": first}, error="x")))
    assert status_of(team, first) == "degraded"
    team.send(traces(child.agent(1, attributes={"decimal.parent_trace_id": second})))
    assert [status_of(team, each) for each in (first, second)] == ["success", "degraded"]


@pytest.mark.lengthy
def test_cycles_and_long_chains_come_to_rest(team):
    own, ring, chain = a_run(), [a_run(status="error"), a_run()], [a_run() for _ in range(40)]
    own["parent_trace_id"] = own["id"]
    for parent, child in [ring, ring[::-1], *pairwise(chain)]:
        child["parent_trace_id"] = parent["id"]
    team.api("/traces/batch", [own, *ring, *chain])
    team.settle()
    post(team, a_run(status="degraded", parent_trace_id=chain[-1]["id"]))
    assert [status_of(team, run["id"]) for run in (own, *ring)] == ["success", "error", "error"]
    assert [status_of(team, run["id"]) for run in chain[-9:]] == ["success"] + ["degraded"] * 8


def test_sessions_have_their_totals_and_their_runs_in_order(team):
    session = "chat/1 ü?"
    second, first = (
        a_run(agent, at, session_id=session, llm_calls=[a_call()])
        for agent, at in (("b", (5, 6)), ("a", (0, 1)))
    )
    post(team, a_run(session_id="older"), a_run(), second, first | {"status": "error"})
    team.send(
        traces(
            Trace().chat(1, tokens=(1, 1), attributes={"session.id": session, "gen_ai.request.model": "x"})
        )
    )
    team.settle()
    page = team.get("/api/v1/sessions")
    assert (page["total"], [each["session_id"] for each in page["sessions"]]) == (2, [session, "older"])
    found = team.get("/api/v1/sessions/chat%2F1%20%C3%BC%3F", limit=2)
    assert page["sessions"][0].items() <= found.items()
    assert [
        found[key] for key in ("trace_count", "error_count", "total_tokens", "cost_usd", "cost_partial")
    ] == [3, 1, 222, 0.0007, True]
    assert (found["agent_names"], found["started_at"]) == (["a", "b", "shop"], "2026-09-01T12:00:00Z")
    assert [run["id"] for run in found["traces"]] == [first["id"], second["id"]]
    assert (page["sessions"][1]["total_tokens"], page["sessions"][1]["cost_usd"]) == (None, None)
    assert team.get("/api/v1/sessions", agent_name="b")["sessions"] == page["sessions"][:1]
    assert team.get("/api/v1/sessions", offset=1)["sessions"] == page["sessions"][1:]
    for unknown in ("", "none"):
        team.api(f"/sessions/{unknown}", status=404, method="GET")


def test_a_huge_session_pages_and_hides_no_older_one(team):
    post(team, a_run(session_id="small"))
    team.api(
        "/traces/batch", [a_run(at=(turn, turn), session_id="huge", turn_index=turn) for turn in range(5000)]
    )
    team.settle()
    assert [each["trace_count"] for each in team.get("/api/v1/sessions", limit=2)["sessions"]] == [5000, 1]
    page = team.get("/api/v1/sessions/huge", offset=4800)
    rest = team.get("/api/v1/sessions/huge", cursor=page["next_cursor"])
    assert [run["turn_index"] for run in page["traces"] + rest["traces"]] == list(range(4800, 5000))


def test_stats_and_agents(team):
    empty = team.get("/api/v1/traces/stats")
    assert (empty["total_traces"], empty["cost_usd"], empty["p95_duration_ms"], empty["error_rate"]) == (
        0,
        None,
        None,
        None,
    )
    parent = post(team, a_run("lead", (0, 4), llm_calls=[a_call()], eval_scores=[{"name": "ok", "score": 1}]))
    post(team, a_run("aide", (0, 1), parent_trace_id=parent), a_run("lead", (0, 2), status="error"))
    manifest = team.api("/manifests", recorded("manifest_v1"))
    team.settle()
    stats = team.get("/api/v1/traces/stats", agent_name="lead")
    assert [
        stats[key] for key in ("total_traces", "error_rate", "total_tokens", "cost_usd", "avg_duration_ms")
    ] == [2, 0.5, 110, 0.00035, 3000]
    page = team.get("/api/v1/agents", limit=1000)
    assert [
        (each["agent_name"], each["trace_count"], each["unevaluated_count"], each["is_subagent"])
        for each in page["agents"]
    ] == [
        ("lead", 2, 1, False),
        ("aide", 1, 1, True),
        ("order-bot", 0, 0, False),
    ]
    assert (page["parent_child_map"], page["agents"][2]["latest_manifest"]["id"]) == (
        {"lead": ["aide"]},
        manifest["manifest_id"],
    )
