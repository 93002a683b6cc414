"""Each real model call counts once."""

import pytest

from tests.support.folding import fold_one, fold_spans
from tests.support.otlp import Trace, logs, traces
from tests.support.recordings import Sent

trace = Trace()
DETAILS = "gen_ai.client.inference.operation.details"
ROLL_UP = {
    "gen_ai.usage.input_tokens": 100,
    "gen_ai.usage.output_tokens": 10,
    "gen_ai.request.model": "gpt-4o",
}


def response(name):
    return {"gen_ai.response.id": name}


def inputs(run):
    return run["input_tokens"], [call["input_tokens"] for call in run["llm_calls"]]


def test_a_roll_up_counts_when_nothing_below_has_usage():
    run = fold_spans(trace.agent(1, attributes=ROLL_UP), trace.chat(2, 1, tokens=None))
    assert inputs(run) == (100, [None])
    assert (run["cost_usd"], run["cost_partial"]) == (0.00035, False)


def test_of_nested_roll_ups_the_lowest_counts():
    assert inputs(fold_spans(trace.agent(1, attributes=ROLL_UP), trace.agent(2, 1, "inner", ROLL_UP))) == (
        100,
        [],
    )


def test_a_roll_up_is_not_added_to_a_call_whose_parent_was_dropped():
    assert inputs(fold_spans(trace.agent(1, attributes=ROLL_UP), trace.chat(3, 2, at=(5, 9)))) == (100, [100])


def test_a_remote_agent_adds_to_the_callers_own_calls():
    run = fold_spans(trace.agent(1), trace.chat(2, 1, (7, 1)), trace.agent(3, 1, "remote", ROLL_UP))
    assert inputs(run) == (107, [7])


def test_an_agents_lifetime_usage_is_not_charged_to_a_run_whose_only_call_failed():
    assert inputs(fold_spans(trace.agent(1, attributes=ROLL_UP), trace.chat(2, 1, None, error="429"))) == (
        None,
        [None],
    )


def test_nested_spans_are_one_call_with_the_best_of_each():
    inner = {"gen_ai.response.model": "gpt-4o-2024-08-06", "gen_ai.usage.cache_read.input_tokens": 64}
    run = fold_spans(
        trace.chat(1, None, (100, 11), ask="Hi"), trace.span(2, 1), trace.chat(3, 2, (100, 10), inner)
    )
    (call,) = run["llm_calls"]
    assert (call["output_tokens"], call["cache_read_tokens"], call["model_name"]) == (
        10,
        64,
        "gpt-4o-2024-08-06",
    )
    assert call["rendered_input"][0]["content"] == "Hi"


def test_a_model_span_around_retries_adds_no_call():
    run = fold_spans(
        trace.chat(1, ask="Hi"), trace.chat(2, 1, None, error="429", at=(1, 2)), trace.chat(3, 1, at=(3, 4))
    )
    assert inputs(run) == (100, [None, 100])
    assert (run["status"], run["user_input"], run["cost_partial"]) == ("degraded", "Hi", False)


def test_a_model_span_around_a_loop_adds_no_tokens():
    run = fold_spans(
        trace.chat(1, None, (30, 2)),
        trace.chat(2, 1, (10, 1), at=(1, 2)),
        trace.chat(3, 1, (20, 1), at=(3, 4)),
    )
    assert inputs(run) == (30, [10, 20])


def test_a_call_made_by_a_tool_inside_a_model_span_is_its_own():
    assert inputs(fold_spans(trace.chat(1), trace.tool(2, 1, at=(1, 9)), trace.chat(3, 2, at=(2, 8)))) == (
        200,
        [100, 100],
    )


@pytest.mark.parametrize("ids", [({}, {}), (response("a"), response("b"))])
def test_the_next_call_under_a_leaked_context_is_its_own(ids):
    run = fold_spans(
        trace.chat(1, None, (10, 1), ids[0], at=(0, 5)), trace.chat(2, 1, (20, 1), ids[1], at=(6, 9))
    )
    assert inputs(run) == (30, [10, 20])


def test_a_chain_of_equal_calls_under_leaked_contexts_loses_none():
    calls = [trace.chat(n, n - 1, attributes=response(str(n)), at=(10 * n, 10 * n + 5)) for n in range(1, 5)]
    assert inputs(fold_spans(*calls)) == (400, [100] * 4)


def test_siblings_with_one_response_id_are_one_call():
    run = fold_spans(
        trace.agent(1), trace.chat(2, 1, attributes=response("a")), trace.chat(3, 1, attributes=response("a"))
    )
    assert inputs(run) == (100, [100])


def test_a_server_that_reuses_response_ids_loses_no_call():
    calls = [
        trace.chat(2 + n, 1, (10 + n, 1), response("chatcmpl-7"), at=(n * 10, n * 10 + 5)) for n in range(2)
    ]
    assert inputs(fold_spans(trace.agent(1), *calls)) == (21, [10, 11])


@pytest.mark.parametrize(("second", "at"), [((300, 10), (10, 60)), ((100, 30), (60, 90))])
def test_one_librarys_calls_with_one_id_and_other_usage_are_two(second, at):
    same_id = response("chatcmpl-7")
    run = fold_spans(
        trace.chat(2, 1, (100, 10), same_id, at=(0, 50)), trace.chat(3, 1, second, same_id, at=at)
    )
    assert run["total_tokens"] == 110 + sum(second)


def test_a_call_that_reports_zeros_does_not_hide_its_agents_usage():
    assert inputs(fold_spans(trace.agent(1, attributes=ROLL_UP), trace.chat(2, 1, (0, 0)))) == (100, [0])


def test_a_call_with_half_its_usage_makes_the_cost_partial():
    run = fold_spans(trace.chat(1, None, None, {"gen_ai.usage.output_tokens": 10}))
    assert (run["cost_usd"], run["cost_partial"]) == (0.0001, True)


def test_two_libraries_reporting_one_failed_call():
    outer, inner = (
        trace.chat(2, 1, None, error="500", at=(1, 9)),
        trace.chat(3, 1, None, error="500", at=(2, 8)),
    )
    run = fold_one(traces(trace.agent(1), outer, scope="instrumentor"), traces(inner, scope="sdk"))
    assert [call["finish_reason"] for call in run["llm_calls"]] == ["error"]


def test_identical_parallel_calls_stay_apart_with_one_library_or_two():
    first = traces(trace.agent(1), *[trace.chat(n, 1, at=(1, 9)) for n in (2, 3, 4)], scope="first")
    second = traces(*[trace.chat(n, 1, at=(2, 8)) for n in (5, 6, 7)], scope="second")
    assert inputs(fold_one(first)) == inputs(fold_one(first, second)) == (300, [100] * 3)


@pytest.mark.parametrize("named_span", [1, 2])
@pytest.mark.parametrize("ids", [{}, response("a")])
def test_a_details_event_never_adds_to_its_call(named_span, ids):
    event = Sent(logs(trace.log(named_span, DETAILS, None, ROLL_UP | ids)), "logs")
    assert inputs(fold_one(event)) == (100, [100])
    assert inputs(fold_one(event, traces(trace.agent(1), trace.chat(2, 1, attributes=ids)))) == (100, [100])


def test_embeddings_count_but_give_no_answer():
    embedding = {
        "gen_ai.operation.name": "embeddings",
        "gen_ai.request.model": "text-embedding-3-small",
        "gen_ai.usage.input_tokens": 50,
    }
    run = fold_spans(
        trace.agent(1),
        trace.chat(2, 1, answer="Done", at=(1, 2)),
        trace.chat(3, 1, None, embedding, at=(3, 4)),
    )
    assert inputs(run) == (150, [100, 50])
    assert (run["final_output"], run["cost_usd"], run["llm_calls"][1]["operation"]) == (
        "Done",
        0.000351,
        "embeddings",
    )


@pytest.mark.parametrize(
    ("extra", "expected"),
    [
        ({"gen_ai.usage.cache_read_input_tokens": 60, "gen_ai.usage.total_tokens": 110}, (100, 10)),
        ({"gen_ai.usage.cache_read_input_tokens": 60, "gen_ai.usage.total_tokens": 170}, (160, 10)),
        ({"gen_ai.usage.reasoning_tokens": 4, "gen_ai.usage.total_tokens": 110}, (100, 10)),
        ({"gen_ai.usage.reasoning_tokens": 4, "gen_ai.usage.total_tokens": 114}, (100, 14)),
        ({"gen_ai.usage.reasoning_tokens": 40}, (100, 50)),
    ],
)
def test_parts_that_the_emitter_left_out_of_the_whole_are_added(extra, expected):
    run = fold_spans(trace.chat(1, attributes=extra))
    assert (run["input_tokens"], run["output_tokens"]) == expected


@pytest.mark.parametrize(
    ("stated", "model", "provider"),
    [
        ("OpenAI", "x", "openai"), ("gcp.vertex_ai", "x", "google"), ("aws.bedrock", "x", "aws"),
        ("azure.ai.openai", "x", "azure"), ("x_ai", "x", "xai"), ("mistral_ai", "x", "mistral"),
        ("ollama", "gpt-oss", "ollama"), ("strands-agents", "claude-sonnet-4-5", "anthropic"),
        ("langgraph", "x", None), ("", "us.anthropic.claude-sonnet-4-5-20250929-v1:0", "aws"),
    ],
)  # fmt: skip
def test_provider_is_never_a_framework(stated, model, provider):
    run = fold_spans(
        trace.chat(1, attributes={"gen_ai.provider.name": stated, "gen_ai.request.model": model})
    )
    assert run["llm_calls"][0]["provider"] == provider


@pytest.mark.parametrize(
    ("stated", "reason"),
    [
        (["end_turn"], "stop"), ('["tool-calls"]', "tool_calls"), ("FinishReason.LENGTH", "length"),
        (["MAX_TOKENS"], "length"), (["SAFETY"], "content_filter"), ([""], None),
        (["Pause_Turn"], "pause_turn"),
    ],
)  # fmt: skip
def test_finish_reasons_have_one_spelling(stated, reason):
    run = fold_spans(trace.chat(1, attributes={"gen_ai.response.finish_reasons": stated}))
    assert run["llm_calls"][0]["finish_reason"] == reason
