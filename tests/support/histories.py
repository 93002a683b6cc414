"""Runs that send their whole history with each call."""

import json
import random

from spanfold.otlp.envelope import split_request
from spanfold.otlp.json_request import to_protobuf
from spanfold.otlp.signals import TRACES
from tests.support.otlp import Trace, says, traces


def noise(seed, size=3000):
    """Text that compresses by half at most."""
    return random.Random(seed).randbytes(size // 2).hex(" ", 4)


def long_run(calls, trace=None, name="file", forks=False):
    """A request for each step. With `forks`, the history is now and then rewound, or compacted."""
    trace, history, requests = trace or Trace(), [says("user", f"Read each {name}.")], []
    for step in range(calls):
        asked = {"type": "tool_call", "id": f"call{step}", "name": "read", "arguments": {"number": step}}
        reply, result = {"role": "assistant", "parts": [asked]}, f"{name}{step}end\n{noise(f'{name}{step}')}"
        call = {"gen_ai.input.messages": json.dumps(history), "gen_ai.output.messages": json.dumps([reply])}
        tool = {"gen_ai.tool.call.id": f"call{step}", "gen_ai.tool.call.result": result}
        at = 100 * step
        requests.append(
            traces(
                trace.chat(2 + 2 * step, 1, attributes=call, at=(at, at + 40)),
                trace.tool(3 + 2 * step, 1, "read", tool, at=(at + 50, at + 90)),
            )
        )
        answer = {"type": "tool_call_response", "id": f"call{step}", "response": result}
        history = [*history, reply, {"role": "tool", "parts": [answer]}]
        if forks and step % 7 == 6:
            history = history[:-6] if step % 2 else [says("user", "In short: " + result[:99]), *history[-4:]]
    return [*requests, traces(trace.agent(1, at=(0, 100 * calls)))]


def spans_in(requests):
    return sorted(span for body in requests for _, spans in split_request(body) for span in spans)


def exported_spans(server):
    server.settle()
    lines = server.http.get("/api/v1/export").content.splitlines()
    return spans_in(to_protobuf(line, TRACES.request_type, TRACES.record_type) for line in lines)
