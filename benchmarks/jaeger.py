"""Times of Jaeger's query API. A search reads records, so the runs are ingested and not copied."""

import json
import random
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import Any

from benchmarks.measures import connection_to, print_row, real_server
from benchmarks.senders import deliver
from benchmarks.workload import RESOURCE, SPANS_A_RUN, TOOLS, Workload
from tests.support.server import Server, eventually

RUNS, SAMPLES = 50_000, 9
SERVICE = RESOURCE["service.name"]


def jaeger(workload: Workload, folder: Path) -> None:
    with real_server(folder / "data") as server:
        sent = deliver(
            connection_to(server, "http"), workload.whole(), lambda so_far: so_far.spans < RUNS * SPANS_A_RUN
        )

        def all_are_listed() -> None:
            assert server.page()["total"] == len(sent.tokens)

        eventually(all_are_listed, seconds=300)
        print_row(f"Request, over {len(sent.tokens):,} runs", "Median, ms", "Slowest, ms", header=True)
        for name, draw in _requests(server, list(sent.tokens)).items():
            times = [_milliseconds(server, *draw()) for _ in range(SAMPLES)]
            print_row(name, f"{median(times):,.0f}", f"{max(times):,.0f}")


def _requests(server: Server, trace_ids: list[bytes]) -> dict[str, Callable[[], tuple[str, dict[str, Any]]]]:
    rng = random.Random(1)

    def any_trace() -> str:
        return f"traces/{rng.choice(trace_ids).hex()}"

    def search(tags: dict[str, str] | None = None, **more: Any) -> tuple[str, dict[str, Any]]:
        return "traces", {"service": SERVICE, "limit": 20, "tags": json.dumps(tags or {})} | more

    def tag_of_one_run(key: str) -> dict[str, str]:
        spans = server.get(f"/jaeger/api/{any_trace()}")["data"][0]["spans"]
        return {key: next(tag["value"] for span in spans for tag in span["tags"] if tag["key"] == key)}

    return {
        "Services": lambda: ("services", {}),
        "Operations": lambda: (f"services/{SERVICE}/operations", {}),
        "One trace": lambda: (any_trace(), {}),
        "The newest 20": search,
        "The newest 1,500": lambda: search(limit=1500),
        "By operation": lambda: search(operation=f"execute_tool {rng.choice(TOOLS)}"),
        "By `error=true`": lambda: search({"error": "true"}),
        "By a tag that one run has": lambda: search(tag_of_one_run("gen_ai.response.id")),
        "By a number that no run has": lambda: search({"gen_ai.usage.output_tokens": "7"}),
        "By an operation and a duration that no span has": lambda: search(
            operation=f"execute_tool {rng.choice(TOOLS)}", minDuration="3s"
        ),
    }


def _milliseconds(server: Server, path: str, parameters: dict[str, Any]) -> float:
    began = time.perf_counter()
    server.http.get(f"/jaeger/api/{path}", params=parameters).raise_for_status()
    return (time.perf_counter() - began) * 1000
