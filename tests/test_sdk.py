"""The real `decimalai` SDK against a real server."""

import json

import pytest

from tests.support.model import ANSWER
from tests.support.posted import a_call, a_run, post, recorded

QUESTION = "Where is order A-17?"


def only_run(team):
    team.settle()
    (row,) = team.page()["traces"]
    return team.run(row["id"])


def test_init_then_list_and_show(team, sdk):
    sdk.cli("init")
    run = only_run(team)
    assert (run["agent_name"], run["user_input"], run["spans"]) == (
        "decimalai-init-test",
        "Hello from decimalai init!",
        [],
    )
    short_id, status, agent, _ = sdk.cli("traces", "list").splitlines()[1].split()
    assert (status, agent) == ("success", "decimalai-init-test")
    assert (
        json.loads(sdk.cli("traces", "show", short_id))
        == json.loads(sdk.cli("traces", "show", run["id"]))
        == run
    )
    assert json.loads(sdk.cli("traces", "stats"))["total_traces"] == 1
    assert run["manifest_id"][:12] in sdk.cli("manifests", "list")


def test_the_decorator_with_a_child_and_a_session(team, sdk):
    sdk.python("""
        import decimalai
        decimalai.init(agent_name="planner")

        @decimalai.trace(agent_name="planner", session_id="trip")
        def plan(question):
            decimalai.log_llm_call(
                model="claude-sonnet-4-5", provider="anthropic", input=[{"content": question}],
                output={"content": "On it."}, input_tokens=5, output_tokens=7, cache_read_tokens=3,
            )
            decimalai.log_tool_call(name="calendar", input={"day": 1}, output="free")
            parent = decimalai.generic._get_current_trace().get_trace_id()
            for agent in ("hotels", "flights"):
                try:
                    with decimalai.start_trace(agent_name=agent, parent_trace_id=parent):
                        assert agent == "hotels", "no seats"
                except AssertionError:
                    pass
            return "Stay at home."

        plan("Plan a trip")
    """)
    assert sdk.warnings == ""
    team.settle()
    (row,) = team.page(child_agent_name="flights", child_status="error")["traces"]
    run = team.run(row["id"])
    assert (run["status"], run["input_tokens"], run["tool_names"]) == ("degraded", 8, ["calendar"])
    assert [(child["agent_name"], child["status"]) for child in run["children"]] == [
        ("hotels", "success"),
        ("flights", "error"),
    ]
    assert team.get("/api/v1/sessions/trip")["traces"] == [row]
    assert team.get("/api/v1/agents")["parent_child_map"] == {"planner": ["flights", "hotels"]}


FRAMEWORKS = {
    "langchain": f"""
        import decimalai
        decimalai.init(langchain=True, agent_name="orders")
        from langchain.agents import create_agent

        def lookup_order(order_id: str) -> str:
            "Find an order."
            return "shipped"

        create_agent("openai:gpt-4o-mini", [lookup_order]).invoke({{"messages": [("user", "{QUESTION}")]}})
    """,
    "openai_agents": f"""
        import agents, decimalai
        # Its own processor would send each trace to OpenAI.
        agents.set_trace_processors([])
        agents.set_default_openai_api("chat_completions")
        decimalai.init(openai_agents=True)

        @agents.function_tool
        def lookup_order(order_id: str) -> str:
            return "shipped"

        agent = agents.Agent("orders", model="gpt-4o-mini", tools=[lookup_order])
        agents.Runner.run_sync(agent, "{QUESTION}")
    """,
    "otel": f"""
        import decimalai, json
        decimalai.init(otel=True, agent_name="orders")
        from opentelemetry import trace
        span = trace.get_tracer("app").start_as_current_span

        def chat(reply):
            attributes = {{
                "gen_ai.operation.name": "chat", "gen_ai.request.model": "gpt-4o-mini",
                "gen_ai.usage.input_tokens": 120, "gen_ai.usage.output_tokens": 30,
                "gen_ai.input.messages": json.dumps([{{"role": "user", "content": "{QUESTION}"}}]),
                "gen_ai.output.messages": json.dumps([{{"role": "assistant", "parts": [reply]}}]),
            }}
            with span("chat", attributes=attributes):
                pass

        with span("invoke_agent orders", attributes={{"gen_ai.operation.name": "invoke_agent"}}):
            chat(dict(type="tool_call", id="c1", name="lookup_order", arguments={{"order_id": "A-17"}}))
            tool = {{"gen_ai.operation.name": "execute_tool", "gen_ai.tool.call.id": "c1"}}
            tool["gen_ai.tool.call.result"] = "shipped"
            with span("execute_tool lookup_order", attributes=tool):
                pass
            chat({{"type": "text", "content": "{ANSWER}"}})
    """,
}


@pytest.mark.parametrize("flag", FRAMEWORKS)
def test_each_flag_gives_the_same_run(team, sdk, flag):
    sdk.python(FRAMEWORKS[flag])
    run = only_run(team)
    assert (run["agent_name"], run["status"], run["child_agents"]) == ("orders", "success", [])
    assert (run["user_input"], run["final_output"]) == (QUESTION, ANSWER)
    assert (run["input_tokens"], run["output_tokens"], run["cost_usd"]) == (240, 60, 0.000072)
    assert (
        run["tool_names"]
        == [span["tool_name"] for span in run["spans"] if span["tool_name"]]
        == ["lookup_order"]
    )
    assert [(call["provider"], call["agent_name"]) for call in run["llm_calls"]] == [("openai", "orders")] * 2
    (tool,) = run["llm_calls"][0]["tool_calls"]
    assert (tool["args"], tool["result"], tool["status"]) == ({"order_id": "A-17"}, "shipped", "success")
    assert team.get(f"/api/v1/manifests/{run['manifest_id']}")["agent_name"] == "orders"


def test_a_langchain_graph_inside_a_tool_is_a_child_agent(team, sdk):
    sdk.python("""
        import decimalai
        decimalai.init(langchain=True, agent_name="orders")
        from langchain.agents import create_agent
        clerk = create_agent("openai:gpt-4o-mini", name="clerk")

        def lookup_order(order_id: str) -> str:
            "Find an order."
            return clerk.invoke({"messages": [("user", order_id)]})["messages"][-1].content

        create_agent("openai:gpt-4o-mini", [lookup_order], name="boss").invoke({"messages": [("user", "Hi")]})
    """)
    run = only_run(team)
    assert run["child_agents"] == ["clerk"]
    assert [call["agent_name"] for call in run["llm_calls"]] == ["orders", "clerk", "orders"]


def test_scores_decisions_annotations_and_compatibility(team, sdk):
    old = team.api("/manifests", recorded("manifest_v1"))["manifest_id"]
    run = a_run(
        "order-bot", tools=["lookup_order"], manifest_id=old, final_output="4 C", llm_calls=[a_call()]
    )
    post(team, run)
    team.api("/manifests", recorded("manifest_v2_changed_tool"))
    team.settle()
    sdk.cli("eval", "push", run["id"][:8], "--score", "quality=0.9")
    replies = sdk.python(f"""
        import decimalai, json
        from decimalai.evals import batch_eval, eval
        decimalai.init()
        client, run = decimalai._config._get_client(), "{run["id"]}"

        @eval(name="has_unit")
        def has_unit(trace):
            return trace.output.endswith("C")

        batch_eval([run], [has_unit])
        client.annotate_trace(run, "Good.", rating=5)
        replies = client.get_eval_breakdown(run), client.get_decision(run), client.impact_report("order-bot")
        print(json.dumps(replies))
    """)
    breakdown, decision, impact = json.loads(replies)
    assert [(group["source"], group["source_avg"]) for group in breakdown["source_groups"]] == [
        ("cli", 0.9),
        ("batch_eval", 1.0),
        ("manifest_diff", 0.4),
    ]
    assert (breakdown["eval_verdict"], breakdown["quality_avg"], decision["verdict"]) == (
        "pass",
        0.95,
        "replay",
    )
    assert (impact["affected_trace_count"], impact["severity_reason"]) == (1, "lookup_order schema changed")
    assert "1 traces scored: 0 keep, 0 repair, 1 replay" in sdk.cli(
        "compat-check", "--agent-name", "order-bot", "--format", "github"
    )


def test_the_sdks_import_command(team, sdk):
    (sdk.folder / "a.jsonl").write_text('{"user_input": "q", "final_output": "a"}\nnonsense\n')
    (sdk.folder / "b.json").write_text(json.dumps([a_run("bulk")]))
    assert "Imported 1 traces (1 failed)" in sdk.cli("traces", "import", "a.jsonl", "--agent-name", "lines")
    assert "Imported 1 traces (0 failed)" in sdk.cli("traces", "import", "b.json")
    team.settle()
    assert {row["agent_name"] for row in team.page(source_type="manual")["traces"]} == {"lines", "bulk"}
