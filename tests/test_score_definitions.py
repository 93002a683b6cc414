"""Scores as people have them: ranges, directions, early scores, and end users' feedback."""

from uuid import uuid4

import httpx

from tests.support.otlp import Trace, traces
from tests.support.posted import a_run, listed_ids, post
from tests.support.scores import becomes
from tests.support.server import Server

PAGE = "https://app.example.test"


def score(team, run, **values):
    listed = [
        {"name": name, "label" if isinstance(value, str) else "score": value}
        for name, value in values.items()
    ]
    return team.api(f"/traces/{run}/eval-scores", {"scores": listed})


def verdicts(team, run):
    team.settle()
    return {
        (each["eval_verdict"], each["eval_score"])
        for each in (team.run(run), *team.page(where=f"trace_id={run}")["traces"])
    }


def test_a_definition_holds_for_stored_runs_and_new_ones_until_it_is_removed(team):
    score(team, old := post(team, a_run()), toxicity=0.02, stars=4, topic="billing", tone="Warm")
    assert verdicts(team, old) == {("fail", 0.02)}
    team.cli("scores", "define", "toxicity", "--lower-is-better", "--threshold", "0.1")
    team.cli("scores", "define", "stars", "--min", "1", "--max", "5", "--threshold", "4")
    team.cli("scores", "define", "topic", "--not-in-verdict")
    team.cli("scores", "define", "tone", "--passing-label", "warm", "--failing-label", "cold")
    becomes(lambda: verdicts(team, old), {("pass", 0.91)})
    assert team.get("/api/v1/breakdown")["total"]["scores"]["toxicity"]["passed"] == 1
    assert team.get(f"/api/v1/traces/{old}/eval-breakdown")["decision"] == "keep"
    for values, expected in (
        ({"toxicity": 0.3}, ("fail", 0.7)),
        ({"stars": 3}, ("fail", 0.5)),
        ({"stars": 9}, ("review", None)),
        ({"topic": "x"}, (None, None)),
    ):
        score(team, new := post(team, a_run()), **values)
        assert verdicts(team, new) == {expected}
    team.cli("scores", "remove", "toxicity")
    becomes(lambda: verdicts(team, old), {("fail", 0.59)})


def test_a_label_that_nobody_has_defined_is_no_part_of_the_verdict(team):
    score(team, run := post(team, a_run()), accuracy=0.9, topic="billing", tone="neutral")
    assert verdicts(team, run) == {("pass", 0.9)}
    team.cli("scores", "define", "tone", "--failing-label", "cold")
    assert verdicts(team, run) == {("pass", 0.9)}
    score(team, run, tone="cold")
    assert verdicts(team, run) == {("fail", 0.45)}


def test_a_definition_replaces_only_what_it_states(team):
    run = post(team, a_run())
    scores = [{"name": "tone", "score": 0.6, "passed": False}, {"name": "stars", "score": 3.5}]
    team.api(f"/traces/{run}/eval-scores", {"scores": scores})
    team.cli("scores", "define", "stars", "--max", "5", "--threshold", "4")
    for name in ("tone", "stars"):
        team.cli("scores", "define", name, "--not-in-verdict")
    assert [(each["passed"], each["in_verdict"], each["merit"]) for each in team.run(run)["eval_scores"]] in (
        [(False, False, 0.6), (False, False, 0.7)],
        [(False, False, 0.7), (False, False, 0.6)],
    )


def test_a_score_waits_for_its_run_but_not_for_a_deleted_one(team):
    trace, posted = Trace(), a_run()
    for run in (trace.id.hex(), posted["id"]):
        score(team, run, early=1)
    assert listed_ids(team) == set()
    team.send(traces(trace.chat(1)))
    post(team, posted)
    assert len(listed_ids(team, eval_verdict="pass")) == 2
    team.api(f"/traces/{posted['id']}", method="DELETE")
    team.api(f"/traces/{posted['id']}/eval-scores", {"scores": [{"name": "late", "score": 1}]}, 404)


def test_a_feedback_key_adds_feedback_from_its_origins_and_nothing_else(team):
    score(team, run := post(team, a_run()), accuracy=1)
    key = team.cli(
        "keys", "create", "--scope", "feedback", "--origin", "HTTPS://App.example.test:443/"
    ).stdout.strip()
    page, path = team.using(key, Origin=PAGE), f"/traces/{run}/feedback"
    replies = [
        page.api(each, {"name": "accuracy", "score": 0, "comment": "No"})
        for each in (path, path, f"/traces/{uuid4()}/feedback")
    ]
    assert replies == [{"status": "ok"}] * 3
    assert [(each["name"], each["score"]) for each in team.run(run)["eval_scores"]] == [
        ("accuracy", 1),
        *[("feedback.accuracy", 0)] * 2,
    ]
    assert verdicts(team, run) == {("pass", 1)}
    team.cli("scores", "define", "feedback.accuracy")
    becomes(lambda: {verdict for verdict, _ in verdicts(team, run)}, {"fail"})
    page.api(path, {"comment": "x" * 40_000}, 413)
    for stranger in (team.using(key), team.using(key, Origin="https://other.test")):
        stranger.api(path, {"score": 1}, 403)
    assert (page.post(traces(Trace().chat(1))).status_code, page.http.get("/traces").status_code) == (
        403,
        403,
    )
    for body in (
        {"scopes": ["feedback"]},
        {"scopes": ["read"], "origins": [PAGE]},
        {"scopes": ["ingest"], "origins": ["*"]},
    ):
        team.api("/keys", body, 422)


def test_feedback_is_limited_for_each_run_and_each_minute(tmp_path):
    with Server(
        tmp_path / "data",
        before="from spanfold.evaluation import feedback; feedback._A_MINUTE_A_KEY, feedback._A_RUN = 4, 2",
    ) as server:
        run = post(server, a_run())
        replies = [server.http.post(f"/api/v1/traces/{run}/feedback", json={"score": 1}) for _ in range(5)]
        assert [reply.status_code for reply in replies] == [200] * 4 + [429]
        assert (len(server.run(run)["eval_scores"]), replies[-1].headers["retry-after"]) == (2, "60")


def test_only_named_origins_pass_cors_and_only_for_otlp_and_feedback(team):
    origin = f"https://{uuid4().hex}.test"

    def allowed(path):
        asking = {
            "Origin": origin,
            "Access-Control-Request-Method": "POST",
            "Access-Control-Request-Headers": "authorization",
        }
        return (
            httpx.options(team.url + path, headers=asking).headers.get("access-control-allow-origin")
            == origin
        )

    paths = ["/v1/traces", f"/api/v1/traces/{uuid4()}/feedback", "/api/v1/traces", "/api/v1/keys"]
    made = team.api("/keys", {"scopes": ["ingest"], "origins": [origin]})
    assert [*map(allowed, paths)] == [True, True, False, False]
    team.api(f"/keys/{made['id']}", method="DELETE")
    assert not any(map(allowed, paths))


def test_the_list_follows_annotations_as_they_are_changed_and_deleted(team):
    reviewer = team.using(team.api("/keys", {"scopes": ["read", "ingest"], "name": "Support"})["key"])
    seen, unseen = post(team, a_run()), post(team, a_run())
    note = reviewer.api(f"/traces/{seen}/annotations", {"label": "thumbs_down", "flagged_for_review": True})
    for filters in (
        {"annotation": "bad"},
        {"annotation": "thumbs_down"},
        {"flagged": True},
        {"annotated_by": "Support"},
    ):
        assert listed_ids(team, **filters) == {seen}
    assert listed_ids(team, annotation="none") == listed_ids(team, flagged=False) == {unseen}
    path = f"/traces/{seen}/annotations/{note['id']}"
    team.using(team.api("/keys", {"scopes": ["read", "ingest"]})["key"]).api(
        path, {"rating": 1}, 403, "PATCH"
    )
    reviewer.api(path, {"label": "thumbs_up", "flagged_for_review": False}, method="PATCH")
    assert (listed_ids(team, annotation="good"), listed_ids(team, flagged=True)) == ({seen}, set())
    reviewer.api(path, method="DELETE")
    assert listed_ids(team, annotation="any") == set()
