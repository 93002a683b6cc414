"""What the application states beats what is guessed, and what happened once counts once."""

import json

import pytest

from tests.support.folding import fold_spans
from tests.support.otlp import Trace

trace = Trace()


def test_a_guessed_session_stands_only_where_none_is_stated():
    root = trace.span(1, attributes={"web.session_id": "cookie-1"})
    assert fold_spans(root, trace.chat(2, 1))["session_id"] == "cookie-1"
    assert fold_spans(root, trace.chat(2, 1, attributes={"session.id": "chat-1"}))["session_id"] == "chat-1"


@pytest.mark.parametrize(
    "name", ["messaging.conversation_id", "messaging.message.conversation_id", "mcp.session.id"]
)
def test_a_transports_own_id_is_no_session(name):
    assert fold_spans(trace.span(1, attributes={name: "ab-12"}), trace.chat(2, 1))["session_id"] is None


def test_a_helper_beside_the_call_does_not_name_the_run():
    helper = trace.span(2, 1, {"langfuse.observation.type": "span"}, name="load-template")
    assert fold_spans(trace.span(1), helper, trace.chat(3, 1))["agent_name"] == "shop"
    named = trace.span(3, 1, {"langfuse.observation.type": "tool", "langfuse.trace.name": "desk"})
    assert fold_spans(trace.span(1), helper, named)["agent_name"] == "desk"


ASKED = 'content="What\'s left?" additional_kwargs={} response_metadata={}'
ANSWERED = "content='Two.' additional_kwargs={} response_metadata={'model_name': 'm'} tool_calls=[]"


@pytest.mark.parametrize(
    "printed",
    [
        lambda messages: json.dumps({"messages": messages}),
        lambda messages: json.dumps(messages),
        lambda messages: messages[-1],
        lambda messages: (
            "{'messages': ["
            + ", ".join(f"Message({each.replace('} ', '}, ').replace(' add', ', add')})" for each in messages)
            + "]}"
        ),
    ],
)
def test_printed_messages_give_their_text(printed):
    values = {"input.value": printed([ANSWERED, ASKED]), "output.value": printed([ASKED, ANSWERED])}
    run = fold_spans(trace.span(1, attributes={"openinference.span.kind": "AGENT"} | values))
    assert (run["user_input"], run["final_output"]) == ("What's left?", "Two.")


def tools_after(*steps):
    """A step is a model call's response id, or a tool's call id with its error."""
    spans = [
        trace.chat(n, 1, attributes={"gen_ai.response.id": step}, at=(n * 10, n * 10 + 5))
        if isinstance(step, str)
        else trace.tool(
            n, 1, attributes={"gen_ai.tool.call.id": step[0]}, at=(n * 10, n * 10 + 5), error=step[1]
        )
        for n, step in enumerate(steps, 2)
    ]
    return sum(span["span_type"] == "tool" for span in fold_spans(trace.agent(1), *spans)["spans"])


def test_only_a_replayed_tool_is_left_out():
    a, b, failed = ("a", None), ("b", None), ("a", "Timeout")
    assert tools_after("r1", a, "r1", a, b, "r1", a, b) == 2
    assert tools_after("r1", failed, failed, a) == 3
    assert tools_after("r1", failed, "r1", a) == 2
    assert tools_after("r1", a, "r1", a, "r2", a) == 2
