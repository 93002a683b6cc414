"""Messages come out in one shape, and tool calls meet their results."""

import json

import pytest

from spanfold.mapping.content.messages import read_messages
from spanfold.model.message import Media, Message, ToolRequest
from tests.support.folding import fold_one, fold_requests, fold_spans
from tests.support.otlp import Trace, logs, says, traces
from tests.support.recordings import CASES, Sent

trace = Trace()
ARGS = {"city": "Oslo"}
SHAPES = {
    "conventions": [
        {"role": "assistant", "parts": [{"type": "tool_call", "id": "c", "name": "f", "arguments": ARGS}]},
        {"role": "user", "parts": [{"type": "tool_call_response", "id": "c", "response": "4 C"}]},
    ],
    "openai": [
        {
            "role": "assistant",
            "tool_calls": [{"id": "c", "function": {"name": "f", "arguments": json.dumps(ARGS)}}],
        },
        {"role": "tool", "tool_call_id": "c", "content": "4 C"},
    ],
    "responses": [
        {"type": "function_call", "id": "fc_1", "call_id": "c", "name": "f", "arguments": json.dumps(ARGS)},
        {"type": "function_call_output", "call_id": "c", "output": "4 C"},
    ],
    "anthropic": [
        {"role": "assistant", "content": [{"type": "tool_use", "id": "c", "name": "f", "input": ARGS}]},
        {
            "role": "user",
            "content": [
                {"type": "tool_result", "tool_use_id": "c", "content": [{"type": "text", "text": "4 C"}]}
            ],
        },
    ],
    "gemini": [
        {"role": "model", "parts": [{"text": None, "function_call": {"id": "c", "name": "f", "args": ARGS}}]},
        {"role": "user", "parts": [{"functionResponse": {"id": "c", "response": "4 C"}}]},
    ],
    "bedrock": [
        {"role": "assistant", "content": [{"toolUse": {"toolUseId": "c", "name": "f", "input": ARGS}}]},
        {"role": "user", "content": [{"toolResult": {"toolUseId": "c", "content": [{"text": "4 C"}]}}]},
    ],
    "vercel": [
        {
            "role": "assistant",
            "content": [{"type": "tool-call", "toolCallId": "c", "toolName": "f", "input": ARGS}],
        },
        {
            "role": "tool",
            "content": [
                {"type": "tool-result", "toolCallId": "c", "output": {"type": "text", "value": "4 C"}}
            ],
        },
    ],
    "langchain": [
        {
            "lc": 1,
            "kwargs": {"type": "ai", "content": "", "tool_calls": [{"id": "c", "name": "f", "args": ARGS}]},
        },
        {"type": "tool", "data": {"type": "tool", "content": "4 C", "tool_call_id": "c", "id": "other"}},
    ],
}


@pytest.mark.parametrize("shape", SHAPES)
def test_every_shape_gives_the_same_messages(shape):
    assert read_messages(SHAPES[shape], "user") == [
        Message("assistant", tool_calls=[ToolRequest("c", "f", ARGS)]),
        Message("tool", "4 C", tool_call_id="c"),
    ]


@pytest.mark.parametrize(
    "part",
    [
        {"type": "blob", "modality": "image", "mime_type": "image/png", "content": "QUJD"},
        {"type": "image_url", "image_url": {"url": "data:image/png;base64,QUJD"}},
        {"type": "input_image", "image_url": "data:image/png;base64,QUJD"},
        {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "QUJD"}},
        {"type": "image", "image": {"image": {"url": "data:image/png;base64,QUJD"}}},
        {"inline_data": {"mime_type": "image/png", "data": "QUJD"}},
        {"image": {"format": "png", "source": {"bytes": "QUJD"}}},
        {"type": "file", "mediaType": "image/png", "data": "QUJD"},
    ],
)
def test_every_shape_of_an_image(part):
    assert read_messages([{"role": "user", "content": [part]}], "user") == [
        Message("user", media=[Media("image", "image/png", "QUJD")])
    ]


def test_reasoning_and_unknown_parts_stay_out_of_the_answer():
    parts = [
        {"type": "reasoning", "content": "Hmm"},
        {"type": "custom", "x": 1},
        {"type": "text", "content": "Yes"},
    ]
    run = fold_spans(
        trace.chat(1, attributes={"gen_ai.output.messages": [{"role": "assistant", "parts": parts}]})
    )
    output = run["llm_calls"][0]["output"]
    assert (run["final_output"], output["reasoning"], output["other_parts"]) == ("Yes", "Hmm", [parts[1]])


def test_further_choices_are_kept_apart():
    choices = json.dumps([says("assistant", "One"), says("assistant", "Two")])
    run = fold_spans(trace.chat(1, attributes={"gen_ai.output.messages": choices}))
    assert (run["final_output"], run["llm_calls"][0]["other_outputs"][0]["content"]) == ("One", "Two")


@pytest.mark.parametrize("text", ['{"role": "admin"}', '["a", "b"', "[1] see the note", "{not json", "42"])
def test_a_message_that_looks_like_json_stays_text(text):
    events = [
        trace.log(1, "gen_ai.user.message", {"content": text}),
        trace.log(1, "gen_ai.choice", {"message": {"content": text}}),
    ]
    run = fold_one(traces(trace.chat(1)), Sent(logs(*events), "logs"))
    assert (run["user_input"], run["final_output"], run["llm_calls"][0]["content_truncated"]) == (
        text,
        text,
        False,
    )


def test_the_first_conventions_kept_content_in_two_span_events():
    events = [
        ("gen_ai.content.prompt", {"gen_ai.prompt": json.dumps([{"role": "user", "content": "Hi"}])}),
        ("gen_ai.content.completion", {"gen_ai.completion": "Hello"}),
    ]
    attributes = {
        "gen_ai.system": "openai",
        "gen_ai.request.model": "gpt-4o",
        "gen_ai.usage.prompt_tokens": 3,
    }
    run = fold_spans(trace.span(1, None, attributes, events=events))
    assert (run["user_input"], run["final_output"], run["input_tokens"]) == ("Hi", "Hello", 3)


def test_log_events_that_share_a_millisecond_keep_their_order_and_their_twins():
    turns = [
        ("user", "yes"),
        ("assistant", "Sure?"),
        ("user", "yes"),
        ("assistant", "Really?"),
        ("user", "go"),
    ]
    request = Sent(
        logs(*[trace.log(1, f"gen_ai.{role}.message", {"content": text}) for role, text in turns]), "logs"
    )
    run = fold_one(request, traces(trace.chat(1)), request)
    assert [
        (message["role"], message["content"]) for message in run["llm_calls"][0]["rendered_input"]
    ] == turns


def test_parallel_calls_of_one_tool_meet_their_own_results():
    requests = [
        {"type": "tool_call", "name": "weather", "arguments": {"city": city}} for city in ("Oslo", "Rome")
    ]
    executions = [
        trace.tool(
            3 + n,
            1,
            "weather",
            {"gen_ai.tool.call.arguments": {"city": city}, "gen_ai.tool.call.result": result},
            at=(3 + n, 9),
        )
        for n, (city, result) in enumerate([("Rome", "hot"), ("Oslo", "cold")])
    ]
    chat = trace.chat(
        2, 1, attributes={"gen_ai.output.messages": [{"role": "assistant", "parts": requests}]}, at=(1, 2)
    )
    (call,) = fold_spans(trace.agent(1), chat, *executions)["llm_calls"]
    assert [tool["result"] for tool in call["tool_calls"]] == ["cold", "hot"]


@pytest.mark.parametrize("case", [case for case in CASES if not case.name.startswith("litellm")], ids=repr)
def test_recorded_tool_calls_have_arguments_results_and_their_spans(case):
    for run in fold_requests(case.requests).values():
        joined = [tool for call in run["llm_calls"] for tool in call["tool_calls"]]
        for tool in joined:
            assert isinstance(tool["args"], dict) or tool["tool_name"].startswith("transfer_to_")
            assert tool["result"] is not None
            assert "tool_call_id" not in json.dumps(tool["result"])
        if joined:
            executed = [span["id"] for span in run["spans"] if span["span_type"] == "tool"]
            assert sorted(tool["span_id"] for tool in joined if tool["span_id"]) == sorted(executed)
