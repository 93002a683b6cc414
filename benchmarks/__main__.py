"""Runs the benchmarks and prints their figures as Markdown. The method is in docs/performance.md."""

import fcntl
import os
import platform
import socket
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

import click
from platformdirs import user_cache_path

from benchmarks import insights, jaeger, long_sections, phoenix, raw_collector, sections
from benchmarks.measures import Peers
from benchmarks.workload import Workload
from tests.support.collector import build_collector

_LONG = ("history", "large", "quiet")
_SECTIONS = (
    "ingest", "shared", "idle", *_LONG, "skills", "rules", "edits", "pipeline", "dashboard", "jaeger",
    "insights", "soak", "scale",
)  # fmt: skip
_MODULES = {"jaeger": jaeger, "insights": insights} | dict.fromkeys(_LONG, long_sections)
_SIOCSIFFLAGS, _IFF_UP = 0x8914, 1


@click.command(help=__doc__)
@click.argument("chosen", nargs=-1, type=click.Choice(_SECTIONS))
@click.option("--no-peer", is_flag=True, help="Leave out Phoenix, and the Collector that stores raw spans.")
@click.option("--no-phoenix", is_flag=True, help="Leave out only Phoenix.")
@click.option("--seconds", default=float(sections.INGEST_SECONDS), help="The length of a turn of `ingest`.")
@click.option("--runs", default=insights.RUNS, help="How many short runs `insights` stores.")
@click.option("--isolated", is_flag=True, hidden=True)
def main(
    chosen: tuple[str, ...], no_peer: bool, no_phoenix: bool, seconds: float, runs: int, isolated: bool
) -> None:
    chosen = chosen or _SECTIONS
    with_phoenix = not (no_peer or no_phoenix or {"ingest", "history"}.isdisjoint(chosen))
    peers = Peers(
        phoenix=user_cache_path("spanfold") / "phoenix" if with_phoenix else None,
        collector=not no_peer and "ingest" in chosen,
    )
    if not isolated:
        if peers.phoenix:
            phoenix.install(peers.phoenix)
        if peers.collector:
            build_collector(raw_collector.SOURCE)
        if "pipeline" in chosen:
            build_collector()
        # Phoenix's gRPC port binds every interface, so all runs where there is only loopback.
        sys.exit(
            subprocess.call(
                ["unshare", "-rn", sys.executable, "-m", "benchmarks", "--isolated", *sys.argv[1:]]
            )
        )
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, _SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", _IFF_UP))

    workload = Workload()
    print(f"{os.cpu_count()} cores, Python {platform.python_version()}, {workload.bytes_a_span:.0f} B a span")
    for name in chosen:
        print(f"\n## {name}\n", flush=True)
        with tempfile.TemporaryDirectory(prefix="spanfold-benchmark-") as folder:
            section = getattr(_MODULES.get(name, sections), name)
            extras = {"ingest": (peers, seconds), "history": (peers,), "insights": (runs,)}
            section(workload, Path(folder), *extras.get(name, ()))


main()
