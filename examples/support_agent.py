"""A small agent that traces itself with the stock OpenTelemetry SDK.

Its model is a script, so it needs no key. It exports wherever the OTEL_* variables point: paste the lines
that `spanfold serve` prints, then run it with a question or without.
"""

import json
import os
import sys
import time
from typing import Any

from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor, SpanExportResult
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

Message = dict[str, Any]

MODEL = "gpt-4o-mini"
tracer = trace.get_tracer("support_agent")


def scripted_model(history: list[Message]) -> Message:
    """Asks for the order first, and answers once it has seen it."""
    time.sleep(0.05)
    last = history[-1]["parts"][0]
    if last["type"] == "tool_call_response":
        return text("assistant", f"Order A-17 is {last['response']}.") | {"finish_reason": "stop"}
    request = {"type": "tool_call", "id": "call_1", "name": "find_order", "arguments": {"order_id": "A-17"}}
    return {"role": "assistant", "parts": [request], "finish_reason": "tool_call"}


def find_order(order_id: str) -> str:
    return {"A-17": "on its way and arrives on Friday"}.get(order_id, "unknown")


def text(role: str, content: str) -> Message:
    return {"role": role, "parts": [{"type": "text", "content": content}]}


def call_model(history: list[Message]) -> Message:
    with tracer.start_as_current_span(f"chat {MODEL}") as span:
        reply = scripted_model(history)
        sent, received = json.dumps(history), json.dumps([reply])
        span.set_attributes(
            {
                "gen_ai.operation.name": "chat",
                "gen_ai.provider.name": "openai",
                "gen_ai.request.model": MODEL,
                "gen_ai.input.messages": sent,
                "gen_ai.output.messages": received,
                # A real provider reports these. Four characters make about one token.
                "gen_ai.usage.input_tokens": len(sent) // 4,
                "gen_ai.usage.output_tokens": len(received) // 4,
            }
        )
        return reply


def run_tool(request: Message) -> Message:
    with tracer.start_as_current_span(f"execute_tool {request['name']}") as span:
        result = find_order(**request["arguments"])
        span.set_attributes(
            {
                "gen_ai.operation.name": "execute_tool",
                "gen_ai.tool.name": request["name"],
                "gen_ai.tool.call.id": request["id"],
                "gen_ai.tool.call.arguments": json.dumps(request["arguments"]),
                "gen_ai.tool.call.result": result,
            }
        )
        return {
            "role": "tool",
            "parts": [{"type": "tool_call_response", "id": request["id"], "response": result}],
        }


def answer(question: str) -> tuple[str, str]:
    """The answer, and the id of the run."""
    attributes = {
        "gen_ai.operation.name": "invoke_agent",
        "gen_ai.agent.name": "support",
        "session.id": "demo",
    }
    with tracer.start_as_current_span("invoke_agent support", attributes=attributes) as span:
        history = [text("system", "You answer questions about orders."), text("user", question)]
        while (reply := call_model(history))["finish_reason"] == "tool_call":
            history += [reply, *map(run_tool, reply["parts"])]
        return reply["parts"][0]["content"], trace.format_trace_id(span.get_span_context().trace_id)


def main() -> None:
    if "OTEL_EXPORTER_OTLP_ENDPOINT" not in os.environ:
        sys.exit("First paste the `export OTEL_...` lines that `spanfold serve` printed into this shell.")
    # A real agent would use BatchSpanProcessor. Exporting by hand lets this one tell whether it worked.
    finished = InMemorySpanExporter()
    provider = TracerProvider(resource=Resource.create({"service.name": "support-service"}))
    provider.add_span_processor(SimpleSpanProcessor(finished))
    trace.set_tracer_provider(provider)

    reply, run_id = answer(" ".join(sys.argv[1:]) or "Where is my order A-17?")
    print(reply)
    if OTLPSpanExporter().export(finished.get_finished_spans()) is not SpanExportResult.SUCCESS:
        sys.exit("The run was not stored. Is `spanfold serve` running, and is the key its own?")
    print(f"Stored as run {run_id}")


if __name__ == "__main__":
    main()
