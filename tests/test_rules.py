"""Evaluators that need no model, and when runs get scored."""

import json
import signal

import pytest

from tests.support.otlp import Trace, traces
from tests.support.posted import a_call, a_run, a_span, listed_ids, post
from tests.support.scores import becomes, scored, scores_of
from tests.support.server import Server, with_the_clock_moved


def tools(*arguments, **fields):
    return [a_span("find", "tool", id=f"t{n}", input=each, **fields) for n, each in enumerate(arguments)]


SCHEMA = {"type": "object", "required": ["id"]}
ASKED = {"user_input": "Hi"}
CASES = {
    "finished": ({}, [{}, True], [{"status": "degraded"}, True], [{"status": "error"}, False]),
    "has_answer": ({}, [{"final_output": "Yes"}, True], [ASKED, False], [{}, None]),
    "valid_json": (
        {"json_schema": SCHEMA},
        [{"final_output": '{"id": 1}'}, True],
        [{"final_output": "{}"}, False],
        [{"final_output": '{"id": NaN}'}, False],
        [
            {"final_output": (long := json.dumps({"id": "x" * 30_000})), "llm_calls": [a_call(output=long)]},
            True,
        ],
    ),
    "pattern": (
        {"pattern": "(a+)+$", "must_match": False},
        [{"final_output": "a" * 5000 + "!"}, True],
        [{"final_output": "a"}, False],
        [{"final_output": "b" * 30_000 + "a"}, None],
    ),
    "no_failed_tool": ({}, [{"spans": tools(1)}, True], [{"spans": tools(1, status="error")}, False]),
    "no_tool_loop": (
        {"limit": 2},
        [{"spans": tools({"a": 1}, {"a": 2}, {"a": 1})}, True],
        [{"spans": tools({"a": 1, "b": 2}, '{"b": 2, "a": 1}', {"a": 1, "b": 2})}, False],
        [{"spans": tools(None, None, None)}, None],
    ),
    "max_cost": (
        {"limit": 0.001},
        [{"llm_calls": [a_call()]}, True],
        [{"llm_calls": [a_call((1000, 1))]}, False],
        [{"llm_calls": [a_call(model_name="mine")]}, None],
    ),
    "max_duration": ({"limit": 2000}, [{"at": (0, 2)}, True], [{"at": (0, 3)}, False]),
}


def test_what_each_rule_says(team):
    for rule, (settings, *_) in CASES.items():
        team.api("/evaluators", {"template_id": rule, "agent_name": rule} | settings)
    runs = {
        rule: [post(team, a_run(rule, **fields)) for fields, _ in cases]
        for rule, (_, *cases) in CASES.items()
    }
    found = {rule: [scored(team, run, rule)[rule]["passed"] for run in own] for rule, own in runs.items()}
    assert found == {rule: [passed for _, passed in cases] for rule, (_, *cases) in CASES.items()}
    assert [len(scores_of(team, own[0])) for own in runs.values()] == [1] * len(CASES)
    assert listed_ids(team, eval_verdict="fail", agent_name="finished") == {runs["finished"][2]}


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ({"template_id": "nothing"}, "no such template"),
        ({"template_id": "pattern", "pattern": r"(a)\1"}, "not an RE2 pattern"),
        (
            {"template_id": "valid_json", "json_schema": {"$ref": "http://127.0.0.1:1/a"}},
            "not a usable JSON Schema",
        ),
        (
            {"template_id": "valid_json", "json_schema": {"$ref": "file:///nothing.json"}},
            "not a usable JSON Schema",
        ),
        ({"template_id": "finished", "filters": {"colour": "red"}}, "colour"),
        ({"name": "tone", "eval_type": "llm_judge"}, "needs a rubric"),
    ],
)
def test_an_evaluator_that_could_not_work_is_refused(team, body, words):
    assert words in str(team.api("/evaluators", body, 422))


def test_a_run_is_scored_once_complete_and_again_when_it_changes(team):
    team.api("/evaluators", {"template_id": "no_failed_tool"})
    team.send(traces((trace := Trace()).tool(2, 1)))
    scored(team, post(team, a_run()), "no_failed_tool")
    assert scores_of(team, trace.id) == {}
    team.send(traces(trace.agent(1)))
    first = scored(team, trace.id, "no_failed_tool")
    team.api(f"/traces/{trace.id.hex()}/annotations", {"notes": "Seen"})
    scored(team, post(team, a_run()), "no_failed_tool")
    assert (scores_of(team, trace.id), first["no_failed_tool"]["passed"]) == (first, True)
    team.send(traces(trace.tool(3, 1, error="late")))
    becomes(lambda: [score["passed"] for score in team.run(trace.id)["eval_scores"]], [False])


@pytest.mark.lengthy
def test_old_runs_are_scored_only_on_request_by_filter_and_sample(team):
    team.api("/traces/batch", [a_run(tags=["beta"] * (n % 2)) for n in range(400)])
    team.settle()
    assert "pass" in team.cli("evaluators", "add", "finished", "--try").stdout
    team.cli("evaluators", "add", "finished", "--tag", "beta", "--sample-rate", "0.5")
    team.cli("evaluators", "add", "has_answer", "--off")
    team.cli("evaluators", "add", "max_duration")
    scored(team, post(team, a_run("new")), "max_duration")
    team.settle()
    assert team.page(eval_verdict="evaluated")["total"] == 1
    said = team.cli("evaluators", "backfill", "finished").stdout
    count = team.page(eval_verdict="evaluated", tag="beta")["total"]
    assert (said, 60 < count < 140, team.page(eval_verdict="evaluated")["total"]) == (
        f"Scored {count} runs.\n",
        True,
        count + 1,
    )
    assert team.cli("evaluators", "backfill", "finished").stdout == "Scored 0 runs.\n"
    assert team.get("/api/v1/evaluators/finished")["passed"] == count
    team.api("/evaluators/max_duration", {"limit": 1}, method="PATCH")
    team.cli("evaluators", "backfill", "max_duration", "--agent", "new")
    assert team.page(eval_verdict="fail")["total"] == 1


def test_an_evaluator_that_is_added_again_or_renamed_replaces_its_scores(team):
    run = post(team, a_run(final_output="Friday"))
    team.settle()
    for pattern in ("Fridya", "Friday"):
        team.cli("evaluators", "add", "pattern", "--name", "day/night", "--pattern", pattern)
        team.cli("evaluators", "backfill", "day/night")
        if pattern == "Fridya":
            team.cli("evaluators", "remove", "day/night")
    team.api("/evaluators/day/night", {"name": "day"}, method="PATCH")
    team.cli("evaluators", "backfill", "day")
    assert [(each["name"], each["passed"]) for each in team.run(run)["eval_scores"]] == [("day", True)]


def test_no_restart_skips_a_run(tmp_path):
    with Server(tmp_path / "data", before="INTERVALS.quiet = 1000") as server:
        server.api("/evaluators", {"template_id": "finished"})
        server.api("/traces/batch", [a_run() for _ in range(30)])
        server.settle()
        post(server, a_run())
        server.stop(signal.SIGKILL)
        # An hour later, and with stretches so short that it takes many.
        server.before = (
            with_the_clock_moved(3600)
            + "; from spanfold.storage.runs import scoring; scoring._ROWS_A_STRETCH = 7"
        )
        server.start()
        becomes(lambda: server.page(eval_verdict="pass")["total"], 31)
