"""GET /api/v1/traces/{id}, and one span of it."""

import json
from uuid import UUID

import pytest

from tests.support.otlp import Trace, says, span_id, traces
from tests.support.recordings import case
from tests.support.server import Server

REQUEST = {"type": "tool_call", "id": "c1", "name": "lookup", "arguments": {"sku": 7}}


@pytest.fixture
def trace(server):
    trace = Trace()
    chat = {
        "gen_ai.response.model": "gpt-4o-2024-08-06",
        "gen_ai.response.id": "r1",
        "gen_ai.request.temperature": 0.2,
        "gen_ai.request.max_tokens": 64,
        "gen_ai.usage.cache_read.input_tokens": 40,
        "gen_ai.system_instructions": "Be brief.",
        "gen_ai.output.messages": json.dumps([{"role": "assistant", "parts": [REQUEST]}]),
    }
    tool = {
        "gen_ai.tool.call.id": "c1",
        "gen_ai.tool.call.arguments": '{"sku": 7}',
        "raw": b"\x01",
        "ratio": float("nan"),
    }
    failure = ("exception", {"exception.type": "Timeout", "exception.message": "too slow"})
    root = trace.agent(1, attributes={"gen_ai.output.messages": json.dumps([says("assistant", "Sorry.")])})
    root.links.add(trace_id=bytes(range(16)), span_id=span_id(9))
    server.send(
        traces(
            root,
            trace.chat(2, 1, attributes=chat, ask="In stock?", at=(10, 260), name="chat"),
            trace.tool(3, 1, attributes=tool, error="", events=[failure], at=(300, 340), name="execute_tool"),
        )
    )
    return trace


def test_a_run_is_whole_as_soon_as_it_is_acknowledged(server, trace):
    run = server.run(trace.id)
    assert run["id"] == str(UUID(bytes=trace.id))
    assert (run["status"], run["duration_ms"], run["error_message"]) == ("degraded", 1000, None)
    assert (run["started_at"], run["ended_at"]) == ("2026-09-21T14:13:20Z", "2026-09-21T14:13:21Z")
    assert (run["user_input_preview"], run["final_output_preview"]) == ("In stock?", "Sorry.")
    assert (run["total_tokens"], run["cost_usd"], run["cost_partial"]) == (110, 0.0003, False)

    root, model, tool = run["spans"]
    assert [span["span_type"] for span in run["spans"]] == ["agent", "llm", "tool"]
    assert [span["parent_span_id"] for span in run["spans"]] == [None, root["id"], root["id"]]
    assert root["links"] == [
        {"trace_id": bytes(range(16)).hex(), "span_id": span_id(9).hex(), "attributes": {}}
    ]
    assert (root["resource"], root["scope"]) == ({"service.name": "shop"}, "app")
    assert (tool["status"], tool["error_message"], tool["input"]) == ("error", "too slow", {"sku": 7})
    assert (tool["attributes"]["raw"], tool["attributes"]["ratio"]) == ("AQ==", "NaN")
    assert [(event["name"], event["attributes"]["exception.type"]) for event in tool["events"]] == [
        ("exception", "Timeout")
    ]

    (call,) = run["llm_calls"]
    assert (call["span_id"], call["agent_name"], call["latency_ms"]) == (model["id"], "helper", 250)
    assert (call["model_name"], call["request_model"]) == ("gpt-4o-2024-08-06", "gpt-4o")
    assert (call["temperature"], call["max_output_tokens"], call["finish_reason"]) == (0.2, 64, "tool_calls")
    assert [(message["role"], message["content"]) for message in call["rendered_input"]] == [
        ("system", "Be brief."),
        ("user", "In stock?"),
    ]
    assert call["tool_calls"] == [
        {
            "id": "c1",
            "tool_name": "lookup",
            "args": {"sku": 7},
            "result": None,
            "status": "error",
            "error_message": "too slow",
            "latency_ms": 40,
            "span_id": tool["id"],
            "tool_version": None,
        }
    ]


def test_either_spelling_of_the_id(server, trace):
    assert server.run(trace.id.hex().upper()) == server.run(UUID(bytes=trace.id))


def test_unknown_ids(server, trace):
    for path in ("f" * 32, "trc_abc", f"{trace.id.hex()}/spans/{'f' * 16}", f"{trace.id.hex()}/spans/zz"):
        response = server.http.get(f"/api/v1/traces/{path}")
        assert (response.status_code, response.json()["detail"][:7]) == (404, "no such")


@pytest.mark.parametrize(
    "name",
    ["otel-openai-v2-logs--tool-loop", "openinference-anthropic--tool-loop", "openlit-openai--streaming"],
)
def test_the_outline_and_its_spans_add_up_to_the_whole(server, name):
    for request in case(name).requests:
        server.send(*request)
    trace_id = case(name).runs[0]["trace_id"]
    whole, outline = server.run(trace_id), server.run(trace_id, include_content=False)
    assert [span["id"] for span in outline["spans"]] == [span["id"] for span in whole["spans"]]
    assert {span["attributes"] for span in outline["spans"]} == {None}
    assert {call["rendered_input"] for call in outline["llm_calls"]} == {None}
    parts = [server.run(f"{trace_id}/spans/{span['id']}") for span in outline["spans"]]
    assert [part["span"] for part in parts] == whole["spans"]
    assert (
        list({call["id"]: call for part in parts for call in part["llm_calls"]}.values())
        == whole["llm_calls"]
    )


def test_own_prices_reach_new_runs_and_leave_stored_ones_alone(tmp_path):
    earlier, later = Trace(), Trace()
    own_model = {"gen_ai.request.model": "house-7b"}
    with Server(tmp_path / "data") as server:
        server.send(traces(earlier.chat(1, attributes=own_model)))
    (tmp_path / "prices.toml").write_text('["house-*"]\ninput = 0.5\noutput = 2\n')
    with Server(tmp_path / "data", "--prices-file", "prices.toml") as server:
        server.send(traces(later.chat(1, attributes=own_model)))
        server.settle()
        for trace, cost in ((earlier, (None, True)), (later, (0.00007, False))):
            for run in (server.run(trace.id), server.rows()[trace.id.hex()]):
                assert (run["cost_usd"], run["cost_partial"]) == cost


def test_the_openapi_document_describes_what_is_returned(server, trace):
    document = server.get("/openapi.json")
    schemas, run = document["components"]["schemas"], server.run(trace.id)
    call = run["llm_calls"][0]
    for name, example in (
        ("RunTrace", run),
        ("TraceSpan", run["spans"][0]),
        ("LlmCallRecord", call),
        ("Message", call["output"]),
    ):
        assert schemas[name]["properties"].keys() == example.keys()
    assert "cache reads" in schemas["RunSummary"]["properties"]["input_tokens"]["description"]
    parameters = {each["name"]: each for each in document["paths"]["/api/v1/traces"]["get"]["parameters"]}
    assert "substring" in parameters["search"]["description"]
