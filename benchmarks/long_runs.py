"""Runs that send their whole history with each call, with real source text from Python's own library."""

import json
import random
import sysconfig
from base64 import b64encode
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks.workload import Sending
from tests.support.otlp import Trace, says, traces

_SOURCE = "".join(
    file.read_text(encoding="utf-8") for file in sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
)
_RESULT_CHARS, _REMARK_CHARS = 2950, 120


class Source:
    """Gives text that no other seed gives."""

    def __init__(self, seed: int) -> None:
        self._at = 50_000 + seed * 420_000

    def read(self, length: int) -> str:
        self._at = (self._at + length) % (len(_SOURCE) - length)
        return _SOURCE[self._at : self._at + length]


def coding_run(seed: int, calls: int, trace: Trace | None = None, image_bytes: int = 0) -> Iterator[Sending]:
    """One request a step: a call with a 12 kB system prompt and 10 kB of tools, and a file that it reads."""
    source, trace = Source(seed), trace or Trace()
    tools = [{"name": f"tool_{n}", "description": _SOURCE[12_000 + n * 950 :][:950]} for n in range(10)]
    fixed = {
        "gen_ai.system_instructions": json.dumps([{"type": "text", "content": _SOURCE[:12_000]}]),
        "gen_ai.tool.definitions": json.dumps(tools),
    }
    history: list[dict[str, Any]] = [says("user", f"Tidy up package {seed}.")]
    if image_bytes:
        image = b64encode(random.Random(seed).randbytes(image_bytes * 3 // 4)).decode()
        history[0]["parts"].append({"type": "blob", "mime_type": "image/png", "content": image})
    # Phoenix keeps only one span of an id, whatever its trace.
    root = seed * 10**6 + 1
    for step in range(calls):
        call_id, arguments, result = f"call_{step}", {"path": f"{step}.py"}, source.read(_RESULT_CHARS)
        reply = says("assistant", source.read(_REMARK_CHARS))
        reply["parts"].append({"type": "tool_call", "id": call_id, "name": "read", "arguments": arguments})
        execution = {
            "gen_ai.tool.call.id": call_id,
            "gen_ai.tool.call.arguments": json.dumps(arguments),
            "gen_ai.tool.call.result": result,
        }
        at, number = step * 2000, root + 1 + 2 * step
        spans = [
            trace.chat(number, root, attributes=fixed | _exchange(history, reply), at=(at, at + 900)),
            trace.tool(number + 1, root, tool="read", attributes=execution, at=(at + 1000, at + 1900)),
        ]
        is_last = step == calls - 1
        spans += [trace.agent(root, at=(0, at + 2000))] if is_last else []
        yield Sending(traces(*spans), "traces", len(spans), {trace.id: 110 * calls} if is_last else {})
        answer = {"type": "tool_call_response", "id": call_id, "response": result}
        history += [reply, {"role": "tool", "parts": [answer]}]


def chat(seed: int, turns: int) -> Iterator[Sending]:
    """Each turn is a trace of one call. It adds 1.2 kB to the history, after a system prompt of 2 kB."""
    source, history = Source(seed), [says("system", _SOURCE[:2000])]
    for _ in range(turns):
        history.append(says("user", source.read(200)))
        reply, trace = says("assistant", source.read(1000)), Trace()
        yield Sending(
            traces(trace.chat(1, attributes=_exchange(history, reply))), "traces", 1, {trace.id: 110}
        )
        history.append(reply)


def _exchange(history: list[dict[str, Any]], reply: dict[str, Any]) -> dict[str, str]:
    return {"gen_ai.input.messages": json.dumps(history), "gen_ai.output.messages": json.dumps([reply])}
