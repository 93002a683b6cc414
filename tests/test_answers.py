"""Questions that could get an answer which looks right and is not."""

import json
import re
from html import unescape

import pytest

from tests.support.otlp import Trace, traces
from tests.support.posted import a_call, a_run, listed_ids, post


def test_a_filter_that_is_given_twice_means_either_value(team):
    runs = {
        name: post(
            team, a_run(name, status=status, user_input=f"{name} 100%", llm_calls=[a_call(model_name=name)])
        )
        for name, status in (("ant", "error"), ("bee", "degraded"), ("cat", "success"))
    }
    for name, values in {
        "status": ["error", "degraded"],
        "agent_name": ["ant", "bee", ""],
        "model_name": ["ant", "bee"],
        "search": ["ANT 100%", "bee", "c_t"],
    }.items():
        assert listed_ids(team, **{name: values}) == {runs["ant"], runs["bee"]}
        assert team.get("/api/v1/traces/stats", **{name: values})["trace_count"] == 2
        page = team.http.get("/traces", params={name: values}).text
        assert [run_id in page for run_id in runs.values()] == [True, True, False]
    assert (
        team.cli("traces", "list", "--status", "error", "--filter", "status=degraded").stderr
        == "2 of 2 runs\n"
    )
    for path in ("/api/v1/traces?sort=created_at&sort=started_at", "/traces?range=1h&range=7d"):
        reply = team.http.get(path)
        assert (reply.status_code, "several times" in reply.text) == (422, True)


@pytest.mark.parametrize(
    ("path", "named"),
    [
        ("/traces?colour=x&utm_source=mail&status=error", "colour"),
        ("/traces?range=1h&started_at_from=2020-01-01", "started_at_from"),
        ("/agents/a?agent_name=b", "agent_name"),
        ("/agents?view=errors", "view"),
        ("/agents/a?tab=prompt&status=error", "status"),
        ("/agents/a?tab=traces&status=error&workspace=", None),
    ],
)
def test_a_page_names_each_parameter_that_it_did_not_apply(team, path, named):
    assert re.findall(r"Not applied: (.*?)\.", team.http.get(path).text) == ([named] if named else [])


def test_a_date_means_that_whole_day(team):
    times = (
        "2026-12-28T23:59:59.999Z",
        "2026-12-29T00:00:00Z",
        "2026-12-29T23:59:59.9Z",
        "2026-12-30T00:00:00Z",
    )
    ids = [post(team, a_run(started_at=time, ended_at=time)) for time in times]
    for day in ("2026-12-29", "20261229"):
        assert listed_ids(team, started_at_from=day, started_at_to=day) == set(ids[1:3])
    assert (
        team.cli("traces", "list", "--since", "2026-12-29", "--until", "2026-12-29").stderr == "2 of 2 runs\n"
    )
    assert "whole date" in team.cli("traces", "list", "--until", "2026", code=1).stderr


def test_a_judge_that_failed_leaves_its_score_undecided(team):
    broken = {"name": "toxicity", "score": 0.0, "passed": False, "metadata": {"evaluator_error": "Timeout"}}
    with_it, later = post(team, a_run(eval_scores=[broken])), post(team, a_run())
    team.api(f"/traces/{later}/eval-scores", {"scores": [broken]})
    for run_id in (with_it, later):
        run = team.run(run_id)
        assert (run["eval_verdict"], run["eval_score"], run["eval_scores"][0]["passed"]) == (
            "review",
            None,
            None,
        )
        assert team.api(f"/traces/{run_id}/decision")["verdict"] == "keep"
    team.settle()
    for line in team.cli("export", "--format", "runtrace").stdout.splitlines():
        exported = json.loads(line)
        assert exported["eval_breakdown"] == team.run(exported["id"])["eval_breakdown"] is not None


def test_trials_are_no_part_of_an_agents_numbers_and_a_cohort_links_to_its_own_runs(team):
    for source_type in ("production", "evaluation", "evaluation"):
        post(team, a_run("shop", source_type=source_type, prompt={"version": 1}))
    team.settle()
    assert team.get("/api/v1/agents")["agents"][0]["trace_count"] == 1
    cards = {
        query: team.http.get(f"/agents/shop?part=summary{query}").text
        for query in ("", "&include_trials=true")
    }
    assert [re.search(r"Runs</dt><dd>(\d+)", text)[1] for text in cards.values()] == ["1", "3"]
    link, count = re.search(
        r'href="([^"]+)">v1</a></td><td class="number">(\d+)', team.http.get("/agents/shop?tab=prompt").text
    ).groups()
    assert (count, ">1 run<" in team.http.get(unescape(link)).text) == ("1", True)


@pytest.mark.parametrize(
    ("item", "words"),
    [
        (
            {"data": [{"trace_id": "ab", "project_id": "p", "token_count_total": 3}]},
            "a Phoenix trace summary",
        ),
        ({"name": "chat", "input": "Hi", "observations": [{"type": "GENERATION"}]}, "a Langfuse trace"),
        ({"run_type": "chain", "inputs": {}, "status": "success"}, "a LangSmith run"),
        ({"data": [{"traceID": "ab", "spans": [{"operationName": "a"}]}]}, "a Jaeger trace"),
        ({"question": "Hi", "reply": "Hello"}, "the unknown keys question, reply"),
    ],
)
def test_an_import_refuses_a_shape_that_it_does_not_know_by_name(team, item, words):
    ended = team.cli("import", "-", "--agent", "x", input=json.dumps(item | {"id": a_run()["id"]}), code=1)
    assert (words in ended.stderr, ended.stdout.startswith("Imported nothing.")) == (True, True)
    assert listed_ids(team) == set()


def test_an_import_says_which_runs_were_deleted(team):
    post(team, a_run("gone"))
    team.send(traces(Trace().agent(1, agent="gone")))
    team.settle()
    files = [team.cli("export", "--format", form).stdout for form in ("runtrace", "otlp")]
    team.api("/agents/gone/traces", method="DELETE")
    assert [team.cli("import", "-", input=text).stdout for text in files] == [
        "Imported nothing. Skipped 2 runs (deleted earlier).\n",
        "Imported nothing. Skipped 2 spans (of runs that were deleted).\n",
    ]
