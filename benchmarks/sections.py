"""One function for each table of figures."""

import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import chain
from pathlib import Path
from statistics import median
from threading import Event
from typing import NamedTuple, get_args

from benchmarks import phoenix, raw_collector
from benchmarks.cpu import Cpu, cpu_seconds
from benchmarks.long_runs import coding_run
from benchmarks.measures import Peers, check_totals, connection_to, megabytes, offline, print_row, real_server
from benchmarks.reads import detail_times, list_times, question_times, total_times
from benchmarks.senders import Delivered, deliver, for_seconds, http_sender
from benchmarks.workload import Sending, Workload
from spanfold.evaluation.evaluators.shapes import RuleName
from tests.support.browser import chromium, sign_in
from tests.support.clickhouse import any_clickhouse, new_database
from tests.support.collector import DISCARDING, RELAYING, Collector
from tests.support.otlp import Trace, traces
from tests.support.server import Server

INGEST_SECONDS = 20
SOAK_MINUTES = 10
ESTIMATED_CORES = (8, 16)
TRANSPORTS = ("http", "grpc")


class _Ingested(NamedTuple):
    rate: float
    delivered: Delivered
    cpu: Cpu
    """In microseconds a span."""


def ingest(workload: Workload, folder: Path, peers: Peers, seconds: float = INGEST_SECONDS) -> None:
    rivals = ("Phoenix, spans/s", "Ratio", "Collector, spans/s", "Ratio")
    print_row("Workload", "Transport", "Spans/s", *rivals, "Disk, B a span", header=True)
    used: dict[tuple[str, str], Cpu] = {}
    for transport in TRANSPORTS:
        theirs = [
            peers.phoenix
            and phoenix.ingest_rate(peers.phoenix, folder / f"phoenix-{transport}", workload, transport),
            peers.collector
            and raw_collector.ingest_rate(folder / f"collector-{transport}", workload, transport, seconds),
        ]
        for name in ("whole", "spread", "recorded"):
            data, requests = folder / f"{name}-{transport}", getattr(workload, name)()
            rate, delivered, used[name, transport] = _timed_ingest(data, requests, transport, seconds=seconds)
            disk = sum(offline(data, "size").values()) / delivered.spans
            comparison = chain.from_iterable(
                (f"{other:,.0f}", _ratio(rate / other)) if other and name == "whole" else ("", "")
                for other in theirs
            )
            # The recordings repeat word for word, which would flatter their size.
            print_row(
                name, transport, f"{rate:,.0f}", *comparison, "" if name == "recorded" else f"{disk:.0f}"
            )
    _print_cpu(used)


def _ratio(ratio: float) -> str:
    return f"{ratio:.0f}×" if ratio >= 10 else f"{ratio:.2f}×"


def _print_cpu(used: dict[tuple[str, str], Cpu]) -> None:
    print()
    parts = ("Main process: Python, µs a span", "Main process: ClickHouse, µs", "Workers, µs")
    estimates = (f"Estimate for {cores} cores, spans/s" for cores in ESTIMATED_CORES)
    print_row("Workload", "Transport", *parts, *estimates, header=True)
    for names, cpu in used.items():
        rates = (f"{round(cpu.rate_on(cores), -3):,.0f}" for cores in ESTIMATED_CORES)
        print_row(*names, *(f"{part:.0f}" for part in cpu), *rates)
    print(
        "\nThe estimates are not measured. Each is the lower of two rates: the one that fills all the cores,"
    )
    print("and the one that fills a single core with the main process's Python.")


def shared(workload: Workload, folder: Path) -> None:
    """On the server in SPANFOLD_TEST_CLICKHOUSE_URL if there is one, and else on one that it starts."""
    print_row("Workload, with `--clickhouse-url`", "Spans/s", header=True)
    with any_clickhouse(folder / "clickhouse") as address:
        for name in ("whole", "spread"):
            with new_database(address) as url, real_server(folder / name, "--clickhouse-url", url) as server:
                requests = getattr(workload, name)()
                delivered = deliver(connection_to(server, "http"), requests, for_seconds(INGEST_SECONDS))
                server.settle()
                print_row(name, f"{delivered.spans / (time.monotonic() - delivered.began):,.0f}")
                if server.get("/api/v1/traces/stats")["total_tokens"] != sum(delivered.tokens.values()):
                    raise RuntimeError("the tokens in the list are not those that were sent")


def edits(_: Workload, folder: Path) -> None:
    def sync(server: Server, numbers: range, text: str) -> None:
        skills = [{"name": f"skill-{number}", "body_markdown": text * 200} for number in numbers]
        server.api("/skills/sync", {"skills": skills, "agent_name": "helper"})

    tool = {"component_type": "tool", "component_name": "find"}
    changes: dict[str, Callable[[Server, int], object]] = {
        "A sync of 10 skills that changes nothing": lambda server, _: sync(server, range(10), "First. "),
        "A new version of a skill": lambda server, turn: sync(server, range(10, 11), f"Text {turn}. "),
        "A new prompt": lambda server, turn: server.api(
            "/agents/helper/prompt/versions", {"system_prompt": str(turn)}
        ),
        "A new manifest": lambda server, turn: server.api(
            "/manifests", {"agent_name": "helper", "components": [tool | {"content_hash": str(turn)}]}
        ),
    }
    times: dict[str, list[str]] = {name: [] for name in changes}
    with real_server(folder / "data") as server:
        for size in (200, 20_000):
            for first in range(0, size, 200):
                sync(server, range(first, first + 200), "First. ")
            for name, change in changes.items():
                took = []
                for turn in range(size, size + 21):
                    began = time.monotonic()
                    change(server, turn)
                    took.append(time.monotonic() - began)
                times[name].append(f"{median(took) * 1000:.0f} ms")
    print_row("Median of 21", "200 skills", "20,000 skills", header=True)
    for name, figures in times.items():
        print_row(name, *figures)


def idle(workload: Workload, folder: Path) -> None:
    starts = []
    for number in range(3):
        began = time.monotonic()
        with real_server(folder / f"start-{number}") as server:
            server.get("/healthz")
            starts.append(time.monotonic() - began)
    print_row("Measure", "Figure", header=True)
    print_row("Start to ready, new store (median of 3)", f"{median(starts):.1f} s")
    with real_server(folder / "data") as server:
        print_row("Memory, just started", f"{megabytes(server)} MB")
        for transport in TRANSPORTS:
            send, times = connection_to(server, transport)(), []
            for _ in range(50):
                request, began = workload.one_run(), time.monotonic()
                send(request)
                times.append(time.monotonic() - began)
                time.sleep(0.1)
            print_row(
                f"One run acknowledged over {transport} (median of 50)", f"{median(times) * 1000:.0f} ms"
            )
        for spans in (10_000, 20_000, 40_000):
            print_row(
                f"One run of {spans:,} spans, 50 a request, until listed", f"{_huge_run(server, spans):.1f} s"
            )


def skills(_: Workload, folder: Path) -> None:
    workload, rates = Workload(with_skills=True), []
    endings = [f"\nThis line is only in draft {draft}." for draft in range(19)] + [""]
    for number in range(4):
        with real_server(data := folder / str(number)) as server:
            for ending in endings if number % 2 else ():
                known = [
                    {"name": name, "body_markdown": body + ending} for name, body in workload.skills.items()
                ]
                server.api("/skills/sync", {"skills": known})
        rates.append(_timed_ingest(data, workload.whole(), "http").rate)
    with real_server(data) as server:
        usage, runs = server.get("/api/v1/skills/analytics/usage")["skills"], server.page()["total"]
    if [sum(skill[step] for skill in usage) for step in ("offered", "delivered")] != [9 * runs, runs]:
        raise RuntimeError("the skills that were matched are not those in the prompts")
    print_row("Known skills", "Spans/s, in two turns", header=True)
    for count, own in ((0, rates[::2]), (len(workload.skills), rates[1::2])):
        print_row(count, " and ".join(f"{rate:,.0f}" for rate in own))
    print(f"\n{sum(rates[1::2]) / sum(rates[::2]):.0%} of the rate, at {workload.bytes_a_span:.0f} B a span")


def pipeline(workload: Workload, folder: Path) -> None:
    print_row("Set-up", "Spans/s", header=True)
    with Collector(folder / "sink", DISCARDING) as sink:
        with Collector(folder / "relay", RELAYING, NEXT=sink.url) as relay:
            connect = partial(http_sender, relay.url.removeprefix("http://"), "")
            sent = deliver(connect, workload.whole(), for_seconds(INGEST_SECONDS))
            print_row("A Collector, OTLP to OTLP", f"{sent.spans / (time.monotonic() - sent.began):,.0f}")
        set_ups = ([], ["--keep-credentials"], ["--drop-content"], ["--forward-to", sink.url])
        for number, flags in enumerate(set_ups):
            rate = _timed_ingest(folder / str(number), workload.whole(), "http", *flags).rate
            print_row(f"Spanfold, `{flags[0]}`" if flags else "Spanfold", f"{rate:,.0f}")


def rules(workload: Workload, folder: Path) -> None:
    templates = [{"template_id": name} for name in get_args(RuleName) if name not in ("pattern", "topics")]
    templates += [
        {"template_id": "pattern", "name": each, "pattern": each} for each in ("sorry", r"\d{16}", "^[A-Z]")
    ]
    print_row("Rules", "Spans/s", "Runs", "Scored by then", "Runs scored a second, afterwards", header=True)
    for number, own in enumerate(([], templates) * 2):
        with real_server(folder / str(number)) as server:
            for template in own:
                server.api("/evaluators", template)
            # Twice as long, since scoring begins only once the first runs have been quiet.
            delivered = deliver(
                connection_to(server, "http"), workload.whole(), for_seconds(2 * INGEST_SECONDS)
            )
            server.settle()
            ended, runs = time.monotonic(), server.page()["total"]
            scored = early = server.page(eval_verdict="evaluated")["total"]
            while own and scored < runs:
                time.sleep(1)
                scored = server.page(eval_verdict="evaluated")["total"]
            later = f"{(runs - early) / (time.monotonic() - ended):,.0f}" if own else ""
            print_row(
                len(own),
                f"{delivered.spans / (ended - delivered.began):,.0f}",
                f"{runs:,}",
                f"{early:,}",
                later,
            )


def dashboard(_: Workload, folder: Path) -> None:
    trace = Trace()
    steps = [
        (trace.chat if number % 2 else trace.tool)(number, 1, at=(number, number + 1))
        for number in range(2, 10_001)
    ]
    with real_server(folder / "data") as server:
        for sending in coding_run(1, 450):
            server.send(sending.body)
        server.settle()
        long_run = f"/traces/{server.page()['traces'][0]['id']}"
        last_call = server.get(f"/api/v1{long_run}", include_content=False)["llm_calls"][-1]["id"]
        server.send(traces(trace.agent(1, at=(0, 10_001)), *steps))
        pages = {
            "A run of 10,000 spans": (f"/traces/{trace.id.hex()}", "#steps a[style]"),
            "A run of 450 calls": (long_run, "#steps a[style]"),
            "The same, with its last call open": (f"{long_run}?call={last_call}", "#steps a[style]"),
        }
        print_row("In Chromium", "Median of 5, ms", header=True)
        for name, (path, last_part) in pages.items():
            print_row(name, f"{_time_to_draw(server, path, last_part):,.0f}")


# Playwright's own wait looks again only after pauses of up to half a second.
_UNTIL_DRAWN = """async (selector) => {
  do await new Promise(requestAnimationFrame); while (!document.querySelector(selector));
  await new Promise((drawn) => setTimeout(drawn));
}"""


def _time_to_draw(server: Server, path: str, last_part: str) -> float:
    """The median of five, in milliseconds."""
    times = []
    with chromium() as browser:
        sign_in(page := browser.new_page(), server)
        for _ in range(5):
            page.goto("about:blank")
            began = time.monotonic()
            page.goto(server.url + path)
            page.evaluate(_UNTIL_DRAWN, last_part)
            times.append(time.monotonic() - began)
    return median(times) * 1000


def soak(workload: Workload, folder: Path) -> None:
    print_row("Minute", "Spans/s", "Highest memory, MB", "Highest fold lag, s", header=True)
    with real_server(folder / "data") as server, ThreadPoolExecutor(1) as background:
        sending = background.submit(
            deliver, connection_to(server, "http"), workload.whole(), for_seconds(SOAK_MINUTES * 60)
        )
        accepted = 0.0
        for minute in range(1, SOAK_MINUTES + 1):
            samples, began = [], time.monotonic()
            while time.monotonic() < began + 59.5:
                time.sleep(0.5)
                samples.append((megabytes(server), server.metric("spanfold_fold_lag_seconds")))
            before, accepted = accepted, server.metric('spanfold_records_accepted_total{signal="traces"}')
            memory, lag = map(max, zip(*samples, strict=True))
            print_row(
                minute, f"{(accepted - before) / (time.monotonic() - began):,.0f}", memory, f"{lag:.1f}"
            )
        delivered = sending.result()
        server.settle()
        time.sleep(90)
        print(f"\nMemory 90 s after the load: {megabytes(server)} MB")
    check_totals(server.data_dir, delivered)
    disk = sum(offline(server.data_dir, "size").values()) / delivered.spans
    print(f"Disk: {disk:.0f} B a span over {delivered.spans:,} spans")


def scale(workload: Workload, folder: Path) -> None:
    data = folder / "data"
    empty_rate, seeded, _ = _timed_ingest(data, workload.whole(), "http")
    columns = []
    for months in ((1, 1), (2, 10)):
        offline(data, "load", *months)
        began = time.monotonic()
        with real_server(data) as server:
            start = time.monotonic() - began
            time.sleep(10)
            columns.append(_read_times(server, workload, seeded, samples=20))
    full_rate = _timed_ingest(data, workload.whole(), "http").rate
    with real_server(data) as server, ThreadPoolExecutor(1) as background:
        finished = Event()
        sending = background.submit(
            deliver, connection_to(server, "http"), workload.whole(), lambda _: not finished.is_set()
        )
        try:
            time.sleep(10)
            columns.append(_read_times(server, workload, seeded, samples=10))
        finally:
            finished.set()
        alongside = sending.result()
        rate_alongside = alongside.spans / (time.monotonic() - alongside.began)
    print_row(
        "p95 in ms, by arrival / by start", "1M runs", "10M runs", "10M runs, during ingest", header=True
    )
    for name in columns[0]:
        print_row(name, *(column[name] for column in columns))
    print(f"\nIngest: {empty_rate:,.0f} spans/s into an empty store, {full_rate:,.0f} into 10M runs")
    print(f"({full_rate / empty_rate:.0%}), and {rate_alongside:,.0f} during the reads.")
    print(f"Start to ready at 10M runs: {start:.1f} s")


def _timed_ingest(
    data: Path,
    groups: Iterator[Iterable[Sending]],
    transport: str,
    *flags: str,
    seconds: float = INGEST_SECONDS,
) -> _Ingested:
    """The clock stops when the list and any forwarding have caught up. Then every run's total is checked."""
    with real_server(data, *flags) as server:
        before = cpu_seconds(server)
        delivered = deliver(connection_to(server, transport), groups, for_seconds(seconds))
        server.settle()
        while "--forward-to" in flags and server.total("spanfold_forwarded_records_total") < delivered.spans:
            time.sleep(0.2)
        rate = delivered.spans / (time.monotonic() - delivered.began)
        cpu = cpu_seconds(server).a_span_since(before, delivered.spans)
    check_totals(data, delivered)
    return _Ingested(rate, delivered, cpu)


def _read_times(server: Server, workload: Workload, seeded: Delivered, samples: int) -> dict[str, str]:
    times = {"detail": f"{detail_times(server, list(seeded.tokens)):.0f}"}
    times["the dashboard's list"] = f"{_time_to_draw(server, '/traces', '.chart'):,.0f}"
    for name, figures in list_times(server, workload.prose, samples):
        times[name] = " / ".join(f"{figure:,.0f}" for figure in figures)
    sums = chain(total_times(server, samples // 2), question_times(server, samples // 2))
    return times | {name: f"{figure:,.0f}" for name, figure in sums}


def _huge_run(server: Server, spans: int) -> float:
    trace = Trace()
    bodies = [
        traces(
            *[trace.chat(number, 1, ask=f"Question {number} " * 20) for number in range(first, first + 50)]
        )
        for first in range(2, spans + 2, 50)
    ]
    began = time.monotonic()
    for body in bodies:
        server.send(body)
    server.settle()
    return time.monotonic() - began
