"""Saved prompts, experiments and comparisons."""

from collections import Counter

import pytest

from spanfold.model.experiment import experiment_of, in_arm, new_routing_id
from tests.support.folding import fold_one
from tests.support.otlp import Trace, traces
from tests.support.posted import a_call, a_run, listed_ids, post

PROMPT = "/api/v1/agents/support/prompt"
BODY = "Check the order date first.\nRefunds are allowed within thirty days."
AGENT = """
    import asyncio, json, agents, decimalai, decimalai.openai_agents
    # Its own processor would send each trace to OpenAI.
    agents.set_trace_processors([])
    agents.set_default_openai_api("chat_completions")
    decimalai.init()
    support = decimalai.openai_agents.agent_config("support", fallback="You are the fallback.")
    agent = agents.Agent("support", instructions=support.instructions, tools=support.tools, model="gpt-4o")

    async def main():
        for turn in range({turns}):
            await agents.Runner.run(agent, f"Question {{turn}}", context={{"plan": "pro"}})

    asyncio.run(main())
"""


def save(server, *texts, **options):
    return [
        server.api("/agents/support/prompt/versions", {"system_prompt": text, **options}) for text in texts
    ]


def add_skills(server):
    skills = [
        {"name": name, "description": "About " + name, "body_markdown": BODY + name}
        for name in ("refunds", "tone")
    ]
    server.api("/skills/sync", {"skills": skills})


def route(server, mark="this_run"):
    return server.api("/skills/route", {"agent_name": "support", "query": "Hi", "experiments": mark})


def test_with_the_real_sdk_two_prompts_are_split_and_each_run_shows_what_it_had(team, sdk):
    add_skills(team)
    sdk.model.tools = [("load_skill", {"name": "refunds"})]
    for text in ("First, for {{plan}}.", "Second, for {{plan}}."):
        team.cli("prompts", "save", "support", "-", input=text)
    experiment = team.cli("experiments", "split", "support").stdout.split()[1].rstrip(":")
    sdk.python(AGENT.format(turns=30))
    team.settle()
    rows = team.rows(experiment=experiment).values()
    sent = {
        request["messages"][1]["content"]: request["messages"][0]["content"] for request in sdk.model.requests
    }
    assert len(rows) == 30
    for row in rows:
        version, opening = {"a": (1, "First, for pro."), "b": (2, "Second, for pro.")}[
            row["experiment"]["arm"]
        ]
        assert (row["prompt"]["version"], row["prompt"]["variables"]) == (version, ["plan"])
        assert sent[row["user_input"]].startswith(opening)
        assert (row["skills_offered_in_prompt"], row["skills_delivered"]) == (
            ["refunds", "tone"],
            ["refunds"],
        )
        assert [(skill["skill_name"], skill["version_number"]) for skill in row["active_skills"]] == [
            ("refunds", 1)
        ]
    assert sdk.model.requests[1]["messages"][-1]["content"].endswith(BODY + "refunds")
    arms = Counter(row["experiment"]["arm"] for row in rows)
    assert listed_ids(team, experiment=experiment, experiment_arm="b") == listed_ids(team, prompt_version=2)
    table = team.cli("compare", "support", "--experiment", experiment).stdout.splitlines()[1:]
    assert [line.split()[:3] for line in table] == [[arm, str(arms[arm]), "0%"] for arm in "ab"]


def test_with_the_real_sdk_a_held_out_skill_never_reaches_the_model(team, sdk):
    add_skills(team), save(team, "You help.")
    sdk.model.tools = [("load_skill", {"name": "refunds"})]
    team.cli("experiments", "holdout", "support", "refunds")
    sdk.python(AGENT.format(turns=30))
    team.settle()
    found = {
        (row["experiment"]["arm"], *row["skills_offered_in_prompt"], "|", *row["skills_loaded_by_agent"])
        for row in team.rows().values()
    }
    assert found == {("with", "refunds", "tone", "|", "refunds"), ("held_out", "tone", "|")}


def test_with_nothing_saved_agent_config_runs_on_its_fallback_and_then_on_what_is_saved(team, sdk):
    script = """
        import decimalai
        from opentelemetry import trace
        decimalai.init(otel=True, agent_name="support")
        support = decimalai.agent_config("support", fallback="You are the fallback.", on_unavailable="fail")
        with trace.get_tracer("app").start_as_current_span("agent.run"):
            run = support.run("Refund?")
            print(run.system, run.load_skill("refunds"))
    """
    assert sdk.python(script).startswith("You are the fallback. load_skill: no skill named")
    add_skills(team), save(team, "You are saved.")
    assert sdk.python(script).startswith(
        "You are saved.\n\n## Skills that you can load\n\n- [refunds] About refunds"
    )
    team.settle()
    (fallback,), (saved,) = (
        team.page(**query)["traces"] for query in ({"prompt_source": "fallback"}, {"prompt_version": 1})
    )
    assert (fallback["prompt"]["source"], fallback["prompt"]["skills_unavailable"]) == (
        "fallback (none saved)",
        None,
    )
    assert saved["prompt"]["content_hash"] == team.get(PROMPT)["content_hash"]
    assert (saved["routing_id"][:3], saved["experiment"], saved["active_skills"][0]["version_number"]) == (
        "rt_",
        None,
        1,
    )
    trial = """
        import decimalai
        run = decimalai.agent_config("support").run("Hi", prompt_version=2, exclude_skills=["tone"])
        print(run.system, run.load_skill("refunds"), run.load_skill("tone"))
    """
    save(team, "A draft.", draft=True)
    text = sdk.python(trial)
    assert (text[:8], "[refunds]" in text, "[tone]" in text) == ("A draft.", True, False)
    assert (BODY + "refunds" in text, BODY + "tone" in text) == (True, False)


def test_saving_drafting_and_rolling_back(team):
    team.api("/agents/support/prompt", status=404, method="GET")
    assert [
        each["version_number"] for each in save(team, "One", "One", "Two") + save(team, "Three", draft=True)
    ] == [1, 1, 2, 3]
    reply = team.http.get(PROMPT)
    assert (
        reply.json().items()
        >= {"system_prompt": "Two", "version_mode": "pinned", "pinned_version_number": 2}.items()
    )
    assert team.http.get(PROMPT, headers={"If-None-Match": reply.headers["etag"]}).status_code == 304
    team.cli("prompts", "serve", "support", "v1")
    assert (
        team.http.get(PROMPT, headers={"If-None-Match": reply.headers["etag"]}).json()["system_prompt"]
        == "One"
    )
    assert (
        team.get(PROMPT, version=3)["system_prompt"],
        team.http.get(f"{PROMPT}?version=4").status_code,
    ) == ("Three", 404)
    assert [
        line.split()[:2][-1] == "served"
        for line in team.cli("prompts", "list", "support").stdout.splitlines()[1:]
    ] == [False, False, True]
    team.api("/agents", {"agent_name": "support"}, 409)
    assert [agent["agent_name"] for agent in team.get("/api/v1/agents")["agents"]] == ["support"]


@pytest.mark.parametrize(("keep", "served"), [(None, 1), ("b", 2)])
def test_a_split_from_start_to_stop(team, keep, served):
    save(team, "One")
    team.api("/agents/support/experiments", {"kind": "prompt_split"}, 422)
    save(team, "Two")
    experiment = team.api("/agents/support/experiments", {"kind": "prompt_split", "share": 0.9})["id"]
    team.api("/agents/support/experiments", {"kind": "prompt_split"}, 409)
    team.api("/agents/support/prompt/versions", {"system_prompt": "Three"}, 409)
    routes = [route(team) for _ in range(200)]
    assert 150 < sum(each["experiment"]["arm"] == "b" for each in routes) < 200
    capable, unaware = route(team, "capable"), route(team, None)
    assert (capable["experiment"]["id"], capable["prompt"], unaware["experiment"]) == (experiment, None, None)
    assert team.get(PROMPT)["version_number"] == 1
    team.api(f"/experiments/{experiment}/stop", {"keep": "with"}, 422)
    team.api(f"/experiments/{experiment}/stop", {"keep": keep})
    assert (team.get(PROMPT)["version_number"], route(team)["experiment"]) == (served, None)

    late, outside = Trace(), post(team, a_run(routing_id=capable["routing_id"]))
    team.send(traces(late.agent(1, attributes={"decimal.routing_id": routes[0]["routing_id"]})))
    run = team.run(late.id)
    assert (run["experiment"], team.run(outside)["experiment"]) == (routes[0]["experiment"], None)
    assert listed_ids(team, experiment=experiment) == {run["id"]}


def test_keeping_a_holdout_takes_the_skill_away(team):
    add_skills(team)
    team.api("/agents/support/experiments", {"kind": "skill_holdout", "skill_name": "unknown"}, 422)
    experiment = team.api("/agents/support/experiments", {"kind": "skill_holdout", "skill_name": "tone"})[
        "id"
    ]
    team.cli("experiments", "stop", experiment, "--keep", "held_out")
    assert [skill["name"] for skill in route(team)["skills"]] == ["refunds"]
    assert "tone held out of 50%" in team.cli("experiments", "list").stdout


def test_agents_that_state_one_experiment_id_are_compared_apart(team):
    name = "a shorter prompt, as agreed in the autumn review"
    for agent, experiment, arm in (
        ("billing", name, "A"),
        ("sales", name, "a"),
        ("billing", name + "!", "a"),
    ):
        stated = {"decimal.experiment.id": experiment, "decimal.experiment.arm": arm}
        team.send(traces(Trace().agent(1, None, agent, stated)))
    team.settle()
    shown = team.page(agent_name="sales")["traces"][0]["experiment"]["id"]
    assert shown.startswith("a shorter prompt, as agreed~")
    cohorts = team.get("/api/v1/agents/billing/comparison", experiment=shown)["cohorts"]
    assert [(each["label"], each["trace_count"]) for each in cohorts] == [("a", 1)]
    assert "has no run in an arm" in team.cli("compare", "billing", "--experiment", "typo", code=1).stderr


OURS = {"decimal.routing_id": new_routing_id(in_arm("exp_0123abcd", "b"))}
THEIRS = {"decimal.experiment.id": "theirs", "decimal.experiment.arm": "a"}


@pytest.mark.parametrize(
    ("own", "other", "expected"),
    [
        (OURS, THEIRS, ("exp_0123abcd", "b")),
        (OURS | {"decimal.experiment.id": "exp_0123abcd"}, THEIRS, ("exp_0123abcd", "b")),
        ({"decimal.experiment.id": "ours"}, THEIRS, ("ours", None)),
        ({"decimal.routing_id": new_routing_id(None)}, OURS, ("exp_0123abcd", "b")),
    ],
)
def test_the_runs_own_agent_decides_its_experiment(own, other, expected):
    trace = Trace()
    spans = (
        trace.agent(1),
        trace.agent(2, 1, "aide", other),
        trace.span(3, 1),
        trace.chat(4, 3, attributes=own),
    )
    experiment = fold_one(traces(*spans))["experiment"]
    assert (experiment["id"], experiment["arm"]) == expected


def test_a_routing_id_gives_back_its_arm():
    for experiment in (None, *(in_arm("exp_0123abcd", arm) for arm in ("with", "held_out", "a", "b"))):
        assert [experiment_of(new_routing_id(experiment)) for _ in range(200)] == [experiment] * 200


def test_the_comparison_of_prompt_versions(team):
    """56 of 70 against 48 of 80 is the usual worked example of Newcombe's interval."""
    runs = [
        a_run(
            "support",
            (0, number + 1),
            llm_calls=[a_call((100 * version, 0))],
            prompt={"agent": "support", "source": "decimalai", "version": version},
            eval_scores=[{"name": "right", "passed": number < passed}],
        )
        for version, passed, count in ((1, 48, 80), (2, 56, 70))
        for number in range(count)
    ]
    fallback = a_run("support", status="error", prompt={"agent": "support", "source": "fallback (no key)"})
    others = [
        runs[0] | {"id": None} | each for each in ({"agent_name": "other"}, {"source_type": "evaluation"})
    ]
    team.api("/traces/batch", [*runs, fallback, a_run("support"), *others])
    team.settle()
    assert team.cli("compare", "support", "--source-type", "evaluation").stdout.splitlines()[1].split()[
        :2
    ] == ["v1", "1"]
    unsaved, first, second = team.get("/api/v1/agents/support/comparison")["cohorts"]
    assert [(each["label"], each["trace_count"]) for each in (unsaved, first, second)] == [
        ("fallback", 1),
        ("v1", 80),
        ("v2", 70),
    ]
    assert second["pass_rate_change"] == pytest.approx(
        {"value": 0.2, "low": 0.0524, "high": 0.3339}, abs=5e-5
    )
    assert first["error_rate"] == pytest.approx({"value": 0, "low": 0, "high": 0.0458}, abs=5e-5)
    assert (unsaved["error_rate"]["value"], unsaved["pass_rate"], unsaved["avg_cost_usd"]) == (1, None, None)
    assert [second[key] for key in ("avg_total_tokens", "total_tokens", "avg_cost_usd", "cost_usd")] == [
        200,
        14_000,
        0.0005,
        0.035,
    ]
    assert (second["p50_duration_ms"], second["p95_duration_ms"]) == pytest.approx((35_500, 66_550))
