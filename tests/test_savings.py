"""Each waste is planted, its advice is followed, and the provider's bill must fall by the stated amount."""

import json
from dataclasses import replace

import pytest

from tests.support.caching import Agent, prose
from tests.support.conversations import conversation, send
from tests.support.otlp import Trace, says
from tests.support.server import Server

CLAUDE, GPT = "claude-sonnet-4-5", "gpt-4.1"
# Each has the kind, the habit, and the change that the advice asks for.
WASTES = {
    "a clock in each call": ("broken_prefix", {"clock": "call"}, {"clock": None}),
    "a clock in each run": ("broken_prefix", {"clock": "run", "steps": 1, "runs": 12}, {"clock": None}),
    "shuffled tools": ("broken_prefix", {"shuffles_tools": True, "used_tools": 8}, {"shuffles_tools": False}),
    "no cache": ("cache_not_used", {"asks_for_the_cache": False}, {"asks_for_the_cache": True}),
    "no cache, one call": (
        "cache_not_used",
        {"asks_for_the_cache": False, "steps": 0, "used_tools": 0, "runs": 12},
        {"asks_for_the_cache": True},
    ),
    "long pauses": ("cache_expired", {"pause": 600, "runs": 1}, {"keeps_longer": True}),
    "unused tools": ("unused_tools", {"unused_tools": 12}, {"unused_tools": 0}),
    "a large result": ("oversized_result", {"first_result_tokens": 9000}, {"first_result_tokens": 250}),
    "a repeated call": ("repeated_call", {"repeats_a_call": True}, {"repeats_a_call": False}),
}


def insights_of(team, agent):
    requests, bill = agent.work()
    for request in requests:
        team.send(request)
    team.settle()
    found = team.get("/api/v1/insights")
    assert found["cost_usd"] == pytest.approx(bill)
    return found


@pytest.mark.parametrize("model", [CLAUDE, GPT])
@pytest.mark.parametrize("waste", WASTES)
def test_the_bill_falls_by_the_stated_amount(team, model, waste):
    kind, habit, advice = WASTES[waste]
    found = insights_of(team, wasteful := Agent(model, **habit))
    fall = wasteful.work()[1] - replace(wasteful, **advice).work()[1]
    assert {(each["kind"], each["is_estimate"]) for each in found["savings"]} == {(kind, False)}
    assert sum(each["usd"] for each in found["savings"]) == pytest.approx(fall, rel=0.1)


@pytest.mark.parametrize("model", [CLAUDE, GPT])
def test_a_well_built_agent_gets_an_empty_list(team, model):
    found = insights_of(team, Agent(model, runs=10))
    assert (found["savings"], found["problems"], found["unknown"]) == ([], [], [])


@pytest.mark.parametrize("model", [CLAUDE, GPT])
def test_no_token_is_claimed_twice(team, model):
    wasteful = Agent(model, clock="call", unused_tools=12, first_result_tokens=9000)
    savings = insights_of(team, wasteful)["savings"]
    assert {each["kind"] for each in savings} == {"broken_prefix", "unused_tools", "oversized_result"}
    assert sorted(savings, key=lambda each: -each["usd"]) == savings
    fall = wasteful.work()[1] - Agent(model).work()[1]
    assert sum(each["usd"] for each in savings) == pytest.approx(fall, rel=0.1)


def test_a_broken_cache_shows_the_first_text_that_differs(team):
    (saving,) = insights_of(team, Agent(GPT, clock="call", runs=1))["savings"]
    assert [each["side"] for each in saving["difference"]] == ["both", "first", "second", "both"]
    assert saving["difference"][0]["text"] == "It is now "
    assert team.http.get(saving["examples"][0]["link"]).status_code == 200


@pytest.mark.parametrize(
    ("lacking", "words"),
    [("has_content", "no recorded messages"), ("counts_the_cache", "no count of cached")],
)
def test_what_was_not_recorded_is_unknown(team, lacking, words):
    found = insights_of(team, Agent(GPT, clock="call", asks_for_the_cache=False, **{lacking: False}))
    assert (found["savings"], words in " ".join(found["unknown"])) == ([], True)


def test_a_long_run_is_estimated_from_some_of_its_calls(team):
    wasteful = Agent(CLAUDE, runs=1, steps=120, clock="call")
    (saving,) = insights_of(team, wasteful)["savings"]
    fall = wasteful.work()[1] - replace(wasteful, clock=None).work()[1]
    assert (saving["is_estimate"], saving["usd"]) == (True, pytest.approx(fall, rel=0.1))


def test_a_sample_is_repeatable_and_stands_for_all_the_runs(tmp_path):
    few = "from spanfold.insights import insights; insights.MAX_RUNS = 15"
    wasteful = Agent(GPT, runs=60, steps=1, clock="run")
    with Server(tmp_path / "data", before=few) as server:
        found = insights_of(server, wasteful)
        assert found == server.get("/api/v1/insights")
    (saving,) = found["savings"]
    fall = wasteful.work()[1] - replace(wasteful, clock=None).work()[1]
    assert (found["sampled"], found["total"], saving["is_estimate"]) == (15, 60, True)
    assert saving["usd"] == pytest.approx(fall, rel=0.15)


def calls_of(prompts, **attributes):
    """Gives a run with a call for each list of messages, each of 900 tokens more than the one before."""
    trace = Trace()
    spans = [
        trace.chat(
            2 + n,
            1,
            (9000 + 900 * n, 10),
            {"gen_ai.input.messages": json.dumps(prompt), "gen_ai.usage.cache_read.input_tokens": 0},
            at=(n * 1000, n * 1000 + 500),
        )
        for n, prompt in enumerate(prompts)
    ]
    return None, [trace.agent(1, attributes=attributes, at=(0, 9000)), *spans]


def test_hidden_prompts_are_unknown_and_not_equal(team):
    send(team, calls_of([[says("user", "__REDACTED__")] * (1 + n) for n in range(4)]))
    found = team.get("/api/v1/insights")
    assert (found["savings"], "4 have no recorded messages" in found["unknown"][0]) == ([], True)


def test_a_large_result_is_carried_through_the_turns_of_a_session(team):
    result = {"role": "tool", "parts": [{"type": "tool_call_response", "response": prose(1, 8000)}]}
    turns = (calls_of([[result, says("user", f"And {n}?")]], **{"session.id": "s-1"}) for n in range(4))
    send(team, *turns)
    assert team.get("/api/v1/insights")["savings"][0]["kind"] == "oversized_result"


def test_a_tool_is_not_unused_if_runs_outside_the_filter_use_it(team):
    def run(user, tool):
        tools = [{"type": "function", "name": name, "description": prose(name, 900)} for name in "ab"]
        offered = {"gen_ai.tool.definitions": json.dumps(tools), "user.id": user}
        return conversation("Hi", (tool, {}, "ok"), attributes=offered)

    def kinds():
        return [each["kind"] for each in team.get("/api/v1/insights", user_id="ann")["savings"]]

    send(team, *(run("ann", "a") for _ in range(3)))
    assert kinds() == ["unused_tools"]
    send(team, run("bob", "b"))
    assert kinds() == []
