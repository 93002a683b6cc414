"""What a run shows about skills, over OTLP and over the SDK's route."""

import json
import signal
import time
from uuid import UUID

import pytest

from spanfold.mapping.skills.matcher import SkillMatcher
from spanfold.model.skill import SkillText
from tests.support.folding import fold_one
from tests.support.otlp import MS, T0, Trace, logs, says, traces
from tests.support.posted import a_call, a_run, listed_ids, post, recorded
from tests.support.recordings import Sent, case

LINES = [f"Refund rule number {number} is final." for number in range(10)]
BODY = "# Rules\n\n" + "\n".join(LINES)
MENU = "You help.\n## Skill: refunds\n[tone]"
STEPS = ("skills_offered_in_prompt", "skills_delivered", "skills_loaded_by_agent")
KNOWN = SkillMatcher([SkillText("refunds", "h1", BODY), SkillText("tone", "h2", "Always be kind to people.")])


def sync(server, body=BODY):
    skills = [
        {"name": "refunds", "body_markdown": body},
        {"name": "tone", "body_markdown": "Always be kind to people."},
    ]
    server.api("/skills/sync", {"skills": skills})


def over_otlp(server, system=None, result=None, lists=(None, None, None), at=(0, 1000)):
    trace = Trace()
    declared = {
        f"decimal.skills.{step}": names
        for step, names in zip(("offered", "delivered", "loaded"), lists, strict=True)
        if names is not None
    }
    messages = (
        {"gen_ai.input.messages": json.dumps([says("system", system), says("user", BODY)])} if system else {}
    )
    load = {"gen_ai.tool.call.arguments": '{"name": "refunds"}', "gen_ai.tool.call.result": result}
    loads = [trace.tool(3, 1, "load_skill", load, at=at)] if result else []
    agent, chat = trace.agent(1, attributes=declared, at=at), trace.chat(2, 1, attributes=messages, at=at)
    server.send(traces(agent, chat, *loads))
    return str(UUID(bytes=trace.id))


def over_the_sdks_route(server, system=None, result=None, lists=(None, None, None)):
    messages = [{"role": "system", "content": system}, {"role": "user", "content": BODY}] if system else None
    load = {
        "span_type": "tool",
        "name": "load_skill",
        "input_preview": "{'name': 'refunds'}",
        "output_preview": result,
    }
    run = a_run(spans=[load] if result else [], llm_calls=[a_call(rendered_input=messages)])
    return post(server, run | dict(zip(STEPS, lists, strict=True)))


def shown(server, trace_id):
    run = server.run(trace_id)
    server.settle()
    assert server.rows()[UUID(trace_id).hex].items() <= run.items()
    return run


R, BOTH = ["refunds"], ["refunds", "tone"]
TABLE = {
    "offered and not loaded": ({"system": MENU}, (BOTH, [], None)),
    "offered and not loaded, declared": ({"lists": (BOTH, [], [])}, (BOTH, [], [])),
    "all three": ({"system": MENU, "result": f"## Skill: refunds\n\n{BODY}"}, (BOTH, R, R)),
    "all three, declared": ({"lists": (R, R, R)}, (R, R, R)),
    "delivered and not loaded": ({"system": f"## Skill: refunds\n{BODY}"}, ([], R, None)),
    "delivered and not loaded, declared": ({"lists": (None, R, [])}, (None, R, [])),
    "none": ({"system": "You help.", "lists": ([], [], [])}, ([], [], [])),
    "not reported": ({"system": "You help with refunds."}, (None, None, None)),
    "60% of the lines": ({"system": "\n".join(LINES[:6]).upper()}, ([], R, None)),
    "under 60%": ({"system": "\n".join(["## refunds", *LINES[:5], LINES[5][:-1]])}, (R, [], None)),
    "a refused load": (
        {"system": MENU, "result": "load_skill: no skill named 'refunds' is available."},
        (BOTH, [], []),
    ),
    "only one list declared": ({"result": BODY, "lists": (["own"], None, None)}, (["own"], R, R)),
    "the sender's lists win": (
        {"system": f"{MENU}\n{BODY}", "lists": (["own"], [], None)},
        (["own"], [], None),
    ),
}


@pytest.mark.parametrize("send", [over_otlp, over_the_sdks_route])
def test_each_row_of_the_table(team, send):
    sync(team)
    sent = {row: send(team, **what) for row, (what, _) in TABLE.items()}
    found = {row: tuple(shown(team, trace_id)[step] for step in STEPS) for row, trace_id in sent.items()}
    assert found == {row: expected for row, (_, expected) in TABLE.items()}
    assert listed_ids(team, skill_name="refunds") == {
        sent[row] for row in ("all three", "all three, declared", "only one list declared")
    }
    assert team.get("/api/v1/skills/analytics/usage")["skills"] == [
        {"skill_name": "own", "offered": 2, "delivered": 0, "loaded": 0},
        {"skill_name": "refunds", "offered": 6, "delivered": 6, "loaded": 3},
        {"skill_name": "tone", "offered": 4, "delivered": 0, "loaded": 0},
    ]


def test_the_sdks_empty_lists_give_way_to_matching_and_otlps_do_not(team):
    sync(team)
    runs = [
        team.run(send(team, f"[tone]\n{BODY}", None, ([], [], [])))
        for send in (over_the_sdks_route, over_otlp)
    ]
    assert [[run[step] for step in STEPS] for run in runs] == [[["tone"], R, []], [[], [], []]]


def test_a_run_keeps_the_version_that_it_received(own_server):
    server, longer = own_server, BODY + "\nOne more rule was added."
    sync(server)
    first = over_otlp(server, result=BODY)
    sync(server, longer)
    stale, second = over_otlp(server, result=BODY), over_otlp(server, result=longer)
    edited = over_otlp(server, result=BODY.replace("number 3", "no. 3"))
    sync(server)
    now = (time.time_ns() - T0) // MS + 1
    third, late = over_otlp(server, BODY, BODY, at=(now, now + 1)), over_otlp(server, result=BODY)
    versions = server.get("/api/v1/skills/refunds/versions")["versions"]
    server.api("/skills/refunds", method="DELETE")
    server.stop(signal.SIGKILL)
    server.start()
    had = [shown(server, each)["active_skills"][0] for each in (first, stale, second, edited, third, late)]
    assert [each["version_number"] for each in had] == [1, 1, 2, None, 3, 1]
    assert had[2] == {
        "skill_name": "refunds",
        "name": "refunds",
        "version_number": 2,
        "skill_hash": versions[1]["content_hash"],
        "skill_version_id": versions[1]["version_id"],
    }
    (site,) = server.run(third)["skills_delivered_sites"]
    assert (site["skill"], site["role"], site["body_start"], site["body_end"]) == (
        "refunds",
        "system",
        0,
        len(BODY),
    )


@pytest.mark.parametrize(
    ("text", "version"),
    [
        (f"<skill>{BODY}\nMax: $50</skill>", "v1"),
        (f"{BODY}\nMax: $50".replace("\n", "\r\n    "), "v1"),
        (f"{BODY}\nMax: $50\nAsk first.", "v2"),
        (f"{BODY}\nMax: $500", None),
        (f"{BODY}\nMax: $50,000", None),
        (f"{BODY}\nExcept on Sundays.\nMax: $50", None),
    ],
    ids=range(6),
)
def test_a_version_is_named_only_for_its_very_text(text, version):
    bodies = {"v1": f"{BODY}\nMax: $50", "v2": f"{BODY}\nMax: $50\nAsk first."}
    matcher = SkillMatcher([SkillText("refunds", *each) for each in bodies.items()])
    assert [(ref.name, ref.content_hash) for ref in matcher.find(text).bodies] == [("refunds", version)]


def test_masking_an_example_credential_does_not_hide_the_version(team):
    sync(team, body := f"{BODY}\nSend Authorization: Bearer q8Zr41LmXc07VbNw2K each time.")
    run = team.run(over_otlp(team, result=body))
    assert (run["active_skills"][0]["version_number"], "q8Zr41" in str(run)) == (1, False)


def test_a_senders_own_version_number_is_kept(team):
    stated = {
        "skill_name": "review",
        "skill_hash": "sha256:9b",
        "skill_version_id": "5d",
        "version_number": 3,
    }
    assert shown(team, post(team, a_run(active_skills=[stated])))["active_skills"] == [
        stated | {"name": "review"}
    ]


def test_the_sdks_recorded_lists(team):
    declared = shown(team, post(team, recorded("trace_skills_declared")))
    assert [
        (each["name"], each["skill_hash"], each["version_number"]) for each in declared["active_skills"]
    ] == [
        ("code-review", "sha256:9b1c42aa", None),
        ("declared-only", None, None),
        ("no-hash", None, None),
    ]
    assert (declared["routing_id"], declared["experiment"]) == ("rt_abababababababababababab", None)
    assert listed_ids(team, skill_name="declared-only") == {declared["id"]}
    assert listed_ids(team, skill_name="sql-optimizer") == set()
    inferred = shown(team, post(team, recorded("trace_skills_inferred")))
    assert [inferred[step] for step in (*STEPS, "active_skills")] == [
        ["tone-guide"],
        ["refund-policy"],
        [],
        [],
    ]


def test_a_run_that_arrives_before_its_skills_sync_gets_its_version_number(team):
    trace_id = post(team, recorded("trace_prompt_saved"))
    body = recorded("trace_prompt_saved")["llm_calls"][0]["tool_calls"][0]["result"].partition("\n\n")[2]
    team.api("/skills/sync", {"skills": [{"name": "refund-policy", "body_markdown": body}]})
    (known,) = team.get("/api/v1/skills/refund-policy/versions")["versions"]
    late = post(team, a_run(active_skills=[{"name": "refund-policy", "hash": known["content_hash"][7:]}]))
    # The recorded run names a version of another server's.
    assert [team.run(each)["active_skills"][0]["version_number"] for each in (trace_id, late)] == [None, 1]


def test_agent_config_through_a_stock_exporter():
    known = SkillMatcher(
        [SkillText(name, "h", "Something else entirely.") for name in ("refund-policy", "tone-guide")]
    )
    run = fold_one(*case("decimalai--prompt-saved").requests, skills=known)
    assert [run[step] for step in STEPS] == [
        ["refund-policy", "tone-guide"],
        ["refund-policy"],
        ["refund-policy"],
    ]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("# active skill:REFUNDS", R),
        ("text ## Refunds.", R),
        ("## refunds-extra\n[refunds and more]\nrefunds", None),
        ("Skills:\n- refunds: how to\n| **tone** | style |", BOTH),
        ("<skill><name>tone</name></skill>", ["tone"]),
        ("Style:\n- tone: friendly", None),
    ],
)
def test_what_counts_as_a_name(text, expected):
    for instructions in (text, json.dumps([{"type": "text", "content": text}])):
        run = fold_one(
            traces(Trace().chat(1, attributes={"gen_ai.system_instructions": instructions})), skills=KNOWN
        )
        assert run["skills_offered_in_prompt"] == expected


def test_developer_messages_in_log_events_are_matched():
    trace = Trace()
    event = logs(trace.log(1, "gen_ai.system.message", {"role": "developer", "content": BODY}))
    assert fold_one(traces(trace.chat(1)), Sent(event, "logs"), skills=KNOWN)["skills_delivered"] == R


@pytest.mark.parametrize(
    ("tool", "arguments", "result", "expected"),
    [
        ("load_skill", {"skill_name": "refunds"}, json.dumps({"instructions": BODY}), [("refunds", "h1")]),
        ("load_skill", {"skill_name": "refunds"}, json.dumps({"error": "Skill 'refunds' not found."}), []),
        ("load_skill", {"skill_name": "refunds"}, "Error: no such skill", []),
        ("load_skill", {"name": "refunds"}, "Skill not found: refunds", []),
        ("load_skill", {"name": "refunds"}, "No skill named 'refunds'.", []),
        ("load_skill", {"name": "refunds"}, "Permission denied", []),
        ("load_skill", {"name": "refunds"}, "Error reports go to the team.", [("refunds", None)]),
        ("load_skill", {"name": "refunds"}, f"Error: what to say then.\n{BODY}", [("refunds", "h1")]),
        ("load_skill", {}, "", None),
        ("skills", {"skill_name": "refunds"}, BODY, [("refunds", "h1")]),
        ("Skill", {"skill": "refunds"}, "Launching skill: refunds", [("refunds", None)]),
        (
            "read_file",
            {"file_path": "/skills/refunds/SKILL.md"},
            BODY.replace("\n", "\n 1\t"),
            [("refunds", "h1")],
        ),
        ("read_file", {"file_path": "/skills/refunds/notes.md"}, BODY, None),
        ("search_skills", {"name": "refunds"}, BODY, None),
    ],
)
def test_frameworks_own_loaders(tool, arguments, result, expected):
    attributes = {"gen_ai.tool.call.arguments": json.dumps(arguments), "gen_ai.tool.call.result": result}
    active = fold_one(traces(Trace().tool(1, None, tool, attributes)), skills=KNOWN)["active_skills"]
    assert (active and [(each["name"], each["skill_hash"]) for each in active]) == expected


def asking(call_id):
    return {
        "role": "assistant",
        "parts": [
            {"type": "tool_call", "id": call_id, "name": "load_skill", "arguments": {"name": "refunds"}}
        ],
    }


def answered(call_id, text):
    return [
        asking(call_id),
        {"role": "tool", "parts": [{"type": "tool_call_response", "id": call_id, "response": text}]},
    ]


@pytest.mark.parametrize(
    ("results", "tool_span", "delivered", "loaded"),
    [
        ([None], None, None, R),
        ([BODY], None, R, R),
        (["load_skill error: transient"], None, None, []),
        (["load_skill error: transient"], {}, None, []),
        (["load_skill error: transient", BODY], {}, R, R),
        ([None], {"error": "boom"}, None, []),
    ],
)
def test_loads_seen_in_the_conversation(results, tool_span, delivered, loaded):
    trace, spans = Trace(), []
    for turn, result in enumerate(results):
        spans.append(
            trace.chat(10 + turn, attributes={"gen_ai.output.messages": json.dumps([asking(f"c{turn}")])})
        )
        if result:
            spans.append(
                trace.chat(
                    20 + turn, attributes={"gen_ai.input.messages": json.dumps(answered(f"c{turn}", result))}
                )
            )
    if tool_span is not None:
        spans.append(
            trace.tool(
                3, None, "load_skill", {"gen_ai.tool.call.arguments": '{"name": "refunds"}'}, **tool_span
            )
        )
    run = fold_one(traces(*spans), skills=KNOWN)
    assert (run["skills_delivered"], run["skills_loaded_by_agent"]) == (delivered, loaded)


def test_a_load_in_an_earlier_turn_is_not_this_runs():
    history = json.dumps([*answered("c0", BODY), says("user", "And now?")])
    assert (
        fold_one(traces(Trace().chat(1, attributes={"gen_ai.input.messages": history})), skills=KNOWN)[
            "active_skills"
        ]
        is None
    )


def test_declarations_on_the_resource_and_on_any_span():
    trace = Trace()
    resource = {
        "decimal.skills.offered": "a, b",
        "decimal.routing_id": "r",
        "decimal.experiment.id": "e",
        "decimal.experiment.arm": "held_out",
    }
    spans = (
        trace.agent(1, attributes={"decimal.active_skills": ["c"]}),
        trace.chat(2, 1, attributes={"decimal.skills.loaded": ["a"]}),
    )
    run = fold_one(traces(*spans, resource=resource))
    assert [run[step] for step in STEPS] == [["a", "b"], None, ["a"]]
    assert [each["name"] for each in run["active_skills"]] == ["c", "a"]
    assert (run["routing_id"], run["experiment"]) == (
        "r",
        {"id": "e", "kind": "skill_holdout", "arm": "held_out"},
    )
