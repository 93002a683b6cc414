"""Explaining a change, on planted causes and on data with none."""

import random
from datetime import timedelta

import pytest

from tests.support.posted import START, a_call, a_run, a_span

RUNS_A_SIDE = 250


def a_side(release, seed, plant=None):
    """`plant` changes the settings of each run."""
    chance = random.Random(f"{release} {seed}")
    for _ in range(RUNS_A_SIDE):
        run = {
            "agent": chance.choice("ABC"),
            "user": f"u{chance.randrange(20)}",
            "tenant": chance.choice("xyz"),
        }
        run |= {"tool": chance.choice(["find", "pay"]), "model": "gpt-4o-mini", "calls": 2, "cached": 0.5}
        run |= {"prompt": 1000, "answer": 100, "faults": 0.046, "seconds": 1}
        run |= (plant and plant(run)) or {}
        failed, seconds = chance.random() < run["faults"], run["seconds"] * chance.lognormvariate(0, 0.5)
        start = (release == "2") * 86_400 + chance.randrange(86_000)
        sent = round(run["prompt"] * chance.lognormvariate(0, 0.3))
        call = a_call(
            (sent, round(run["answer"] * chance.uniform(0.5, 1.5))),
            model_name=run["model"],
            cache_read_tokens=round(sent * run["cached"]),
        )
        status = "error" if failed else "success"
        yield a_run(
            run["agent"], (start, start + seconds + 1), status=status, release=release, user_id=run["user"],
            metadata={"tenant": run["tenant"], "request": str(chance.random())}, llm_calls=[call] *
            run["calls"],
            spans=[a_span(run["tool"], "tool", at=(start, start + seconds), status=status)],
        )  # fmt: skip


def fill(team, plant=None, seed=0):
    assert team.api("/traces/batch", [*a_side("1", seed), *a_side("2", seed, plant)])["errors"] == []
    team.settle()


def explain(team, measure, **parameters):
    found = team.get(
        "/api/v1/explain", measure=measure, **parameters or {"field": "release", "before": "1", "after": "2"}
    )
    if measure == "cost":
        assert sum(part["change"] for part in found["parts"]) == pytest.approx(found["change"], abs=1e-10)
    return found


def causes(found):
    return [(each["field"], each["value"]) for each in found["causes"]]


@pytest.mark.parametrize(
    ("change", "factor"),
    [
        ({"prompt": 2000}, "prompt_length"),
        ({"answer": 400}, "answer_length"),
        ({"calls": 3}, "calls_per_run"),
        ({"cached": 0}, "cache_hits"),
        ({"model": "gpt-4o"}, "model_mix"),
    ],
)
@pytest.mark.lengthy
def test_each_factor_of_cost_and_no_one_is_blamed_for_a_change_in_all(team, change, factor):
    fill(team, lambda _: change)
    found = explain(team, "cost")
    assert (found["parts"][0]["factor"], found["within_noise"]) == (factor, False)
    assert found["parts"][0]["change"] == pytest.approx(found["change"], rel=0.2)
    assert causes(found) == ([("model_name", "gpt-4o")] if factor == "model_mix" else [])
    assert found["like_for_like"] is None


def test_three_causes_at_once_are_each_found(team):
    def plant(run):
        return (
            ({"faults": 0.36} if run["tool"] == "pay" else {})
            | ({"prompt": 3000} if run["tenant"] == "y" else {})
            | ({"seconds": 4} if run["agent"] == "B" else {})
        )

    fill(team, plant)
    assert causes(explain(team, "error_rate")) == [("tool_name", "pay")]
    assert causes(explain(team, "latency"))[0] == ("agent_name", "B")
    by_period = explain(
        team, "cost", after_from=START + timedelta(days=1), after_to=START + timedelta(days=2)
    )
    assert (by_period["before"]["run_count"], by_period["after"]["run_count"]) == (RUNS_A_SIDE, RUNS_A_SIDE)
    assert causes(by_period)[0] == ("metadata.tenant", "y")
    cause = by_period["causes"][0]
    assert team.http.get(f"/api/v1{cause['link']}").json()["total"] == cause["after_count"]
    text = team.cli("explain", "cost", "--field", "release", "--before", "1", "--after", "2").stdout
    assert ("from longer prompts" in text, "tenant y" in text) == (True, True)


def test_one_users_extra_runs(team):
    team.api("/traces/batch", list(a_side("2", "more", lambda _: {"user": "heavy"})))
    fill(team)
    assert explain(team, "cost")["within_noise"]
    found = explain(team, "cost", after_from=START + timedelta(days=1), after_to=START + timedelta(days=2))
    assert (found["parts"][0]["description"], causes(found)[0]) == ("more runs", ("user_id", "heavy"))
    assert causes(explain(team, "latency")) == []


@pytest.mark.lengthy
@pytest.mark.parametrize("seed", [1, 2, 3])
def test_with_no_cause_it_says_so(team, seed):
    fill(team, seed=seed)
    for measure in ("cost", "error_rate", "latency"):
        found = explain(team, measure)
        assert found["like_for_like"] is None
        assert (found["within_noise"], found["causes"], "within noise" in found["summary"]) == (
            True,
            [],
            True,
        )


def test_a_side_with_no_runs_is_named(team):
    team.api("/traces", a_run(release="1"))
    team.settle()
    reply = team.http.get("/api/v1/explain", params={"field": "release", "before": "1", "after": "9"})
    assert (reply.status_code, "no run matches release 9" in reply.text) == (422, True)


@pytest.mark.lengthy
def test_the_demo_shows_its_regression(team):
    team.cli("demo")
    team.settle()
    releases = {"field": "release", "before": "1.4.0", "after": "1.5.0"}
    assert explain(team, "cost", **releases)["parts"][0]["factor"] == "prompt_length"
    assert ("tool_name", "refund_order") in causes(explain(team, "error_rate", **releases))
    worst = team.get("/api/v1/errors")["groups"][0]
    assert (worst["exception_type"], worst["first_seen"]["release"]) == ("TimeoutError", "1.5.0")
