"""Runs as a conversation: a question, some tools with their results, and an answer."""

import json

from tests.support.otlp import Trace, says, traces


def conversation(question, *uses, answer="Done.", at=0, spans_for_tools=True, finish="stop", **agent):
    """A use is a tool's name, its arguments and its result. Returns the run's id and its spans."""
    trace, history, spans = Trace(), [says("user", question)], []

    def call(reply, finish_reason):
        content = {
            "gen_ai.input.messages": json.dumps(history),
            "gen_ai.output.messages": json.dumps([reply]),
            "gen_ai.response.finish_reasons": [finish_reason],
        }
        spans.append(trace.chat(len(spans) + 2, 1, attributes=content, at=times()))

    def times():
        return at + 10 * len(spans), at + 10 * len(spans) + 5

    for number, (name, arguments, result) in enumerate(uses):
        request = {"type": "tool_call", "id": f"c{number}", "name": name, "arguments": arguments}
        call(asking := {"role": "assistant", "parts": [request]}, "tool_calls")
        ran = {
            "gen_ai.tool.call.id": f"c{number}",
            "gen_ai.tool.call.arguments": json.dumps(arguments),
            "gen_ai.tool.call.result": result if isinstance(result, str) else json.dumps(result),
        }
        spans += [trace.tool(len(spans) + 2, 1, name, ran, at=times())] * spans_for_tools
        told = {"type": "tool_call_response", "id": f"c{number}", "response": result}
        history += [asking, {"role": "tool", "parts": [told]}]
    call(says("assistant", answer), finish)
    return trace.id.hex(), [trace.agent(1, at=(at, times()[1]), **agent), *spans]


def send(server, *conversations):
    """Returns their ids."""
    server.send(traces(*(span for _, spans in conversations for span in spans)))
    server.settle()
    return [run_id for run_id, _ in conversations]


def hexes(trace_ids):
    return {each.replace("-", "") for each in trace_ids}
