"""Two Spanfolds on one ClickHouse server."""

import random
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from datetime import UTC, datetime
from threading import Event

import pytest

from spanfold.ingest.batch import read_batch
from spanfold.storage.engine.on_server import ServerDatabase
from tests.support.clickhouse import ClickHouse
from tests.support.destination import Destination
from tests.support.folding import KNOWN
from tests.support.inbox import Inbox
from tests.support.otlp import Trace, traces
from tests.support.posted import a_run, post
from tests.support.recordings import CASES, SIGNALS, assert_detail_matches, assert_row_matches
from tests.support.scores import becomes
from tests.support.server import Server, eventually
from tests.test_start import refusal


@pytest.fixture
def destination():
    with Destination() as running:
        yield running


@pytest.fixture
def inbox():
    with Inbox() as running:
        yield running


@pytest.fixture
def pair(request, tmp_path, clickhouse_url, destination, inbox, providers):
    """They start at once on an empty database, so their migrations race."""
    servers = [
        Server(
            tmp_path / name,
            "--forward-to",
            destination.url,
            *inbox.flags,
            env=providers.env | {"SPANFOLD_CLICKHOUSE_URL": clickhouse_url},
            before=getattr(request, "param", ""),
        )
        for name in "ab"
    ]
    with ExitStack() as stack, ThreadPoolExecutor(2) as starting:
        yield list(starting.map(stack.enter_context, servers))
        assert not any(" ERROR " in server.log or server.data_dir.exists() for server in servers)


@pytest.mark.slow
def test_the_recordings_are_exact_however_their_records_are_shared_out(pair, destination):
    rng = random.Random(1)
    records = [record for case in CASES for request in case.requests for record in request.one_record_each()]
    sendings = [(rng.choice(pair), record) for record in records + rng.sample(records, len(records) // 4)]
    rng.shuffle(sendings)
    with ThreadPoolExecutor(16) as senders:
        list(senders.map(lambda sending: sending[0].send(*sending[1]), sendings))
    for server in pair:
        server.settle()
    rows = pair[0].rows()
    assert rows == pair[1].rows()
    assert rows.keys() == {run["trace_id"] for case in CASES for run in case.runs}
    for expected in (run for case in CASES for run in case.runs):
        assert_row_matches(expected, rows[expected["trace_id"]])
        assert_detail_matches(expected, rng.choice(pair).run(expected["trace_id"]))
    # Ordinary log lines are not accepted.
    destination.wait_for(
        sum(len(read_batch(SIGNALS[each.signal], each.body, KNOWN).records) for each in records)
    )
    assert len(destination.payloads) <= len(sendings)


def test_what_is_done_on_one_holds_on_the_other_at_once(pair):
    first, second = pair
    made = first.api("/keys", {"scopes": ["admin"], "workspaces": ["acme"]})
    here, there = (server.using(made["key"]) for server in pair)
    post(there, run := a_run())
    here.api("/traces", run, 409)
    here.api("/skills/sync", {"skills": [{"name": "tone", "body_markdown": "Be kind."}]})
    there.send(traces((trace := Trace()).chat(1, attributes={"gen_ai.system_instructions": "[tone]"})))
    assert here.run(trace.id)["skills_offered_in_prompt"] == ["tone"]
    assert here.api("/agents/helper/traces", method="DELETE") == {"deleted": 1}
    there.api(f"/traces/{run['id']}", status=404, method="GET")
    assert "back it up there" in first.api("/backup", status=409)["detail"]
    first.api("/purge")
    second.api(f"/keys/{made['id']}", method="DELETE")
    here.api("/traces", status=401, method="GET")


def test_judging_alerting_and_datasets_happen_once_across_both(pair, inbox, providers):
    first, second = pair
    providers.reset()
    providers.requests.clear()
    providers.say = lambda _: '{"score": 0.9}'
    first.api("/judge", {"provider": "openai", "model": "gpt-4o-mini", "api_key": "made-up"}, method="PUT")
    second.api("/evaluators", {"template_id": "relevance_judge"})
    first.api(
        "/alerts", {"name": "errors", "measure": "error_rate", "above": 0.5, "destinations": ["oncall"]}
    )
    now = str(datetime.now(UTC))
    failed = {"status": "error", "user_input": "Hi", "final_output": "No", "started_at": now, "ended_at": now}
    runs = [post(server, a_run(**failed)) for server in pair * 3]
    becomes(lambda: second.page(eval_verdict="pass")["total"], 6)
    becomes(lambda: inbox.titles("errors"), ["Firing: errors"])
    second.api("/datasets", {"name": "kept"})
    with ThreadPoolExecutor(6) as adding:
        list(
            adding.map(
                lambda server, run: server.api("/datasets/kept/rows", {"trace_ids": [run]}), pair * 3, runs
            )
        )
    assert [each["row_count"] for each in first.get("/api/v1/datasets/kept")["versions"]] == [
        1,
        2,
        3,
        4,
        5,
        6,
    ]
    assert [server.stop() for server in pair] == [0, 0]
    assert (len(providers.requests), inbox.titles("errors")) == (6, ["Firing: errors"])


# A server folds each trace once, and then not again for longer than the test can take.
FOLDING_ONCE = """
from spanfold.ingest import refolder
refolder._REST_SECONDS_A_RECORD = 3600
INTERVALS.dead_after = 6
"""


@pytest.mark.parametrize("pair", [FOLDING_ONCE], indirect=True, ids=["folding once"])
def test_a_survivor_folds_and_forwards_what_a_dead_one_left(pair, clickhouse_url, destination):
    """The one that dies is the one that was forwarding."""
    pair[0].send(traces(Trace().chat(1)))

    def sender():
        (found,) = [server for server in pair if server.total("spanfold_forwarded_records_total")] or [None]
        assert found
        return found

    dying = eventually(sender)
    survivor = pair[pair[0] is dying]
    dying.send(traces((trace := Trace()).tool(1)))
    dying.settle()
    dying.send(traces(trace.chat(2)))
    dying.stop(signal.SIGKILL)
    assert survivor.rows()[trace.id.hex()]["llm_call_count"] == 0

    def repaired():
        assert survivor.rows()[trace.id.hex()]["llm_call_count"] == 1

    eventually(repaired, 90)
    destination.wait_for(3)
    assert len(survivor.rows()) == 2
    assert survivor.stop() == 0
    with closing(ServerDatabase(clickhouse_url)) as database, database.reading() as client:
        assert client.command("SELECT count() FROM members FINAL WHERE NOT has_left") == 0


def test_prompts_that_both_save_at_once_get_numbers_of_their_own_for_good(pair):
    def save(number):
        body = {"system_prompt": f"Text {number}", "draft": True}
        return pair[number % 2].api("/agents/a/prompt/versions", body)

    with ThreadPoolExecutor(12) as savers:
        saved = sorted(savers.map(save, range(12)), key=lambda version: -version["version_number"])
    assert [version["version_number"] for version in saved] == list(range(12, 0, -1))
    assert [server.get("/api/v1/agents/a/prompt/versions")["versions"] for server in pair] == [saved] * 2


def test_a_server_that_cannot_be_used_is_named_without_its_password(tmp_path, clickhouse_server):
    assert "set SPANFOLD_API_KEY" in refusal(tmp_path, "--clickhouse-url", clickhouse_server)
    scheme, _, rest = clickhouse_server.partition("://")
    wrong = f"{scheme}://nobody:hunter2@{rest.rpartition('@')[2]}"
    for url, words in (
        (wrong, "cannot open the store"),
        ("tcp://nobody:hunter2@127.0.0.1:9000", "write it as http(s)"),
    ):
        line = refusal(tmp_path, SPANFOLD_CLICKHOUSE_URL=url, SPANFOLD_API_KEY="k")
        assert (words in line, "hunter2" in line) == (True, False)


@pytest.mark.slow
def test_a_run_with_thousands_of_joined_traces_is_deleted_with_them(tmp_path, clickhouse_url):
    with closing(ServerDatabase(clickhouse_url)) as database:
        with Server(tmp_path / "data", env={"SPANFOLD_CLICKHOUSE_URL": clickhouse_url}) as server:
            run, responses = Trace(), {n: {"gen_ai.response.id": f"chatcmpl-{n}"} for n in range(2, 3502)}

            def calls(trace_of, parent):
                return (
                    trace_of().chat(n, parent, (n, 1), own, at=(n, n + 1)) for n, own in responses.items()
                )

            server.send(traces(run.agent(1, at=(0, 4000)), *calls(lambda: run, 1)))
            server.send(traces(*calls(Trace, None), scope="client"))
            server.settle()
            assert server.page()["total"] == 1
            assert server.api(f"/traces/{run.id.hex()}", method="DELETE") == {"deleted": 1}
            assert server.page(include_non_runs=True)["total"] == 0
        with database.writing() as client:
            assert client.command("SELECT count() FROM deletions") == 3501


@pytest.mark.slow
def test_nothing_acknowledged_is_lost_when_clickhouse_is_killed_under_load(tmp_path):
    acknowledged, stopping = [], Event()

    def keep_sending(server):
        while not stopping.is_set():
            runs = [Trace() for _ in range(20)]
            body = traces(*(span for run in runs for span in (run.agent(1), run.chat(2, 1))))
            while (status := server.post(body).status_code) == 503:
                stopping.wait(0.1)
            assert status == 200
            acknowledged.extend(run.id.hex() for run in runs)

    with ExitStack() as stack, ThreadPoolExecutor(4) as senders:
        clickhouse = stack.enter_context(ClickHouse(tmp_path / "clickhouse"))
        env = {"SPANFOLD_CLICKHOUSE_URL": f"{clickhouse.url}/spanfold"}
        servers = [stack.enter_context(Server(tmp_path / name, env=env)) for name in "ab"]
        sending = [senders.submit(keep_sending, server) for server in servers * 2]
        try:
            for _ in range(3):
                enough = len(acknowledged) + 400
                becomes(lambda enough=enough: len(acknowledged) > enough, True)
                clickhouse.kill()
                clickhouse.__enter__()
        finally:
            stopping.set()
        for each in sending:
            each.result(120)
        for server in servers:
            server.settle()
        listed = {key: (row["span_count"], row["input_tokens"]) for key, row in servers[0].rows().items()}
        assert listed == dict.fromkeys(acknowledged, (2, 100))
