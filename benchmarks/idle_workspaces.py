"""The CPU that a server uses while its workspaces are idle, each with one run, one rule and one alert.

    uv run python -m benchmarks.idle_workspaces [--workspaces 200] [--minutes 4] [--clickhouse]

Each minute has its own row, because scoring goes on watching a run for two minutes after it was written.
"""

import argparse
import os
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from datetime import UTC, datetime
from pathlib import Path

from benchmarks.measures import print_row, real_server
from tests.support.clickhouse import ClickHouse, new_database
from tests.support.posted import a_run, post
from tests.support.server import Server


def cpu_seconds(*pids: int) -> float:
    """The user and system time of these processes together."""
    stats = (Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split() for pid in pids)
    return sum(int(stat[11]) + int(stat[12]) for stat in stats) / os.sysconf("SC_CLK_TCK")


def _children() -> list[int]:
    """The server, and ClickHouse if it has a process of its own."""
    return [*map(int, Path(f"/proc/self/task/{os.getpid()}/children").read_text().split())]


def add_workspaces(server: Server, count: int) -> None:
    def set_up(_: int) -> None:
        team, now = server.new_workspace(), str(datetime.now(UTC))
        team.api("/evaluators", {"name": "finished", "eval_type": "deterministic", "rule": "finished"})
        team.api("/alerts", {"name": "errors", "measure": "error_rate", "above": 0.5})
        post(team, a_run(started_at=now, ended_at=now))

    # On a ClickHouse server each new key or evaluator takes 1.5 s to answer, so several are added at once.
    with ThreadPoolExecutor(16) as pool:
        list(pool.map(set_up, range(count)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workspaces", type=int, default=200)
    parser.add_argument("--minutes", type=int, default=4)
    parser.add_argument("--clickhouse", action="store_true", help="store on a ClickHouse server")
    options = parser.parse_args()
    with ExitStack() as stack:
        folder, env = Path(stack.enter_context(tempfile.TemporaryDirectory())), {}
        if options.clickhouse:
            clickhouse = stack.enter_context(ClickHouse(folder))
            env["SPANFOLD_CLICKHOUSE_URL"] = stack.enter_context(new_database(clickhouse.url))
        server = stack.enter_context(real_server(folder / "data", env=env))
        add_workspaces(server, options.workspaces)
        print_row("Minute", "Share of a core, with ClickHouse", header=True)
        for minute in range(1, options.minutes + 1):
            pids = [*_children(), *server.workers()]
            before = cpu_seconds(*pids)
            time.sleep(60)
            print_row(minute, f"{(cpu_seconds(*pids) - before) / 60:.1%}")


if __name__ == "__main__":
    main()
