"""What was deleted, retracted or masked is gone from every read, and then from the disk."""

import socket
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import pytest

from tests.support.disk import query, rows_holding
from tests.support.every_run import send_everything
from tests.support.otlp import Trace, logs, traces
from tests.support.posted import a_run, answered, listed_ids, post
from tests.support.recordings import case
from tests.support.scores import becomes
from tests.support.server import Server
from tests.test_groups import GROUPED, codex_event, codex_usage

SECRET = "client_secret=Zq8vLm2Xw9Rt4Kp7Ns3B"


def send_a_long_run(server, user):
    """The refolder leaves such a run alone for a while after each fold."""
    trace = Trace()
    server.send(traces(*(trace.span(number, 1) for number in range(2, 6000))))
    server.settle()
    for number in range(6000, 6010):
        server.send(traces(trace.chat(number, 1)))
    server.send(traces(trace.agent(1, attributes={"user.id": user})))


def test_deleting_covers_a_run_that_the_list_does_not_show_yet(team):
    send_a_long_run(team, "ann")
    assert team.api("/users/ann/traces", method="DELETE") == {"deleted": 1}
    assert listed_ids(team, include_non_runs=True) == set()


def test_deleting_covers_what_another_server_has_not_folded(tmp_path, clickhouse_url):
    env = {"SPANFOLD_CLICKHOUSE_URL": clickhouse_url}
    never_folds = "from spanfold.ingest.backlog import Backlog; Backlog.take = lambda *_: []"
    with Server(tmp_path / "a", env=env) as one, Server(tmp_path / "b", env=env, before=never_folds) as other:
        other.send(traces((trace := Trace()).agent(1, attributes={"user.id": "ann"})))
        assert one.page()["total"] == 0
        assert one.api("/users/ann/traces", method="DELETE") == {"deleted": 1}
        other.api(f"/traces/{trace.id.hex()}", status=404, method="GET")


def test_a_trace_that_cannot_be_folded_is_not_passed_over_in_silence(tmp_path):
    broken = "from spanfold.fold import structure; structure.sum_usage = None"
    with Server(tmp_path / "data", before=broken) as server:
        server.send(traces(Trace().agent(1, attributes={"user.id": "ann"})))
        assert "could not be read" in server.api("/users/ann/traces", status=503, method="DELETE")["detail"]


def test_a_deleted_prompt_that_is_still_running_does_not_come_back(own_server):
    server, later = own_server, 20 * 365 * 86_400
    server.send(codex_event("user_prompt", 1, prompt="One") + codex_usage(2, 10), "logs")
    assert server.api("/sessions/talk", method="DELETE") == {"deleted": 1}
    late = codex_event("tool_result", later, tool_name="shell", output="still running") + codex_usage(
        later, 5
    )
    for _ in range(2):
        server.send(late, "logs")
        assert listed_ids(server, include_non_runs=True) == set()
        server.api("/purge")
    server.send(codex_event("user_prompt", later + 9, prompt="Two") + codex_usage(later + 10, 200), "logs")
    server.settle()
    assert [(row["user_input"], row["input_tokens"]) for row in server.rows().values()] == [("Two", 200)]
    assert rows_holding(server, "still running") == 0


@pytest.mark.lengthy
@pytest.mark.parametrize("name", GROUPED)
def test_a_coding_agents_prompt_stays_deleted_however_far_it_had_come(server, name):
    records = [record for request in case(name).requests for record in request.one_record_each()]
    for cut in range(len(records) // 5, len(records), len(records) // 5):
        team = server.new_workspace()
        # All of these are folded before the delete, so only the later records need to come one by one.
        for signal in {record.signal for record in records[:cut]}:
            team.send(b"".join(record.body for record in records[:cut] if record.signal == signal), signal)
        team.settle()
        deleted = team.page(sort="-started_at")["traces"][:1]
        for run in deleted:
            team.api(f"/traces/{run['id']}", method="DELETE")
        for record in records[cut:]:
            team.post(*record)
        team.settle()
        assert len(team.rows()) == len(case(name).runs) - len(deleted), cut


def test_a_users_words_go_from_passes_from_replays_and_from_child_runs(own_server):
    server = own_server
    sources = [post(server, answered(f"said-by-{user}", user_id=user)) for user in ("ann", "bob")]
    child = post(server, answered("said-by-ann to a helper", parent_trace_id=sources[0]))
    post(server, answered("said-by-ann to its helper", parent_trace_id=child))
    server.api("/datasets", {"name": "golden", "trace_ids": sources})
    rows = server.get("/api/v1/datasets/golden/versions/latest/rows")["rows"]

    def make_a_pass(name):
        marks = [{"dataset.row": row["id"], "dataset.pass": name} for row in rows]
        post(
            server,
            *(answered(row["expected_output"], metadata=own) for row, own in zip(rows, marks, strict=True)),
        )

    replay = post(server, answered("said-by-ann again"))
    post(server, answered("said-by-ann to the replay's helper", parent_trace_id=replay))
    server.api("/replay/link", {"original_trace_id": sources[0], "replayed_trace_id": replay})
    make_a_pass("first"), make_a_pass("second")
    assert server.api("/users/ann/traces", method="DELETE") == {"deleted": 3}
    assert [row["final_output"] for row in server.rows().values()] == ["said-by-bob"] * 3
    make_a_pass("under way")
    server.settle()
    server.api("/purge")
    server.cli(
        "compare",
        "--dataset",
        "golden",
        "--before",
        "first",
        "--after",
        "second",
        "--fail-if",
        "worse_rows>0",
    )
    assert (len(server.rows()), rows_holding(server, "said-by-ann")) == (4, 0)


def test_an_annotations_earlier_wording_leaves_the_export_and_the_disk(own_server):
    server, run = own_server, post(own_server, a_run())
    path = f"/traces/{run}/annotations"
    edited, deleted = (server.api(path, {"notes": "unsaid " * times})["id"] for times in (3000, 1))
    server.api(f"{path}/{edited}", {"notes": "what stands", "label": "thumbs_up"}, method="PATCH")
    server.api(f"{path}/{deleted}", method="DELETE")
    for form in ("otlp", "runtrace"):
        exported = server.cli("export", "--format", form).stdout
        assert ("unsaid" in exported, "what stands" in exported) == (False, True)
    server.api("/purge")
    server.api(f"{path}/{edited}", {"label": "thumbs_down"}, method="PATCH")
    assert listed_ids(server, annotation="bad") == {run}
    assert (rows_holding(server, "unsaid"), rows_holding(server.start(), "what stands") > 0) == (0, True)


def test_edits_of_one_annotation_at_once_all_hold_and_none_revives_it(team):
    path = f"/api/v1/traces/{post(team, a_run())}/annotations"
    changes = [{"rating": 4}, {"label": "thumbs_up"}, {"tags": ["a"]}, {"correctness": "correct"}]
    with ThreadPoolExecutor(5) as pool:
        for _ in range(3):
            own = f"{path}/{team.http.post(path, json={'notes': 'First'}).json()['id']}"
            list(pool.map(lambda change, own=own: team.http.patch(own, json=change), changes))
            (stored,) = team.get(path)["annotations"]
            assert all(stored | change == stored for change in changes)
            calls = [("PATCH", changes[0]), ("DELETE", None), ("PATCH", changes[1])]
            list(pool.map(lambda call, own=own: team.http.request(call[0], own, json=call[1]), calls))
            assert team.get(path)["annotations"] == []


@pytest.mark.parametrize("reads_the_start", [False, True])
def test_a_backup_whose_client_has_left_leaves_no_copy(own_server, reads_the_start):
    server, address = own_server, urlsplit(own_server.url)
    send_everything(server)
    with socket.create_connection((address.hostname, address.port)) as client:
        client.sendall(f"POST /api/v1/backup HTTP/1.1\r\nHost: a\r\nx-api-key: {server.key}\r\n\r\n".encode())
        if reads_the_start:
            assert client.recv(20).startswith(b"HTTP/1.1 200")
    folder = server.data_dir / "clickhouse" / "backups"
    becomes(folder.exists, True)
    # A purge waits for a copy that is being made.
    server.api("/purge")
    becomes(lambda: list(folder.iterdir()), [])


def test_remapping_masks_what_was_stored_in_clear(tmp_path):
    short, long, logged = Trace(), Trace(), Trace()
    message = logs(logged.log(1, "gen_ai.user.message", {"content": SECRET}))
    for start in range(2):
        with Server(tmp_path / "data", "--keep-credentials") as server:
            server.send(traces(short.chat(1, ask=f"Use {SECRET}"), resource={"http.url": f"/?{SECRET}"}))
            server.send(traces(long.chat(1, ask=f"Use {SECRET} " + "and more " * 3000), logged.chat(1)))
            server.send(message, "logs")
            assert len(listed_ids(server, text=SECRET[-20:])) == 3
            server.api("/datasets", {"name": f"made {start}", "filters": {}})
            server.api(f"/datasets/made {start}/build")
            server.stop()
    with Server(tmp_path / "data", "--drop-content") as server:
        server.cli("remap")
        assert (listed_ids(server, text=SECRET[-20:]), len(listed_ids(server, text="use client"))) == (
            set(),
            2,
        )
        reads = [server.page(), *map(server.run, (short.id, long.id, logged.id))]
        reads += [server.get(f"/api/v1/datasets/made 0/versions/{each}/rows") for each in ("v1", "v2")]
        assert [len(each["rows"]) for each in reads[-2:]] == [3, 3]
        assert SECRET[-20:] not in str(reads) + server.cli("export", "--format", "otlp").stdout
        assert "and more " * 2999 in str(reads[2])
        assert server.cli("remap").stdout.endswith("and 0 changed.\n")
        assert rows_holding(server, SECRET[-20:]) == 0
        for table, column in (("records", "origin"), ("dataset_rows", "body")):
            assert (
                query(server, f"SELECT countIf(position({column}, 'Zq8v') > 0) FROM spanfold.{table}") == "0"
            )


def test_remapping_leaves_alone_what_the_same_patterns_have_masked(tmp_path):
    with Server(tmp_path / "data", "--redact", r"\d{3,}", "--redact", r"[\w.]+@[\w.]+") as server:
        send_everything(server)
        post(server, *(a_run(user_id=f"{name}@example.com", session_id="talk-12345") for name in "abcdefgh"))
        assert server.cli("remap").stdout.endswith("and 0 changed.\n")


def test_an_expired_run_that_is_sent_again_is_found_by_its_text(tmp_path):
    body = traces(Trace().chat(1, ask="Where is the lighthouse?"))
    with Server(tmp_path / "data") as server:
        server.send(body)
        server.settle()
        server.api("/retention", {"days": 1e-9}, method="PUT")
        server.api("/purge")
        assert listed_ids(server) == set()
        server.send(body)
        assert len(listed_ids(server, text="lighthouse")) == 1
