"""Scoring and alerts do nothing for an idle workspace, and still notice all that time or a writer changes."""

from datetime import UTC, datetime, timedelta

from tests.support.otlp import Trace, traces
from tests.support.posted import a_run, post
from tests.support.scores import becomes, scored, scores_of
from tests.support.server import Server, eventually

# The server notes the name of each of these calls in a file, as a line.
COUNTING = """
from spanfold.alerts.watching import Watching
from spanfold.storage.runs.activity import ActivityStore
from spanfold.storage.runs.scoring import ScoringStore

def counted(real):
    def call(*arguments):
        with open("calls", "a") as file:
            print(real.__name__, file=file)
        return real(*arguments)
    return call

Watching.look, ActivityStore.fingerprints = counted(Watching.look), counted(ActivityStore.fingerprints)
ScoringStore.end_of_batch = counted(ScoringStore.end_of_batch)
"""
MOVABLE_CLOCK = """
import os, time
real = time.time_ns
time.time_ns = lambda: real() + 125 * 10**9 * os.path.exists("later")
"""
# The server's rows become visible three seconds after the time that they bear.
SLOW_INSERTS = """
import time
from spanfold.storage.runs.table import RunStore
real = RunStore.insert
RunStore.insert = lambda store, lines: (time.sleep(3), real(store, lines))
"""


def ended_in(seconds, **fields):
    moment = str(datetime.now(UTC) + timedelta(seconds=seconds))
    return a_run(started_at=moment, ended_at=moment, **fields)


def events(team, alert):
    found = team.get("/api/v1/alerts/history")["events"]
    return [each["kind"] for each in reversed(found) if each["alert_id"] == alert["id"]]


def test_idle_workspaces_cost_no_query_of_their_own_and_wake_for_a_run(tmp_path):
    def calls():
        return (tmp_path / "calls").read_text().split()

    def has_gone_idle():
        assert set(calls()[-10:]) == {"fingerprints"}

    with Server(tmp_path / "data", before=COUNTING) as server:
        for team in (server.new_workspace(), server.new_workspace()):
            team.api("/evaluators", {"template_id": "finished"})
            alert = team.api("/alerts", {"name": "errors", "measure": "error_count", "above": 0})
            scored(team, post(team, ended_in(0)), "finished")
        assert {"look", "end_of_batch"} <= set(calls())
        eventually(has_gone_idle)
        assert not scored(team, post(team, ended_in(0, status="error")), "finished")["finished"]["passed"]
        becomes(lambda: events(team, alert), ["fired"])


def test_alerts_follow_a_window_that_slides_past_a_run_with_no_traffic(team):
    post(team, ended_in(-52))
    team.settle()
    last_minute = {"window_minutes": 1}
    count = team.api("/alerts", {"name": "count", "measure": "count", "above": 0} | last_minute)
    silence = team.api("/alerts", {"name": "silence", "measure": "silence"} | last_minute)
    becomes(lambda: [events(team, count), events(team, silence)], [["fired", "ended"], ["fired"]])


def test_an_alert_sees_a_run_from_a_fast_clock_once_its_window_reaches_it(team):
    # A window reaches five minutes ahead.
    post(team, ended_in(308))
    team.settle()
    silence = team.api("/alerts", {"name": "silence", "measure": "silence"})
    becomes(lambda: events(team, silence), ["fired", "ended"])


def test_an_alert_ends_when_its_run_is_deleted(team):
    run_id = post(team, ended_in(0, status="error"))
    alert = team.api("/alerts", {"name": "errors", "measure": "error_count", "above": 0})
    becomes(lambda: events(team, alert), ["fired"])
    team.http.delete(f"/api/v1/traces/{run_id}").raise_for_status()
    becomes(lambda: events(team, alert), ["fired", "ended"])


def test_a_run_with_no_root_is_scored_when_only_time_has_passed(tmp_path):
    with Server(tmp_path / "data", before=MOVABLE_CLOCK) as server:
        server.api("/evaluators", {"template_id": "finished"})
        server.send(traces((trace := Trace()).agent(1, 99)))
        scored(server, post(server, a_run()), "finished")
        assert scores_of(server, trace.id) == {}
        (tmp_path / "later").touch()
        assert scored(server, trace.id, "finished")["finished"]["passed"]


def test_a_row_that_another_server_makes_visible_late_is_scored_and_alerted_on(tmp_path, clickhouse_url):
    env = {"SPANFOLD_CLICKHOUSE_URL": clickhouse_url}
    with (
        Server(tmp_path / "a", env=env) as first,
        Server(tmp_path / "b", env=env, before=SLOW_INSERTS) as second,
    ):
        first.api("/evaluators", {"template_id": "finished"})
        alert = first.api("/alerts", {"name": "errors", "measure": "error_count", "above": 0})
        scored(first, post(first, ended_in(0)), "finished")
        late = post(second, ended_in(0, status="error"))
        assert not scored(first, late, "finished")["finished"]["passed"]
        becomes(lambda: events(first, alert), ["fired"])
