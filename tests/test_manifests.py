"""Manifests, their diff, and how runs stand against them."""

from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy
from uuid import UUID

import pytest

from tests.support.otlp import Trace, traces
from tests.support.posted import a_run, listed_ids, post, recorded

V1, V2 = recorded("manifest_v1"), recorded("manifest_v2_changed_tool")
AGENT = V1["agent_name"]


def register(server, manifest):
    return server.api("/manifests", manifest)["manifest_id"]


def edited(*, without=(), add=(), closed=True, base=V1, **changes):
    components = [each for each in deepcopy(base["components"]) if each["component_name"] not in without]
    for each in components:
        if change := changes.get(each["component_name"]):
            each["schema_json"] |= change
            each["content_hash"] = str(change)
    return {"agent_name": AGENT, "components": [*components, *add], "is_closed_world": closed}


def as_the_decorator_sees(*tools, models=("gpt-4o-mini",)):
    components = [{"component_type": "tool", "component_name": name, "content_hash": "x"} for name in tools]
    components += [
        {"component_type": "model", "component_name": name, "component_version": name} for name in models
    ]
    return {"agent_name": AGENT, "components": components}


def statuses(server, target):
    """By run id. The filter must agree with what the rows say."""
    server.settle()
    found = {row["id"]: row["compat"]["status"] for row in server.page(target_manifest_id=target)["traces"]}
    for status in ("keep", "repair", "replay", "drop"):
        expected = {trace_id for trace_id in found if found[trace_id] == status}
        assert listed_ids(server, target_manifest_id=target, compat_status=status) == expected
    return found


def test_versions_and_their_diff(team):
    first, again, second = (team.api("/manifests", body) for body in (V1, V1, V2))
    assert [
        (each["version_label"], each["is_new"], each["components"]) for each in (first, again, second)
    ] == [
        ("v1", True, 4),
        ("v1", False, 4),
        ("v2", True, 4),
    ]
    old, new = first["manifest_id"], second["manifest_id"]
    assert register(team, V1 | {"agent_name": "other"}) != old == again["manifest_id"]
    rows = team.get("/api/v1/manifests", agent_name=AGENT)["manifests"]
    assert [(row["id"], row["status"], row["parent_manifest_id"]) for row in rows] == [
        (new, "active", old),
        (old, "superseded", None),
    ]
    assert team.get(f"/api/v1/manifests/{old}")["components"] == V1["components"]
    assert team.get(f"/api/v1/manifests/{old}/diff")["diff"] is None
    assert team.get(f"/api/v1/manifests/{new}/diff")["diff"]["changed_surfaces"] == [
        {
            "surface": "tool_registry",
            "change_type": "breaking",
            "severity": "moderate",
            "details": ["lookup_order schema changed"],
        }
    ]


def test_registering_at_once_makes_one_version(team):
    with ThreadPoolExecutor(6) as senders:
        replies = list(senders.map(lambda _: team.api("/manifests", V1), range(6)))
    assert sorted(reply["is_new"] for reply in replies) == [False] * 5 + [True]
    assert team.get("/api/v1/manifests")["total"] == 1


def test_only_the_runs_that_used_the_changed_tool_are_replayed(team):
    early = post(team, a_run(AGENT))
    old = register(team, V1)
    assert team.get(f"/api/v1/agents/{AGENT}/compat-summary")["status"] == "no_transition"
    used, spared = (
        post(team, a_run(AGENT, tools=[tool], manifest_id=old)) for tool in ("lookup_order", "send_email")
    )
    team.send(traces((unnamed := Trace()).agent(1, None, AGENT), unnamed.tool(2, 1, "lookup_order")))
    unnamed = str(UUID(bytes=unnamed.id))
    post(team, a_run("stranger", tools=["lookup_order"], manifest_id=old))
    new = register(team, V2)
    current = post(team, a_run(AGENT, tools=["lookup_order"], manifest_id=new))

    assert statuses(team, new) == {
        early: None,
        used: "replay",
        spared: "keep",
        unnamed: "replay",
        current: "keep",
    }
    assert statuses(team, old) == {early: None, used: "keep", spared: "keep", unnamed: "keep"}
    assert listed_ids(team, compat_status="replay") == {used, unnamed}
    assert listed_ids(team, manifest_id=new) == {current}
    assert team.page(compat_status="replay")["traces"][0]["compat"] == {
        "status": "replay",
        "target_manifest_id": new,
        "source_manifest_id": old,
        "inferred": True,
        "reasons": ["replay: lookup_order schema changed"],
    }
    summary = team.get(f"/api/v1/agents/{AGENT}/compat-summary")
    assert [summary[key] for key in ("old_version", "new_version", "total_traces", "keep", "replay")] == [
        "v1",
        "v2",
        3,
        1,
        2,
    ]
    assert summary["component_impact"] == {"lookup_order": {"repair": 0, "replay": 2, "drop": 0}}

    assert register(team, V1) == old
    assert statuses(team, old)[current] == "replay"
    assert team.get(f"/api/v1/agents/{AGENT}/compat-summary")["new_version"] == "v1"


def test_the_decorators_manifests_do_not_hide_the_declared_ones(team):
    declared, runs = [], []
    for manifest in (V1, V2):
        declared.append(register(team, manifest))
        implicit = register(team, as_the_decorator_sees("lookup_order"))
        runs.append(post(team, a_run(AGENT, tools=["lookup_order"], manifest_id=implicit.upper())))
    assert statuses(team, declared[0]) == {runs[0]: "keep"}
    assert statuses(team, declared[1]) == statuses(team, implicit) == {runs[0]: "replay", runs[1]: "keep"}
    assert listed_ids(team, compat_status="replay") == {runs[0]}
    register(team, V2), register(team, as_the_decorator_sees("lookup_order"))
    summary = team.get(f"/api/v1/agents/{AGENT}/compat-summary")
    assert [summary[key] for key in ("old_version", "new_version", "total_traces", "replay")] == [
        "v1",
        "v3",
        1,
        1,
    ]


OUTPUT = {"component_type": "output_schema", "component_name": "reply", "content_hash": "1"}


@pytest.mark.parametrize(
    ("manifests", "with_the_tool", "without_it"),
    [
        ([V1, edited(without=["lookup_order"])], "replay", "keep"),
        ([V1, edited(without=["lookup_order"], closed=False)], "keep", "keep"),
        ([V1, edited(lookup_order={"description": "New words"})], "keep", "keep"),
        ([V1, edited(system={"content": "Be kind."}, default={"temperature": 1})], "keep", "keep"),
        ([V1, edited(default={"model": "o3"})], "replay", "replay"),
        ([V1, edited(default={"provider": "openai-chat"})], "keep", "keep"),
        ([V1, edited(base=V2, add=[OUTPUT])], "replay", "repair"),
        ([V1, as_the_decorator_sees(models=())], "keep", "keep"),
        ([V1, as_the_decorator_sees("lookup_order")], "keep", "keep"),
        ([V1, V2, as_the_decorator_sees()], "replay", "keep"),
        ([V1, edited(without=["lookup_order"]), as_the_decorator_sees()], "replay", "keep"),
        ([as_the_decorator_sees("lookup_order", models=()), V2], "keep", "keep"),
        ([as_the_decorator_sees("lookup_order"), edited(without=["lookup_order"])], "replay", "keep"),
        (
            [
                as_the_decorator_sees("lookup_order"),
                as_the_decorator_sees(models=("claude-x", "gpt-4o-mini")),
            ],
            "keep",
            "keep",
        ),
        ([as_the_decorator_sees("lookup_order"), as_the_decorator_sees(models=("o3",))], "keep", "keep"),
        ([as_the_decorator_sees("lookup_order"), edited(default={"model": "o3"})], "replay", "replay"),
        (
            [V1, *(edited(without=["lookup_order"], closed=closed) for closed in (False, True))],
            "replay",
            "keep",
        ),
    ],
)
def test_what_each_change_means(team, manifests, with_the_tool, without_it):
    old = register(team, manifests[0])
    runs = [post(team, a_run(AGENT, tools=tools, manifest_id=old)) for tools in (["lookup_order"], [])]
    target = [register(team, manifest) for manifest in manifests[1:]][-1]
    assert statuses(team, target) == dict(zip(runs, (with_the_tool, without_it), strict=True))
    assert team.api(f"/traces/{runs[0]}/decision")["verdict"] == with_the_tool


@pytest.mark.parametrize(
    ("component_type", "details"),
    [
        ("environment", {"secret_refs": 3}),
        ("environment", {"runtime_versions": [{}]}),
        ("tool", {"annotations": {"n": 10**400}}),
    ],
)
def test_a_manifest_that_cannot_be_compared_is_refused(team, component_type, details):
    component = {"component_type": component_type, "component_name": "x", "schema_json": details}
    team.api("/manifests", {"agent_name": AGENT, "components": [component]}, 422)
    assert team.get("/api/v1/manifests")["total"] == 0


def test_an_agents_name_may_hold_a_slash(team):
    register(team, V1 | {"agent_name": "a/b"}), register(team, V2 | {"agent_name": "a/b"})
    assert team.get("/api/v1/agents/a/b/compat-summary")["status"] == "ok"
