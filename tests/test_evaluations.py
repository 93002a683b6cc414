"""Scores, verdicts, decisions and annotations."""

from itertools import permutations
from uuid import UUID

import pytest

from tests.support.folding import fold_one
from tests.support.otlp import Trace, logs, traces
from tests.support.posted import a_run, listed_ids, post, recorded
from tests.support.recordings import Sent

EVENT = "gen_ai.evaluation.result"


def result(name="relevance", value=None, label=None, **more):
    own = {"gen_ai.evaluation.score.value": value, "gen_ai.evaluation.score.label": label}
    return (
        {"gen_ai.evaluation.name": name} | {key: item for key, item in own.items() if item is not None} | more
    )


def push(server, trace_id, source="custom", **scores):
    body = {"source": source, "scores": [{"name": name, "score": score} for name, score in scores.items()]}
    return server.api(f"/traces/{trace_id}/eval-scores", body)


def verdict(server, trace_id):
    run = server.run(trace_id)
    server.settle()
    assert server.rows()[UUID(run["id"]).hex].items() <= run.items()
    return run["eval_score"], run["eval_verdict"]


@pytest.mark.parametrize(
    ("results", "expected"),
    [
        ([], (None, None)),
        ([result(value=0.5)], (0.5, "pass")),
        ([result(value=0.9), result("tone", 0.49)], (0.695, "fail")),
        ([result(value=0.1, label="PASS")], (0.1, "pass")),
        ([result(label="not relevant")], (0, "fail")),
        ([result(value=4.0, label="pass")], (1, "pass")),
        ([result(value=4), result("tone", 0.8)], (0.8, "review")),
        ([result(value=float("nan"))], (None, "review")),
        ([result(value=0.0, **{"error.type": "timeout"})], (None, "review")),
        ([result(value=0.1), result(value=0.9)], (0.9, "pass")),
    ],
)
def test_evaluation_events_as_logs_and_on_spans(results, expected):
    trace = Trace()
    events = logs(*[trace.log(1, EVENT, None, each, at=index) for index, each in enumerate(results)])
    as_logs = fold_one(traces(trace.chat(1)), Sent(events, "logs"))
    on_the_span = fold_one(traces(trace.chat(1, events=[(EVENT, each) for each in results])))
    for run in (as_logs, on_the_span):
        assert (run["eval_score"], run["eval_verdict"]) == expected
        assert (run["status"], run["llm_call_count"], run["duration_ms"]) == ("success", 1, 1000)


def test_each_step_keeps_its_own_score():
    trace = Trace()
    events = logs(trace.log(1, EVENT, None, result(value=1.0)), trace.log(2, EVENT, None, result(value=0.0)))
    run = fold_one(traces(trace.chat(1), trace.chat(2)), Sent(events, "logs"))
    assert {score["span_id"]: score["passed"] for score in run["eval_scores"]} == {
        run["spans"][0]["id"]: True,
        run["spans"][1]["id"]: False,
    }


@pytest.mark.parametrize("order", list(permutations(range(3))))
def test_a_late_span_never_wipes_a_score_nor_the_reverse(team, order):
    trace = Trace()
    team.send(traces(trace.chat(2, 1)))
    steps = [
        lambda: team.send(traces(trace.agent(1), trace.chat(3, 1))),
        lambda: team.send(logs(trace.log(2, EVENT, None, result(value=1.0))), "logs"),
        lambda: push(team, trace.id.hex(), tone=0.6),
    ]
    for index in order:
        steps[index]()
        team.settle()
    assert verdict(team, trace.id) == (0.8, "pass")
    assert team.run(trace.id)["input_tokens"] == 200


def test_scores_sent_with_a_run_and_pushed_later(team):
    trace_id = post(team, recorded("trace_langchain"))
    assert verdict(team, trace_id) == (0.98656, "pass")
    team.api(f"/traces/{trace_id}/eval-scores", recorded("eval_push"))
    assert push(team, trace_id, "builtin", latency=0.0)["eval_verdict"] == "fail"
    breakdown = team.get(f"/api/v1/traces/{trace_id}/eval-breakdown")
    assert [
        (group["source_label"], group["source_avg"], len(group["scores"]))
        for group in breakdown["source_groups"]
    ] == [("builtin", 0.788, 5), ("My eval", 0.85, 1)]
    assert breakdown == team.run(trace_id)["eval_breakdown"]
    sheet = team.get(f"/api/v1/traces/{trace_id}/eval-scores")
    assert (sheet["quality_scores"][-1]["reason"], sheet["compatibility_scores"]) == ("4 of 5", [])


@pytest.mark.parametrize(
    ("scores", "expected"),
    [({}, "keep"), ({"a": 0.5}, "keep"), ({"a": 0.4}, "replay"), ({"a": 0.39}, "drop")],
)
def test_a_decision_is_the_verdict_until_the_scores_change(team, scores, expected):
    trace_id = post(team, a_run())
    if scores:
        push(team, trace_id, **scores)
    assert team.api(f"/traces/{trace_id}/decision")["verdict"] == verdict(team, trace_id)[1] == expected
    push(team, trace_id, a=1)
    assert verdict(team, trace_id) == (1, "pass")


def test_a_decision_does_not_come_back_with_its_scores(team):
    trace_id = post(team, a_run(status="error", eval_score=0.9))
    push(team, trace_id, a=0.9)
    assert team.api(f"/traces/{trace_id}/decision")["decision_reasons"] == ["the run failed"]
    assert [push(team, trace_id, a=score)["eval_verdict"] for score in (0.1, 0.9)] == ["fail", "pass"]


def test_pushed_scores_keep_their_steps_and_tell_an_ingest_key_nothing(team):
    trace_id, sender = post(team, a_run()), team.using(team.api("/keys", {"scopes": ["ingest"]})["key"])
    body = {
        "scores": [{"name": "a", "score": score, "span_id": step} for step, score in (("s1", 0), ("s2", 1))]
    }
    sender.api(f"/traces/{trace_id[:8]}/eval-scores", body, 403)
    assert sender.api(f"/traces/{trace_id}/eval-scores", body)["eval_verdict"] is None
    assert verdict(team, trace_id) == (0.5, "fail")


def test_the_filter_the_stats_and_batch_decisions(team):
    good, bad, kept, bare = (post(team, a_run(manifest_id=manifest)) for manifest in "mmxx")
    for trace_id, score in ((good, 0.9), (bad, 0.2), (kept, 0.7)):
        push(team, trace_id, a=score)
    decided = team.api("/traces/batch-decision", {"trace_ids": [kept, kept.upper(), "nonsense"]})
    assert (decided["verdict_counts"], decided["not_found"]) == ({"keep": 1}, ["nonsense"])
    expected = {
        "pass": {good},
        "fail": {bad},
        "keep": {kept},
        "drop": set(),
        "evaluated": {good, bad, kept},
        "unevaluated": {bare},
    }
    assert {name: listed_ids(team, eval_verdict=name) for name in expected} == expected
    assert team.get("/api/v1/traces/eval/stats") == {
        "total_evaluated": 3,
        "total_unevaluated": 1,
        "pass_rate": 2 / 3,
        "avg_quality": 0.6,
        "verdict_breakdown": {"fail": 1, "keep": 1, "pass": 1},
    }
    assert team.api("/traces/batch-decision", {"manifest_id": "m"})["verdict_counts"] == {
        "keep": 1,
        "drop": 1,
    }
    assert listed_ids(team, eval_verdict="drop") == {bad}


def test_annotations(team):
    trace_id = post(team, a_run())
    first = team.api(f"/traces/{trace_id}/annotations", recorded("annotation"))
    second = team.api(f"/traces/{trace_id}/annotations", {"score": 0})
    assert recorded("annotation").items() <= first.items()
    assert team.get(f"/api/v1/traces/{trace_id}/annotations")["annotations"] == [first, second]
    assert verdict(team, trace_id) == (None, None)


@pytest.mark.parametrize(
    ("route", "body"),
    [
        ("eval-scores", {"scores": []}),
        ("eval-scores", {"scores": [{"name": "a", "score": [4]}]}),
        ("eval-scores", {"scores": [{"score": 1}]}),
        ("annotations", {"flagged_for_review": False}),
        ("annotations", {"rating": 6}),
    ],
)
def test_a_bad_body_changes_nothing(team, route, body):
    trace_id = post(team, a_run())
    team.api(f"/traces/{trace_id}/{route}", body, 422)
    assert (
        team.run(trace_id)["eval_scores"]
        == team.get(f"/api/v1/traces/{trace_id}/annotations")["annotations"]
        == []
    )


def test_an_unknown_run_takes_no_annotation_and_no_decision(team):
    for route, name in (("annotations", "annotation"), ("decision", "decision")):
        team.api(f"/traces/{'f' * 32}/{route}", recorded(name), 404)
    assert listed_ids(team, include_non_runs=True) == set()
