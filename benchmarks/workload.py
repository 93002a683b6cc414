"""Seeded requests. A pool is built once, and every request sent is one of the pool with fresh ids and words.

Only the agents' system prompts repeat, as real ones do.
"""

import json
import random
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import accumulate, count, cycle
from typing import Any, NamedTuple

import numpy as np
from ahocorasick_rs import BytesAhoCorasick, MatchKind
from more_itertools import chunked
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
_LONGEST_WORD = 12
_DRAWS_A_LENGTH = 2**15


class Prose:
    """Made-up words with the lengths, letters and Zipf frequencies of English, so it compresses alike."""

    def __init__(self, rng: random.Random) -> None:
        self._rng = rng
        letters = (
            "e" * 12 + "t" * 9 + "a" * 8 + "oin" * 7 + "shr" * 6 + "dl" * 4 + "cu" * 3 + "mwfgypmwfgypbvk"
        )
        ranks = range(1, 10_001)
        lengths = [min(2 + rank.bit_length() // 2 + rng.randrange(-1, 2), _LONGEST_WORD) for rank in ranks]
        self.words = ["".join(rng.choices(letters, k=length)) for length in lengths]
        self._weights = list(accumulate(1 / rank for rank in ranks))
        self._padded = np.array([f"{word} " for word in self.words], "S")
        # Each row holds the words of one length, and each word as often as it is used.
        self._by_length = np.zeros((_LONGEST_WORD + 1, _DRAWS_A_LENGTH), np.uint16)
        for length in set(lengths):
            own = np.flatnonzero(np.array(lengths) == length)
            shares = np.cumsum(1 / (own + 1))
            self._by_length[length] = own[shares.searchsorted(np.linspace(0, shares[-1], _DRAWS_A_LENGTH))]

    def text(self, mean_words: int) -> str:
        length = self._rng.randint(mean_words // 2, mean_words * 3 // 2)
        return " ".join(self._rng.choices(self.words, cum_weights=self._weights, k=length)).capitalize() + "."

    def words_of(self, lengths: np.ndarray, seed: int) -> bytes:
        """A word of each length, with a space after it. This runs while the clock does, so it uses numpy."""
        draws = np.random.default_rng(seed).integers(_DRAWS_A_LENGTH, size=len(lengths), dtype=np.uint16)
        return self._padded.take(self._by_length[lengths, draws]).tobytes().translate(None, b"\0")


class Sending(NamedTuple):
    body: bytes
    signal: str
    spans: int
    tokens: dict[bytes, int]
    """The total tokens of each run that this request completes."""


class _Run(NamedTuple):
    spans: list[Any]
    tokens: int
    names: list[str]
    """The hex digits of its ids of responses, of tool calls and of its session."""
    texts: list[str]


class _Values:
    """The ids and texts of some runs. A fresh value is as long as the old, so no request is encoded again."""

    def __init__(
        self, prose: Prose, ids: Sequence[bytes], names: Sequence[str] = (), texts: Sequence[str] = ()
    ) -> None:
        self._prose, self._ids, self._names = prose, ids, [name.encode() for name in names]
        self._lengths = np.array([len(word) for text in texts for word in text[:-1].split()], np.intp)
        # A text's full stop stays in the template, and stands where the fresh words have their last space.
        ends = list(accumulate(map(len, texts)))
        self._cuts = [slice(end - len(text), end - 1) for text, end in zip(texts, ends, strict=True)]
        self.old = [*ids, *self._names, *(text[:-1].encode() for text in texts)]

    def fresh(self, seed: int) -> list[bytes]:
        """In the order of `old`."""
        words = self._prose.words_of(self._lengths, seed)
        return [
            *(xxh3_128_digest(old, seed)[: len(old)] for old in self._ids),
            *(xxh3_128_digest(old, seed).hex()[: len(old)].encode() for old in self._names),
            *(words[cut].capitalize() for cut in self._cuts),
        ]


class _Template:
    def __init__(self, sending: Sending, values: _Values) -> None:
        self.values, self.size, self._sending = values, len(sending.body), sending._replace(body=b"")
        # Every second piece is a gap for a value, and `_gaps` says for which.
        self._pieces, self._gaps, done = [], [], 0
        finder = BytesAhoCorasick(values.old, MatchKind.LeftmostLongest)
        for index, start, end in finder.find_matches_as_indexes(sending.body):
            self._pieces += [sending.body[done:start], b""]
            self._gaps.append(index)
            done = end
        self._pieces.append(sending.body[done:])
        self._tokens = {values.old.index(trace_id): total for trace_id, total in sending.tokens.items()}

    def filled(self, fresh: list[bytes]) -> Sending:
        pieces = self._pieces.copy()
        pieces[1::2] = map(fresh.__getitem__, self._gaps)
        tokens = {fresh[index]: total for index, total in self._tokens.items()}
        return self._sending._replace(body=b"".join(pieces), tokens=tokens)

    def fresh(self, seed: int) -> Sending:
        return self.filled(self.values.fresh(seed))


class Workload:
    def __init__(self, pool_requests: int = 60, seed: int = 1, with_skills: bool = False) -> None:
        self._rng = random.Random(seed)
        self.prose = Prose(self._rng)
        self._prompts = {agent: self.prose.text(130) for agent in AGENTS}
        self.skills = {
            f"skill-{n}": "\n".join(self.prose.text(12) for _ in range(30)) for n in range(200 * with_skills)
        }
        runs = [self._run(number) for number in range(pool_requests * RUNS_A_REQUEST)]
        self._whole = [self._templates(some, 1)[0] for some in chunked(runs, RUNS_A_REQUEST)]
        self._parts = [self._templates(cohort, 3) for cohort in chunked(runs, RUNS_A_REQUEST * 3)]
        (self._small,) = self._templates([self._run(len(runs))], 1)
        self._recorded = _recorded_templates(self.prose)
        self._seeds = count(1)
        self.bytes_a_span = sum(each.size for each in self._whole) / (len(runs) * SPANS_A_RUN)

    def whole(self) -> Iterator[list[Sending]]:
        """Each run in one request. Like the others, it yields groups of requests that complete their runs."""
        for template in cycle(self._whole):
            yield [template.fresh(next(self._seeds))]

    def spread(self) -> Iterator[Iterator[Sending]]:
        """Each run over three requests, with its root last."""
        pool = cycle(self._parts)
        while True:
            cohorts = [(next(pool), next(self._seeds)) for _ in range(SPREAD_GAP)]
            # The three parts share their values, which are made when the first part is sent.
            fresh = cache(_Values.fresh)
            yield (
                parts[part].filled(fresh(parts[part].values, seed))
                for part in range(3)
                for parts, seed in cohorts
            )

    def recorded(self) -> Iterator[list[Sending]]:
        """All the recordings: one request with their spans, and one with their log records.

        Only their trace ids are fresh.
        """
        for seed in self._seeds:
            yield [template.fresh(seed) for template in self._recorded]

    def one_run(self) -> Sending:
        return self._small.fresh(next(self._seeds))

    def one_span(self) -> Sending:
        return Sending(traces(Trace().chat(1, ask=self.prose.text(4))), "traces", 1, {})

    def _templates(self, runs: list[_Run], parts: int) -> list[_Template]:
        """Each has the same share of every run's spans, and the last has the roots."""
        ids = [run.spans[0].trace_id for run in runs] + [span.span_id for run in runs for span in run.spans]
        names = list(dict.fromkeys(name for run in runs for name in run.names))
        values = _Values(self.prose, ids, names, [text for run in runs for text in run.texts])
        templates = []
        for part in chunked(range(SPANS_A_RUN), SPANS_A_RUN // parts):
            spans = [run.spans[place] for run in runs for place in part]
            tokens = {run.spans[0].trace_id: run.tokens for run in runs if SPANS_A_RUN - 1 in part}
            sending = Sending(traces(*spans, resource=RESOURCE), "traces", len(spans), tokens)
            templates.append(_Template(sending, values))
        return templates

    def _run(self, number: int) -> _Run:
        rng, names, texts = self._rng, [xxh3_128_digest(b"session", number // 4).hex()[:20]], []

        def text(mean_words: int) -> str:
            texts.append(self.prose.text(mean_words))
            return texts[-1]

        def name() -> str:
            names.append(f"{rng.getrandbits(80):020x}")
            return names[-1]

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
            tool, call_id = rng.choice(TOOLS), f"call_{name()}"
            request = {"type": "tool_call", "id": call_id, "name": tool, "arguments": {"query": text(6)}}
            reply = says("assistant", answer) if turn == 2 else {"role": "assistant", "parts": [request]}
            tokens = (rng.randint(200, 2000) * (turn + 1), rng.randint(20, 200))
            total += sum(tokens)
            attributes = {
                "gen_ai.provider.name": provider,
                "gen_ai.request.model": model,
                "gen_ai.request.temperature": 0.2,
                "gen_ai.response.model": model,
                "gen_ai.response.id": f"resp_{name()}",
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
            "gen_ai.conversation.id": f"session-{names[0]}",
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
        return _Run(spans, total, names, texts)


def _recorded_templates(prose: Prose) -> list[_Template]:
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
    values = _Values(prose, ids)
    return [
        _Template(Sending(bodies["traces"], "traces", spans, tokens), values),
        _Template(Sending(bodies["logs"], "logs", 0, {}), values),
    ]
