"""How right topics, problems and similar runs are on other people's data. The files are arguments."""

import csv
import gzip
import json
import random
import tempfile
import time
from collections import Counter
from collections.abc import Iterable
from math import log
from pathlib import Path
from statistics import mean
from typing import Any, get_args

import click

from benchmarks.measures import print_row, real_server
from spanfold.insights.topics.report import topics_in
from spanfold.model.insights import ProblemKind
from spanfold.storage.runs.sampling import AskedRun
from tests.support.otlp import Trace, says, traces

_TEMPLATE = "You are a bank's assistant. Ticket {}. Answer politely.\n\nCustomer: {}\n\nBe brief."
_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


@click.group(help=__doc__)
def main() -> None:
    pass


@main.command(help="Topics of BANKING77's test split: a question and its intent in each row.")
@click.argument("file", type=_FILE)
def topics(file: Path) -> None:
    with file.open(encoding="utf-8", newline="") as lines:
        _, *rows = csv.reader(lines)
    print_row("Questions", "Topics", "NMI", "Purity", header=True)
    print_row("All", *(f"{figure:.3g}" for figure in _quality(rows)))
    intents, chance = sorted({intent for _, intent in rows}), random.Random(1)
    draws = (set(chance.sample(intents, 10)) for _ in range(20))
    figures = zip(*(_quality([row for row in rows if row[1] in drawn]) for drawn in draws), strict=True)
    print_row(
        "20 draws of ten intents", *(f"{mean(own):.3g} ({min(own):.2g} to {max(own):.2g})" for own in figures)
    )


def _quality(rows: list[list[str]]) -> tuple[int, float, float]:
    """The questions without a topic count as one more."""
    asked = [
        AskedRun(str(n), _TEMPLATE.format(n, text), "bank", str(n), n, "success", 0, [])
        for n, (text, _) in enumerate(rows)
    ]
    found = topics_in(asked).topics
    names = {int(n): topic.name for topic in found for n in topic.trace_ids}
    pairs = [(names.get(n), intent) for n, (_, intent) in enumerate(rows)]
    apart = sum(map(_entropy, zip(*pairs, strict=True)))
    commonest = {name: count for (name, _), count in reversed(Counter(pairs).most_common())}
    return len(found), 2 * (apart - _entropy(pairs)) / apart, sum(commonest.values()) / len(rows)


def _entropy(values: Iterable[object]) -> float:
    counts = Counter(values)
    return -sum(count / counts.total() * log(count / counts.total()) for count in counts.values())


@main.command(help="Problems and similar runs in tau-bench's gzipped conversations.")
@click.argument("file", type=_FILE)
@click.option("--show", is_flag=True, help="Also print what each problem found in each run.")
def problems(file: Path, show: bool) -> None:
    conversations = json.loads(gzip.decompress(file.read_bytes()))
    with tempfile.TemporaryDirectory() as folder, real_server(Path(folder) / "data") as server:
        runs = {}
        for number, conversation in enumerate(conversations):
            trace, passed = Trace(), conversation["reward"] == 1
            server.send(_as_spans(trace, number, conversation["traj"]))
            runs[trace.id.hex()] = conversation["task_id"], passed
        server.settle()
        for run_id, (_, passed) in runs.items():
            server.api(
                f"/traces/{run_id}/eval-scores", {"scores": [{"name": "reward", "score": int(passed)}]}
            )
        server.settle()
        began = time.monotonic()
        sides = [server.get("/api/v1/insights", where=f"score.reward={side}") for side in ("fail", "pass")]
        print(f"Both insights took {time.monotonic() - began:.1f} s.\n")
        print_row("Problem", f"{sides[0]['total']} failed", f"{sides[1]['total']} successful", header=True)
        for kind in get_args(ProblemKind):
            print_row(
                kind, *(sum(p["run_count"] for p in side["problems"] if p["kind"] == kind) for side in sides)
            )
        for run_id in {each for side in sides for p in side["problems"] for each in p["trace_ids"] if show}:
            session = server.run(run_id)["session_id"]
            for problem in server.get("/api/v1/insights", session_id=session)["problems"]:
                print(problem["kind"], runs[run_id.replace("-", "")], problem["examples"][0]["description"])
        solved = {task for task, passed in runs.values() if passed}
        hits = [
            runs[server.get(f"/api/v1/traces/{run_id}/diff")["with_trace_id"].replace("-", "")]
            == (task, True)
            for run_id, (task, passed) in runs.items()
            if task in solved and not passed
        ]
        print(f"\n{sum(hits)} of {len(hits)} failed runs were offered a success at the same task.")


def _as_spans(trace: Trace, number: int, messages: list[dict[str, Any]]) -> Any:
    """A conversation is one run, with a call for each of the assistant's messages."""
    spans, history, requests = [], [], {}
    for place, message in enumerate(messages, 2):
        at = (number * 10**6 + place * 1000, number * 10**6 + place * 1000 + 500)
        told = says(message["role"], message["content"] or "")
        if message["role"] == "assistant":
            told["parts"] = told["parts"] if message["content"] else []
            for request in message.get("tool_calls") or ():
                requests[request["id"]] = request["function"]["arguments"]
                told["parts"].append({"type": "tool_call", "id": request["id"], **request["function"]})
            content = {
                "gen_ai.input.messages": json.dumps(history),
                "gen_ai.output.messages": json.dumps([told]),
            }
            spans.append(trace.chat(place, 1, attributes=content, at=at))
        elif message["role"] == "tool":
            call_id, result = message["tool_call_id"], message["content"]
            told["parts"] = [{"type": "tool_call_response", "id": call_id, "response": result}]
            content = {
                "gen_ai.tool.call.id": call_id,
                "gen_ai.tool.call.arguments": requests[call_id],
                "gen_ai.tool.call.result": result,
            }
            spans.append(trace.tool(place, 1, message["name"], content, at=at))
        history.append(told)
    whole = (number * 10**6, number * 10**6 + (len(messages) + 2) * 1000)
    return traces(trace.agent(1, attributes={"session.id": f"s-{number}"}, at=whole), *spans)


main()
