"""Runs that are not one trace: a coding agent's prompts in one session, or in one shared trace."""

import json

import pytest
from opentelemetry.proto.logs.v1.logs_pb2 import LogRecord

from tests.support.disk import query, rows_holding
from tests.support.every_run import assert_same_runs, everything_in, send_at_once
from tests.support.otlp import T0, logs, pairs
from tests.support.pages import text_of
from tests.support.recordings import case
from tests.support.server import Server, with_the_clock_moved

GROUPED = [
    "claude-code--two-prompts",
    "codex--two-prompts",
    "gemini-cli--two-prompts",
    "opencode--two-prompts",
]
FIRST, SECOND = "Read notes.txt and tell me when the launch is.", "Which country is that in?"


def send(server, *names):
    send_at_once(server, [request for name in names for request in case(name).requests])
    server.settle()


def by_question(server):
    server.settle()
    return {(row["agent_name"], row["user_input"]): row for row in server.rows().values()}


def codex_event(name, seconds, **attributes):
    fields = {"event.name": f"codex.{name}", "conversation.id": "talk", "model": "gpt-4.1"} | attributes
    return logs(
        LogRecord(observed_time_unix_nano=T0 + seconds * 10**9, attributes=pairs(fields)),
        scope="codex_otel.log_only",
    )


def codex_usage(seconds, tokens):
    return codex_event("sse_event", seconds, input_token_count=str(tokens), output_token_count="1")


def test_a_late_prompt_splits_a_run_and_the_old_rows_go(team):
    def listed():
        team.settle()
        rows = team.page(sort="started_at", include_non_runs=True)["traces"]
        assert [team.run(row["id"])["input_tokens"] for row in rows] == [row["input_tokens"] for row in rows]
        return [(row["user_input"], row["input_tokens"]) for row in rows]

    team.send(codex_usage(2, 10), "logs"), team.send(codex_usage(12, 200), "logs")
    assert listed() == [(None, 210)]
    team.send(codex_event("user_prompt", 1, prompt="One"), "logs")
    assert listed() == [("One", 210)]
    team.send(codex_event("user_prompt", 11, prompt="Two"), "logs")
    assert listed() == [("One", 10), ("Two", 200)]


def test_events_show_as_steps_with_their_content(team):
    send(team, "codex--two-prompts")
    run = team.run(by_question(team)["codex_exec", FIRST]["id"][:8])
    agent, *steps = run["spans"]
    assert [(span["span_type"], span["parent_span_id"]) for span in steps] == [
        (kind, agent["id"]) for kind in ("llm", "tool", "llm")
    ]
    tool = team.run(f"{run['id']}/spans/{steps[1]['id']}")["span"]
    assert (tool["input"], "14 March" in tool["output"]) == ({"cmd": "cat notes.txt"}, True)
    assert run["llm_calls"][0]["tool_calls"][0]["result"] == tool["output"]
    assert "cat notes.txt" in text_of(team, f"/traces/{run['id']}", span=tool["id"])


@pytest.mark.parametrize(
    "name", ["claude-code-traces--tool-error", "codex-traces--tool-loop", "gemini-cli-traces--tool-error"]
)
@pytest.mark.parametrize("signal", ["logs", "traces"])
def test_either_signal_alone_gives_the_same_figures(team, name, signal):
    send_at_once(team, [request for request in case(name).requests if request.signal == signal])
    team.settle()
    (row,), (expected,) = team.rows().values(), case(name).runs
    figures = ("input_tokens", "output_tokens", "status", "session_id")
    assert [row[key] for key in figures] == [expected[key] for key in figures]
    assert (row["llm_call_count"], row["tool_names"]) == (2, [expected["tools"][0]["name"]])


def test_a_prompt_whose_last_call_failed_is_an_error(team):
    team.send(codex_event("user_prompt", 1, prompt="One"), "logs")
    team.send(codex_event("api_request", 3, duration_ms="900", **{"http.response.status_code": 429}), "logs")
    assert [(row["status"], row["error_message"]) for row in by_question(team).values()] == [
        ("error", "HTTP 429")
    ]


def test_a_score_stays_with_its_prompt_through_export_and_remap(server, team, tmp_path):
    send(team, *GROUPED)
    for (_, question), row in by_question(team).items():
        if question == SECOND:
            team.api(f"/traces/{row['id']}/eval-scores", {"scores": [{"name": "good", "score": 1}]})
    assert [
        row["eval_verdict"] for (_, question), row in by_question(team).items() if question == SECOND
    ] == ["pass"] * 4
    expected = everything_in(team, only_runs=True)
    assert team.cli("remap").stdout.endswith("and 0 changed.\n")
    assert_same_runs(everything_in(team, only_runs=True), expected)
    assert team.cli("export", "-o", tmp_path / "all").stderr == f"Exported {len(expected)} runs.\n"
    (other := server.new_workspace()).cli("import", tmp_path / "all")
    assert_same_runs(everything_in(other, only_runs=True), expected)
    one = team.cli("export", "--search", "Which country", "--agent", "codex_exec").stdout
    assert (SECOND in one, FIRST in one, json.loads(one).keys()) == (True, False, {"resourceLogs"})


def test_deleting_one_prompt_leaves_the_others_and_takes_its_text_off_the_disk(own_server):
    server = own_server
    send(server, *GROUPED)
    before = by_question(server)
    for (_, question), row in before.items():
        if question == SECOND:
            assert server.api(f"/traces/{row['id']}", method="DELETE") == {"deleted": 1}
            server.api(f"/traces/{row['id']}", status=404, method="GET")
    kept = {key: row for key, row in before.items() if key[1] == FIRST}
    send(server, *GROUPED)
    assert by_question(server) == kept
    assert SECOND not in server.cli("export", "--filter", "include_non_runs=true").stdout
    server.api("/purge")
    for row in kept.values():
        server.api(f"/traces/{row['id']}/eval-scores", {"scores": [{"name": "good", "score": 1}]})
    assert [(row["eval_verdict"], row["total_tokens"]) for row in by_question(server).values()] == [
        ("pass", row["total_tokens"]) for row in kept.values()
    ]
    assert (rows_holding(server, SECOND), server.log) == (0, "")


def test_a_session_goes_on_after_it_was_deleted(team):
    team.send(codex_event("user_prompt", 1, prompt="One") + codex_usage(2, 10), "logs")
    assert team.api("/sessions/talk", method="DELETE") == {"deleted": 1}
    team.send(codex_usage(3, 5), "logs")
    later = 20 * 365 * 86_400
    team.send(codex_usage(later + 1, 200), "logs")
    team.settle()
    team.send(codex_event("user_prompt", later, prompt="Two"), "logs")
    assert [(row["user_input"], row["input_tokens"]) for row in by_question(team).values()] == [("Two", 200)]


def test_retention_takes_a_sessions_old_prompts_whole_and_leaves_the_new(tmp_path):
    with Server(tmp_path / "data", before=with_the_clock_moved(-86_400)) as server:
        server.send(codex_event("user_prompt", 1, prompt="Old") + codex_usage(2, 10), "logs")
        server.settle()
    with Server(tmp_path / "data") as server:
        server.send(
            codex_usage(3, 5) + codex_event("user_prompt", 11, prompt="New") + codex_usage(12, 200), "logs"
        )
        assert len(by_question(server)) == 2
        server.api("/retention", {"days": 0.5}, method="PUT")
        server.api("/purge")
        server.send(codex_usage(13, 1), "logs")
        assert [(row["user_input"], row["input_tokens"]) for row in by_question(server).values()] == [
            ("New", 201)
        ]
        assert rows_holding(server, "Old") == 0


def test_each_of_three_equal_prompts_is_found_by_its_text(team):
    for start in (0, 10, 20):
        tool = codex_event("tool_result", start + 2, tool_name="exec_command", output="three green tests")
        team.send(
            codex_event("user_prompt", start + 1, prompt="Go on") + tool + codex_usage(start + 3, 5), "logs"
        )
    team.settle()
    assert [len(team.rows(text=text)) for text in ("go on", "green tests")] == [3, 3]


@pytest.mark.slow
def test_an_event_folds_only_its_own_prompt_again(own_server):
    prompts = (
        codex_event("user_prompt", at, prompt=f"Ask {at}") + codex_usage(at + 1, 5)
        for at in range(0, 200, 10)
    )
    own_server.send(b"".join(prompts), "logs")
    own_server.settle()
    own_server.send(codex_usage(52, 7), "logs")
    assert [
        row["input_tokens"] for (_, asked), row in by_question(own_server).items() if asked == "Ask 50"
    ] == [12]
    own_server.stop()
    latest = "SELECT max(folded_us) FROM spanfold.runs"
    assert (
        query(own_server, f"SELECT user_input FROM spanfold.runs WHERE folded_us = ({latest})") == '"Ask 50"'
    )


@pytest.mark.parametrize("step", [1, -1])
def test_a_codex_subagent_is_a_child_of_the_prompt_that_started_it(team, step):
    for request in case("codex--setbacks").requests[::step]:
        team.send(*request)
        team.settle()
    runs = {question: row for (_, question), row in by_question(team).items()}
    parent, child = runs["SCEN:sub please"], runs["SCEN:child look around"]
    assert [row["id"] for row in runs.values() if row["parent_trace_id"]] == [child["id"]]
    assert (child["parent_trace_id"], team.run(parent["id"])["children"]) == (parent["id"], [child])
