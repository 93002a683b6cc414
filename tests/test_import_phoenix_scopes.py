"""Phoenix drops each span's scope. The scope that is inferred must give the run that the real one gives."""

import pytest

from spanfold.importer.phoenix_origins import likely_scope
from spanfold.otlp.envelope import join_request, own_origin, read_origin, split_request
from spanfold.otlp.signals import TRACES
from spanfold.otlp.values import read_attributes
from tests.support.folding import fold_requests
from tests.support.recordings import EVERY_CASE

# What differs where a span has no mark of its emitter.
UNMARKED = {
    "ag2-classic--tool-loop": ["doubts"],
    "openinference-llama-index--rag": ["request_model"],
    "openlit-langgraph--setbacks": ["agent_name", "span_type"],
    "openllmetry-js-langchain--tool-loop": ["rendered_input"],
    "vercel-ai-7--tool-loop": ["reasoning_tokens"],
}


def inferred(_, payload):
    span = TRACES.record_type.FromString(payload)
    return likely_scope(span.name, read_attributes(span.attributes))


def as_sent(origin, _):
    return read_origin(origin).scope


def runs_of(case, scope_of):
    groups = [
        (own_origin(scope_of(origin, payload), "shop"), [payload])
        for request in case.requests
        if request.signal == "traces"
        for origin, payloads in split_request(request.protobuf)
        for payload in payloads
    ]
    runs = {run_id: run for run_id, run in fold_requests([join_request(groups)]).items() if run["is_run"]}
    return without(runs, {"scope", *UNMARKED.get(case.name, ())})


def without(value, keys):
    if isinstance(value, dict):
        return {key: without(each, keys) for key, each in value.items() if key not in keys}
    return [without(each, keys) for each in value] if isinstance(value, list) else value


@pytest.mark.parametrize("case", EVERY_CASE, ids=repr)
def test_a_run_is_the_same_without_its_scopes(case):
    assert runs_of(case, inferred) == runs_of(case, as_sent)
