"""Times of the list and the detail."""

import random
import time
from collections.abc import Callable, Iterator
from datetime import UTC, datetime, timedelta
from statistics import quantiles
from typing import Any

from benchmarks.workload import AGENTS, TOOLS, Prose
from tests.support.server import Server

_MONTH_START = datetime.now(UTC).replace(day=1, hour=0)


def list_queries(
    prose: Prose, answers: list[str], manifests: list[str], rng: random.Random
) -> dict[str, Callable[[], dict[str, Any]]]:
    """Each draws its value afresh, so that no cache answers for it."""

    def day() -> dict[str, Any]:
        start = _MONTH_START - timedelta(days=rng.uniform(10, 27))
        return {
            "started_at_from": start.isoformat(),
            "started_at_to": (start + timedelta(days=1)).isoformat(),
        }

    def compat() -> dict[str, Any]:
        return {"compat_status": rng.choice(["keep", "replay"])}

    def word(low: int, high: int) -> str:
        return prose.words[rng.randrange(low, high)]

    def phrase() -> str:
        words = rng.choice(answers).split()
        start = rng.randrange(len(words) - 4)
        return " ".join(words[start : start + 4])

    return {
        "no filter": dict,
        "offset=10000": lambda: {"offset": 10_000},
        "status": lambda: {"status": rng.choice(["success", "degraded", "error"])},
        "agent_name": lambda: {"agent_name": rng.choice(AGENTS)},
        "source_type": lambda: {"source_type": rng.choice(["production", "evaluation"])},
        "manifest_id": lambda: {"manifest_id": rng.choice(manifests)},
        "session_id": lambda: {"session_id": f"session-{rng.randrange(1_250_000, 1_500_000)}"},
        "model_name": lambda: {"model_name": rng.choice(["gpt-4.1", "gpt-4o-mini"])},
        "tool_name": lambda: {"tool_name": rng.choice(TOOLS)},
        "child_agent_name": lambda: {"child_agent_name": rng.choice(["researcher", "nobody"])},
        "child_status": lambda: {"child_status": rng.choice(["error", "success"])},
        "prompt_version": lambda: {"prompt_version": rng.randint(1, 6)},
        "prompt_source": lambda: {"prompt_source": "fallback"},
        "has_spans": lambda: {"has_spans": rng.random() < 0.5},
        "has_llm_calls": lambda: {"has_llm_calls": rng.random() < 0.5},
        "include_fixtures": lambda: {"include_fixtures": False},
        "eval_verdict": lambda: {"eval_verdict": rng.choice(["pass", "drop", "evaluated", "unevaluated"])},
        "target_manifest_id": lambda: {"target_manifest_id": rng.choice(manifests)},
        "the same with compat_status": lambda: {"target_manifest_id": rng.choice(manifests), **compat()},
        "compat_status for one agent": lambda: {"agent_name": rng.choice(AGENTS), **compat()},
        "compat_status for all agents": compat,
        "skill_name": lambda: {"skill_name": f"skill-{rng.randrange(200)}"},
        "experiment and arm": lambda: {"experiment": "exp_1", "experiment_arm": rng.choice("ab")},
        "started_at range": day,
        "user_id": lambda: {"user_id": f"user-{rng.randrange(10**6)}"},
        "environment": lambda: {"environment": rng.choice(["staging", "production"])},
        "release": lambda: {"release": f"1.{rng.randint(2, 3)}"},
        "tag": lambda: {"tag": f"tag-{rng.randrange(30)}"},
        "metadata": lambda: {"metadata": f"tenant=t{rng.randrange(300)}"},
        "min_cost_usd": lambda: {"min_cost_usd": rng.uniform(0, 0.04)},
        "sorted by cost": lambda: {"sort": "-cost_usd", "max_duration_ms": rng.randrange(10**6, 10**7)},
        "search: a word": lambda: {"search": word(100, 10_000)},
        "search: a common word": lambda: {"search": word(0, 30)},
        "search: a phrase from a run": lambda: {"search": phrase()},
        "search: two common words": lambda: {"search": f"{word(0, 100)} {word(0, 100)}"},
        "text: a word": lambda: {"text": word(100, 10_000)},
        "text: a common word": lambda: {"text": word(0, 30)},
        "text: a phrase from a run": lambda: {"text": phrase()},
        "text: two common words": lambda: {"text": f"{word(0, 100)} {word(0, 100)}"},
    }


def list_times(server: Server, prose: Prose, samples: int) -> Iterator[tuple[str, list[float]]]:
    """For each filter, the 95th percentile in milliseconds: sorted by arrival, and by start."""
    rng = random.Random(1)
    answers = [row["final_output"] for row in server.page(limit=100)["traces"]]
    manifests = [row["id"] for row in server.get("/api/v1/manifests", limit=1000)["manifests"]]
    for name, draw in list_queries(prose, answers, manifests, rng).items():
        figures = []
        for sort in ("created_at", "started_at"):
            queries = [{"sort": "-" * (sample % 2) + sort} | draw() for sample in range(samples)]
            figures.append(p95([_time(server, "/traces", query) for query in queries]))
        yield name, figures


def detail_times(server: Server, trace_ids: list[bytes]) -> float:
    times = [
        _time(server, f"/traces/{trace_id.hex()}", {}) for trace_id in random.Random(1).sample(trace_ids, 100)
    ]
    return p95(times)


def total_times(server: Server, samples: int) -> Iterator[tuple[str, float]]:
    """The routes that sum over runs."""
    for path in ("/traces/stats", "/traces/eval/stats", "/agents", "/sessions", "/sessions/session-1250001"):
        yield path.replace("session-1250001", "{id}"), p95([_time(server, path, {}) for _ in range(samples)])


def question_times(server: Server, samples: int) -> Iterator[tuple[str, float]]:
    """Breakdowns, errors and explanations, over one month's million runs and over all."""
    last_month = _MONTH_START - timedelta(days=1)
    month = {"started_at_from": last_month.replace(day=1).date(), "started_at_to": last_month.date()}
    questions = {
        "runs by agent": ("/breakdown", {"by": "agent_name"}),
        "runs by day and tenant": ("/breakdown", {"by": "metadata.tenant", "interval": "day", "limit": 10}),
        "runs by user (1M values)": ("/breakdown", {"by": "user_id"}),
        "calls by model": ("/breakdown", {"of": "calls", "by": "model_name"}),
        "tools by name": ("/breakdown", {"of": "tools", "by": "tool_name"}),
        "errors": ("/errors", {}),
    }
    for name, (path, parameters) in questions.items():
        for reach, filters in (("a month", month), ("all", {})):
            yield f"{name}, {reach}", p95([_time(server, path, parameters | filters) for _ in range(samples)])
    for measure in ("cost", "error_rate"):
        releases = {"measure": measure, "field": "release", "before": "1.2", "after": "1.3"}
        yield (
            f"explain {measure}, two releases",
            p95([_time(server, "/explain", releases) for _ in range(samples)]),
        )


def p95(times: list[float]) -> float:
    return quantiles(times, n=20, method="inclusive")[-1]


def _time(server: Server, path: str, parameters: dict[str, Any]) -> float:
    began = time.perf_counter()
    server.http.get(f"/api/v1{path}", params=parameters).raise_for_status()
    return (time.perf_counter() - began) * 1000
