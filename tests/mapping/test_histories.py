"""Reading only the new part of a history gives what reading all of it gives."""

import json
import random

import pytest

from spanfold.config.redaction import Redaction
from spanfold.ingest.batch import read_batch
from spanfold.mapping.content import histories
from spanfold.mapping.extract import Knowledge
from spanfold.mapping.redaction.redactor import Redactor
from spanfold.otlp.signals import TRACES
from tests.support.folding import PRICES
from tests.support.histories import noise
from tests.support.otlp import Trace, says, traces

SECRET = "ghp_" + "a1B2c3D4e5F6g7H8i9J0k1L2m3N4o5P6q7R8"
SCOPES = ["any", "strands.telemetry", "@traceloop/instrumentation-langchain"]


def a_message(chance):
    text = f"key: {noise(chance.random(), chance.choice([30, 9000]))}"
    packed = json.dumps([{"type": "text", "content": json.dumps([{"type": "text", "content": text}])}])
    return chance.choice(
        [
            says("user", text),
            says("assistant", text),
            says("user", packed),
            {"role": "user", "content": json.dumps([{"text": text}])},
            {"role": "tool", "parts": [{"type": "tool_call_response", "id": "1", "response": text}]},
            says("user", f"{text} {SECRET}") if chance.random() < 0.2 else says("user", "é ] } ,"),
        ]
    )


def requests(seed):
    """One conversation that grows, goes back, is sent again and is cut short."""
    chance, trace = random.Random(seed), Trace()
    history, indent = [says("system", noise(0, 20_000))], chance.choice([None, 1])
    for number in range(1, 30):
        if chance.random() < 0.15:
            history = history[: chance.randint(1, len(history))]
        history = history + [a_message(chance) for _ in range(chance.randint(0, 3))]
        text = json.dumps(history, indent=indent, ensure_ascii=bool(seed % 2))
        text = chance.choice([text] * 8 + [text[:-9], text[:-1] + ", ]", text[:-1] + f', "{SECRET}"]'])
        span = trace.chat(number, attributes={"gen_ai.input.messages": text})
        yield traces(span, scope=SCOPES[seed % len(SCOPES)])


@pytest.mark.parametrize("seed", range(6))
def test_a_worker_that_remembers_reads_as_one_that_does_not(seed, monkeypatch):
    parsed, parse = [], histories.parse_json
    monkeypatch.setattr(histories, "parse_json", lambda text: parsed.append(len(text)) or parse(text))
    known, sent = Knowledge(PRICES, redactor=Redactor(Redaction()), histories=histories.ParsedHistories()), 0
    for body in requests(seed):
        records = read_batch(TRACES, body, known).records
        assert records == read_batch(TRACES, body, Knowledge(PRICES, redactor=Redactor(Redaction()))).records
        assert SECRET.encode() not in records[0].payload
        sent += len(body)
    assert 0 < sum(parsed) < 0.75 * sent


@pytest.mark.parametrize("seed", range(3))
def test_calls_that_share_a_request_read_as_each_does_alone(seed):
    bodies, known = [*requests(seed)], Knowledge(PRICES, histories=histories.ParsedHistories())
    alone = [record for body in bodies for record in read_batch(TRACES, body, Knowledge(PRICES)).records]
    assert read_batch(TRACES, b"".join(bodies), known).records == alone
