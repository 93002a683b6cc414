"""Spans with names of their own are read by what they plainly say, or their run has a doubt."""

import json
import re

import pytest

from tests.support.folding import fold_requests, fold_spans
from tests.support.otlp import Trace, says, traces
from tests.support.recordings import EVERY_CASE, NEEDING_A_MAPPING, case

trace = Trace()
ASKS_FOR_A_TOOL = {"gen_ai.response.finish_reasons": ["tool_calls"]}


def tools_in(run):
    return [(span["tool_name"], span["status"]) for span in run["spans"] if span["span_type"] == "tool"]


@pytest.mark.parametrize(
    ("attributes", "events"),
    [
        ({"model": "gpt-4o", "tokens_in": 100, "tokens_out": 9}, []),
        ({"llm_model": "gpt-4o", "inTokens": 100, "outTokens": 9}, []),
        ({"x.cost.model": "gpt-4o", "x.cost.num_prompt_tokens": 100, "x.cost.num_completion_tokens": 9}, []),
        ({"x.info": '{"model": "gpt-4o", "metrics": {"prompt_tokens": 100, "completion_tokens": 9}}'}, []),
        ({"model": "gpt-4o", "x.stats": "Usage(input_tokens=100, output_tokens=9)"}, []),
        ({"model": "gpt-4o"}, [("done", {"input_tokens": 100, "output_tokens": 9})]),
    ],
)
def test_a_call_is_found_under_the_usual_spellings(attributes, events):
    run = fold_spans(trace.span(1), trace.span(2, 1, attributes, events=events))
    assert [run[key] for key in ("model_names", "input_tokens", "output_tokens", "doubts")] == [
        ["gpt-4o"], 100, 9, [],
    ]  # fmt: skip


@pytest.mark.parametrize(
    ("name", "attributes"),
    [
        ("Tool: search", {}),
        ("tool:search", {}),
        ("work", {"acme.TOOL.NAME": "search"}),
        ("work", {"toolName": "search"}),
        ("run_function", {"function.name": "search"}),
        ("search", {"acme.span.type": "TOOL", "library.name": "acme"}),
    ],
)
def test_a_tool_is_found_only_beside_a_model_call(name, attributes):
    root, tool = trace.span(1), trace.span(2, 1, attributes, name=name, error="down")
    assert tools_in(fold_spans(root, tool, trace.chat(3, 1))) == [("search", "error")]
    assert fold_spans(root, tool)["is_run"] is False


@pytest.mark.parametrize(
    ("name", "attributes"),
    [
        ("Agent: 'triage'", {}),
        ("Agent: 'triage' generate", {}),
        ("work", {"acme.agentName": "triage"}),
        ("work", {"bot.name": "triage"}),
    ],
)
def test_an_agent_is_found_by_its_name_or_an_attribute(name, attributes):
    run = fold_spans(trace.span(1), trace.span(2, 1, attributes, name=name), trace.chat(3, 2))
    assert (run["agent_name"], run["child_agents"]) == ("triage", [])


@pytest.mark.parametrize(
    ("name", "attributes"),
    [
        ("POST /chat", {"http.route": "/chat", "user_agent.original": "curl"}),
        ("save", {"model": "Order", "access_token_count": 3}),
        ("Tool: hammer", {"tool.name": "hammer"}),
        ("agent run", {"agent.name": "datadog"}),
        ("INSERT", {"db.system": "postgresql", "model": "gpt-4o", "tokens_in": 5, "tokens_out": 2}),
        (
            "receive",
            {"messaging.system": "kafka", "body": '{"model": "gpt-4o", "tokens_in": 5, "tokens_out": 2}'},
        ),
    ],
)
def test_an_ordinary_span_is_no_run(name, attributes):
    assert fold_spans(trace.span(1), trace.span(2, 1, attributes, name=name))["is_run"] is False


def test_a_failed_trace_with_any_genai_record_is_listed():
    def is_listed(error):
        return fold_spans(trace.span(1, None, {"gen_ai.conversation.id": "c-1"}, error=error))["is_run"]

    assert (is_listed("no key"), is_listed(None)) == (True, False)


def test_a_class_name_gives_way_to_the_models_provider():
    named = {"gen_ai.provider.name": "ChatModelWrapper", "gen_ai.request.model": "claude-haiku-4-5"}
    assert fold_spans(trace.chat(1, attributes=named))["llm_calls"][0]["provider"] == "anthropic"


def test_the_conventions_newer_names_are_read():
    named = {"gen_ai.prompt.name": "triage", "gen_ai.prompt.version": "3", "gen_ai.agent.version": "1.2"}
    run = fold_spans(trace.chat(1, attributes=named), resource={"gen_ai.main_agent.name": "desk"})
    assert (run["agent_name"], run["release"], run["prompt"]["version"]) == ("desk", "1.2", 3)
    assert run["metadata"]["prompt_name"] == "triage"


def test_one_turns_question_never_gets_anothers_answer():
    history = json.dumps([says("user", "Rain?"), says("assistant", "No."), says("user", "Snow?")])
    run = fold_spans(
        trace.span(1),
        trace.chat(2, 1, ask="Rain?", answer="No.", at=(0, 10)),
        trace.chat(3, 1, attributes={"gen_ai.input.messages": history}, answer="Yes.", at=(20, 30)),
    )
    assert (run["user_input"], run["final_output"], run["doubts"]) == ("Rain?", "No.", ["several_turns"])


@pytest.mark.parametrize(
    ("doubt", "spans"),
    [
        ("no_tool_steps", [trace.chat(2, 1, attributes=ASKS_FOR_A_TOOL), trace.chat(3, 1, at=(5, 9))]),
        ("no_cache_count", [trace.chat(2, 1, (5000, 10))]),
        ("totals_differ", [trace.chat(2, 1, attributes={"gen_ai.usage.total_tokens": 500})]),
        ("no_model", [trace.chat(2, 1, attributes={"gen_ai.request.model": ""})]),
        ("no_tokens", [trace.chat(2, 1, None)]),
        ("no_model_call", [trace.agent(2, 1), trace.tool(3, 2)]),
        ("unread_attributes", [trace.chat(2, 1), trace.span(3, 1, {"rerank.toks": 70}, name="second")]),
    ],
)
def test_a_run_that_was_not_read_fully_says_so(doubt, spans):
    assert doubt in fold_spans(trace.span(1), *spans)["doubts"]


def test_a_run_that_was_read_fully_has_no_doubt():
    cached = {"gen_ai.usage.cache_read.input_tokens": 0, "gen_ai.usage.total_tokens": 5010}
    first, last = trace.chat(2, 1, (5000, 10), cached | ASKS_FOR_A_TOOL), trace.chat(4, 1, at=(5, 9))
    assert fold_spans(trace.agent(1), first, trace.tool(3, 1), last)["doubts"] == []


def test_a_recording_has_doubts_only_about_what_its_emitter_left_out():
    about = {
        "no_cache_count": "cache",
        "totals_differ": "cache",
        "no_tokens": "token|usage|refused",
        "no_tool_steps": "tool",
        "no_model_call": "model call",
    }
    unexplained = {
        (each.name, doubt)
        for each in EVERY_CASE
        for run in fold_requests(each.requests).values()
        for doubt in run["doubts"]
        if run["is_run"] and each.group != "reported" and doubt != "no_price"
        if not re.search(about.get(doubt, doubt), " ".join(each.not_on_wire), re.IGNORECASE)
    }
    # The first never counts the cache. The others leave out a count of 0, and no dialect knows that.
    assert unexplained == {
        (name, "no_cache_count")
        for name in ("otel-openai-v2-logs--model-error", "openlit-js--setbacks", "tanstack-ai--setbacks")
    }


@pytest.mark.parametrize(
    "each", [each for each in NEEDING_A_MAPPING if "griptape" not in each.name], ids=repr
)
def test_what_needs_a_mapping_is_marked_without_one(each):
    assert any(run["doubts"] for run in fold_requests(each.requests).values())


@pytest.mark.parametrize(
    ("command", "code", "status"),
    [
        ("grep -rn refund src", 1, "success"),
        ("cd src && rg 'a|b' .", 1, "success"),
        ("cat log | /usr/bin/grep error", 1, "success"),
        (["bash", "-lc", "git grep refund"], 1, "success"),
        ("grep -rn refund missing", 2, "error"),
        ("make && grep ok out", 1, "error"),
        ("grep a b | python check.py", 1, "error"),
        ("pytest -k grep", 1, "error"),
        ("grep 'unclosed", 1, "error"),
    ],
)
def test_a_search_that_finds_nothing_is_no_failure(command, code, status):
    ran = {"gen_ai.tool.call.arguments": json.dumps({"command": command}), "process.exit.code": code}
    assert tools_in(fold_spans(trace.agent(1), trace.tool(2, 1, "bash", ran))) == [("bash", status)]


@pytest.mark.parametrize(
    ("name", "failed", "empty"),
    [
        ("codex--setbacks", b"exited with code 2", b"exited with code 1"),
        ("gemini-cli--setbacks", b'exitCode\\": 2', b'exitCode\\": 1'),
        ("opencode--setbacks", b'exit\\":2', b'exit\\":1'),
    ],
)
def test_each_coding_agents_empty_search_is_no_failure(name, failed, empty):
    def failures(*changes):
        requests = case(name).requests
        for old, new in changes:
            for pair in ((old, new), (old.replace(b"\\", b""), new.replace(b"\\", b""))):
                requests = [each._replace(body=each.body.replace(*pair)) for each in requests]
        runs = fold_requests(requests).values()
        return sum(status == "error" for run in runs for _, status in tools_in(run))

    assert failures((failed, empty)) == failures()
    assert failures((failed, empty), (b"ls missing-file", b"rg missing-file")) == failures() - 1


def test_an_unread_trace_is_no_run_and_has_a_doubt():
    (run,) = fold_requests([traces(trace.span(1), trace.span(2, 1, {"ask.toks": 70}))]).values()
    assert (run["is_run"], run["doubts"]) == (False, ["unread_attributes"])
