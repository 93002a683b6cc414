"""Masking credentials and patterns, and dropping content."""

import json

import pytest

from spanfold.config.redaction import Redaction
from spanfold.ingest.batch import read_batch
from spanfold.ingest.posted import PostJob, read_runs
from spanfold.mapping.redaction.redactor import Redactor
from spanfold.otlp.envelope import split_request
from spanfold.otlp.signals import TRACES
from tests.support.destination import Destination
from tests.support.every_run import everything_in, send_everything
from tests.support.folding import KNOWN, fold_spans
from tests.support.otlp import Trace, logs, traces
from tests.support.posted import a_call, a_run, a_span, post, recorded
from tests.support.recordings import EVERY_CASE, SIGNALS
from tests.support.server import Server

SECRET = "a1B2c3D4e5F6g7H8i9J0k1L2m3N4o5P6q7R8"


@pytest.mark.parametrize(
    ("name", "value", "expected"),
    [
        ("http.request.header.authorization", ["anything"], ["[REDACTED]"]),
        ("http.response.header.set-cookie", ["a", "b"], ["[REDACTED]"] * 2),
        ("rpc.request.header.x-api-key", "short", "[REDACTED]"),
        ("Cookie", "crumbs", "[REDACTED]"),
        ("llm.openai.apiKey", "short", "[REDACTED]"),
        ("note", f"My key is sk-proj-{SECRET}.", "My key is [REDACTED]."),
        (
            "url.full",
            f"https://example.test/v1?key=AIza{SECRET[:35]}&alt=sse",
            "https://example.test/v1?key=[REDACTED]&alt=sse",
        ),
        (
            "llm.headers",
            "{'Authorization': 'Bearer opaque', 'Cookie': 'id=1; b=2'}",
            "{'Authorization': 'Bearer [REDACTED]', 'Cookie': '[REDACTED]'}",
        ),
        (
            "parameters",
            json.dumps({"extra": json.dumps({"api_key": SECRET, "n": 1})}),
            '{"extra":"{\\"api_key\\":\\"[REDACTED]\\",\\"n\\":1}"}',
        ),
        (
            "env",
            f"HEADERS=authorization=Bearer%20dai_sk_{SECRET}",
            "HEADERS=authorization=Bearer%20[REDACTED]",
        ),
        ("env", "authorization=Bearer%20opaque", "authorization=Bearer%20[REDACTED]"),
        ("url.path", f"/keys/sk-proj-{SECRET}", "/keys/[REDACTED]"),
        ("cut", f'[{{"text": "see\\nsk-ant-{SECRET} and', '[{"text": "see\\n[REDACTED] and'),
        ("headers", {"authorization": "Basic dXNlcjpwYXNz"}, {"authorization": "Basic [REDACTED]"}),
    ],
)
def test_credentials_are_masked_by_default(name, value, expected):
    run = fold_spans(
        Trace().tool(1, attributes={name: value}, events=[("event", {name: value})]), resource={name: value}
    )
    (span,) = run["spans"]
    assert [span["attributes"][name], span["events"][0]["attributes"][name], span["resource"][name]] == [
        expected
    ] * 3


def test_no_recording_is_changed_by_default():
    for sent in (sent for case in EVERY_CASE for sent in case.requests):
        payloads = {payload for _, each in split_request(sent.protobuf) for payload in each}
        assert {
            record.payload for record in read_batch(SIGNALS[sent.signal], sent.protobuf, KNOWN).records
        } <= payloads


def test_credentials_can_be_kept():
    span, known = (
        Trace().tool(1, attributes={"api_key": SECRET}),
        KNOWN._replace(redactor=Redactor(Redaction(False))),
    )
    assert SECRET.encode() in read_batch(TRACES, traces(span), known).records[0].payload


def test_what_is_masked_is_neither_stored_nor_forwarded(tmp_path):
    mail, trace = "zoë@example.test", Trace()
    text = f"Write to {mail} about 4111111111111111 with sk-{SECRET}"
    flags = ["--redact", r"\w+@example\.test", "--redact", r"\d{4,}"]
    with (
        Destination() as destination,
        Server(tmp_path / "data", *flags, "--forward-to", destination.url) as server,
    ):
        server.send(
            traces(
                trace.chat(1, ask=text, error=text, name=mail),
                trace.tool(2, 1, attributes={"args": '{"card": 4111111111111111}'}),
            )
        )
        server.send(logs(trace.log(1, "gen_ai.choice", {"message": {"content": text}})), "logs")
        spans = [a_span("s", "tool", attributes={"http.request.header.cookie": "crumbs"})]
        posted = post(
            server,
            a_run(user_input=text, session_id=mail, spans=spans, llm_calls=[a_call((12345, 0), output=text)]),
        )
        server.api(f"/traces/{posted}/eval-scores", {"scores": [{"name": "a", "score": 1, "reason": text}]})
        server.api(f"/traces/{posted}/annotations", {"notes": text})
        destination.wait_for(8)
        runs = everything_in(server)
        stored = server.cli("export").stdout
    masked = "Write to [REDACTED] about [REDACTED] with [REDACTED]"
    assert [run["user_input"] for run in runs.values()] == [masked] * 2
    run = runs[posted.replace("-", "")]
    assert (run["input_tokens"], run["duration_ms"], run["annotations"][0]["notes"]) == (12345, 1000, masked)
    for seen in (stored, str(destination.records), str(runs)):
        assert [word for word in ("example.test", "41111111", SECRET, "crumbs") if word in seen] == []


FIGURES = (
    "agent_name",
    "status",
    "session_id",
    "input_tokens",
    "output_tokens",
    "cache_read_tokens",
    "cost_usd",
    "span_count",
    "llm_call_count",
    "model_names",
    "tool_names",
    "child_agents",
    "prompt",
    "duration_ms",
    "is_run",
    "eval_verdict",
)


def test_dropping_content_keeps_every_figure_and_nothing_that_was_said(team, tmp_path):
    send_everything(team)
    whole = everything_in(team)
    with Server(tmp_path / "data", "--drop-content") as server:
        send_everything(server)
        bare, stored = everything_in(server), server.cli("export", "--filter", "include_non_runs=true").stdout
        assert server.log == ""
    for trace_id, run in whole.items():
        assert {key: bare[trace_id][key] for key in FIGURES} == {key: run[key] for key in FIGURES}, trace_id
        assert [call["finish_reason"] for call in bare[trace_id]["llm_calls"]] == [
            call["finish_reason"] for call in run["llm_calls"]
        ]
        said = [
            run["user_input"],
            run["final_output"],
            *(message["content"] for call in run["llm_calls"] for message in call["rendered_input"]),
        ]
        assert [
            text
            for text in said
            if text and len(text) > 12 and text.isascii() and json.dumps(text[:30])[1:-1] in stored
        ] == []
    assert {run["user_input"] or run["final_output"] for run in bare.values()} == {None}


def test_dropping_content_from_a_posted_run_of_any_shape():
    run = recorded("trace_langchain") | {
        "prompt": {"source": "fallback", "text": "refund", "variables": {"a": "refund"}},
        "experiment": "refund",
        "spans": [a_span("step", "chain", attributes={"decimal.input": "refund"})],
        "session_metadata": {"a": "refund"},
        "notes": "refund",
    }
    known = KNOWN._replace(redactor=Redactor(Redaction(drop_content=True)))
    ((_, _, records),) = read_runs(PostJob(json.dumps(run).encode(), "one", {}), known).runs
    assert [data for data in (*records.payload, *records.facts) if b"refund" in data or b"A-17" in data] == []


@pytest.mark.parametrize("redaction", [Redaction(patterns=[r"\d{3}-\d+"]), Redaction(drop_content=True)])
def test_an_events_name_is_redacted_too(redaction):
    span = Trace().tool(1, events=[(f"mail to 123-456 with sk-{SECRET}", {}), ("exception", {})])
    (record,) = read_batch(TRACES, traces(span), KNOWN._replace(redactor=Redactor(redaction))).records
    assert [text.encode() in record.payload for text in ("123-456", SECRET, "exception")] == [
        False,
        False,
        True,
    ]


def test_masked_ids_hide_people_and_keep_them_apart(tmp_path):
    people = ["alice@example.test", "bob@example.test"]
    flags = ["--redact", r"[\w.]+@example\.test", "--redact", r"\d{4,}"]

    def send_turns(server):
        for person in people:
            post(server, a_run(session_id=person, user_id=person, org_id=person, reviewed_at=person))
            server.send(traces(Trace().chat(1, attributes={"session.id": person, "user.id": person})))

    with Server(tmp_path / "data", *flags) as server:
        send_turns(server)
        server.stop()
        send_turns(server.start())
        parent = post(server, a_run(id="12345678-1234-4234-8234-12345678901a"))
        server.send(traces(Trace().chat(1, attributes={"decimal.parent_trace_id": parent})))
        server.settle()
        assert [each["trace_count"] for each in server.get("/api/v1/sessions")["sessions"]] == [4, 4]
        assert len(server.run(parent)["children"]) == 1
        assert "example.test" not in server.cli("export").stdout


def test_json_that_is_nested_and_encoded_over_and_over_is_masked_and_kept(team):
    value = f"cookie sk-{SECRET}"
    for _ in range(4):
        for _ in range(150):
            value = [value]
        value = json.dumps(value)
    trace = Trace()
    team.send(traces(trace.tool(1, attributes={"gen_ai.tool.call.result": value}), trace.chat(2)))
    run = team.run(trace.id)
    assert (run["span_count"], SECRET in str(run), "cookie [REDACTED]" in str(run)) == (2, False, True)


FAULTS = """
from spanfold.mapping import extract
from spanfold.mapping.redaction import texts

def failing(real, word):
    def fail(value, *more):
        if word in str(value):
            raise KeyError(str(value))
        return real(value, *more)
    return fail

texts.without_credentials = failing(texts.without_credentials, "trips redaction")
extract.read_record = failing(extract.read_record, "trips a dialect")
"""


def test_a_fault_of_ours_costs_one_record_and_is_logged_and_counted(tmp_path):
    trace, text = Trace(), f"sk-{SECRET} trips redaction"
    with Server(tmp_path / "data", before=FAULTS) as server:
        reply = server.send(
            traces(trace.chat(1), trace.chat(2, ask=text), trace.span(3, name="trips a dialect"))
        )
        assert (reply.headers["spanfold-rejected"], server.run(trace.id)["span_count"]) == ("fault=1", 2)
        batch = server.api("/traces/batch", [a_run(user_input=text), a_run()])
        assert (batch["count"], batch["errors"][0]["code"]) == (1, "server_fault")
        faults = [
            server.metric(f'spanfold_record_faults_total{{outcome="{each}"}}')
            for each in ("rejected", "unmapped")
        ]
        assert faults == [2, 1]
        assert ("KeyError" in server.log, SECRET in server.log + server.cli("export").stdout) == (True, False)
