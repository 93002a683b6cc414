"""An agent with wasteful habits to switch on, and a provider that bills it by its rules for caching."""

import json
import random
from dataclasses import dataclass
from os.path import commonprefix

from tests.support.otlp import Trace, says, traces

# Dollars for a million tokens of input, read, written, written for an hour, and output.
_PRICES = {"claude-sonnet-4-5": (3, 0.3, 3.75, 6, 15), "gpt-4.1": (2, 0.5, 2, 2, 8)}
_LEAST_TOKENS, _CHARS_A_TOKEN, _OUTPUT_TOKENS = 1024, 4, 40
_WORDS = ("order", "refund", "parcel", "policy", "customer", "invoice", "within", "days", "check", "always")


def prose(seed, tokens):
    chance = random.Random(seed)
    return "\n".join(" ".join(chance.choices(_WORDS, k=9)) + "." for _ in range(tokens // 16))


class Provider:
    """Anthropic caches whole blocks on request, and OpenAI any prefix in steps of 128 tokens."""

    def __init__(self, model):
        self.model, self.is_anthropic = model, "claude" in model
        self.bill, self._cached = 0, []

    def call(self, blocks, now, asks_for_the_cache, keeps_longer):
        """Returns the tokens in all, read and written."""
        text = "".join(blocks)
        read = 0
        for earlier, until in self._cached:
            if now <= until and asks_for_the_cache:
                whole_blocks = "".join(commonprefix([earlier, blocks]))  # noqa: RUF071
                shared = whole_blocks if self.is_anthropic else commonprefix(["".join(earlier), text])  # noqa: RUF071
                read = max(read, len(shared) // _CHARS_A_TOKEN)
        tokens = len(text) // _CHARS_A_TOKEN
        read = 0 if read < _LEAST_TOKENS else read if self.is_anthropic else read // 128 * 128
        written = tokens - read if self.is_anthropic and asks_for_the_cache and tokens >= _LEAST_TOKENS else 0
        self._cached = [*self._cached[-20:], (blocks, now + (3600 if keeps_longer else 300))]
        plain, for_reads, for_writes, for_long_writes, for_output = _PRICES[self.model]
        self.bill += (
            (tokens - read - written) * plain
            + read * for_reads
            + written * (for_long_writes if keeps_longer else for_writes)
            + _OUTPUT_TOKENS * for_output
        ) / 10**6
        return tokens, read, written


@dataclass
class Agent:
    model: str
    runs: int = 6
    steps: int = 4
    clock: str | None = None
    """It is `call` or `run`, for how often the time in its system prompt changes."""
    shuffles_tools: bool = False
    asks_for_the_cache: bool = True
    pause: int = 2
    keeps_longer: bool = False
    used_tools: int = 3
    unused_tools: int = 0
    first_result_tokens: int = 250
    repeats_a_call: bool = False
    has_content: bool = True
    counts_the_cache: bool = True

    def work(self):
        """Returns its requests, and the provider's bill."""
        self._provider, self._now = Provider(self.model), 0
        return [self._run(number) for number in range(self.runs)], self._provider.bill

    def _run(self, number):
        trace, spans, began = Trace(), [], self._now
        history = [says("user", f"Where is order {1000 + number}? {prose(f'question {number}', 40)}")]
        for step in range(self.steps + 1):
            request = {
                "type": "tool_call",
                "id": f"c{step}",
                "name": f"tool_{(number * self.steps + step) % max(self.used_tools, 1)}",
                "arguments": {"at": step},
            }
            reply = (
                {"role": "assistant", "parts": [request]} if step < self.steps else says("assistant", "Done.")
            )
            for _ in range(1 + (self.repeats_a_call and step == 1)):
                spans.append(self._call(trace, len(spans) + 2, began, history, reply))
            result = prose(f"result {number} {step}", 250 if step else self.first_result_tokens)
            told = {"type": "tool_call_response", "id": f"c{step}", "response": result}
            history = [*history, reply, {"role": "tool", "parts": [told]}]
        self._now += 20
        return traces(trace.agent(1, at=(began * 1000, self._now * 1000)), *spans)

    def _call(self, trace, number, began, history, reply):
        tools = [
            {"type": "function", "name": f"tool_{each}", "description": prose(f"tool {each}", 300)}
            for each in range(self.used_tools + self.unused_tools)
        ]
        if self.shuffles_tools:
            random.Random(self._now).shuffle(tools)
        time = {"call": f"It is now {self._now}.\n", "run": f"It is now {began}.\n", None: ""}[self.clock]
        system = time + prose("system", 3000)
        blocks = [json.dumps(tools), system, *map(json.dumps, history)]
        counts = self._provider.call(blocks, self._now, self.asks_for_the_cache, self.keeps_longer)
        attributes = {
            "gen_ai.request.model": self.model,
            "gen_ai.provider.name": "anthropic" if self._provider.is_anthropic else "openai",
        }
        if self.counts_the_cache:
            attributes["gen_ai.usage.cache_read.input_tokens"] = counts[1]
            attributes["gen_ai.usage.cache_creation.input_tokens"] = counts[2]
        if self.has_content:
            attributes |= {
                "gen_ai.tool.definitions": blocks[0],
                "gen_ai.system_instructions": json.dumps([{"type": "text", "content": system}]),
                "gen_ai.input.messages": json.dumps(history),
                "gen_ai.output.messages": json.dumps([reply]),
            }
        at, self._now = self._now * 1000, self._now + self.pause
        return trace.chat(number, 1, (counts[0], _OUTPUT_TOKENS), attributes, at=(at, at + 900))
