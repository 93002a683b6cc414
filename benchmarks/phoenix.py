"""Arize Phoenix, the peer: in an environment of its own, with its default SQLite, on the same workload."""

import os
import sqlite3
import subprocess
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import httpx

from benchmarks.senders import deliver, deliver_in_order, grpc_sender, http_sender
from benchmarks.workload import Sending, Workload

_REQUIREMENTS = ("arize-phoenix==20.26.1", "opentelemetry-sdk<1.46")
_HTTP, _GRPC = "127.0.0.1:6006", "127.0.0.1:6007"
_SPANS = 5100


def install(environment: Path) -> None:
    if not (environment / "bin" / "phoenix").exists():
        subprocess.run(["uv", "venv", "--quiet", "--clear", environment], check=True)
        command = ["uv", "pip", "install", "--quiet", "--compile-bytecode", "--python", environment]
        subprocess.run([*command, *_REQUIREMENTS], check=True, cwd=environment)


def ingest_rate(environment: Path, folder: Path, workload: Workload, transport: str) -> float:
    """Spans a second. A span counts once it is in the database: Phoenix acknowledges before that."""
    connect = (lambda: http_sender(_HTTP, "")) if transport == "http" else (lambda: grpc_sender(_GRPC, ""))
    with _running(environment, folder):
        # The first request pays for imports and statement caches.
        warm_up = workload.one_run()
        connect()(warm_up)
        _wait_for_spans(folder, warm_up.spans)
        requests = workload.whole()
        batch = [request for _ in range(_SPANS // 510) for request in next(requests)]
        rounds = iter([True, False])
        delivered = deliver(connect, iter([batch]), lambda _: next(rounds))
        _wait_for_spans(folder, warm_up.spans + delivered.spans)
        return delivered.spans / (time.monotonic() - delivered.began)


def long_runs(environment: Path, folder: Path, senders: list[list[Sending]]) -> tuple[float, int]:
    """The seconds until all is in the database, and that file's size."""
    with _running(environment, folder):
        began = time.monotonic()
        deliver_in_order(lambda: http_sender(_HTTP, ""), senders)
        _wait_for_spans(folder, sum(request.spans for requests in senders for request in requests))
        return time.monotonic() - began, (folder / "phoenix.db").stat().st_size


@contextmanager
def _running(environment: Path, folder: Path) -> Iterator[None]:
    folder.mkdir()
    variables = {
        "PHOENIX_WORKING_DIR": str(folder),
        "PHOENIX_HOST": "127.0.0.1",
        "PHOENIX_PORT": _HTTP.partition(":")[2],
        "PHOENIX_GRPC_PORT": _GRPC.partition(":")[2],
        "PHOENIX_TELEMETRY_ENABLED": "false",
        "PHOENIX_ALLOW_EXTERNAL_RESOURCES": "false",
    }
    with (folder / "log").open("w") as log:
        process = subprocess.Popen(
            [environment / "bin" / "phoenix", "serve"], env=os.environ | variables, stdout=log, stderr=log
        )
    try:
        for _ in range(600):
            try:
                httpx.get(f"http://{_HTTP}/healthz").raise_for_status()
                break
            except httpx.HTTPError:
                time.sleep(0.5)
        else:
            raise RuntimeError(f"Phoenix did not start:\n{(folder / 'log').read_text()}")
        yield
    finally:
        process.kill()
        process.wait()


def _wait_for_spans(folder: Path, count: int) -> None:
    for _ in range(900):
        with closing(sqlite3.connect(f"file:{folder / 'phoenix.db'}?mode=ro", uri=True)) as database:
            if database.execute("SELECT count(*) FROM spans").fetchone()[0] >= count:
                return
        time.sleep(0.2)
    raise RuntimeError(f"Phoenix did not store {count} spans in three minutes")
