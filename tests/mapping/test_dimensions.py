"""A run's user, environment, release, tags and metadata, and a call's time to its first token."""

import json

import pytest

from spanfold.config.redaction import Redaction
from spanfold.mapping.redaction.redactor import Redactor
from tests.support.folding import fold_one, fold_requests, fold_spans
from tests.support.otlp import MS, T0, Trace, traces
from tests.support.recordings import EVERY_CASE, INFERRED, case

FIELDS = ("user_id", "environment", "release", "tags", "metadata")
RESOURCE = {
    "service.name": "shop",
    "service.version": "1.2",
    "deployment.environment.name": "staging",
    "host.name": "box",
    "region": "eu",
    "tenant": "none yet",
}


def dimensions(run):
    return [run[name] for name in FIELDS]


def a_request():
    trace = Trace()
    return traces(
        trace.span(1, None, {"tenant": "acme", "http.route": "/ask", "enduser.id": 7, "long": "x" * 201}),
        trace.agent(
            2, 1, attributes={"app.plan": "pro", "beta": True, "tenant": "inner", "tags": ["a", "b"]}
        ),
        trace.chat(3, 2, attributes={"retries": 1, "user.id": "deeper", "ttft_ms": 76.6}),
        trace.span(4, 1, {"rows": 12}),
        resource=RESOURCE,
    )


def test_the_conventions_the_resource_and_the_spans_around_the_agent():
    run = fold_one(a_request())
    metadata = {"app.plan": "pro", "beta": "true", "region": "eu", "tenant": "acme"}
    assert dimensions(run) == ["7", "staging", "1.2", ["a", "b"], metadata]
    assert run["llm_calls"][0]["time_to_first_token_ms"] == 77


def test_dropping_content_keeps_all_but_the_metadata_of_spans():
    run = fold_one(a_request(), redactor=Redactor(Redaction(drop_content=True)))
    assert dimensions(run) == ["7", "staging", "1.2", ["a", "b"], {"region": "eu", "tenant": "none yet"}]
    assert run["llm_calls"][0]["time_to_first_token_ms"] == 77


def test_metadata_and_tags_are_bounded_and_a_placeholder_is_no_user():
    attributes = {f"key{n:03}": n for n in range(200)} | {"user.id": "unknown", "a=b": "c"}
    run = fold_spans(Trace().agent(1, attributes=attributes | {"tags": [str(n) for n in range(200)]}))
    assert (run["user_id"], len(run["metadata"]), len(run["tags"])) == (None, 50, 50)


def test_an_emitters_metadata_counts_from_any_span():
    trace, given = Trace(), {"user_id": "u", "team": {"name": "blue"}, "langgraph_step": 1, "tags": ["x"]}
    run = fold_spans(trace.span(1), trace.chat(2, 1, attributes={"metadata": json.dumps(given)}))
    assert dimensions(run) == ["u", None, None, ["x"], {"team.name": "blue"}]


@pytest.mark.parametrize(
    ("name", "user", "tags"),
    [
        ("langfuse-langchain--tool-loop", "user-", ["beta", "eu-west"]),
        ("langsmith-langgraph--tool-loop", "user-555", ["beta", "eu-west"]),
        ("dspy--tool-loop", "user-", ["beta", "eu-west"]),
        ("mastra--tool-loop", "user-77", []),
    ],
)
def test_recorded_emitters_own_keys(name, user, tags):
    (run,) = (each for each in fold_requests(case(name).requests).values() if each["is_run"])
    assert (run["user_id"][: len(user)], run["tags"]) == (user, tags)


def test_no_recorded_run_has_bookkeeping_for_metadata_or_a_first_token_after_its_end():
    # Nothing tells an unknown emitter's bookkeeping from its application's attributes.
    known = [each for each in EVERY_CASE if each not in INFERRED]
    runs = [run for each in known for run in fold_requests(each.requests).values() if run["is_run"]]
    named_by_the_application = [("collection", "shop"), ("project", "shop"), ("source", "dev")]
    assert {pair for run in runs for pair in run["metadata"].items()} == {
        ("tenant", "acme"),
        ("temporalWorkflowID", "restock-1"),
        *named_by_the_application,
    }
    assert not {run["release"] for run in runs} & {"0.8.46", "10.78.1"}
    assert not {run["agent_name"] for run in runs} & {"laminar-tracer-resource", "promptflow", "node"}
    timed = [call for run in runs for call in run["llm_calls"] if call["time_to_first_token_ms"] is not None]
    assert len(timed) > 10
    assert [call for call in timed if call["time_to_first_token_ms"] > call["latency_ms"] + 1] == []


@pytest.mark.parametrize(
    ("attributes", "expected"),
    [
        ({"gen_ai.response.time_to_first_chunk": 0.25}, 250),
        ({"langfuse.observation.completion_start_time": '"2026-09-21T16:13:20.3+02:00"'}, 300),
        ({"langfuse.observation.completion_start_time": "2026-09-21T14:13:20.3"}, None),
        ({"gen_ai.server.time_to_first_token": 0}, None),
        ({"ttft_ms": "soon"}, None),
    ],
)
def test_time_to_first_token(attributes, expected):
    assert (
        fold_spans(Trace().chat(1, attributes=attributes))["llm_calls"][0]["time_to_first_token_ms"]
        == expected
    )


def test_the_first_chunks_event_gives_it_too():
    span = Trace().chat(1)
    for at in (40, 90):
        span.events.add(name="llm.content.completion.chunk", time_unix_nano=T0 + at * MS)
    assert fold_spans(span)["llm_calls"][0]["time_to_first_token_ms"] == 40
