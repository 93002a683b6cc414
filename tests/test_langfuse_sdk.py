"""The published Langfuse SDK, given only Spanfold's address and a key; and the routes that it calls."""

import sys

import pytest

from tests.support.langfuse import PYTHON, run_sdk
from tests.support.otlp import Trace, traces

NOON = "2026-05-29T12:00:00Z"


def scores_of(team, trace_id):
    found = team.get(f"/api/v1/traces/{trace_id}/eval-scores")["quality_scores"]
    keys = ("name", "score", "passed", "label", "reason", "span_id")
    return sorted(tuple(score[key] for key in keys) for score in found)


@pytest.mark.lengthy
def test_traces_scores_and_the_auth_check(team, tmp_path):
    script = """
        print(langfuse.auth_check())
        with langfuse.start_as_current_observation(name="clerk", as_type="agent", input="Hi") as agent:
            with langfuse.start_as_current_observation(name="chat", as_type="generation") as call:
                call.score(name="tone", value="curt", data_type="CATEGORICAL", comment="No greeting.")
            agent.score_trace(name="helpful", value=0.75, comment="Mostly.")
            agent.score_trace(name="grounded", value=0, data_type="BOOLEAN")
            langfuse.flush()
        print(agent.trace_id, call.id)
    """
    key = team.api("/keys", {"scopes": ["ingest"]})["key"]
    (passed, trace_id, call_id), log = run_sdk(key, team.url, tmp_path, script)
    assert (passed, log) == ("True", "")
    assert [span["name"] for span in team.run(trace_id)["spans"]] == ["clerk", "chat"]
    assert scores_of(team, trace_id) == [
        ("grounded", 0, False, None, None, None),
        ("helpful", 0.75, True, None, "Mostly.", None),
        ("tone", None, None, "curt", "No greeting.", call_id),
    ]


def test_the_sdk_logs_what_is_not_kept(team, tmp_path):
    _, log = run_sdk(
        team.key, team.url, tmp_path, 'langfuse.create_score(name="mood", value=1, session_id="s1")'
    )
    # Versions 3 and 4 log words of their own in place of the server's.
    assert ("the score 'mood' is of a session" if sys.executable == PYTHON else "Bad request") in log


def test_the_auth_check_needs_a_key(team):
    assert team.http.get("/api/public/projects", auth=("pk-lf-1", "sk-lf-1")).status_code == 401


def post_scores(team, body):
    return team.http.post("/api/public/scores", json=body)


def test_a_score_may_come_before_its_trace_and_again(team):
    trace = Trace()
    score = {"id": "s1", "traceId": trace.id.hex(), "name": "helpful", "value": 0.25, "timestamp": NOON}
    assert post_scores(team, [score]).status_code == 202
    team.settle()
    assert team.rows() == {}
    team.send(traces(trace.agent(1)))
    decided = team.api(f"/traces/{trace.id.hex()}/decision")["verdict"]
    assert post_scores(team, score).json() == {"id": "s1"}
    assert scores_of(team, trace.id.hex()) == [("helpful", 0.25, False, None, None, None)]
    assert team.run(trace.id)["eval_verdict"] == decided


def test_a_score_is_updated_by_sending_it_with_its_old_time(team):
    trace_id = Trace().id.hex()
    for value in (0.1, 0.9, 0.3, 0.1, 0.7):
        post_scores(team, [{"traceId": trace_id, "name": "helpful", "value": value, "timestamp": NOON}])
        assert [score[1] for score in scores_of(team, trace_id)] == [value]


def test_a_correction_becomes_an_annotation(team):
    trace_id = Trace().id.hex()
    score = {"traceId": trace_id, "name": "output", "value": "Nine.", "dataType": "CORRECTION"}
    for _ in range(2):
        post_scores(team, [score | {"timestamp": NOON}])
    found = team.get(f"/api/v1/traces/{trace_id}/annotations")["annotations"]
    assert ([each["corrected_output"] for each in found], scores_of(team, trace_id)) == (["Nine."], [])


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"traceId": None, "sessionId": "s1"}, "is of a session"),
        ({"traceId": None, "datasetRunId": "d1"}, "is of no trace"),
        ({"traceId": ["a"]}, "no trace id"),
        ({"name": ""}, "has no name"),
        ({"value": None}, "expected a number"),
        ({"value": 2, "dataType": "BOOLEAN"}, "expected 0 or 1"),
        ({"timestamp": "noon"}, "timestamp is 'noon'"),
    ],
)
def test_a_score_that_cannot_be_kept_costs_no_other(team, change, words):
    good = {"traceId": Trace().id.hex(), "name": "helpful", "value": 1}
    reply = post_scores(team, [good | change, good])
    assert (reply.status_code, reply.json()["accepted"], reply.json()["rejected"]) == (207, 1, 1)
    assert words in reply.json()["errors"][0]["message"]
    assert len(scores_of(team, good["traceId"])) == 1
    assert post_scores(team, good | change).status_code == 400


def test_each_event_of_an_older_sdk_is_answered(team):
    kept, deleted = Trace(), Trace()
    team.send(traces(deleted.agent(1)))
    team.api(f"/traces/{deleted.id.hex()}", method="DELETE")
    batch = [
        {
            "id": name,
            "type": kind,
            "timestamp": NOON,
            "body": {"traceId": trace.id.hex(), "name": "a", "value": 1},
        }
        for name, kind, trace in [
            ("deleted", "score-create", deleted),
            ("kept", "score-create", kept),
            ("span", "span-create", kept),
        ]
    ]
    reply = team.http.post("/api/public/ingestion", json={"batch": batch})
    errors = {error["id"]: error["message"] for error in reply.json()["errors"]}
    assert (reply.status_code, reply.json()["successes"]) == (207, [{"id": "kept", "status": 201}])
    assert ("was deleted" in errors["deleted"], "over OTLP" in errors["span"]) == (True, True)
    (score,) = team.get(f"/api/v1/traces/{kept.id.hex()}/eval-scores")["quality_scores"]
    assert (score["source"], score["created_at"]) == ("langfuse", NOON)


def test_a_key_that_only_reads_cannot_score(server):
    assert post_scores(server.new_workspace("read"), []).status_code == 403


def test_the_rest_of_the_api_says_what_is_taken(team):
    reply = team.http.get("/api/public/v2/prompts/greeting")
    assert (reply.status_code, "takes only OTLP" in reply.json()["detail"]) == (404, True)
