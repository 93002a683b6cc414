"""Runs that are posted whole."""

import gzip
import json
import signal
from concurrent.futures import ThreadPoolExecutor
from uuid import UUID

import pytest

from tests.support.otlp import Trace, traces
from tests.support.posted import FOLDER, a_call, a_run, a_span, listed_ids, post, recorded, times

RECORDED = sorted(file.stem for file in FOLDER.glob("trace_*.json"))
SAME = (
    "id",
    "agent_name",
    "status",
    "source_type",
    "session_id",
    "manifest_id",
    "parent_trace_id",
    "started_at",
    "ended_at",
    "error_message",
    "turn_index",
)
SAME_ON_SPANS = (
    "id",
    "parent_span_id",
    "span_type",
    "name",
    "status",
    "started_at",
    "ended_at",
    "attributes",
)
SAME_ON_CALLS = (
    "id",
    "span_id",
    "model_name",
    "input_tokens",
    "output_tokens",
    "cache_read_tokens",
    "latency_ms",
    "call_role",
    "started_at",
)


def only(items, keys):
    return sorted(([item[key] for key in keys] for item in items), key=str)


@pytest.mark.parametrize("name", RECORDED)
def test_a_recorded_run_comes_back_as_it_was_posted(team, name):
    sent = recorded(name)
    counts = {"spans": len(sent["spans"]), "llm_calls": len(sent["llm_calls"])}
    reply = team.api("/traces", sent)
    assert reply == {
        "status": "ok",
        "id": sent["id"],
        "trace_id": sent["id"],
        "agent_name": sent["agent_name"],
        **counts,
    }
    run = team.run(sent["id"])
    assert only([run], SAME) == only([sent], SAME)
    assert only(run["spans"], SAME_ON_SPANS) == only(sent["spans"], SAME_ON_SPANS)
    assert only(run["llm_calls"], SAME_ON_CALLS) == only(sent["llm_calls"], SAME_ON_CALLS)
    assert (run["total_tokens"] or 0) == sum(
        (call["input_tokens"] or 0) + (call["output_tokens"] or 0) for call in sent["llm_calls"]
    )
    assert (run["span_count"], run["llm_call_count"], run["complete"]) == (*counts.values(), True)
    parts = [team.run(f"{sent['id']}/spans/{span['id']}") for span in run["spans"]]
    assert [part["span"] for part in parts] == run["spans"]
    assert all(call in run["llm_calls"] for part in parts for call in part["llm_calls"])


def test_the_list_agrees_with_the_detail_on_every_recorded_run(team):
    assert team.api("/traces/batch", [recorded(name) for name in RECORDED])["count"] == len(RECORDED)
    team.settle()
    rows = team.rows()
    assert len(rows) == len(RECORDED)
    for trace_id, row in rows.items():
        assert row.items() <= team.run(trace_id).items()


@pytest.mark.parametrize(
    ("name", "version", "children", "tools"),
    [
        ("trace_langchain", None, [], ["lookup_order"]),
        ("trace_prompt_langchain", 3, [], ["load_skill", "lookup_order"]),
        ("trace_prompt_saved", 3, [], ["load_skill", "lookup_order"]),
        ("trace_prompt_span_name_differs", 3, [], ["load_skill", "lookup_order"]),
        ("trace_prompt_handoff", 3, ["billing"], ["load_skill", "lookup_order", "transfer_to_billing"]),
        (
            "trace_prompt_handoff_target_only",
            None,
            ["billing"],
            ["load_skill", "lookup_order", "transfer_to_billing"],
        ),
        ("trace_otel_prompt_saved", 3, [], ["load_skill"]),
        ("trace_otel_prompt_handoff", 3, ["billing"], []),
        ("trace_otel_prompt_handoff_target_only", None, ["billing"], []),
        ("trace_decorator_with_agent_config", None, [], []),
    ],
)
def test_a_recorded_runs_prompt_agents_and_tools(team, name, version, children, tools):
    run = team.run(post(team, recorded(name)))
    assert (run["prompt"] and run["prompt"]["version"], run["child_agents"], run["tool_names"]) == (
        version,
        children,
        tools,
    )


@pytest.mark.parametrize(
    ("call", "wrapper", "expected"),
    [
        ({"provider": "anthropic"}, None, 1950),
        ({"provider": "anthropic-chat"}, None, 1950),
        ({"provider": None}, None, 1950),
        ({"provider": "bedrock"}, None, 1950),
        ({"provider": "anthropic"}, "LLM: plan", 1950),
        ({"provider": "anthropic"}, "llm:claude-sonnet-4-5", 1000),
        ({"provider": "anthropic", "input_tokens": 5}, "llm:claude-sonnet-4-5", 955),
        ({"provider": "openrouter"}, None, 1000),
        ({"provider": "openai", "model_name": "gpt-4o"}, None, 1000),
    ],
)
def test_input_includes_the_cache_exactly_once(team, call, wrapper, expected):
    counts = {
        "model_name": "claude-sonnet-4-5",
        "cache_read_tokens": 900,
        "cache_creation_tokens": 50,
        "span_id": wrapper,
    }
    spans = [a_span(wrapper, "llm")] if wrapper else []
    run = team.run(post(team, a_run(spans=spans, llm_calls=[a_call((1000, 10), **counts | call)])))
    assert (run["input_tokens"], run["cache_read_tokens"], run["llm_call_count"]) == (expected, 900, 1)
    again = team.run(post(team, run | {"id": None}))
    assert (again["input_tokens"], again["cost_usd"]) == (expected, run["cost_usd"])


def test_the_documented_structure_with_odd_parts(team):
    looks_like_a_call = {
        "gen_ai.request.model": "gpt-4o",
        "gen_ai.usage.input_tokens": 7,
        "n": [None, {"big": 10**30}],
    }
    sent = a_run(
        spans=[
            a_span("researcher", "agent", "pipeline", status="error"),
            a_span("pipeline", "chain", "root"),
            a_span("root", "agent"),
            a_span("odd", "quantum", "never-sent", attributes=looks_like_a_call),
        ],
        llm_calls=[
            a_call(
                span_id="root", output={"text": "first"}, tool_calls=[{"tool_name": "grep", "result": [1]}]
            ),
            a_call(span_id="root", output={"mood": "second"}, cost_usd=0.5),
            a_call((-1, "many"), rendered_input="Hello", output="third"),
        ],
        session_metadata={"plan": "pro"},
        error_code="E1",
    )
    run = team.run(post(team, sent))
    assert [span["span_type"] for span in run["spans"]] == ["agent", "chain", "agent", "other"]
    assert (run["spans"][3]["attributes"], run["spans"][3]["parent_span_id"]) == (
        looks_like_a_call,
        "never-sent",
    )
    assert [call["output"]["content"] for call in run["llm_calls"]] == ["first", '{"mood":"second"}', "third"]
    assert [(tool["tool_name"], tool["result"]) for tool in run["llm_calls"][0]["tool_calls"]] == [
        ("grep", [1])
    ]
    assert {call["latency_ms"] for call in run["llm_calls"]} == {None}
    assert (run["status"], run["input_tokens"], run["cost_usd"], run["cost_partial"]) == (
        "success",
        200,
        0.50035,
        True,
    )
    assert (run["session_metadata"], run["error_code"], run["tool_names"]) == (
        {"plan": "pro"},
        "E1",
        ["grep"],
    )
    assert listed_ids(team, child_agent_name="researcher", child_status="error") == {sent["id"]}


@pytest.mark.parametrize(
    ("start", "end", "expected"),
    [
        ("2026-09-01T12:00:00", "2026-09-01T14:00:01.5+02:00", 1500),
        ("2026-09-01 12:00:00Z", None, 5000),
        ("0001-01-01T00:00:00Z", None, 3000),
        ("2026-09-01T12:00:00Z", "2026-09-01T11:00:00Z", 0),
        ("9999-01-01T00:00:00Z", "9999-01-02T00:00:00Z", 0),
    ],
)
def test_times(team, start, end, expected):
    sent = a_run(started_at=start, ended_at=end, llm_calls=[a_call(**times(2, 5))])
    assert team.run(post(team, sent))["duration_ms"] == expected


def test_a_preview_that_is_not_the_answers_start_is_a_redaction(team):
    redacted = post(team, a_run(final_output="The PIN is 1234.", final_output_preview="The PIN is ****."))
    assert "1234" not in team.run(redacted)["final_output"]
    assert (
        team.run(post(team, a_run(final_output="A long answer", final_output_preview="A long...")))[
            "final_output"
        ]
        == "A long answer"
    )


def test_of_many_posts_of_one_id_at_once_exactly_one_is_kept(team):
    for _ in range(5):
        run = a_run()
        bodies = [run | {"llm_calls": [a_call((tokens, 0))]} for tokens in range(1, 9)]
        with ThreadPoolExecutor(8) as senders:
            replies = list(senders.map(lambda body: team.http.post("/api/v1/traces", json=body), bodies))
        statuses = [reply.status_code for reply in replies]
        assert sorted(statuses) == [200] + [409] * 7
        assert replies[statuses.index(409)].json()["code"] == "trace_id_conflict"
        assert team.run(run["id"])["input_tokens"] == statuses.index(200) + 1


def test_an_id_that_otlp_has_used_is_taken(team):
    team.send(traces((trace := Trace()).chat(1)))
    team.api("/traces", a_run(id=str(UUID(bytes=trace.id))), 409)


def test_a_posted_run_survives_a_kill_and_keeps_its_id_taken(own_server):
    post(own_server, run := a_run())
    own_server.stop(signal.SIGKILL)
    own_server.start().api("/traces", run, 409)
    assert listed_ids(own_server) == {run["id"]}


@pytest.mark.parametrize(
    ("change", "place"),
    [
        ({"source_type": "replay"}, ["source_type"]),
        ({"status": "fine"}, ["status"]),
        ({"id": "trc_abc"}, ["id"]),
        ({"id": "0" * 32}, ["id"]),
        ({"agent_name": " "}, ["agent_name"]),
        ({"agent_name": None}, ["agent_name"]),
        ({"agent_name": "a" * 256}, ["agent_name"]),
        ({"started_at": "yesterday"}, ["started_at"]),
        ({"spans": [{}, 3]}, ["spans", 1]),
        ({"llm_calls": [{"ended_at": float("nan")}]}, ["llm_calls", 0, "ended_at"]),
    ],
    ids=str,
)
def test_a_bad_field_gets_a_422_that_names_it(team, change, place):
    response = team.http.post("/api/v1/traces", content=json.dumps(a_run() | change))
    (problem,) = response.json()["detail"]
    assert (response.status_code, problem["loc"]) == (422, ["body", *place])
    assert problem.keys() == {"loc", "msg", "type", "input", "ctx"}


@pytest.mark.parametrize("path", ["", "/batch", "/import-bulk", "/import"])
@pytest.mark.parametrize("body", [b"", b"{", b"3", b"\xff"])
def test_a_body_of_the_wrong_shape_gets_a_422(team, path, body):
    response = team.http.post(f"/api/v1/traces{path}", content=body)
    assert (response.status_code, response.json()["detail"][0]["loc"][0]) == (422, "body")


def test_one_bad_item_never_costs_the_others(team):
    old, first, second = a_run(), a_run(), a_run(id=None, user_input="half \ud83d and \0")
    post(team, old)
    body = json.dumps([first, old, a_run(source_type="x"), None, first, second]).encode()
    reply = team.http.post(
        "/api/v1/traces/batch", content=gzip.compress(body), headers={"Content-Encoding": "gzip"}
    ).json()
    assert [(error["index"], error["code"]) for error in reply["errors"]] == [
        (1, "trace_id_conflict"),
        (2, "invalid_trace"),
        (3, "invalid_trace"),
        (4, "trace_id_conflict"),
    ]
    assert reply["errors"][1]["error"].startswith("source_type: ")
    assert (reply["count"], listed_ids(team)) == (2, {old["id"], *reply["trace_ids"]})
    assert team.run(reply["trace_ids"][1])["user_input"] == "half \ufffd and \0"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_an_imported_file_names_its_bad_lines(team, encoding):
    lines = ['{"user_input": "Grüße"}', "", "{broken", '{"agent_name": "own", "source_type": "test"}']
    reply = team.http.post(
        "/api/v1/traces/import",
        files={"file": "\r\n".join(lines).encode(encoding)},
        data={"agent_name": "given"},
    ).json()
    assert (reply["imported_count"], reply["error_count"], reply["errors"][0]["index"]) == (2, 1, 3)
    runs = [team.run(trace_id) for trace_id in reply["trace_ids"]]
    assert [(run["agent_name"], run["source_type"], run["user_input"]) for run in runs] == [
        ("given", "manual", "Grüße"),
        ("own", "test", None),
    ]


def test_a_run_that_cannot_be_parsed_fails_alone(team):
    body = (
        b'[{"agent_name": "a", "x": '
        + b"[" * 300
        + b"]" * 300
        + b'}, {"agent_name": "\xff"}, {"agent_name": "b"}]'
    )
    for path, content in (("batch", body), ("import-bulk", b'{"traces": %s}' % body)):
        reply = team.http.post(f"/api/v1/traces/{path}", content=content).json()
        assert ([error["index"] for error in reply["errors"]], len(reply["trace_ids"])) == ([0, 1], 1)


def test_unfinished_parts_say_so(team):
    spans = [a_span(status, "tool", status=status) for status in ("running", "partial")]
    run = team.run(post(team, a_run(status="degraded", error_message="half failed", spans=spans)))
    assert (run["error_message"], [span["status"] for span in run["spans"]]) == (
        "half failed",
        ["running", "partial"],
    )


def test_a_request_past_the_limits_is_refused_whole(team):
    team.api("/traces/batch", [{}] * 50_001, 413)
    team.api("/traces", a_run(spans=[{}] * 200_000), 413)
    team.api("/manifests", {"agent_name": "a", "graph_topology_hash": "x" * 2**23}, 413)


def test_an_id_may_be_cut_to_eight_digits_while_that_names_one_run(team):
    first, second = (a_run(id=f"abcdef01-{digit}000-4000-8000-000000000000") for digit in "12")
    post(team, first)
    assert team.run("ABCDEF01")["id"] == first["id"]
    post(team, second)
    team.api("/traces/abcdef01", status=409, method="GET")
    team.api("/traces/abcdef0", status=404, method="GET")
    assert team.run("abcdef01-2")["id"] == second["id"]
