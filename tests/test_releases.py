"""Before a release: comparisons and their exit codes, replays, and regression checks."""

import json
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path
from textwrap import dedent

import pytest

from tests.support.pages import text_of
from tests.support.posted import a_call, a_run, post, recorded
from tests.support.server import clean_environment, eventually

EXAMPLES = Path(__file__).parents[1] / "examples"


def test_two_releases_pass_fail_or_have_too_few_runs(team):
    def release(name, count, failures, tokens, **fields):
        calls = {
            "llm_calls": [a_call((tokens, 0), **fields)],
            "eval_scores": [{"name": "fit", "score": 1 - tokens / 1000}],
        }
        team.api(
            "/traces/batch",
            [
                a_run(release=name, status="error" if n < failures else "success", **calls)
                for n in range(count)
            ],
        )

    (
        release("1", 40, 2, 100),
        release("2", 40, 4, 110),
        release("3", 5, 0, 100),
        release("4", 40, 0, 100, model_name="mine"),
    )
    post(team, a_run(release="2", status="error", source_type="evaluation"))
    for after, conditions, code in (
        (
            "2",
            ["error_rate>10%", "error_rate > +0.05", "cost_per_run>+10%", "score.fit<0.89", "pass_rate<-1%"],
            0,
        ),
        ("2", ["error_rate>=10%"], 2),
        ("2", ["cost_per_run>+9%", "score.other<1"], 2),
        ("2", ["score.fit<-0.005"], 2),
        ("2", ["score.other<0.5"], 3),
        ("3", ["error_rate>10%"], 3),
        ("4", ["cost_per_run>+10%"], 3),
        ("typo", ["error_rate>10%"], 3),
        ("2", ["error_rate>5"], 1),
        ("2", ["speed>5"], 1),
    ):
        team.cli(
            "compare",
            "--before",
            "1",
            "--after",
            after,
            *(f"--fail-if={each}" for each in conditions),
            code=code,
        )
    assert "5% 10%" in " ".join(team.cli("compare", "helper", "--before", "1", "--after", "2").stdout.split())


def test_two_passes_show_what_got_worse_first(team):
    team.api(
        "/datasets",
        {
            "name": "golden",
            "trace_ids": [post(team, a_run(user_input=f"Q{n}", at=(n, n + 1))) for n in range(4)],
        },
    )
    rows = team.get("/api/v1/datasets/golden/versions/latest/rows")["rows"]

    def make(name, place, fit, **fields):
        marks = {"dataset.row": rows[place]["id"], "dataset.pass": name}
        post(team, a_run(metadata=marks, eval_scores=[{"name": "fit", "score": fit}], **fields))

    gate = (
        "compare",
        "--dataset",
        "golden",
        "--before",
        "old",
        "--after",
        "new",
        "--fail-if",
        "worse_rows>0",
    )
    for place, fit in enumerate((1, 0, 1, 1)):
        make("old", place, fit)
    make("new", 0, 1), make("new", 1, 1), make("new", 2, 0.2, status="error")
    assert "new has 3 runs" in team.cli(*gate, code=3).stdout
    make("new", 3, 1, final_output="Else")
    found = json.loads(team.cli(*gate, "--json", code=2).stdout)
    assert [(row["input_preview"], row["change"], row["reasons"]) for row in found["rows"]] == [
        ("Q2", "worse", ["from success to error", "fit fails"]),
        ("Q3", "changed", []),
        ("Q1", "better", []),
        ("Q0", "same", []),
    ]
    assert [found[side]["measures"]["score.fit"] for side in ("before", "after")] == [0.75, 0.8]
    make("new", 2, 1, at=(9, 10))
    team.cli(*gate)


def test_a_gate_waits_for_scores_and_counts_runs_and_not_scores(team):
    team.api("/datasets", {"name": "golden", "trace_ids": [post(team, a_run())]})
    (row,) = team.get("/api/v1/datasets/golden/versions/latest/rows")["rows"]
    # With no model set up, this judge never gets to them.
    team.api("/evaluators", {"template_id": "relevance_judge"})
    steps = [{"name": "fit", "score": 1, "span_id": str(n)} for n in range(3)]
    post(team, *(a_run(metadata={"dataset.row": row["id"], "dataset.pass": name}) for name in "ab"))
    post(team, *(a_run(release=name, eval_scores=scores) for name in "ab" for scores in (steps, [])))
    gate = ("compare", "--before", "a", "--after", "b", "--fail-if")
    assert "1 run still to be scored" in team.cli(*gate, "worse_rows>0", "--dataset", "golden", code=3).stdout
    team.cli(*gate, "error_rate>0", "--dataset", "golden")
    team.cli("evaluators", "disable", "relevance")
    assert "known for too few runs" in team.cli(*gate, "score.fit<1", "--min-runs", "2", code=3).stdout
    assert team.api("/datasets", {"name": "again", "filters": {}})["row_count"] == 5


class Passes:
    """Over a dataset of three rows."""

    def __init__(self, team):
        self.team = team
        team.api("/datasets", {"name": "golden", "trace_ids": [post(team, a_run()) for _ in range(3)]})
        self.rows = team.get("/api/v1/datasets/golden/versions/latest/rows")["rows"]

    def make(self, name, *answers, **scores):
        given = [{"name": each, "score": value} for each, value in scores.items()]
        for row, answer in zip(self.rows, answers, strict=True):
            marks = {"dataset.row": row["id"], "dataset.pass": name}
            post(self.team, a_run(metadata=marks, final_output=answer, eval_scores=given))

    def gate(self, condition, code):
        sides = ("--dataset", "golden", "--before", "old", "--after", "new")
        return self.team.cli("compare", *sides, "--fail-if", condition, code=code).stdout

    def wait_for_scores(self):
        def scored():
            found = self.team.get("/api/v1/comparison", dataset="golden", before="old", after="new")
            assert "pending" not in str(found["notices"])

        eventually(scored)


@pytest.mark.lengthy
def test_a_rule_that_the_baseline_lacks_decides_nothing_until_it_is_scored_too(team):
    passes = Passes(team)
    passes.make("old", "Friday", "Friday", "Friday", fit=1)
    team.api("/evaluators", {"template_id": "pattern", "name": "day", "pattern": "Friday"})
    passes.make("new", "Friday", "Monday", "Monday", fit=1)
    passes.wait_for_scores()
    for condition in ("worse_rows>0", "pass_rate<-1%"):
        assert "on 2 rows, day fails, and old was not scored by it" in passes.gate(condition, 3)
    assert "2 undecided, 1 same" in passes.gate("worse_rows>2", 0)
    assert "backfill" in text_of(team, "/compare", dataset="golden", before="old", after="new")
    team.cli("evaluators", "backfill", "day")
    assert "2 rows got worse" in passes.gate("worse_rows>0", 2)


def test_a_rule_that_was_edited_between_the_passes_decides_nothing(team):
    passes = Passes(team)
    team.api("/evaluators", {"template_id": "pattern", "name": "day", "pattern": "Friday"})
    passes.make("old", "Monday", "Monday", "Monday")
    passes.wait_for_scores()
    team.api("/evaluators/day", {"pattern": "Monday"}, method="PATCH")
    passes.make("new", "Monday", "Monday", "Sunday")
    passes.wait_for_scores()
    assert "on 1 row, day fails, and old was scored by another version" in passes.gate("worse_rows>0", 3)


def test_only_scores_that_both_passes_have_are_compared(team):
    passes = Passes(team)
    passes.make("old", *"abc", fit=1, tone=1)
    passes.make("new", *"abc", fit=1)
    assert "tone passed, and new was not scored by it" in passes.gate("worse_rows>0", 3)
    # The two new scores would keep the mean of all from falling by a tenth.
    passes.rows = passes.rows[:1]
    marks = {"dataset.row": passes.rows[0]["id"], "dataset.pass": "new"}
    scores = [{"name": name, "score": 0.7 if name == "fit" else 1} for name in ("fit", "tone", "x", "y")]
    post(team, a_run(at=(8, 9), metadata=marks, eval_scores=scores))
    assert "the mean score fell from 1.00 to 0.85" in passes.gate("worse_rows>0", 2)


def test_rows_whose_scores_are_pending_say_so(team):
    passes = Passes(team)
    passes.make("old", *"abc")
    # With no model set up, this judge never gets to them.
    team.api("/evaluators", {"template_id": "relevance_judge"})
    passes.make("new", *"axy")
    notice = "Scores are pending: new has 3 runs still to be scored."
    page = text_of(team, "/compare", dataset="golden", before="old", after="new")
    assert (notice in page, "Rows: 3 undecided" in page) == (True, True)
    assert notice in team.cli("compare", "--dataset", "golden", "--before", "old", "--after", "new").stdout


@pytest.mark.lengthy
def test_the_example_runs_an_agent_over_a_dataset(team):
    team.api("/evaluators", {"template_id": "has_answer"})
    team.api(
        "/datasets",
        {"name": "my cases", "trace_ids": [post(team, a_run(user_input=f"Q{n}")) for n in range(2)]},
    )
    env = clean_environment(
        OTEL_EXPORTER_OTLP_ENDPOINT=team.url, OTEL_EXPORTER_OTLP_HEADERS=f"authorization=Bearer%20{team.key}"
    )
    for name in ("main", "branch"):
        subprocess.run(
            [sys.executable, EXAMPLES / "run_over_dataset.py", "my cases", name],
            env=env,
            check=True,
            capture_output=True,
        )
    gate = ("--before", "main", "--after", "branch", "--fail-if", "score.has_answer<-0", "--wait", "60")
    assert "2 same" in team.cli("compare", "--dataset", "my cases", *gate).stdout
    assert {
        (run["agent_name"], run["source_type"]) for run in team.rows(metadata="dataset.pass=main").values()
    } == {("support", "evaluation")}


def outdated(team):
    """Of three runs, two used the tool that the second manifest changes."""
    first = team.api("/manifests", recorded("manifest_v1"))["manifest_id"]
    now = datetime.now(UTC) - timedelta(minutes=1)
    common = {"manifest_id": first, "session_id": "s", "final_output": "Done"}
    runs = [
        a_run(
            "order-bot",
            tools=[tool],
            user_input=text,
            started_at=(at := str(now + timedelta(seconds=n))),
            ended_at=at,
            **common,
        )
        for n, (tool, text) in enumerate(
            (("send_email", "Hello"), ("lookup_order", "Fine"), ("lookup_order", "Break"))
        )
    ]
    post(team, *runs, a_run("order-bot", tools=["send_email"], manifest_id=first))
    team.settle()
    return first, team.api("/manifests", recorded("manifest_v2_changed_tool"))["manifest_id"]


def test_the_sdks_regression_check(team, sdk):
    def check(manifest_id, **more):
        return team.api(
            "/regression-check?dry_run=true",
            {"agent_name": "order-bot", "candidate_manifest_id": manifest_id} | more,
        )

    assert check(team.api("/manifests", recorded("manifest_v1"))["manifest_id"])["verdict"] == "first_run"
    first, second = outdated(team)
    printed = sdk.cli(
        "regression-check", "--agent-name", "order-bot", "--candidate-manifest-id", second, code=1
    )
    assert ("2 traces will break" in printed, "(3 total)" in printed) == (True, True)
    assert "2 of 3 runs would break" in text_of(team, "/agents" + printed.split("/agents")[1].strip())
    assert (
        check(second, trace_window_days=10_000)["total_traces_analyzed"],
        team.get("/api/v1/regression-check")["total"],
    ) == (4, 1)
    # Another branch is measured against what runs, and not against the branch before it.
    assert check(team.api("/manifests", recorded("manifest_v1"))["manifest_id"])["verdict"] == "no_change"
    team.api("/agents/order-bot/traces", method="DELETE")
    unverified = check(second, baseline_manifest_id=first)
    assert (unverified["verdict"], unverified["structural_severity"]) == ("unverified", "high")


def test_the_sdks_replays(team, sdk):
    outdated(team)
    team.api("/evaluators", {"template_id": "pattern", "pattern": "Fine"})
    (sdk.folder / "agent.py").write_text(
        dedent("""
        import decimalai

        def run(question, history=()):
            with decimalai.start_trace(agent_name="order-bot") as trace:
                trace.set_input(question)
                trace.set_output(f"{question} after {len(history)}")
            decimalai.flush()
    """)
    )
    printed = sdk.python("""
        import agent, decimalai
        from decimalai import replay

        decimalai.init()
        print([[turn.is_trigger for turn in session.turns] for session in replay.get_sessions("order-bot")])
        print([(task.user_input, task.eval_verdict) for task in replay.run(agent.run, "order-bot").tasks])
    """)
    assert printed == "[[False, True, True]]\n[('Break', 'fail'), ('Fine', 'pass')]\n"
    batch_id = team.cli("replays", "create", "order-bot").stdout.strip()
    assert "Passed:     1" in sdk.cli("replay", "run", batch_id, "--agent-fn", "agent:run")
    assert "1 of 2 tasks passed" in text_of(team, "/replays", batch=batch_id)


@pytest.mark.parametrize(
    "route",
    [
        "POST repair/preview",
        "GET org",
        "GET registry/skills",
        "POST skills",
        "POST skills/reembed",
        "GET skills/analytics/metrics",
        "GET agents/a",
        "POST agents/a/setup/preview",
    ],
)
def test_a_route_of_the_sdk_that_is_not_served_says_so(team, route):
    method, path = route.split()
    reply = team.http.request(method, f"/api/v1/{path}")
    assert (
        reply.status_code in (404, 405),
        f"Spanfold does not offer {method} /api/v1/{path}" in reply.text,
    ) == (True, True)
