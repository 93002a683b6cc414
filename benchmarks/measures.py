"""What every section needs: a real server, its memory and disk, and a row of the table."""

import json
import re
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

from benchmarks.senders import Delivered, Send, grpc_sender, http_sender
from tests.support.server import SPANFOLD, Server


class Peers(NamedTuple):
    """The other programs that a section measures."""

    phoenix: Path | None
    """The environment that it is installed in."""
    collector: bool


class _UsualServer(Server):
    """Its workers follow the cores, where a test's server always has two."""

    settings: ClassVar = {"SPANFOLD_HTTP_PORT": "0", "SPANFOLD_GRPC_PORT": "0"}


real_server = partial(_UsualServer, command=SPANFOLD)


def connection_to(server: Server, transport: str) -> Callable[[], Send]:
    if transport == "http":
        return partial(http_sender, server.url.removeprefix("http://"), server.key)
    return partial(grpc_sender, server.grpc_address, server.key)


def offline(data: Path, task: str, *arguments: int) -> Any:
    command = [sys.executable, "-m", "benchmarks.bulk", str(data), task, *map(str, arguments)]
    return json.loads(subprocess.check_output(command))


def megabytes(server: Server) -> int:
    """The proportional set size of the server and its workers, so that pages which they share count once."""
    rollups = [
        Path(f"/proc/{pid}/smaps_rollup").read_text() for pid in (server.process.pid, *server.workers())
    ]
    return (
        sum(int(size) for rollup in rollups for size in re.findall(r"^Pss:\s+(\d+)", rollup, re.M))
        * 1024
        // 10**6
    )


def print_row(*cells: object, header: bool = False) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)
    if header:
        print("|" + "---|" * len(cells))


def check_totals(data: Path, delivered: Delivered) -> None:
    listed = offline(data, "totals")
    wrong = sum(listed.get(trace_id.hex()) != tokens for trace_id, tokens in delivered.tokens.items())
    if wrong or not delivered.tokens:
        raise RuntimeError(f"{wrong} of {len(delivered.tokens)} acknowledged runs are missing or wrong")
