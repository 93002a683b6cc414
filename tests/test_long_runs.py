"""A run's repeated history is stored once, comes back as it was sent, and leaves the disk with its run."""

import json
import random
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import httpx
import pytest

from spanfold.ingest.batch import read_batch
from spanfold.mapping.facts import REVISION
from spanfold.model.record import Stamp, TraceKey
from spanfold.otlp.signals import TRACES
from spanfold.storage.engine.on_server import ServerDatabase
from spanfold.storage.engine.removal import Removal
from spanfold.storage.records.content import ContentReader
from spanfold.storage.records.intake import Intake
from tests.support.destination import Destination
from tests.support.disk import query, rows_holding, stored_bytes
from tests.support.every_run import assert_same_runs, everything_in, send_at_once
from tests.support.folding import KNOWN
from tests.support.histories import exported_spans, long_run, noise, spans_in
from tests.support.otlp import Trace, traces
from tests.support.posted import a_call, a_run, listed_ids, post
from tests.support.recordings import EVERY_CASE
from tests.support.server import Server
from tests.test_groups import by_question, codex_event, codex_usage
from tests.test_operations import wait_for_the_remap

# As a version that stored every record whole, and no texts.
UNCHUNKED = """
import sys
from spanfold.ingest import writer
from spanfold.storage.engine.embedded import EmbeddedDatabase as Database
from spanfold.storage.records import repeats
repeats.CHUNK_FROM_BYTES = 10**9
store = Database.store
Database.store = lambda self, entry: store(self, entry._replace(rows=entry.rows[-1:]))
for module in sys.modules.values():
    if getattr(module, "REVISION", None):
        module.REVISION = 3
"""
DISTINCT_BYTES_A_CALL = 1500


def send_all(server, requests):
    for body in requests:
        server.send(body)


def test_history_is_stored_once_and_each_record_comes_back_byte_for_byte(tmp_path):
    requests = long_run(60) + long_run(40, name="branch", forks=True)
    sendings = requests + requests[::5]
    random.Random(1).shuffle(sendings)
    with Destination() as destination, Server(tmp_path / "data", "--forward-to", destination.url) as server:
        send_all(server, sendings)
        assert exported_spans(server) == spans_in(requests)
        assert server.cli("remap").stdout.endswith("and 0 changed.\n")
        destination.wait_for(len(spans_in(requests)))
        assert sum(map(len, requests)) > 40 * 100 * DISTINCT_BYTES_A_CALL
        assert stored_bytes(server) < 8 * 100 * DISTINCT_BYTES_A_CALL


def test_new_prices_do_not_store_the_history_again(tmp_path):
    with Server(tmp_path / "data") as server:
        send_all(server, requests := long_run(20))
        server.stop()
    before = query(server, "SELECT sum(length(data)) FROM spanfold.chunks")
    (tmp_path / "prices.toml").write_text('["gpt-4o"]\ninput = 1\noutput = 1\n')
    with Server(tmp_path / "data", "--prices-file", "prices.toml") as server:
        assert server.cli("remap").stdout.endswith("and 20 changed.\n")
        assert exported_spans(server) == spans_in(requests)
        server.stop()
    assert int(query(server, "SELECT sum(length(data)) FROM spanfold.chunks")) < int(before) * 1.1


def test_workspaces_share_no_text_and_a_deleted_runs_leaves_the_disk(own_server):
    server, other, trace = own_server, own_server.new_workspace(), Trace()
    shared = long_run(8, trace)
    send_all(server, shared + long_run(8, secret := Trace(), "secret"))
    send_all(other, shared)
    for doomed in (trace, secret):
        server.api(f"/traces/{doomed.id.hex()}", method="DELETE")
    server.api("/purge")
    assert (exported_spans(other), other.page(text="file3end")["total"]) == (spans_in(shared), 1)
    assert rows_holding(server, "secret3end") == 0


def long_prompt(server, name, seconds):
    prompt = f"{name} {noise('both', 40_000)} only{name} {noise(name, 20_000)}"
    server.send(codex_event("user_prompt", seconds, prompt=prompt) + codex_usage(seconds + 1, 10), "logs")
    return prompt


@pytest.mark.parametrize("removal", ["delete", "expire"])
def test_a_run_keeps_the_text_that_it_shared_with_a_removed_run_of_its_session(tmp_path, removal):
    a_day_ago = "import time; real = time.time_ns; from pathlib import Path\n"
    a_day_ago += "time.time_ns = lambda: real() - (0 if Path('today').exists() else 86_400 * 10**9)"
    with Server(tmp_path / "data", before=a_day_ago) as server:
        long_prompt(server, "first", 1)
        (first,) = listed_ids(server)
        (tmp_path / "today").touch()
        prompt = long_prompt(server, "second", 11)
        if removal == "delete":
            server.api(f"/traces/{first}", method="DELETE")
        else:
            server.api("/retention", {"days": 0.5}, method="PUT")
        server.settle()
        server.api("/purge")
        (row,) = by_question(server).values()
        assert prompt in server.http.get(f"/api/v1/traces/{row['id']}").text
        assert listed_ids(server, text=noise("both", 40_000)[9000:9100]) == {row["id"]}
        assert (rows_holding(server, "onlyfirst"), server.log) == (0, "")


def test_a_trace_that_goes_on_after_it_expired_stores_its_history_afresh(own_server):
    server, requests = own_server, long_run(12)
    send_all(server, requests[:8])
    server.settle()
    server.api("/retention", {"days": 1e-9}, method="PUT")
    server.api("/purge")
    send_all(server, requests[8:])
    assert exported_spans(server) == spans_in(requests[8:])
    assert len(listed_ids(server, text="file2end")) == 1


def test_a_sweep_by_another_server_during_an_insert_takes_no_chunk_that_it_needs(database, monkeypatch):
    trace, writing = Trace(), Intake(database)
    sweeping = Intake(database) if isinstance(database, ServerDatabase) else writing
    first, second = (read_batch(TRACES, body, KNOWN).columns() for body in long_run(8, trace)[6:8])
    writing.insert([("w", first, Stamp(1, 1, REVISION))])
    removal, store = Removal(database, time.sleep), database.store

    def sweep():
        removal.remove("records", "true", {})
        sweeping.sweep(removal, [])

    def sweep_and_store(entry):
        monkeypatch.setattr(database, "store", store)
        sweep()
        store(entry)

    # In one process the two take turns.
    monkeypatch.setattr(database, "store", sweep_and_store) if isinstance(
        database, ServerDatabase
    ) else sweep()
    writing.insert([("w", second, Stamp(1, 2, REVISION))])
    content = ContentReader(database).read({TraceKey("w", trace.id): None})
    assert [content[each].payload for each in second.record_id] == list(second.payload)


def test_a_store_with_whole_records_shrinks_and_becomes_searchable_by_itself(tmp_path):
    with Server(tmp_path / "data", before=UNCHUNKED, migrates=True) as server:
        send_all(server, requests := long_run(80))
        assert listed_ids(server, text="file7end") == set()
        before = stored_bytes(server)
    with Server(tmp_path / "data") as server:
        wait_for_the_remap(server)
        assert (exported_spans(server), len(listed_ids(server, text="file7end"))) == (spans_in(requests), 1)
        assert stored_bytes(server) < 8 * 80 * DISTINCT_BYTES_A_CALL < before


@pytest.mark.slow
def test_kill_9_inside_ingest_deletion_and_purge_leaves_no_record_without_its_text(tmp_path):
    chance, kept = random.Random(3), []
    with Server(tmp_path / "data", before="INTERVALS.flush = 0.05") as server, ThreadPoolExecutor(2) as pool:

        def send_until_killed(requests):
            for place, body in enumerate(requests):
                try:
                    server.send(body)
                except httpx.TransportError:
                    return requests[place:]
            return []

        def delete_and_purge(trace):
            with suppress(httpx.TransportError):
                server.api(f"/traces/{trace.id.hex()}", method="DELETE")
                server.api("/purge")

        for turn in range(4):
            send_all(server, long_run(5, doomed := Trace(), "doomed"))
            kept += (requests := long_run(25, name=f"kept{turn}"))
            sending, deleting = (
                pool.submit(send_until_killed, requests),
                pool.submit(delete_and_purge, doomed),
            )
            time.sleep(chance.uniform(0.05, 0.3) * (turn + 1))
            server.process.kill()
            unacknowledged, _ = sending.result(), deleting.result()
            server.stop(signal.SIGKILL)
            send_all(server.start(), unacknowledged)
            server.http.delete(f"/api/v1/traces/{doomed.id.hex()}")
        server.api("/purge")
        assert exported_spans(server) == spans_in(kept)
        assert (rows_holding(server, "doomed"), server.log) == (0, "")


def test_an_entry_of_the_log_that_a_crash_cut_short_costs_no_other(own_server):
    server, whole = own_server, Trace()
    server.send(traces(whole.chat(1)))
    server.stop(signal.SIGKILL)
    (file,) = server.data_dir.glob("log/*")
    file.write_bytes(file.read_bytes() + file.read_bytes()[:-9])
    server.start().send(traces((later := Trace()).chat(1)))
    server.stop(signal.SIGKILL)
    server.start().settle()
    assert (server.rows().keys(), server.log) == ({whole.id.hex(), later.id.hex()}, "")


def test_a_record_that_has_lost_a_chunk_is_shown_without_its_content(own_server):
    send_all(own_server, long_run(8, trace := Trace()))
    own_server.stop()
    query(own_server, "TRUNCATE TABLE spanfold.chunks")
    run = own_server.start().run(trace.id)
    assert (run["input_tokens"], run["llm_calls"][-1]["rendered_input"]) == (800, [])
    assert run["llm_calls"][0]["rendered_input"][0]["content"] == "Read each file."


def test_a_detail_that_comes_in_pieces_is_the_same_as_one_that_comes_whole(tmp_path):
    with Server(tmp_path / "data") as server:
        send_at_once(server, [request for case in EVERY_CASE[::8] for request in case.requests])
        server.api("/skills/sync", {"skills": [{"name": "tone", "body_markdown": (body := noise(1, 200))}]})
        told = {"rendered_input": [{"role": "system", "content": f"{noise(2, 9000)}\n{body}"}]}
        tools = {"tool_calls": [{"tool_name": "find", "result": noise(3, 9000)}]}
        posted = post(server, a_run(llm_calls=[a_call(**tools), a_call(**told)], session_metadata={"a": 1}))
        server.api(f"/traces/{posted}/annotations", {"notes": "Fine."})
        assert server.run(posted)["skills_delivered_sites"]
        send_all(server, long_run(12, trace := Trace(), forks=True))
        expected = everything_in(server)
        lines = sorted(server.cli("export", "--format", "runtrace").stdout.split("\n")[:-1])
        server.stop()
    in_pieces = "from spanfold.runs import batching; batching.BATCH_BYTES = 16_000"
    with Server(tmp_path / "data", before=in_pieces) as server:
        assert "content-length" not in server.http.get(f"/api/v1/traces/{trace.id.hex()}").headers
        assert_same_runs(everything_in(server), expected)
        exported = server.cli("export", "--format", "runtrace").stdout.split("\n")[:-1]
        assert_same_runs(*({run["id"]: run for run in map(json.loads, each)} for each in (exported, lines)))
        assert json.loads(server.cli("traces", "show", trace.id.hex(), "--json").stdout) == server.run(
            trace.id
        )
        assert "gpt-4o" in server.cli("traces", "show", trace.id.hex()).stdout
