"""A run is a function of the set of its records."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.folding import fold_one, fold_requests
from tests.support.joining import records_that_may_join
from tests.support.otlp import Trace, logs, traces
from tests.support.recordings import EVERY_CASE, Sent

TRACE = Trace(bytes(range(16)))


@settings(max_examples=300)
@given(st.sampled_from([case for case in EVERY_CASE if len(case.requests) < 30]), st.data())
def test_order_batching_and_repeats_never_change_a_recorded_run(case, data):
    singles = [single for request in case.requests for single in request.one_record_each()]
    repeats = data.draw(st.lists(st.sampled_from(singles + case.requests), max_size=8))
    assert fold_requests(data.draw(st.permutations(singles + repeats))) == fold_requests(case.requests)


@st.composite
def tangled_records(draw):
    """Few ids and times, so that ties, repeats of an id, cycles and missing parents are all common."""
    number, parent = draw(st.integers(1, 7)), draw(st.none() | st.integers(1, 8))
    attributes = draw(
        st.fixed_dictionaries(
            {},
            optional={
                "gen_ai.operation.name": st.sampled_from(
                    ["chat", "chat", "invoke_agent", "execute_tool", "embeddings"]
                ),
                "gen_ai.agent.name": st.sampled_from("ab"),
                "gen_ai.response.id": st.sampled_from("xy"),
                "gen_ai.request.model": st.sampled_from(["gpt-4o", "unpriced"]),
                "gen_ai.usage.input_tokens": st.sampled_from([0, 10, 20]),
                "gen_ai.usage.output_tokens": st.sampled_from([0, 3]),
                "gen_ai.usage.cache_read.input_tokens": st.sampled_from([0, 15]),
                "gen_ai.usage.cache_write.input_tokens": st.sampled_from([0, 8]),
                "gen_ai.usage.reasoning.output_tokens": st.sampled_from([0, 2, 5]),
                "gen_ai.input.messages": st.sampled_from(["one", "two"]),
                "gen_ai.output.messages": st.sampled_from(["yes", "no"]),
                "session.id": st.sampled_from("st"),
                "decimal.prompt.version": st.integers(1, 2),
            },
        )
    )
    times = draw(st.tuples(st.integers(0, 2), st.integers(0, 3)))
    if draw(st.integers(0, 4)) == 0:
        event = draw(st.sampled_from(["gen_ai.client.inference.operation.details", "gen_ai.user.message"]))
        return Sent(logs(TRACE.log(number, event, "text", attributes, at=times[0])), "logs")
    span = TRACE.span(
        number, parent, attributes, at=times, error=draw(st.sampled_from([None, None, "", "boom"]))
    )
    return Sent(traces(span, scope=draw(st.sampled_from(["first", "second"]))))


@pytest.mark.slow
@settings(max_examples=600)
@given(st.lists(tangled_records(), min_size=1, max_size=10), st.data())
def test_no_tie_is_broken_by_arrival(records, data):
    run = fold_one(*records)
    assert fold_one(*data.draw(st.permutations(records + records[:2]))) == run
    assert run["duration_ms"] >= 0
    assert (run["input_tokens"] or 0) >= sum(call["input_tokens"] or 0 for call in run["llm_calls"])
    for counted in (run, *run["llm_calls"]):
        assert (counted["input_tokens"] or 0) >= (counted["cache_read_tokens"] or 0) + (
            counted["cache_creation_tokens"] or 0
        )
        assert (counted["output_tokens"] or 0) >= (counted["reasoning_tokens"] or 0)
    # Every span's parents end somewhere, so a client that walks up cannot loop.
    parents = {span["id"]: span["parent_span_id"] for span in run["spans"]}
    for span in parents:
        for _ in parents:
            span = parents.get(span)
        assert span not in parents


@settings(max_examples=200)
@given(st.lists(records_that_may_join(), min_size=2, max_size=12), st.data())
def test_no_join_depends_on_what_was_joined_before(records, data):
    runs = fold_requests(records)
    assert fold_requests(data.draw(st.permutations(records)), after_each=True) == runs
