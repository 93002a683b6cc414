"""Whose run it is, how it ended, and what went in and came out."""

import json

import pytest

from tests.support.folding import fold_spans
from tests.support.otlp import Trace, says

trace = Trace()


def prompt_of(agent, version):
    return {"decimal.agent": agent, "decimal.prompt.source": "decimalai", "decimal.prompt.version": version}


@pytest.mark.parametrize(
    ("failing", "status", "message"),
    [
        ({}, "success", None),
        ({1: "HTTP 500"}, "error", "HTTP 500"),
        ({2: "gave up"}, "error", "gave up"),
        ({1: "", 3: "timed out"}, "error", "timed out"),
        ({3: "timed out"}, "degraded", None),
        ({4: "child failed"}, "degraded", None),
    ],
)
def test_status(failing, status, message):
    run = fold_spans(
        trace.span(1, name="POST /chat", error=failing.get(1)),
        trace.agent(2, 1, error=failing.get(2)),
        trace.tool(3, 2, error=failing.get(3)),
        trace.agent(4, 2, "child", error=failing.get(4)),
    )
    assert (run["status"], run["error_message"]) == (status, message)


def test_a_retry_of_the_agent_saves_the_run():
    run = fold_spans(trace.span(1), trace.agent(2, 1, error="boom", at=(1, 2)), trace.agent(3, 1, at=(3, 4)))
    assert (run["status"], run["child_agents"]) == ("degraded", [])


def test_the_span_that_entered_this_service_stands_for_a_remote_root():
    entry = trace.span(2, 1, error="HTTP 500")
    assert fold_spans(entry, trace.chat(3, 2))["status"] == "degraded"
    entry.flags = 0x300
    assert fold_spans(entry, trace.chat(3, 2))["status"] == "error"


def test_the_agents_name_comes_from_the_best_source_there_is():
    def name(*spans, service="shop"):
        return fold_spans(*spans, resource={"service.name": service})["agent_name"]

    workflow = trace.span(
        1, None, {"gen_ai.operation.name": "invoke_workflow", "gen_ai.workflow.name": "flow"}
    )
    assert name(trace.agent(1, attributes={"decimal.agent_name": "declared"})) == "declared"
    assert name(workflow, trace.agent(2, 1)) == "helper"
    assert name(trace.agent(1, agent="", name="invoke_agent from-span")) == "from-span"
    assert name(workflow, trace.chat(2, 1, attributes={"gen_ai.agent.name": "hinted"})) == "hinted"
    assert name(workflow, trace.chat(2, 1)) == "flow"
    assert name(trace.chat(1)) == "shop"
    assert name(trace.span(1, name="job"), trace.chat(2, 1), service="unknown_service:python") == "job"


def test_an_unnamed_agent_does_not_take_the_name_of_one_that_it_calls():
    run = fold_spans(trace.agent(1, agent=""), trace.tool(2, 1), trace.agent(3, 2, "specialist"))
    assert (run["agent_name"], run["child_agents"]) == ("shop", ["specialist"])


def test_before_the_root_arrives_a_child_agent_is_not_taken_for_the_runs_own():
    own_call = trace.chat(2, 1, attributes={"gen_ai.agent.name": "lead"}, ask="The question", at=(1, 2))
    child = trace.agent(
        4, 3, "specialist", {"gen_ai.input.messages": json.dumps([says("user", "A subtask")])}, at=(3, 4)
    )
    run = fold_spans(own_call, child)
    assert (run["agent_name"], run["child_agents"], run["user_input"]) == (
        "lead",
        ["specialist"],
        "The question",
    )


def test_only_the_own_agents_prompt_counts():
    child = trace.agent(2, 1, "billing", prompt_of("billing", 7))
    assert fold_spans(trace.agent(1), child)["prompt"] is None
    assert (
        fold_spans(trace.agent(1), child, trace.span(3, 1, prompt_of("helper", 2)))["prompt"]["version"] == 2
    )
    known_by_another_name = trace.agent(1, None, "Front Desk", prompt_of("support", 3))
    assert fold_spans(known_by_another_name, child)["prompt"] == {
        "agent": "support",
        "source": "decimalai",
        "version": 3,
        "content_hash": None,
        "variables": None,
        "skills_unavailable": None,
    }


def test_declarations_on_a_span_win_over_the_resource():
    resource = {
        "decimal.source_type": "test",
        "decimal.manifest_id": "m",
        "decimal.parent_trace_id": "A" * 32,
    }
    run = fold_spans(trace.agent(1, attributes={"decimal.source_type": "demo"}), resource=resource)
    assert (run["source_type"], run["manifest_id"]) == ("demo", "m")
    assert run["parent_trace_id"] == "aaaaaaaa-aaaa-aaaa-aaaa-aaaaaaaaaaaa"


def test_a_call_labelled_as_a_judge_still_counts():
    run = fold_spans(trace.chat(1, attributes={"decimal.span_type": "judge", "decimal.cost_usd": 0.25}))
    assert (run["spans"][0]["span_type"], run["input_tokens"], run["cost_usd"]) == ("judge", 100, 0.25)


def test_the_answer_is_the_agents_last_word():
    run = fold_spans(
        trace.span(1),
        trace.chat(2, 1, ask="Is this safe?", answer="Safe", at=(1, 2)),
        trace.agent(3, 1, at=(3, 8)),
        trace.chat(4, 3, ask="Question", answer="Thinking", at=(4, 5)),
        trace.chat(5, 3, ask="Question", answer="Answer", at=(6, 7)),
        trace.chat(6, 1, ask="Grade this", answer="9/10", at=(9, 10)),
    )
    assert (run["user_input"], run["final_output"]) == ("Question", "Answer")


def test_a_failed_run_has_no_answer():
    assert (
        fold_spans(trace.agent(1, error="boom"), trace.chat(2, 1, answer="Let me check"))["final_output"]
        is None
    )


def test_long_text_is_cut_on_the_run_and_whole_on_the_call():
    run = fold_spans(trace.chat(1, ask="é" * 30_000))
    assert (len(run["user_input_preview"]), len(run["user_input"])) == (200, 20_000)
    assert len(run["llm_calls"][0]["rendered_input"][0]["content"]) == 30_000


def test_of_two_versions_of_a_span_the_later_end_wins():
    run = fold_spans(trace.chat(1, None, (100, 10), at=(0, 9)), trace.chat(1, None, (100, 2), at=(0, 3)))
    assert (run["span_count"], run["output_tokens"]) == (1, 10)


@pytest.mark.parametrize(("root_answer", "status"), [(None, "error"), ("A fallback", "degraded")])
def test_a_failure_after_a_handoff_ends_the_run_unless_something_answers(root_answer, status):
    root = trace.span(1, None, {"gen_ai.output.messages": root_answer})
    run = fold_spans(
        root, trace.agent(2, 1, at=(0, 4)), trace.agent(3, 1, "billing", at=(4, 9), error="boom")
    )
    assert run["status"] == status


@pytest.mark.parametrize("parent", [1, 3], ids=["beside the agent", "inside a guardrail"])
def test_a_guardrails_conversation_is_not_the_runs(parent):
    run = fold_spans(
        trace.span(1),
        trace.agent(2, 1, at=(0, 20)),
        trace.span(3, 2, {"decimal.span_type": "guardrail"}, at=(1, 19)),
        trace.agent(4, parent, "checker", at=(1, 19)),
        trace.chat(5, 4, ask="Is this safe?", answer="Safe", at=(2, 3)),
        trace.chat(6, 2, ask="Question", answer="Answer", at=(4, 5)),
        trace.chat(7, 4, ask="Is that safe?", answer="Safe", at=(6, 7)),
    )
    assert (run["user_input"], run["final_output"], run["child_agents"]) == (
        "Question",
        "Answer",
        ["checker"],
    )


def test_an_agent_inside_a_tool_is_a_child_only_if_a_model_called_the_tool():
    served = [trace.span(1), trace.tool(2, 1), trace.agent(3, 2, "specialist"), trace.chat(4, 3)]
    assert fold_spans(*served)["agent_name"] == "specialist"
    run = fold_spans(*served, trace.chat(5, 1))
    assert (run["agent_name"], run["child_agents"]) == ("shop", ["specialist"])
