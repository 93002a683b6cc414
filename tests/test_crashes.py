"""Nothing that was acknowledged is lost, whatever is killed or fails."""

import os
import random
import re
import resource
import signal
import sys
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Semaphore

import grpc
import httpx
import pytest
from google.rpc.error_details_pb2 import RetryInfo
from google.rpc.status_pb2 import Status

from tests.support.destination import Destination
from tests.support.disk import OnASmallDisk, files_holding, query
from tests.support.otlp import Trace, span_id, traces
from tests.support.posted import a_run, post
from tests.support.server import Server, eventually, with_the_clock_moved

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses /proc and prlimit")


def send_spread_runs(server, over_grpc, acknowledged, requests):
    """Twenty runs at a time, in four requests with the roots last, until the server is gone."""
    for _ in range(500):
        runs = [Trace() for _ in range(20)]
        for number in (2, 3, 4, 1):
            body = traces(
                *[run.chat(number, 1, ask="Hi " * 99) if number > 1 else run.agent(1) for run in runs]
            )
            try:
                server.call(body) if over_grpc else server.send(body)
            except (grpc.RpcError, httpx.TransportError):
                return
            for run in runs:
                acknowledged[run.id.hex()].add(span_id(number).hex())
            requests.release()


@pytest.mark.slow
def test_kill_9_at_random_moments_under_load(own_server):
    server, moments, acknowledged = own_server, random.Random(9), defaultdict(set)
    # Each kill comes after a number of requests, so that a slow machine stores as much as a fast one.
    for count in [moments.randint(4, 40) for _ in range(4)] + [100]:
        server.send(traces((rootless := Trace()).chat(2, 1)))
        acknowledged[rootless.id.hex()].add(span_id(2).hex())
        requests = Semaphore(0)
        workers = server.workers()
        with ThreadPoolExecutor(4) as senders:
            sending = [
                senders.submit(send_spread_runs, server, number % 2, acknowledged, requests)
                for number in range(4)
            ]
            assert all(requests.acquire(timeout=60) for _ in range(count))
            server.process.kill()
            for each in sending:
                each.result()
        server.stop(signal.SIGKILL)
        eventually(lambda ended=workers: assert_ended(ended))
        server.start()

    server.settle()
    rows = server.rows()
    assert len(acknowledged) > 500
    assert server.page()["total"] == len(rows)
    for trace_id, spans in acknowledged.items():
        row = rows[trace_id]
        assert row["span_count"] >= len(spans)
        assert row["input_tokens"] == 100 * (row["span_count"] - row["complete"])
    # The runs that a kill cut short are those whose row could be behind their records.
    cut_short = [trace_id for trace_id in rows if len(acknowledged[trace_id]) < 4]
    assert cut_short
    for trace_id in cut_short:
        detail = server.run(trace_id, include_content=False)
        assert acknowledged[trace_id] <= {span["id"] for span in detail["spans"]}
        assert rows[trace_id] == {key: detail[key] for key in rows[trace_id]}


def assert_ended(pids):
    for pid in pids:
        status = Path(f"/proc/{pid}/status")
        assert not status.exists() or "zombie" in status.read_text()


def assert_refused_until(server, repair, words="the store is unavailable; try again"):
    """Both transports give their retryable refusal, and the same requests succeed after `repair`."""
    over_http, over_grpc = Trace(), Trace()
    bodies = [traces(run.chat(1, ask=os.urandom(100_000).hex())) for run in (over_http, over_grpc)]
    response = server.post(bodies[0])
    assert (response.status_code, response.headers["retry-after"]) == (503, "1")
    assert words in Status.FromString(response.content).message
    with pytest.raises(grpc.RpcError) as failure:
        server.call(bodies[1])
    assert failure.value.code() is grpc.StatusCode.UNAVAILABLE
    status, delay = (
        Status.FromString(dict(failure.value.trailing_metadata())["grpc-status-details-bin"]),
        RetryInfo(),
    )
    assert status.details[0].Unpack(delay)
    assert server.metric('spanfold_requests_refused_total{reason="unavailable"}') == 2
    assert server.get("/healthz") == {"status": "ok"}

    repair()
    server.send(bodies[0])
    server.call(bodies[1])
    server.settle()
    assert [server.rows()[run.id.hex()]["input_tokens"] for run in (over_http, over_grpc)] == [100, 100]


def test_a_failing_store_refuses_and_then_recovers(own_server):
    unlimited = resource.RLIM_INFINITY
    resource.prlimit(own_server.process.pid, resource.RLIMIT_FSIZE, (10_000, unlimited))
    assert_refused_until(
        own_server,
        lambda: resource.prlimit(own_server.process.pid, resource.RLIMIT_FSIZE, (unlimited, unlimited)),
    )


@pytest.mark.slow
def test_a_full_disk_is_named_and_runs_can_still_be_deleted_and_purged(tmp_path):
    with OnASmallDisk(tmp_path / "disk", 48) as server:
        earlier, noise = Trace(), os.urandom(50_000)
        server.send(traces(earlier.chat(1, attributes={"file": noise})))
        server.settle()
        filler = server.fill()
        assert server.run(earlier.id)["input_tokens"] == 100
        assert "disk is full" in server.cli("demo", code=1).stderr
        server.cli("delete", "run", earlier.id.hex(), "--yes")
        server.cli("retention", "30")
        assert server.cli("purge").stdout == "Purged.\n"
        assert files_holding(server.disk, noise[20_000:20_064]) == []

        def is_shown():
            assert "disk is full" in server.http.get("/traces").text
            assert server.metric("spanfold_disk_full") == 1

        eventually(is_shown)
        assert_refused_until(server, filler.unlink, "the store's disk is full")


@pytest.mark.slow
def test_records_are_refused_while_there_is_still_room_to_delete_them(tmp_path):
    with OnASmallDisk(tmp_path / "disk", 32) as server:
        replies = (
            server.post(traces(Trace().chat(1, attributes={"a": os.urandom(10**6)}))) for _ in range(99)
        )
        refusal = next(reply for reply in replies if reply.status_code != 200)
        assert (refusal.status_code, b"disk is full" in refusal.content) == (503, True)
        assert "too full for a backup" in server.cli("backup", tmp_path / "copy.tar", code=1).stderr
        assert not (tmp_path / "copy.tar").exists()
        assert server.api("/agents/shop/traces", method="DELETE")["deleted"] > 5
        server.cli("purge")
        server.send(traces(Trace().chat(1, attributes={"a": os.urandom(10**6)})))


@pytest.mark.parametrize("table", ["records", "runs"])
def test_a_damaged_part_is_reported_and_kept_and_the_list_follows_the_records(own_server, table):
    server, sent = own_server, [[Trace() for _ in range(50)] for _ in range(3)]
    for number, runs in enumerate(sent, 2):
        # The first run has a span in every part.
        server.send(traces(*[run.chat(1) for run in runs], sent[0][0].chat(number, 1, at=(2000, 3000))))
        server.settle()
        # Reading a run takes it out of the log.
        server.run(runs[0].id)
    server.stop()
    second = (
        f"SELECT path FROM system.parts WHERE table = '{table}' AND active ORDER BY min_block_number LIMIT "
        "1, 1"
    )
    file = Path(query(server, second).strip('"'), "data.bin")
    file.write_bytes(file.read_bytes()[: file.stat().st_size // 2])
    left = {run.id.hex() for runs in (sent if table == "runs" else sent[::2]) for run in runs}
    for _ in range(2):
        server.start()
        assert "1 damaged part" in server.banner
        assert server.metric("spanfold_damaged_parts") == 1
        rows = server.rows()
        assert rows.keys() == left
        assert rows[sent[0][0].id.hex()]["span_count"] == (4 if table == "runs" else 3)
        assert server.cli("export").stderr == f"Exported {len(left)} runs.\n"
        assert Path(re.search(r"is kept in (\S+)\.", server.log)[1], "data.bin").exists()
        server.stop()


def test_a_delete_that_was_cut_short_is_finished_at_the_next_start(own_server):
    server, child = own_server, Trace()
    parent = post(server, a_run("lead"))
    server.send(body := traces(child.chat(1, attributes={"decimal.parent_trace_id": parent}, error="no")))
    server.stop()
    query(
        server,
        "INSERT INTO spanfold.deletions (workspace, trace_id, at) SELECT 'default', "
        f"unhex('{child.id.hex()}'), now64(6)",
    )
    server.start()
    assert [(row["id"], row["status"]) for row in server.page()["traces"]] == [(parent, "success")]
    assert b"its run was deleted" in server.send(body).content
    server.api(f"/traces/{child.id.hex()}", status=404, method="GET")


def test_after_the_clock_steps_back_a_purge_and_forwarding_miss_nothing(tmp_path):
    noise, doomed = os.urandom(5000), Trace()
    with Destination() as destination:
        flags = ("--forward-to", f"{destination.url}?since=2020-01-01")
        with Server(tmp_path / "data", *flags, before=with_the_clock_moved(3600)) as server:
            server.send(traces(doomed.chat(1, attributes={"file": noise})))
            server.api("/purge")
            destination.wait_for(1)
            server.stop()
        with Server(tmp_path / "data", *flags) as server:
            server.send(traces(Trace().chat(1)))
            destination.wait_for(2)
            server.api(f"/traces/{doomed.id.hex()}", method="DELETE")
            assert files_holding(server.data_dir, noise[2000:2064]) != []
            server.api("/purge")
            assert files_holding(server.data_dir, noise[2000:2064]) == []
        assert len(destination.records) == 2


def test_killed_decoders_are_replaced(own_server):
    workers = own_server.workers()
    assert workers
    for pid in workers:
        os.kill(pid, signal.SIGKILL)
    eventually(lambda: assert_ended(workers))
    trace = Trace()
    own_server.send(traces(trace.chat(1)))
    assert own_server.run(trace.id)["input_tokens"] == 100
