"""Emitters that follow the conventions in part, and have no dialect."""

import json

import pytest

from tests.support.folding import fold_spans
from tests.support.otlp import Trace

trace = Trace()
TEXT = [{"type": "text", "text": "No such port."}]


def tools_of(run):
    return [span for span in run["spans"] if span["span_type"] == "tool"]


@pytest.mark.parametrize(
    ("result", "error"),
    [
        ({"content": TEXT, "isError": True}, "No such port."),
        ({"content": TEXT, "status": "error"}, "No such port."),
        ({"content": TEXT, "isError": False}, None),
        ({"content": TEXT, "job": {"status": "error"}}, None),
        ({"build": 7, "status": "error"}, None),
    ],
)
def test_a_tool_has_failed_if_its_results_envelope_says_so_and_not_if_its_data_does(result, error):
    (tool,) = tools_of(fold_spans(trace.tool(1, attributes={"gen_ai.tool.call.result": json.dumps(result)})))
    assert (tool["status"], tool["error_message"]) == ("error" if error else "success", error)


@pytest.mark.parametrize(("inner", "count"), [("acme.tool.run", 1), ("acme.tool", 2)])
def test_a_phase_of_a_tool_is_no_execution_but_a_recursive_call_is(inner, count):
    assert len(tools_of(fold_spans(trace.tool(1, name="acme.tool"), trace.tool(2, 1, name=inner)))) == count


@pytest.mark.parametrize("host", ["10.0.0.7", "localhost:4000", "api.openai.com", "gateway.acme.internal"])
def test_a_host_is_no_provider(host):
    (call,) = fold_spans(trace.chat(1, attributes={"gen_ai.provider.name": host}))["llm_calls"]
    assert (call["provider"], call["cost_usd"]) == ("openai", pytest.approx(0.00035))


@pytest.mark.parametrize(
    ("name", "cached"),
    [
        ("acme.usage.cachedInputTokens", 60),
        ("acme.cached_prompt_tokens", 60),
        ("acme.max_cached_tokens", None),
    ],
)
def test_cached_tokens_under_a_name_of_the_emitters_own(name, cached):
    run = fold_spans(trace.chat(1, attributes={name: 60}))
    assert (run["input_tokens"], run["cache_read_tokens"]) == (100, cached)


def test_an_operation_may_be_a_plain_word_for_the_step():
    step = {"gen_ai.operation.name": "tool", "span.type": "llm", "operation.name": "lookup"}
    run = fold_spans(trace.chat(1), trace.span(2, attributes=step))
    assert (len(run["llm_calls"]), [tool["tool_name"] for tool in tools_of(run)]) == (1, ["lookup"])
