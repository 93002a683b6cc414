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
def test_an_inner_layer_of_a_tool_is_no_execution_but_a_recursive_call_is(inner, count):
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


@pytest.mark.parametrize(
    ("result", "ms_left", "status"),
    [({}, 1, "error"), ({}, 600, "success"), ({"gen_ai.tool.call.result": "09:15"}, 1, "success")],
)
def test_with_no_status_only_a_step_that_ends_on_an_exception_and_gives_nothing_fails(
    result, ms_left, status
):
    raised = [("exception", {"exception.message": "Down."})]
    spans = [trace.span(1, events=raised), trace.tool(2, 1, attributes=result, events=raised)]
    for span in spans:
        span.events[0].time_unix_nano = span.end_time_unix_nano - ms_left * 10**6
    assert [span["status"] for span in fold_spans(*spans)["spans"]] == ["success", status]


def test_the_chunks_of_a_stream_are_one_reply():
    def chunk(*choices, **more):
        return {"object": "chat.completion.chunk", "id": "r1", "model": "gpt-4o", "choices": choices, **more}

    def piece(index, **fields):
        return chunk({"index": 0, "delta": {"tool_calls": [{"index": index, **fields}]}})

    chunks = [
        chunk({"index": 0, "delta": {"content": "One mo"}}, {"index": 1, "delta": {"content": "Other"}}),
        chunk({"index": 0, "delta": {"content": "ment."}}),
        piece(0, id="a", function={"name": "times", "arguments": '{"port":'}),
        piece(1, id="b", function={"name": "price", "arguments": "{}"}),
        piece(0, function={"arguments": '"Bodø"}'}),
        chunk({"index": 0, "delta": {}, "finish_reason": "tool_calls"}),
        chunk(usage={"prompt_tokens": 70, "completion_tokens": 9}),
    ]
    (call,) = fold_spans(trace.span(1, attributes={"output": json.dumps(chunks)}))["llm_calls"]
    assert (call["input_tokens"], call["output"]["content"]) == (70, "One moment.")
    asked = [(each["id"], each["tool_name"], each["args"]) for each in call["tool_calls"]]
    assert asked == [("a", "times", {"port": "Bodø"}), ("b", "price", {})]
