"""Habits of the emitters that the recordings do not show, each cut down to the attributes that matter."""

import json

import pytest

from tests.support.folding import fold_one, fold_spans
from tests.support.otlp import Trace, traces

trace = Trace()
KIND = "openinference.span.kind"
LLM = {KIND: "LLM", "llm.model_name": "gpt-4o"}
TOKENS = {"llm.token_count.prompt": 100, "llm.token_count.completion": 10}


def openinference(library, *spans):
    return traces(*spans, scope=f"openinference.instrumentation.{library}")


def openlit(library, *spans):
    return traces(*spans, scope=f"openlit.instrumentation.{library}")


@pytest.mark.parametrize("error", [None, "400"])
def test_llama_index_stream_and_the_request_that_follows_it_are_one_call(error):
    attributes = LLM if error else LLM | TOKENS
    run = fold_one(
        openinference(
            "llama_index", trace.span(2, 1, attributes, name="OpenAI.astream_chat", at=(0, 1), error=error)
        ),
        openinference("openai", trace.span(3, 1, attributes, name="ChatCompletion", at=(6, 46), error=error)),
    )
    assert [(call["latency_ms"], call["input_tokens"]) for call in run["llm_calls"]] == [
        (40, None if error else 100)
    ]


def test_agents_sdk_streamed_chat_completion():
    answer = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Answer"}]}
    usage = {"input_tokens": TOKENS["llm.token_count.prompt"], "input_tokens_details": {"cached_tokens": 20}}
    response = {"object": "response", "model": "gpt-4o-2024-08-06", "output": [answer], "usage": usage}
    span = trace.span(1, None, LLM | TOKENS | {"output.value": json.dumps([response])}, name="generation")
    run = fold_one(openinference("openai_agents", span))
    assert (run["final_output"], run["cache_read_tokens"], run["model_names"]) == (
        "Answer",
        20,
        ["gpt-4o-2024-08-06"],
    )


@pytest.mark.parametrize("answer", ["It's 5 €\n\\ 京都", 'Say "hi" (twice)', 42])
def test_smolagents_streamed_run(answer):
    steps = f"ToolCall(name='look')ActionOutput(output=None)FinalAnswerStep(output={answer!r})"
    attributes = {KIND: "AGENT", "input.value": '{"task": "Question", "stream": true}', "output.value": steps}
    run = fold_one(openinference("smolagents", trace.span(1, None, attributes, name="boss.run")))
    assert (run["agent_name"], run["user_input"], run["final_output"]) == ("boss", "Question", str(answer))


def test_openlit_tasks_turns_and_guardrails_are_no_agents():
    run = fold_one(
        openlit(
            "openai_agents",
            trace.agent(1, None, "", name="invoke_agent"),
            trace.agent(2, 1, "boss", error="boom"),
            trace.agent(3, 2, "", name="invoke_agent"),
            trace.agent(4, 3, "check", {"gen_ai.guardrail.triggered": False}),
        )
    )
    assert (run["agent_name"], run["child_agents"], run["status"]) == ("boss", [], "error")
    assert [span["span_type"] for span in run["spans"]] == ["other", "agent", "other", "guardrail"]


@pytest.mark.parametrize(("graph", "name"), [("boss", "boss"), ("LangGraph", "shop")])
def test_openlit_langgraph_is_named_after_the_graph(graph, name):
    streamed = {
        "gen_ai.workflow.name": graph,
        "gen_ai.execution.mode": "stream",
        "gen_ai.output.messages": "foundA",
    }
    run = fold_one(
        openlit("langgraph", trace.span(1, None, streamed), trace.agent(2, 1, "model")),
        openlit("langchain", trace.chat(3, 2, answer="A")),
    )
    assert (run["agent_name"], run["child_agents"], run["final_output"]) == (name, [], "A")


@pytest.mark.parametrize(
    ("raised", "status"),
    [("GraphInterrupt", "success"), ("ParentCommand", "success"), ("ValueError", "degraded")],
)
def test_langgraph_control_flow_is_no_failure(raised, status):
    event = ("exception", {"exception.type": f"langgraph.errors.{raised}"})
    for library, tool in (
        ("opentelemetry", trace.tool(2, 1, error="raised", events=[event])),
        ("openlit", trace.tool(2, 1, error="raised", attributes={"error.type": raised})),
    ):
        assert (
            fold_spans(trace.span(1), tool, scope=f"{library}.instrumentation.langchain")["status"] == status
        )


def test_the_model_node_of_a_react_graph_is_no_agent():
    node = {KIND: "AGENT", "metadata": '{"langgraph_node": "agent"}'}
    spans = trace.span(1, None, {KIND: "CHAIN"}, name="planner"), trace.span(2, 1, node, name="agent")
    run = fold_one(openinference("langchain", *spans, trace.span(3, 2, LLM)))
    assert (run["agent_name"], run["child_agents"]) == ("planner", [])


def test_ag2_counts_a_compaction_which_has_no_chat_span():
    def usage(number, kind):
        attributes = {"ag2.span.type": "usage", "ag2.usage.kind": kind, "gen_ai.response.model": "gpt-4o"}
        return trace.span(number, 1, attributes | {"gen_ai.usage.input_tokens": 100})

    run = fold_spans(trace.agent(1), trace.chat(2, 1), usage(3, "model_call"), usage(4, "compaction"))
    assert (run["llm_call_count"], run["input_tokens"]) == (2, 200)


def test_a_logfire_pending_span_is_no_second_tool_execution():
    run = fold_spans(trace.tool(1), trace.tool(2, 1, attributes={"logfire.span_type": "pending_span"}))
    assert [span["span_type"] for span in run["spans"]] == ["tool", "other"]
