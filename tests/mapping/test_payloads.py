"""Providers' own payloads, and spans that no dialect knows."""

import json

import pytest

from tests.support.folding import fold_requests, fold_spans
from tests.support.otlp import Trace
from tests.support.recordings import case

ASKED = {"role": "user", "content": "Rain?"}
SHAPES = {
    "openai chat": (
        {"model": "gpt-4o", "messages": [{"role": "system", "content": "Be brief."}, ASKED]},
        {
            "id": "r1",
            "model": "gpt-4o",
            "choices": [{"finish_reason": "stop", "message": {"role": "assistant", "content": "No."}}],
            "usage": {
                "prompt_tokens": 100,
                "completion_tokens": 9,
                "prompt_tokens_details": {"cached_tokens": 60},
            },
        },
    ),
    "openai responses": (
        {"model": "gpt-5", "instructions": "Be brief.", "input": "Rain?"},
        {
            "id": "r1",
            "object": "response",
            "status": "completed",
            "output": [
                {"type": "reasoning", "summary": [{"type": "summary_text", "text": "Hm."}]},
                {"type": "web_search_call", "id": "ws"},
                {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "No."}]},
            ],
            "usage": {"input_tokens": 100, "output_tokens": 9, "input_tokens_details": {"cached_tokens": 60}},
        },
    ),
    "anthropic": (
        {
            "model": "claude-sonnet-4-5",
            "system": [{"type": "text", "text": "Be brief."}],
            "messages": [ASKED],
        },
        {
            "id": "r1",
            "content": [{"type": "text", "text": "No."}],
            "stop_reason": "end_turn",
            "usage": {
                "input_tokens": 30,
                "output_tokens": 9,
                "cache_read_input_tokens": 60,
                "cache_creation_input_tokens": 10,
            },
        },
    ),
    "gemini": (
        {
            "model": "gemini-2.5-flash",
            "config": {"system_instruction": "Be brief."},
            "contents": [{"role": "user", "parts": [{"text": "Rain?"}]}],
        },
        [
            {"candidates": [{"content": {"role": "model", "parts": [{"text": "N"}]}}]},
            {
                "candidates": [
                    {"content": {"role": "model", "parts": [{"text": "o."}]}, "finishReason": "STOP"}
                ],
                "usageMetadata": {
                    "promptTokenCount": 100,
                    "candidatesTokenCount": 2,
                    "thoughtsTokenCount": 7,
                    "cachedContentTokenCount": 60,
                },
            },
        ],
    ),
    "bedrock": (
        {
            "modelId": "us.anthropic.claude-sonnet-4-20250514-v1:0",
            "system": [{"text": "Be brief."}],
            "messages": [{"role": "user", "content": [{"text": "Rain?"}]}],
        },
        {
            "output": {"message": {"role": "assistant", "content": [{"text": "No."}]}},
            "stopReason": "end_turn",
            "usage": {"inputTokens": 40, "outputTokens": 9, "cacheReadInputTokens": 60, "totalTokens": 109},
        },
    ),
    "langchain": (
        {
            "messages": [
                [
                    {"type": "system", "content": "Be brief."},
                    {"lc": 1, "id": ["HumanMessage"], "kwargs": {"content": "Rain?"}},
                ]
            ]
        },
        {
            "generations": [
                [
                    {
                        "generation_info": {"finish_reason": "stop"},
                        "message": {
                            "kwargs": {
                                "content": "No.",
                                "response_metadata": {"model_name": "gpt-4o"},
                                "usage_metadata": {
                                    "input_tokens": 100,
                                    "output_tokens": 9,
                                    "input_token_details": {"cache_read": 60},
                                },
                            }
                        },
                    }
                ]
            ]
        },
    ),
}
PLACES = {
    "no dialect": ({}, "acme.request", "acme.response"),
    "conventions": ({"gen_ai.operation.name": "chat"}, "gen_ai.prompt", "gen_ai.completion"),
    "mlflow": ({"mlflow.spanType": '"LLM"'}, "mlflow.spanInputs", "mlflow.spanOutputs"),
    "openinference": ({"openinference.span.kind": "LLM"}, "input.value", "output.value"),
}


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("place", PLACES)
def test_a_payload_reads_the_same_wherever_it_is(shape, place):
    marks, *names = PLACES[place]
    run = fold_spans(
        Trace().span(1, attributes=marks | dict(zip(names, map(json.dumps, SHAPES[shape]), strict=True)))
    )
    (call,) = run["llm_calls"]
    assert [(each["role"], each["content"]) for each in call["rendered_input"]] == [
        ("system", "Be brief."),
        ("user", "Rain?"),
    ]
    figures = [call[key] for key in ("input_tokens", "output_tokens", "cache_read_tokens", "finish_reason")]
    assert (run["final_output"], figures, run["cost_usd"] > 0) == ("No.", [100, 9, 60, "stop"], True)


@pytest.mark.parametrize(
    "attributes",
    [
        {"model": "gpt-4o", "input_tokens": 100, "output_tokens": 9},
        {"acme.llm.modelName": "gpt-4o", "acme.llm.promptTokens": "100", "acme.llm.completionTokens": "9"},
        {"ai.model.name": "gpt-4o", "ai.tokens.input": 100, "ai.tokens.output": 9},
        {"model": "gpt-4o", "usage": '{"prompt_tokens": 100, "completion_tokens": 9}'},
    ],
)
def test_a_model_and_its_tokens_are_a_call_that_counts_once(attributes):
    trace = Trace()
    alone = fold_spans(trace.span(1, attributes=attributes))
    around = fold_spans(
        trace.span(1, attributes=attributes), trace.chat(2, 1, (50, 4)), trace.chat(3, 1, (50, 5))
    )
    beside = fold_spans(
        trace.span(1), trace.chat(2, 1, (100, 9)), trace.span(3, 1, attributes, at=(2000, 2001))
    )
    assert [(run["llm_call_count"], run["input_tokens"]) for run in (alone, around, beside)] == [
        (1, 100),
        (2, 100),
        (1, 100),
    ]


@pytest.mark.parametrize(
    "attributes",
    [
        {"db.model": "User", "auth.token_type": "bearer", "span.type": "model"},
        {"model": "gpt-4o", "max_input_tokens": 100, "max_output_tokens": 9},
        {"parser.input_tokens": 100, "parser.output_tokens": 9},
        {"device.model.name": "Pixel", "lexer.input_tokens": 100, "lexer.output_tokens": 9},
        {"span.kind": "agent", "agent.name": "backup", "input": "disk"},
        {"span.type": "tool", "tool.name": "make"},
        {"http.response.body": '{"choices": [{"text": "Tea"}], "token": "a"}'},
    ],
)
def test_an_ordinary_span_is_no_run(attributes):
    run = fold_spans(Trace().span(1, attributes=attributes))
    assert (run["is_run"], run["spans"][0]["span_type"]) == (False, "other")


@pytest.mark.parametrize("session", ["[Scrubbed due to 'session']", "unknown", "None", "[REDACTED]", "***"])
def test_a_placeholder_is_no_session(session):
    assert fold_spans(Trace().chat(1, attributes={"session.id": session}))["session_id"] is None


@pytest.mark.parametrize(
    ("name", "error", "status"),
    [
        ("step", "GeneratorExit", "success"),
        ("step", "GraphInterrupt((Interrupt(value='ok?'),))", "success"),
        ("step", "ValueError: no GraphInterrupt here", "degraded"),
        ("fs readFileSync", "ENOENT: no such file", "success"),
        ("load settings", "ENOENT: no such file", "degraded"),
    ],
)
def test_control_flow_is_no_failure(name, error, status):
    trace = Trace()
    assert fold_spans(trace.agent(1), trace.span(2, 1, name=name, error=error))["status"] == status


def spans_of(name, span_type):
    runs = fold_requests(case(name).requests).values()
    return [span for run in runs for span in run["spans"] if span["span_type"] == span_type]


@pytest.mark.parametrize(
    ("name", "arguments", "result"),
    [
        ("spring-ai-2--tool-loop", {"port": "Bodø"}, "09:15, 13:40"),
        ("langsmith-openai--tool-loop", {"query": "Ærø"}, "14:35 from Svendborg"),
        ("langfuse-langchain--tool-loop", {"query": "ibuprofeno 400"}, "el jueves"),
        ("mlflow-semconv--tool-loop", {"query": "서울"}, "10:00–18:00"),
        ("openllmetry-js-langchain--tool-loop", {"port": "Bodø"}, "09:15, 13:40"),
        ("dspy--tool-loop", {"query": "Ærø"}, "14:35 from Svendborg"),
        (
            "claude-agent-sdk--tool-loop",
            {"place": "Musée d'Orsay"},
            {"place": "Musée d'Orsay", "result": "ok: opening hours"},
        ),
    ],
)
def test_a_tool_shows_what_was_sent(name, arguments, result):
    tool = spans_of(name, "tool")[0]
    assert (tool["input"], tool["output"]) == (arguments, result)


@pytest.mark.parametrize("name", ["haystack--rag", "openinference-llama-index--rag"])
def test_retrieved_documents_have_their_text_and_score(name):
    documents = spans_of(name, "retrieval")[0]["output"]
    assert {(type(each["content"]), type(each["score"])) for each in documents} == {(str, float)}


def test_logfires_spans_have_their_readable_names():
    assert spans_of("logfire-openai--tool-loop", "llm")[0]["name"] == "Chat Completion with 'gpt-4o'"
