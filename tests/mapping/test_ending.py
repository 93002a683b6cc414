"""What a run's records show of whether it has ended."""

import pytest
from opentelemetry.proto.trace.v1.trace_pb2 import Span

from spanfold.config.redaction import Redaction
from spanfold.mapping.redaction.redactor import Redactor
from tests.support.folding import fold_one, fold_requests
from tests.support.otlp import Trace, logs, traces
from tests.support.recordings import EVERY_CASE, Sent, case

trace = Trace()
LOCAL, REMOTE = 0x100, 0x300
COMPLETE, AGENT_ENDED, IN_PROGRESS = (True, True), (False, True), (False, False)


def ending(run):
    return run["complete"], run["agent_ended"]


def ending_of(*spans):
    run, bare = (
        fold_one(traces(*spans), redactor=Redactor(Redaction(drop_content=drop))) for drop in (False, True)
    )
    assert ending(bare) == ending(run)
    return ending(run)


def below_a_missing_parent(number=1, attributes=None, at=(0, 1000), **fields):
    span = trace.span(number, 99, attributes, at=at)
    span.MergeFrom(Span(**fields))
    return span


@pytest.mark.parametrize(
    ("top", "expected"),
    [
        ({"flags": REMOTE}, COMPLETE),
        ({"kind": Span.SPAN_KIND_SERVER}, COMPLETE),
        ({"kind": Span.SPAN_KIND_SERVER, "flags": LOCAL}, IN_PROGRESS),
        ({"attributes": {"langfuse.internal.is_app_root": True}}, COMPLETE),
        ({"attributes": {"langfuse.internal.as_root": "true"}}, COMPLETE),
        ({"attributes": {"langsmith.is_root": True}}, COMPLETE),
        ({"attributes": {"genkit:isRoot": True}}, COMPLETE),
        ({"attributes": {"sentry.parentIsRemote": True}}, COMPLETE),
        ({"attributes": {"langsmith.is_root": False}}, IN_PROGRESS),
        ({"attributes": {"langfuse.observation.metadata.is_langchain_root": "true"}}, IN_PROGRESS),
        ({"attributes": {"gen_ai.operation.name": "invoke_agent"}}, AGENT_ENDED),
    ],
)
def test_a_top_span_that_entered_the_application_is_a_root(top, expected):
    assert ending_of(below_a_missing_parent(**top), trace.chat(2, 1)) == expected


def test_a_service_or_a_subagent_that_an_unfinished_agent_called_does_not_end_its_run():
    before, after = trace.chat(2, 98, at=(0, 1000)), trace.chat(3, 98, at=(9000, 9500))
    assert ending_of(before, below_a_missing_parent(at=(5000, 6000), flags=REMOTE)) == IN_PROGRESS
    assert ending_of(trace.agent(1, 99, at=(5000, 6000)), after) == IN_PROGRESS


def test_a_marked_root_decides_the_status():
    root = trace.span(1, 99, {"langfuse.internal.as_root": True}, error="Out of stock")
    assert fold_one(traces(root, trace.chat(2, 1)))["status"] == "error"


@pytest.mark.parametrize(
    "name",
    [
        "claude-code--two-prompts",
        "claude-code-traces--tool-error",
        "codex--two-prompts",
        "gemini-cli--two-prompts",
    ],
)
def test_a_coding_agents_run_is_complete_only_once_it_has_its_answer(name):
    requests = [request for request in case(name).requests if request.signal == "logs"]
    records = [single for request in requests for single in request.one_record_each()]
    answers = {run["id"]: run["final_output"] for run in fold_requests(records).values()}
    unfinished = 0
    for count in range(1, len(records)):
        for run in fold_requests(records[:count]).values():
            assert not (run["is_run"] and run["complete"]) or run["final_output"] == answers[run["id"]]
            unfinished += run["is_run"] and not run["complete"]
    assert unfinished > 3


def test_every_recorded_run_whose_root_was_sent_is_complete():
    unfinished = {
        each.name
        for each in EVERY_CASE
        for run in fold_requests(each.requests).values()
        if run["is_run"] and not run["complete"]
    }
    # The first emitter loses its root after a model error, and the second never ends its own.
    assert unfinished == {"openllmetry-llama-index--setbacks", "mcp-agent--tool-error"}


def test_codex_without_its_answers_has_ended_when_no_tool_follows_or_the_next_prompt_does():
    def endings(*events):
        records = [
            trace.log(1, f"codex.{name}", None, {"conversation.id": "c-1"} | fields, at=place * 10**9)
            for place, (name, fields) in enumerate(events)
        ]
        for record in records:
            record.trace_id = record.span_id = b""
        runs = fold_requests([Sent(logs(*records, scope="codex_otel"), "logs")]).values()
        return [ending(run) for run in sorted(runs, key=lambda run: run["started_at"])]

    prompt, request = ("user_prompt", {"prompt": "Build it"}), ("api_request", {"duration_ms": 5})
    reply = ("sse_event", {"input_token_count": 9, "output_token_count": 1})
    assert endings(prompt, request) == [IN_PROGRESS]
    assert endings(prompt, request, reply) == [AGENT_ENDED]
    assert endings(prompt, request, reply, ("tool_decision", {"decision": "approved"})) == [IN_PROGRESS]
    assert endings(prompt, request, prompt) == [COMPLETE, IN_PROGRESS]


def test_a_service_that_is_called_straight_after_a_call_does_not_end_the_run():
    served = below_a_missing_parent(2, at=(900, 950), flags=REMOTE)
    assert ending_of(trace.chat(1, 98, at=(0, 850)), served) == IN_PROGRESS
