"""Deleting, retention, backup, remapping, and stores of earlier versions."""

import json
import os
import signal
import tarfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Event
from urllib.parse import quote

import pytest

from tests.support.disk import query, rows_holding
from tests.support.every_run import assert_same_runs, everything_in, send_at_once, send_everything
from tests.support.forking import run_to_the_end
from tests.support.otlp import Trace, traces
from tests.support.pages import text_of
from tests.support.posted import a_call, a_run, listed_ids, post
from tests.support.recordings import assert_row_matches, case, paired
from tests.support.server import Server, clean_environment, eventually, with_the_clock_moved

YESTERDAY = with_the_clock_moved(-86_400)
STORES = Path(__file__).with_name("stores")


def is_gone(server, trace_id):
    statuses = {
        server.http.get(f"/api/v1/traces/{trace_id}{path}").status_code
        for path in ("", "/annotations", "/eval-scores")
    }
    return statuses == {404} and trace_id.replace("-", "") not in server.rows(include_non_runs=True)


def test_a_deleted_run_is_gone_at_once_stays_gone_and_leaves_the_disk(own_server):
    server, trace = own_server, Trace()
    body = traces(trace.chat(1, ask="forget me"))
    server.send(body)
    kept = post(server, a_run(user_input="keep me"))
    assert "Delete the run" in server.cli("delete", "run", trace.id.hex(), input="n\n", code=130).stdout
    assert server.api(f"/traces/{trace.id.hex()}", method="DELETE") == {"deleted": 1}
    assert is_gone(server, trace.id.hex())
    assert (server.page(search="forget")["total"], server.get("/api/v1/traces/stats")["total_traces"]) == (
        0,
        1,
    )
    for _ in range(2):
        server.send(body), server.send(traces(trace.agent(2)))
        server.settle()
        assert is_gone(server, trace.id.hex())
        server.cli("remap"), server.cli("purge")
        assert (rows_holding(server, "forget me"), rows_holding(server.start(), "keep me") > 0) == (0, True)
        server.start()
    assert listed_ids(server) == {kept}


@pytest.mark.parametrize("name", ["chat\n", "chat\nroom"])
def test_a_name_with_a_line_break_is_not_taken_for_another(team, name):
    kept = post(team, a_run("chat", session_id="chat"))
    for kind, run in (("session", a_run(session_id=name)), ("agent", a_run(name))):
        post(team, run)
        team.settle()
        assert run["id"] in team.http.get(f"/{kind}s/{quote(name)}").text
        assert team.cli("delete", kind, name, "--yes").stdout == "Deleted 1 run.\n"
        assert listed_ids(team) == {kept}


def test_deleting_a_session_an_agent_and_a_child(team):
    parent = post(team, a_run("lead"))
    child, turn = a_run("aide", parent_trace_id=parent, status="error"), a_run("lead", session_id="a/b")
    post(team, child, turn, a_run("other", session_id="a/b"))
    assert team.cli("delete", "session", "a/b", "--yes").stdout == "Deleted 2 runs.\n"
    assert (is_gone(team, turn["id"]), team.get("/api/v1/sessions")["total"], team.run(parent)["status"]) == (
        True,
        0,
        "error",
    )
    team.api("/traces", turn, 409)
    assert team.api("/agents/aide/traces", method="DELETE") == {"deleted": 1}
    (row,) = team.page()["traces"]
    assert (row["status"], row["child_agents"], team.run(parent)["children"]) == ("success", [], [])
    for path in ("/sessions/", "/agents//traces"):
        team.api(path, status=422, method="DELETE")
    post(team, a_run("aide"))
    assert len(listed_ids(team)) == 2


def test_retention_removes_whole_runs_of_its_own_workspace_by_arrival(tmp_path):
    with Server(tmp_path / "data", "--purge-hours", "0.0003", before=YESTERDAY) as server:
        other, old = server.new_workspace(), Trace()
        server.send(traces(old.chat(1, ask="expired")))
        elsewhere = post(other, a_run())
        server.send(deleted_body := traces((deleted := Trace()).chat(1)))
        server.api(f"/traces/{deleted.id.hex()}", method="DELETE")
        assert server.cli("retention").stdout == "Runs are kept forever.\n"
        server.before = ""
        server.stop(), server.start()
        server.send(traces(old.chat(2, ask="expired, though late")))
        new = post(server, a_run(started_at="2001-01-01T00:00:00Z"))
        server.settle()
        server.api("/retention", {"days": 0.5}, method="PUT")

        def has_expired():
            assert is_gone(server, old.id.hex())

        eventually(has_expired)
        server.api("/purge")
        server.send(deleted_body)
        assert is_gone(server, deleted.id.hex())
        assert (listed_ids(server), listed_ids(server.using(other.key))) == ({new}, {elsewhere})
        assert (rows_holding(server, "expired"), server.log) == (0, "")


def test_a_parent_whose_failed_child_has_expired_reads_the_same_in_the_list_and_the_detail(tmp_path):
    parent = a_run("lead")
    with Server(tmp_path / "data", before=YESTERDAY) as server:
        post(server, a_run("aide", parent_trace_id=parent["id"], status="error", llm_calls=[a_call()] * 9))
    with Server(tmp_path / "data") as server:
        post(server, parent)
        server.settle()
        assert server.run(parent["id"])["status"] == "error"
        server.api("/retention", {"days": 0.5}, method="PUT")
        server.api("/purge")
        assert [row["status"] for row in server.page()["traces"]] == ["success"]
        server.api(f"/traces/{parent['id']}/eval-scores", {"scores": [{"name": "good", "score": 1}]})
        server.settle()
        assert [(row["status"], row["eval_verdict"]) for row in server.page()["traces"]] == [
            ("success", "pass")
        ]


def test_a_model_key_that_is_removed_or_replaced_leaves_with_the_next_purge(own_server):
    server, revoked = own_server, own_server.api("/keys", {"scopes": ["read"]})
    forms = [("openai", "first"), ("openai", "second"), ("google", "third"), ("google", None)]
    for holder, provider, secret in [
        *((server, *form) for form in forms),
        (server.using(revoked["key"]), "openai", "4"),
    ]:
        form = {"secret": secret} if secret else {"remove": "on"}
        assert holder.http.post(f"/settings/credentials/{provider}", data=form).status_code == 303
    server.api(f"/keys/{revoked['id']}", method="DELETE")
    server.api("/purge")
    server.stop()
    kept = query(
        server,
        "SELECT key FROM spanfold.entities WHERE kind = 'credential' AND notEmpty(body)",
    )
    assert kept == '"openai"'


def test_a_backup_with_a_file_that_is_cut_short_is_refused(own_server, tmp_path):
    own_server.send(traces((trace := Trace()).chat(1, attributes={"file": os.urandom(300_000)})))
    own_server.run(trace.id)
    file = max(own_server.data_dir.rglob("data.bin"), key=lambda file: file.stat().st_size)
    file.write_bytes(file.read_bytes()[:100_000])
    assert "file of the store is damaged" in own_server.cli("backup", tmp_path / "copy.tar", code=1).stderr
    assert not (tmp_path / "copy.tar").exists()


def restore(file, folder):
    """In a process of its own, since ClickHouse opens one folder a process."""
    return run_to_the_end(["restore", file, "--data-dir", folder], clean_environment())


@pytest.mark.slow
def test_a_backup_made_under_load_restores_all_that_was_acknowledged(own_server, tmp_path):
    team, acknowledged, done = own_server.new_workspace(), [], Event()
    send_everything(team)
    team.api("/agents/a/prompt/versions", {"system_prompt": "Saved."})
    expected = everything_in(team)

    def load():
        while not done.is_set():
            own_server.send(traces((trace := Trace()).agent(1), trace.chat(2, 1)))
            acknowledged.append(trace.id.hex())

    def is_under_load():
        assert len(acknowledged) > 5

    assert "first key" in team.cli("backup", tmp_path / "copy.tar", code=1).stderr
    with ThreadPoolExecutor(1) as background:
        loading = background.submit(load)
        eventually(is_under_load)
        before = acknowledged.copy()
        own_server.cli("backup", tmp_path / "copy.tar")
        done.set()
        loading.result()
    (tmp_path / "cut.tar").write_bytes((tmp_path / "copy.tar").read_bytes()[:-20_000])
    assert "not a whole backup" in restore(tmp_path / "cut.tar", tmp_path / "new").stderr
    assert restore(tmp_path / "copy.tar", tmp_path / "new").returncode == 0
    assert "has a store already" in restore(tmp_path / "copy.tar", tmp_path / "new").stderr
    with Server(tmp_path / "new") as restored:
        assert_same_runs(everything_in(restored.using(team.key)), expected)
        assert restored.using(team.key).get("/api/v1/agents/a/prompt")["system_prompt"] == "Saved."
        rows = restored.rows()
        assert rows.keys() >= set(before)
        assert {restored.run(trace_id)["input_tokens"] for trace_id in list(rows)[:20]} == {100}


def test_remap_brings_new_prices_to_old_runs_and_changes_nothing_else(tmp_path):
    house = [Trace() for _ in range(800)]
    with Server(tmp_path / "data") as server:
        team = server.new_workspace()
        team.api("/skills/sync", {"skills": [{"name": "tone-guide", "body_markdown": "x"}]})
        send_everything(team)
        team.api("/skills/tone-guide", method="DELETE")
        expected = everything_in(team)
        server.send(
            traces(*[trace.chat(1, attributes={"gen_ai.request.model": "house-7b"}) for trace in house])
        )
    (tmp_path / "prices.toml").write_text('["house-*"]\ninput = 0.5\noutput = 2\n')
    with Server(tmp_path / "data", "--prices-file", "prices.toml") as server:
        team = server.using(team.key)
        assert team.cli("remap").stdout.endswith("and 0 changed.\n")
        assert server.cli("remap").stdout.endswith("and 800 changed.\n")
        assert server.get("/api/v1/traces/stats")["cost_usd"] == 0.056
        server.send(traces(house[0].chat(2, attributes={"gen_ai.request.model": "house-7b"})))
        server.stop(signal.SIGKILL)
        server.start().settle()
        assert server.rows()[house[0].id.hex()]["cost_usd"] == server.run(house[0].id)["cost_usd"] == 0.00014
        assert_same_runs(everything_in(server.using(team.key)), expected)


@pytest.mark.parametrize("archive", sorted(STORES.glob("*.tar.xz")), ids=lambda path: path.name)
def test_the_store_of_each_earlier_format_opens_whole(tmp_path, archive):
    with tarfile.open(archive) as members:
        members.extractall(tmp_path, filter="data")
    with Server(tmp_path / "data") as server:
        wait_for_the_remap(server)
        for path, reply in json.loads((tmp_path / "replies.json").read_text()).items():
            for call in reply.get("llm_calls", ()):
                # 0.3.0 took a first token from a second tracer even if that fell after the call's end.
                if (call.get("time_to_first_token_ms") or 0) > (call["latency_ms"] or 0):
                    call["time_to_first_token_ms"] = None
            assert only_keys_of(reply, server.get(path)) == reply, path
        assert (server.cli("remap").stdout.endswith("and 0 changed.\n"), server.log) == (True, "")


# Dies once a migration's statement has run, and before that is noted.
KILLED_WHILE_MIGRATING = """
import os
from spanfold.storage.engine import migrate
apply, left = migrate._apply, [{}]
def apply_and_die(client, statement):
    apply(client, statement)
    left[0] -= 1
    if not left[0]:
        os.kill(os.getpid(), 9)
migrate._apply = apply_and_die
"""


def test_an_upgrade_that_is_killed_again_and_again_loses_nothing(tmp_path):
    with tarfile.open(Path(__file__).with_name("stores") / "0.2.0.tar.xz") as members:
        members.extractall(tmp_path, filter="data")
    server = Server(tmp_path / "data")
    for statements in (3, 6, 7):
        server.before = KILLED_WHILE_MIGRATING.format(statements)
        with pytest.raises(AssertionError, match="the server ended"):
            server.start()
        assert server.process.wait(30) == -signal.SIGKILL
        server.process.stdout.close()
    server.before = ""
    server.start().stop(signal.SIGKILL)
    with server:
        wait_for_the_remap(server)
        for path, reply in json.loads((tmp_path / "replies.json").read_text()).items():
            assert only_keys_of(reply, server.get(path)) == reply, path


def wait_for_the_remap(server):
    def is_done():
        assert server.metric("spanfold_remap_left") == 0

    eventually(is_done, 120)
    server.settle()


# As a version that knew none of these dialects.
EARLIER = """
import sys
from spanfold.mapping import emitters, interpret
from spanfold.ingest.workers import Workers
emitters.DIALECTS = {name: emitters.DIALECTS[name] for name in emitters.GENERAL}
interpret.infer = lambda *_: None
for module in sys.modules.values():
    if getattr(module, "REVISION", None):
        module.REVISION -= 1
from tests.support.folding import KNOWN
Workers.run = lambda self, job, *_: job(KNOWN)
"""
# The remap stops after its first trace.
HELD_UP = """
from spanfold.runs import remapping
remapping._TRACES_A_STEP = 1
follow = remapping.Remapping.follow_an_upgrade
remapping.Remapping.follow_an_upgrade = lambda self, turn, pause: follow(self, turn, lambda _: pause(3600))
"""


def test_after_an_upgrade_stored_runs_get_the_new_mapping_by_themselves(tmp_path):
    cases = [
        case(name) for name in ("mlflow-openai--tool-loop", "two-traces--tool-loop", "opencode--two-prompts")
    ]
    with Server(tmp_path / "data", before=EARLIER, migrates=True) as server:
        send_at_once(server, [request for each in cases for request in each.requests])
        server.settle()
        assert cases[0].runs[0]["trace_id"] not in server.rows()
    with Server(tmp_path / "data", before=HELD_UP) as server:
        assert "being mapped again" in server.banner
        assert "being mapped again" in text_of(server, "/traces")
        assert "being mapped again" in server.cli("sources").stdout
    with Server(tmp_path / "data") as server:
        wait_for_the_remap(server)
        rows = server.rows()
        assert len(rows) == 4
        for expected in (run for each in cases for run in paired(each, rows)):
            assert_row_matches(expected, rows[expected["trace_id"]])
        assert server.get("/api/v1/sources")["remapping"] is None


def only_keys_of(earlier, now):
    """Replies may gain fields."""
    if isinstance(earlier, dict):
        return {key: only_keys_of(value, now[key]) for key, value in earlier.items()}
    return (
        [only_keys_of(*pair) for pair in zip(earlier, now, strict=True)] if isinstance(earlier, list) else now
    )
