"""What totals leave out: trials on every page alike, and fixtures only from the list."""

import pytest

from tests.support.otlp import Trace, traces
from tests.support.pages import text_of
from tests.support.posted import a_run, listed_ids, post

ROW = {"dataset.row": "golden.1", "dataset.pass": "first"}


@pytest.fixture
def mixed(team):
    failing = {"status": "error", "error_message": "Broke", "session_id": "talk"}
    post(team, a_run("live-chat", **failing), a_run("helper", **failing))
    post(team, a_run("tried", source_type="evaluation", **failing), a_run("tried", metadata=ROW, **failing))
    team.settle()
    return team


@pytest.mark.parametrize("path", ["/traces", "/agents", "/explore", "/errors", "/sessions", "/agents/tried"])
def test_each_page_leaves_out_trials_and_says_so(mixed, path):
    assert "leaves out 2 trials" in text_of(mixed, path)
    assert "leaves out" not in text_of(mixed, path, include_trials="true")


def test_only_the_list_hides_fixtures(mixed):
    assert "The runs of live-chat are hidden" in text_of(mixed, "/traces")
    for path in ("/explore", "/errors", "/agents"):
        assert "live-chat" in text_of(mixed, path), path
    csv = mixed.http.get("/explore", params={"format": "csv"})
    assert ("live-chat" in csv.text, "tried" in csv.text) == (True, False)
    assert "runs-without-trials.csv" in csv.headers["content-disposition"]


def test_a_trial_is_the_same_to_every_filter(mixed):
    def count(**filters):
        return len(listed_ids(mixed, include_trials=False, **filters))

    assert (len(listed_ids(mixed)), count()) == (4, 2)
    for naming in ({"source_type": "evaluation"}, {"metadata": "dataset.pass=first"}):
        assert count(**naming) == 1
    assert count(where="metadata.dataset.pass=first") == 1
    agents = {each["agent_name"]: each for each in mixed.get("/api/v1/agents")["agents"]}
    assert (agents["tried"]["trace_count"], agents["tried"]["trial_count"]) == (0, 2)


def test_the_agents_page_marks_a_cost_that_leaves_out_a_call(team):
    trace, unpriced = Trace(), {"gen_ai.request.model": "our-own-model"}
    steps = [
        trace.agent(1, agent="lead"),
        trace.agent(2, 1, agent="priced"),
        trace.agent(3, 1, agent="partly"),
    ]
    team.send(traces(*steps, trace.chat(4, 2), trace.chat(5, 3), trace.chat(6, 3, attributes=unpriced)))
    team.settle()
    marks = {name: "≥" in text_of(team, "/agents", name=name) for name in ("lead", "priced", "partly")}
    assert marks == {"lead": True, "priced": False, "partly": True}
