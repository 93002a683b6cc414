"""Times and memory of insights. They read records, so the runs are ingested and not copied."""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from statistics import median

from benchmarks.long_runs import coding_run
from benchmarks.measures import connection_to, megabytes, print_row, real_server
from benchmarks.senders import deliver, deliver_in_order
from benchmarks.workload import SPANS_A_RUN, Workload
from tests.support.server import Server

RUNS, LONG_RUNS, CALLS, SAMPLES = 1_000_000, 4, 450, 5


def insights(workload: Workload, folder: Path, runs: int) -> None:
    print_row("Request", "First, s", "Median, s", "Peak memory, MB", header=True)
    with real_server(folder / "long") as server:
        deliver_in_order(connection_to(server, "http"), [coding_run(n, CALLS) for n in range(LONG_RUNS)])
        _measure(server, f"{LONG_RUNS} runs of {CALLS} calls")
    with real_server(folder / "many") as server:
        deliver(connection_to(server, "http"), workload.whole(), lambda sent: sent.spans < runs * SPANS_A_RUN)
        _measure(server, f"{runs:,} runs")


def _measure(server: Server, stored: str) -> None:
    server.settle()
    time.sleep(30)
    first, second = (row["id"] for row in server.page()["traces"][:2])
    requests = {
        "API: insights": partial(server.get, "/api/v1/insights"),
        "API: topics": partial(server.get, "/api/v1/topics"),
        "API: two runs": partial(server.get, f"/api/v1/traces/{first}/diff", **{"with": second}),
        "API: the most similar run": partial(server.get, f"/api/v1/traces/{first}/diff"),
        "CLI: insights": partial(server.cli, "insights"),
        "Page: insights": lambda: server.http.get("/insights").raise_for_status(),
    }
    for name, request in requests.items():
        seconds, peaks = zip(*(_seconds_and_peak(server, request) for _ in range(SAMPLES)), strict=True)
        print_row(f"{name}, over {stored}", f"{seconds[0]:.1f}", f"{median(seconds):.1f}", max(peaks))


def _seconds_and_peak(server: Server, request: Callable[[], object]) -> tuple[float, int]:
    def timed() -> float:
        began = time.monotonic()
        request()
        return time.monotonic() - began

    with ThreadPoolExecutor(1) as thread:
        asking, peak = thread.submit(timed), megabytes(server)
        while not asking.done():
            time.sleep(0.2)
            peak = max(peak, megabytes(server))
        return asking.result(), peak
