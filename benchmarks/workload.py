"""Seeded requests. A pool is built once, and every request sent is one of the pool with fresh trace ids."""

import json
import random
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate, count, cycle
from typing import Any, NamedTuple

from xxhash import xxh3_128_digest

from spanfold.otlp.envelope import Request
from tests.support.otlp import Trace, says, traces
from tests.support.recordings import CASES

RUNS_A_REQUEST = 85
SPANS_A_RUN = 6
AGENTS = [f"agent-{number}" for number in range(20)]
TOOLS = [f"tool_{number}" for number in range(30)]
MODELS = [("openai", "gpt-4o-mini"), ("openai", "gpt-4.1"), ("anthropic", "claude-sonnet-4-5")]
RESOURCE = {
    "service.name": "benchmark",
    "telemetry.sdk.language": "python",
    "telemetry.sdk.version": "1.46.2",
}
# A spread run's three parts are this many requests apart, which is over a second at full speed, so that
# each part is folded apart from the others.
SPREAD_GAP = 60


class Prose:
    """Made-up words with the lengths, letters and Zipf frequencies of English, so it compresses alike."""

    def __init__(self, rng: random.Random) -> None:
        self._rng = rng
        letters = (
            "e" * 12 + "t" * 9 + "a" * 8 + "oin" * 7 + "shr" * 6 + "dl" * 4 + "cu" * 3 + "mwfgypmwfgypbvk"
        )
        lengths = [min(2 + rank.bit_length() // 2 + rng.randrange(-1, 2), 12) for rank in range(1, 10_001)]
        self.words = ["".join(rng.choices(letters, k=length)) for length in lengths]
        self._weights = list(accumulate(1 / rank for rank in range(1, 10_001)))

    def text(self, mean_words: int) -> str:
        length = self._rng.randint(mean_words // 2, mean_words * 3 // 2)
        return " ".join(self._rng.choices(self.words, cum_weights=self._weights, k=length)).capitalize() + "."


class Sending(NamedTuple):
    body: bytes
    signal: str
    spans: int
    tokens: dict[bytes, int]
    """The total tokens of each run that this request completes."""


@dataclass
class _Template:
    signal: str
    body: bytes
    spans: int
    tokens: dict[bytes, int]
    ids: list[bytes]

    def __post_init__(self) -> None:
        # Every second piece is a trace id. In a span and in a log record alike, its length of 16 precedes it.
        known, self._pieces, done = set(self.ids), [], 0
        for length in re.finditer(b"\x10", self.body):
            if (trace_id := self.body[length.end() : length.end() + 16]) in known:
                self._pieces += [self.body[done : length.end()], trace_id]
                done = length.end() + 16
        self._pieces.append(self.body[done:])

    def fresh(self, seed: int) -> Sending:
        renamed = {old: xxh3_128_digest(old, seed) for old in self.ids}
        pieces = self._pieces.copy()
        pieces[1::2] = map(renamed.__getitem__, pieces[1::2])
        tokens = {renamed[old]: total for old, total in self.tokens.items()}
        return Sending(b"".join(pieces), self.signal, self.spans, tokens)


class Workload:
    def __init__(self, pool_requests: int = 60, seed: int = 1, with_skills: bool = False) -> None:
        self._rng = random.Random(seed)
        self.prose = Prose(self._rng)
        self._prompts = {agent: self.prose.text(130) for agent in AGENTS}
        self.skills = {
            f"skill-{n}": "\n".join(self.prose.text(12) for _ in range(30)) for n in range(200 * with_skills)
        }
        runs = [self._run(number) for number in range(pool_requests * RUNS_A_REQUEST)]
        self._whole = [
            _template(runs[start:][:RUNS_A_REQUEST], slice(None))
            for start in range(0, len(runs), RUNS_A_REQUEST)
        ]
        cohort = RUNS_A_REQUEST * 3
        self._parts = [
            [_template(runs[start:][:cohort], slice(2 * part, 2 * part + 2)) for part in range(3)]
            for start in range(0, len(runs), cohort)
        ]
        self._small = _template([self._run(len(runs))], slice(None))
        self._recorded = _recorded_templates()
        self._seeds = count(1)
        self.bytes_a_span = sum(len(each.body) for each in self._whole) / (len(runs) * SPANS_A_RUN)

    def whole(self) -> Iterator[list[Sending]]:
        """Each run in one request. Like the others, it yields groups of requests that complete their runs."""
        for template in cycle(self._whole):
            yield [template.fresh(next(self._seeds))]

    def spread(self) -> Iterator[Iterator[Sending]]:
        """Each run over three requests, with its root last."""
        pool = cycle(self._parts)
        while True:
            cohorts = [(next(pool), next(self._seeds)) for _ in range(SPREAD_GAP)]
            yield (parts[part].fresh(seed) for part in range(3) for parts, seed in cohorts)

    def recorded(self) -> Iterator[list[Sending]]:
        """All the recordings: one request with their spans, and one with their log records."""
        for seed in self._seeds:
            yield [template.fresh(seed) for template in self._recorded]

    def one_run(self) -> Sending:
        return self._small.fresh(next(self._seeds))

    def one_span(self) -> Sending:
        return Sending(traces(Trace().chat(1, ask=self.prose.text(4))), "traces", 1, {})

    def _run(self, number: int) -> tuple[list[Any], int]:
        rng, text = self._rng, self.prose.text
        trace, agent, (provider, model) = Trace(rng.randbytes(16)), rng.choice(AGENTS), rng.choice(MODELS)
        root, clock = rng.getrandbits(63) + 1, number * 40
        question, answer = text(24), text(64)
        history: list[dict[str, Any]] = [says("user", question)]
        spans, total, prompt = [], 0, self._prompts[agent]
        if self.skills:
            # No two runs have the same prompt, so that no cache answers for the matching.
            offered = rng.sample(list(self.skills), 10)
            menu = [f"- [{name}] {self.skills[name][:60]}" for name in offered]
            prompt = "\n".join([prompt, "Skills:", *menu, self.skills[offered[0]]])

        def step() -> dict[str, Any]:
            nonlocal clock
            began, clock = clock, clock + rng.randint(50, 2000)
            return {"number": rng.getrandbits(63) + 1, "parent": root, "at": (began, clock)}

        for turn in range(3):
            tool, call_id = rng.choice(TOOLS), f"call_{rng.getrandbits(80):020x}"
            request = {"type": "tool_call", "id": call_id, "name": tool, "arguments": {"query": text(6)}}
            reply = says("assistant", answer) if turn == 2 else {"role": "assistant", "parts": [request]}
            tokens = (rng.randint(200, 2000) * (turn + 1), rng.randint(20, 200))
            total += sum(tokens)
            attributes = {
                "gen_ai.provider.name": provider,
                "gen_ai.request.model": model,
                "gen_ai.request.temperature": 0.2,
                "gen_ai.response.model": model,
                "gen_ai.response.id": f"resp_{rng.getrandbits(80):020x}",
                "gen_ai.response.finish_reasons": ["stop" if turn == 2 else "tool_call"],
                "gen_ai.system_instructions": json.dumps([{"type": "text", "content": prompt}]),
                "gen_ai.input.messages": json.dumps(history),
                "gen_ai.output.messages": json.dumps([reply]),
            }
            spans.append(trace.chat(tokens=tokens, attributes=attributes, name=f"chat {model}", **step()))
            if turn < 2:
                result = text(60)
                attributes = {
                    "gen_ai.tool.call.id": call_id,
                    "gen_ai.tool.call.arguments": json.dumps(request["arguments"]),
                    "gen_ai.tool.call.result": result,
                }
                error = "timed out" if rng.random() < 0.02 else None
                spans.append(
                    trace.tool(
                        tool=tool, attributes=attributes, name=f"execute_tool {tool}", error=error, **step()
                    )
                )
                response = {"type": "tool_call_response", "id": call_id, "response": result}
                history += [reply, {"role": "tool", "parts": [response]}]
        attributes = {
            "gen_ai.conversation.id": f"session-{number // 4}",
            "gen_ai.input.messages": json.dumps(history[:1]),
            "gen_ai.output.messages": json.dumps([reply]),
        }
        spans.append(
            trace.agent(root, None, agent, attributes, name=f"invoke_agent {agent}", at=(number * 40, clock))
        )
        for span in spans:
            # Real clocks have digits below the millisecond, and those cost disk.
            span.start_time_unix_nano += rng.randrange(10**6)
            span.end_time_unix_nano += rng.randrange(10**6)
        return spans, total


def _template(runs: list[tuple[list[Any], int]], part: slice) -> _Template:
    spans = [span for run, _ in runs for span in run[part]]
    tokens = {run[0].trace_id: total for run, total in runs if not run[part][-1].parent_span_id}
    return _Template(
        "traces", traces(*spans, resource=RESOURCE), len(spans), tokens, [run[0].trace_id for run, _ in runs]
    )


def _recorded_templates() -> list[_Template]:
    runs = [run for case in CASES for run in case.runs]
    ids = [bytes.fromhex(run["trace_id"]) for run in runs]
    ids += [bytes.fromhex(trace_id) for case in CASES for trace_id in case.not_runs]
    tokens = {
        bytes.fromhex(run["trace_id"]): run["input_tokens"] + run["output_tokens"]
        for run in runs
        if "input_tokens" in run and "output_tokens" in run
    }
    # Protobuf messages that are joined end to end make one message with all their groups.
    bodies = {
        signal: b"".join(sent.protobuf for case in CASES for sent in case.requests if sent.signal == signal)
        for signal in ("traces", "logs")
    }
    spans = sum(
        len(scope.records) for group in Request.FromString(bodies["traces"]).groups for scope in group.scopes
    )
    return [
        _Template("traces", bodies["traces"], spans, tokens, ids),
        _Template("logs", bodies["logs"], 0, {}, ids),
    ]
