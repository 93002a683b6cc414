"""A named score is a field to filter, group, explain and alert by."""

from datetime import UTC, datetime

import pytest

from tests.support.pages import text_of
from tests.support.posted import a_run, listed_ids, post
from tests.support.scores import becomes


def scored(*scores, **fields):
    return a_run(eval_scores=list(scores), **fields)


def total_at(team, link):
    return team.http.get("/api/v1" + link).json()["total"]


def test_runs_are_filtered_and_grouped_by_a_scores_outcome_label_or_value(team):
    runs = {
        "low": scored({"name": "help ful", "score": 0.2}, {"name": "stars", "score": 2}),
        "high": scored({"name": "help ful", "score": 0.9}, {"name": "tone", "label": "a<b"}),
        "none": scored({"name": "tone", "label": "rude", "passed": False}),
    }
    post(team, *runs.values())
    expected = {
        "score.help ful=fail": ["low"],
        "score.help ful=pass": ["high"],
        "score.help ful!=fail": ["high", "none"],
        "score.help ful=": ["none"],
        "score.help ful<0.5": ["low"],
        "score.help ful>=0.2": ["low", "high"],
        "score.help ful=0.9": ["high"],
        "score.stars>1.5": ["low"],
        "score.tone=a<b": ["high"],
        "score.tone=rude": ["none"],
        "score.tone=fail": ["none"],
        "score.x' OR 1=1": [],
    }
    for clause, names in expected.items():
        assert listed_ids(team, where=clause) == {runs[name]["id"] for name in names}, clause
    groups = {
        "score.help ful": {"fail", "pass", None},
        "score_value.help ful": {"0.2", "0.9", None},
        "score.stars": {"2", None},
        "score.tone": {"a<b", "rude", None},
        "score_outcome.tone": {"undecided", "fail", None},
    }
    for field, keys in groups.items():
        rows = team.get("/api/v1/breakdown", by=field)["rows"]
        assert {row["key"][field] for row in rows} == keys
        assert [total_at(team, row["link"]) for row in rows] == [row["count"] for row in rows]
    assert team.http.get("/api/v1/traces?where=score.stars<=many").status_code == 422
    assert team.run(runs["high"]["id"])["scores"] == {"help ful": "0.9", "tone": "a<b"}
    assert "rude" in team.cli("traces", "list", "--where", "score.tone=fail").stdout
    assert "rude" in team.cli("traces", "show", runs["none"]["id"]).stdout
    assert "0.55, 50% pass" in team.cli("breakdown", "--by", "agent_name").stdout
    assert "rude" in text_of(team, "/explore?by=score.tone")


@pytest.mark.parametrize("measure", ["pass_rate", "pass_rate.right", "score.right"])
def test_a_fall_in_a_pass_rate_is_traced_to_its_topic(team, measure):
    def run(release, topic, number):
        passes = number % 10 >= (7 if (release, topic) == ("2", "billing") else 1)
        return scored(
            {"name": "right", "score": float(passes)}, {"name": "topic", "label": topic}, release=release
        )

    topics = ("billing", "parcels", "login")
    team.api(
        "/traces/batch", [run(release, topic, n) for release in "12" for topic in topics for n in range(50)]
    )
    team.settle()
    found = team.get("/api/v1/explain", measure=measure, field="release", before="1", after="2")
    cause = found["causes"][0]
    assert (found["change"], cause["field"], cause["value"]) == (-0.2, "score.topic", "billing")
    assert total_at(team, cause["link"]) == 50
    assert (
        "topic billing"
        in team.cli("explain", measure, "--field", "release", "--before", "1", "--after", "2").stdout
    )
    assert "billing" in text_of(team, f"/explore/changes?measure={measure}&field=release&before=1&after=2")


def test_an_alert_watches_a_pass_rate_for_each_label(team):
    now = dict.fromkeys(("started_at", "ended_at"), datetime.now(UTC).isoformat())
    for topic, value in (("billing", 0), ("billing", 1), ("parcels", 1)):
        post(team, scored({"name": "right", "score": value}, {"name": "topic", "label": topic}, **now))
    team.api("/alerts", {"name": "right", "measure": "pass_rate.right", "below": 0.8, "per": "score.topic"})
    becomes(lambda: list(team.get("/api/v1/alerts")["alerts"][0]["firing"]), ["billing"])
