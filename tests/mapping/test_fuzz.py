"""No input breaks a decoder, a dialect or the fold. The fixture in conftest fails on any logged fault."""

import json
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from opentelemetry.proto.logs.v1.logs_pb2 import LogRecord
from opentelemetry.proto.trace.v1.trace_pb2 import Span

from spanfold.errors import RefusalError
from spanfold.mapping import emitters, interpret
from spanfold.mapping.content.gist import first_reply, last_user_text
from spanfold.mapping.content.messages import read_messages
from spanfold.mapping.reading import Dialect
from spanfold.otlp.envelope import Request
from spanfold.otlp.values import read_value
from tests.support.folding import fold_requests, fold_spans
from tests.support.otlp import Trace, value
from tests.support.recordings import EVERY_CASE, Sent
from tests.support.server import JSON

WORDS = [
    "role", "parts", "content", "type", "text", "user", "assistant", "tool", "system", "message",
    "messages", "kwargs", "data", "function", "name", "id", "arguments", "tool_calls", "tool_call",
    "tool_call_response", "tool_result", "image", "image_url", "source", "reasoning", "value", "response",
    "output", "inputs", "args", "raw", "finish_reason", "0",
]  # fmt: skip
SCALARS = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(-(2**63), 2**63 - 1),
    st.floats(),
    st.text(max_size=5),
    st.sampled_from(WORDS),
)
VALUES = st.recursive(
    SCALARS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(WORDS), inner, max_size=4),
    max_leaves=8,
)
SINGLES = {
    case.name: [single for request in case.requests for single in request.one_record_each()]
    for case in EVERY_CASE
}
JSON_REQUESTS = [request for case in EVERY_CASE for request in case.requests if request.content_type == JSON]


def damaged(document, data):
    """The same value with something else in one place, which may be inside a string of JSON."""
    if isinstance(document, str) and document[:1] in ("[", "{"):
        if data.draw(st.integers(0, 5)) == 0:
            return document[: data.draw(st.integers(0, len(document)))]
        with suppress(ValueError):
            return json.dumps(damaged(json.loads(document), data))
    if isinstance(document, list | dict) and document and data.draw(st.integers(0, 7)):
        place = data.draw(
            st.sampled_from(list(document) if isinstance(document, dict) else range(len(document)))
        )
        document[place] = damaged(document[place], data)
        return document
    return data.draw(VALUES)


def with_damaged_values(single, data):
    request = Request.FromString(single.body)
    records = request.groups[0].scopes[0].records
    record = (Span if single.signal == "traces" else LogRecord).FromString(records[0])
    holders = [record, *getattr(record, "events", ())]
    values = [pair.value for holder in holders for pair in holder.attributes]
    values += [record.body] if single.signal == "logs" else []
    for index in data.draw(st.sets(st.integers(0, len(values) - 1), max_size=6)) if values else ():
        values[index].CopyFrom(value(damaged(read_value(values[index]), data)))
    records[0] = record.SerializeToString()
    return Sent(request.SerializeToString(), single.signal)


def ids_of(single):
    span = Span.FromString(Request.FromString(single.body).groups[0].scopes[0].records[0])
    return span.trace_id, span.span_id


@pytest.mark.slow
@pytest.mark.parametrize("name", SINGLES)
@settings(max_examples=12)
@given(data=st.data())
def test_odd_values_in_real_records_lose_no_span(name, data):
    # The few cases with hundreds of spans repeat themselves.
    singles = (
        SINGLES[name]
        if len(SINGLES[name]) < 100
        else [each for each in SINGLES[name] if b"oken" in each.body]
    )
    runs = fold_requests([with_damaged_values(single, data) for single in singles])
    # An emitter may send a span again each time that it changes.
    sent = len({ids_of(single) for single in singles if single.signal == "traces"})
    # A log event may stand for a span.
    assert sent <= sum({run["id"]: len(run["spans"]) for run in runs.values()}.values()) <= len(singles)


def assert_read_or_refused(request):
    """Anything but a run or a refusal would be a failure of the server."""
    try:
        runs = fold_requests([request])
    except RefusalError as refusal:
        runs = str(refusal)
    assert isinstance(runs, dict) or runs.startswith("the body is not")


@pytest.mark.slow
@settings(max_examples=400)
@given(st.sampled_from([single for singles in SINGLES.values() for single in singles]), st.data())
def test_damaged_protobuf(single, data):
    body = bytearray(single.body)
    for place, byte in data.draw(
        st.lists(st.tuples(st.integers(0, len(body) - 1), st.integers(0, 255)), max_size=4)
    ):
        body[place] = byte
    assert_read_or_refused(Sent(bytes(body), single.signal))


@pytest.mark.slow
@settings(max_examples=400)
@given(st.sampled_from(JSON_REQUESTS), st.data())
def test_damaged_json(request, data):
    assert_read_or_refused(
        request._replace(body=json.dumps(damaged(json.loads(request.body), data)).encode())
    )


PARTS = st.fixed_dictionaries(
    {"type": st.sampled_from(["text", "text", "tool_call", "tool_call_response", "blob"])},
    optional=dict.fromkeys(("content", "name", "thought"), SCALARS),
)
MESSAGES = st.fixed_dictionaries(
    {"role": st.sampled_from(["user", "assistant", "tool"]), "parts": st.lists(PARTS, max_size=3)}
)


@settings(max_examples=500)
@given(st.lists(MESSAGES, min_size=1, max_size=2))
def test_the_short_cuts_agree_with_reading_every_message(messages):
    read = read_messages(messages, "assistant")
    assert first_reply(messages) == (read[0].content, [(call.name, call.id) for call in read[0].tool_calls])
    asked = [
        message.content for message in read if message.role == "user" and (message.content or message.media)
    ]
    assert last_user_text(messages) == (asked[-1] if asked else None)


@pytest.fixture
def broken_dialect(monkeypatch):
    def read(source, reading):
        if "trigger" in source.attributes:
            raise ZeroDivisionError

    monkeypatch.setitem(emitters.DIALECTS, "evaluations", Dialect(read))
    interpret._select.cache_clear()
    yield
    interpret._select.cache_clear()


def test_a_mapping_bug_loses_no_record(broken_dialect, caplog):
    trace = Trace()
    run = fold_spans(trace.chat(1), trace.tool(2, 1, attributes={"trigger": 1}, name="kept", error="boom"))
    kept = run["spans"][1]
    assert (kept["name"], kept["error_message"], kept["attributes"]["trigger"]) == ("kept", "boom", 1)
    assert (run["input_tokens"], "could not map a record named 'kept'" in caplog.text) == (100, True)
