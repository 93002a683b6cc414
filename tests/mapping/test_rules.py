"""A workspace's mappings, and the drafts of them."""

import pytest

from spanfold.config.redaction import Redaction
from spanfold.errors import InvalidError
from spanfold.mapping.redaction.redactor import Redactor
from spanfold.mapping.rules.files import read_rule_file
from spanfold.mapping.rules.mappings import mappings_from
from tests.support.folding import fold_requests, suggested_for
from tests.support.otlp import Trace, traces
from tests.support.recordings import EVERY_CASE, NEEDING_A_MAPPING, assert_detail_matches, paired

trace = Trace()


def mapped(text, *spans, **known):
    runs = fold_requests([traces(*spans)], mappings=mappings_from((text,)), **known).values()
    return sorted(
        {run["id"]: run for run in runs if run["is_run"]}.values(), key=lambda run: run["started_at"]
    )


@pytest.mark.parametrize("drop_content", [False, True])
def test_a_field_comes_from_a_constant_an_attribute_a_path_an_event_or_the_name(drop_content):
    text = """
    match.service = "sh*"
    [[rule]]
    match.span = "think *"
    kind = "llm"
    provider = { value = "openai" }
    model = { span_name = "think {}" }
    input_tokens = { attribute = "bill", path = "lines[0].up" }
    output_tokens = { event = "done", attribute = "down" }
    [[rule]]
    match.attributes.verb = "do"
    kind = "tool"
    tool_name = ["missing", "what"]
    failed = { attribute = "how", pattern = "bad*" }
    [[rule]]
    user_id = "user.email"
    """
    (run,) = mapped(
        text,
        trace.span(1, None, {"user.id": "7f3a", "user.email": "ana"}),
        trace.span(
            2, 1, {"bill": '{"lines": [{"up": 100}]}'}, name="think gpt-4o", events=[("done", {"down": 10})]
        ),
        trace.span(3, 1, {"verb": "do", "what": "refund", "how": "badly"}),
        redactor=Redactor(Redaction(drop_content=drop_content)),
    )
    keys = ("model_names", "input_tokens", "output_tokens", "cost_usd", "tool_names", "status", "user_id")
    assert [run[key] for key in keys] == [["gpt-4o"], 100, 10, 0.00035, ["refund"], "degraded", "ana"]


def test_a_mapping_outranks_the_conventions_and_touches_no_other_service():
    rules = '[[rule]]\nmatch.span = "warm-up"\nkind = "plumbing"\n[[rule]]\nagent_name = { value = "desk" }'
    spans = trace.agent(1), trace.chat(2, 1, name="warm-up"), trace.chat(3, 1, (7, 3))
    (run,), (other,) = mapped(rules, *spans), mapped(f'match.service = "other"\n{rules}', *spans)
    assert [(each["agent_name"], each["total_tokens"]) for each in (run, other)] == [
        ("desk", 10),
        ("helper", 120),
    ]


def test_each_turn_becomes_a_run_of_its_own():
    runs = mapped(
        '[[rule]]\nmatch.span = "turn"\nstarts_turn = true',
        trace.span(1, None, {"session.id": "s-1"}, at=(0, 100)),
        *(trace.span(number, 1, name="turn", at=(at, at + 20)) for number, at in ((2, 10), (4, 50))),
        trace.chat(3, 2, ask="Rain?", answer="No.", at=(11, 19)),
        trace.chat(5, 4, (7, 3), ask="Snow?", answer="Yes.", at=(51, 59)),
    )
    assert [
        (run["user_input"], run["final_output"], run["total_tokens"], run["session_id"]) for run in runs
    ] == [
        ("Rain?", "No.", 110, "s-1"),
        ("Snow?", "Yes.", 10, "s-1"),
    ]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('name = "a"\n[[rule]]\nkind = llm', "line 3: this is not valid TOML"),
        ('[[rule]]\nkind = "llm"\n\n[[rule]]\nkind = "model"', "line 5: kind must be one of"),
        ('[[rule]]\nkind = "llm"\ninput_token = "in"', "line 3: there is no key 'input_token'. Did you mean"),
        ('[[rule]]\nspan = "x"\nkind = "llm"', "line 2: there is no key 'span'. Did you mean match.span?"),
        ('\n[[rule]]\nmatch.span = "x"', "line 2: this rule sets nothing"),
        ('[[rule]]\nmodel = { span_name = "{} {}" }', "line 2: a pattern is text"),
        ('[[rule]]\nmodel = { path = "a.b" }', "line 2: model takes one of"),
        ("#" * 60_000, "at most 50,000 characters"),
    ],
    ids=lambda value: value[:30],
)
def test_a_mistake_is_named_by_its_line(text, words):
    with pytest.raises(InvalidError) as refusal:
        read_rule_file(text)
    assert words in str(refusal.value)


def test_a_pattern_that_would_make_a_regex_backtrack_for_ever_ends():
    text = f'[[rule]]\nmatch.attributes.note = "{"*a" * 100}b"\nkind = "agent"'
    assert mapped(text, trace.span(1, None, {"note": "a" * 100_000})) == []


def assert_exact(case, runs):
    expected = paired(case, runs)
    assert len(expected) == len({run["id"] for run in runs.values() if run["is_run"]})
    for each in expected:
        assert_detail_matches(each, runs[each["trace_id"]])


# NeMo Agent Toolkit keeps the exact model and the cache count too deep for a draft to find.
@pytest.mark.parametrize("case", [each for each in NEEDING_A_MAPPING if "nvidia" not in each.name], ids=repr)
def test_the_draft_alone_reads_what_inference_does_not(case):
    with pytest.raises(AssertionError):
        assert_exact(case, fold_requests(case.requests))
    assert_exact(case, fold_requests(case.requests, mappings=suggested_for(case.requests)))


def test_no_draft_spoils_a_recording_that_is_read_rightly():
    for case in EVERY_CASE:
        assert_exact(case, fold_requests(case.requests, mappings=suggested_for(case.requests)))
