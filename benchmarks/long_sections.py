"""The figures for long runs, and for a quiet server."""

import re
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from statistics import median, quantiles

from benchmarks import phoenix
from benchmarks.cpu import cpu_seconds
from benchmarks.long_runs import chat, coding_run
from benchmarks.measures import Peers, connection_to, megabytes, print_row, real_server
from benchmarks.senders import deliver_in_order
from benchmarks.workload import Sending, Workload
from tests.support.otlp import Trace
from tests.support.server import Server

IDLE_SECONDS = 120
QUIET_SECONDS = 120


def history(_: Workload, folder: Path, peers: Peers) -> None:
    six_runs = [list(coding_run(seed, 120)) for seed in range(6)]
    workloads: dict[str, Callable[[], list[Iterable[Sending]]]] = {
        "Six runs of 120 calls": lambda: [*six_runs],
        "One run of 450 calls": lambda: [coding_run(0, 450)],
        "One 3 MB image in 60 calls": lambda: [coding_run(0, 60, image_bytes=3 * 10**6)],
        "Six chats of 40 turns": lambda: [list(chat(seed, 40)) for seed in range(6)],
    }
    print_row("Workload", "Sent, MB", "MB/s", "Disk, MB", header=True)
    with ExitStack() as stack:
        sent = []
        for number, (name, senders) in enumerate(workloads.items()):
            server = stack.enter_context(real_server(folder / str(number)))
            sent.append((name, server, _disk(server), *_send(server, senders())))
        time.sleep(IDLE_SECONDS)
        rows = [(name, size, seconds, _disk(server) - empty) for name, server, empty, size, seconds in sent]
    if peers.phoenix:
        rows.append(
            (
                "The six runs in Phoenix",
                rows[0][1],
                *phoenix.long_runs(peers.phoenix, folder / "peer", six_runs),
            )
        )
    for name, size, seconds, disk in rows:
        print_row(name, f"{size / 1e6:.0f}", f"{size / 1e6 / seconds:.1f}", f"{disk / 1e6:.2f}")


def large(workload: Workload, folder: Path) -> None:
    with real_server(folder / "data") as server, ThreadPoolExecutor(6) as readers:
        _send(server, [coding_run(0, 450, trace := Trace())])
        other = server.new_workspace()
        other.send(workload.one_run().body)
        small: dict[str, Callable[[], object]] = {
            "/healthz": lambda: server.get("/healthz"),
            "Ingest": lambda: other.send(workload.one_run().body),
            "Another workspace's list": other.page,
        }

        def detail() -> int:
            with server.http.stream("GET", f"/api/v1/traces/{trace.id.hex()}") as response:
                return sum(map(len, response.raise_for_status().iter_raw()))

        print_row(
            "Details of 450 calls", "s", "Peak memory, MB", *(f"{name}, ms" for name in small), header=True
        )
        for count in (0, 1, 6):
            began, reading = time.monotonic(), [readers.submit(detail) for _ in range(count)]
            times: dict[str, list[float]] = {name: [] for name in small}
            peak = 0
            while not all(each.done() for each in reading) or time.monotonic() < began + 5:
                peak = max(peak, megabytes(server))
                for name, request in small.items():
                    time.sleep(0.05)
                    times[name].append(_milliseconds(request))
            size = sum(each.result() for each in reading) / 1e6
            figures = (f"{median(own):.1f} / {quantiles(own, n=20)[-1]:.1f}" for own in times.values())
            print_row(f"{count} ({size:,.0f} MB)", f"{time.monotonic() - began:.0f}", peak, *figures)


def quiet(workload: Workload, folder: Path) -> None:
    with real_server(folder / "data") as server:
        send, before, began = connection_to(server, "http")(), _used(server), time.monotonic()
        for number in range(1, 5 * QUIET_SECONDS + 1):
            send(workload.one_span())
            time.sleep(max(began + number / 5 - time.monotonic(), 0))
        seconds, written = (after - first for first, after in zip(before, _used(server), strict=True))
    print_row("CPU seconds", "Written, MB", header=True)
    print_row(f"{seconds:.1f}", f"{written / 1e6:.0f}")


def _send(server: Server, senders: list[Iterable[Sending]]) -> tuple[int, float]:
    """The bytes, and the seconds until the list has every run right."""
    delivered = deliver_in_order(connection_to(server, "http"), senders)
    server.settle()
    seconds = time.monotonic() - delivered.began
    listed = {bytes.fromhex(run_id): row["total_tokens"] for run_id, row in server.rows().items()}
    if listed != delivered.tokens:
        raise RuntimeError("the list does not have the runs that were sent")
    return delivered.size, seconds


def _disk(server: Server) -> int:
    return sum(file.stat().st_size for file in server.data_dir.rglob("*") if file.is_file())


def _used(server: Server) -> tuple[float, int]:
    """CPU seconds, and bytes written to the disk, of the server and its workers."""
    counters = [Path(f"/proc/{pid}/io").read_text() for pid in (server.process.pid, *server.workers())]
    written = sum(int(re.findall(r"^write_bytes: (\d+)", each, re.M)[0]) for each in counters)
    return sum(cpu_seconds(server)), written


def _milliseconds(request: Callable[[], object]) -> float:
    began = time.perf_counter()
    request()
    return (time.perf_counter() - began) * 1000
