"""Nothing that was acknowledged is lost, whatever is killed or fails."""

import os
import random
import resource
import signal
import subprocess
import sys
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import grpc
import httpx
import pytest
from google.rpc.error_details_pb2 import RetryInfo
from google.rpc.status_pb2 import Status

from tests.support.otlp import Trace, span_id, traces
from tests.support.server import SPANFOLD, Server, eventually

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses /proc and prlimit")


def send_spread_runs(server, over_grpc, acknowledged):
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


def test_kill_9_at_random_moments_under_load(own_server):
    server, moments, acknowledged = own_server, random.Random(9), defaultdict(set)
    # The last is long enough for the folder to save its position before the kill.
    for seconds in [moments.uniform(0.1, 1.5) for _ in range(4)] + [5.5]:
        decoders = server.decoders()
        with ThreadPoolExecutor(4) as senders:
            sending = [
                senders.submit(send_spread_runs, server, number % 2, acknowledged) for number in range(4)
            ]
            time.sleep(seconds)
            server.process.kill()
            for each in sending:
                each.result()
        server.stop(signal.SIGKILL)
        eventually(lambda ended=decoders: assert_ended(ended))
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


def assert_refused_until(server, repair):
    """Both transports give their retryable refusal, and the same requests succeed after `repair`."""
    over_http, over_grpc = Trace(), Trace()
    bodies = [traces(run.chat(1, ask=os.urandom(100_000).hex())) for run in (over_http, over_grpc)]
    response = server.post(bodies[0])
    assert (response.status_code, response.headers["retry-after"]) == (503, "1")
    assert Status.FromString(response.content).message == "the store is unavailable; try again"
    with pytest.raises(grpc.RpcError) as failure:
        server.call(bodies[1])
    assert failure.value.code() is grpc.StatusCode.UNAVAILABLE
    status, delay = (
        Status.FromString(dict(failure.value.trailing_metadata())["grpc-status-details-bin"]),
        RetryInfo(),
    )
    assert status.details[0].Unpack(delay)
    assert server.metric('spanfold_records_refused_total{signal="traces"}') == 2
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


@pytest.mark.parametrize("spare_bytes", [0, 280_000], ids=["nothing fits", "only the staged insert fits"])
def test_a_full_disk_refuses_and_then_recovers(tmp_path, spare_bytes):
    if subprocess.run(["unshare", "-rm", "true"], capture_output=True).returncode:
        pytest.skip("mounting a small disk needs user namespaces")
    disk = tmp_path / "disk"
    disk.mkdir()
    on_a_small_disk = [
        "unshare",
        "-rm",
        "sh",
        "-c",
        'mount -t tmpfs -o size=32m none "$0" && exec "$@"',
        disk,
    ]
    with Server(disk, command=[*on_a_small_disk, *SPANFOLD]) as server:
        earlier = Trace()
        server.send(traces(earlier.chat(1)))
        server.settle()
        filler = Path(f"/proc/{server.process.pid}/root{disk}/filler")
        filler.touch()
        space = os.statvfs(filler)
        # The server may be saving its position at this moment, and take the last of the room itself.
        with suppress(OSError):
            filler.write_bytes(bytes(space.f_bavail * space.f_frsize - spare_bytes))
        assert server.run(earlier.id)["input_tokens"] == 100
        assert_refused_until(server, filler.unlink)
        assert earlier.id.hex() in server.rows()
        assert "could not store a batch" in server.log


def test_killed_decoders_are_replaced(own_server):
    decoders = own_server.decoders()
    assert len(decoders) == 2
    for pid in decoders:
        os.kill(pid, signal.SIGKILL)
    eventually(lambda: assert_ended(decoders))
    trace = Trace()
    own_server.send(traces(trace.chat(1)))
    assert own_server.run(trace.id)["input_tokens"] == 100
