"""Where a server's CPU time goes, from /proc."""

import os
import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from tests.support.server import Server

# ClickHouse names its threads in camel case, and the other names are gRPC's and the allocator's. Python's
# threads have the name of the process, or from 3.14 their own, which for an unnamed pool is ThreadPoolExecu.
_NATIVE_THREAD = re.compile(r"(?!ThreadPoolExecu)[A-Z]\w+|event_engine|lifeguard|grpc_\w+|jemalloc_\w+")


class Cpu(NamedTuple):
    python: float
    """The main process's Python threads, with the native code that they call."""
    clickhouse: float
    """The rest of the main process: ClickHouse's threads, gRPC's, and any thread that has ended."""
    workers: float

    def a_span_since(self, before: "Cpu", spans: int) -> "Cpu":
        """From two readings in seconds, the microseconds that a span took."""
        return Cpu(*((now - then) / spans * 10**6 for now, then in zip(self, before, strict=True)))

    def rate_on(self, cores: int) -> float:
        """An estimate of spans a second, from microseconds a span. Python's threads share one core."""
        return 10**6 / max(self.python, sum(self) / cores)


def cpu_seconds(server: Server) -> Cpu:
    main, python = Path(f"/proc/{server.process.pid}"), 0.0
    for thread in main.glob("task/*"):
        # A thread may end between the listing and the reading.
        with suppress(OSError):
            if not _NATIVE_THREAD.fullmatch((thread / "comm").read_text().strip()):
                python += _seconds(thread)
    workers = sum(_seconds(Path(f"/proc/{pid}")) for pid in server.workers())
    return Cpu(python, _seconds(main) - python, workers)


def _seconds(task: Path) -> float:
    user, system = (task / "stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")
