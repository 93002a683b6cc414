"""Alerts, sent through Apprise to a webhook."""

import signal
from datetime import UTC, datetime, timedelta

import pytest

from tests.support.inbox import Inbox
from tests.support.pages import text_of
from tests.support.posted import a_call, a_run, a_span, post
from tests.support.scores import becomes
from tests.support.server import Server


@pytest.fixture(scope="module")
def inbox():
    with Inbox() as running:
        yield running


@pytest.fixture(scope="module")
def server(tmp_path_factory, inbox):
    with Server(tmp_path_factory.mktemp("alerts") / "data", *inbox.flags) as running:
        yield running
        assert "Traceback" not in running.log


def ago(minutes=0, took=0, **fields):
    ended = datetime.now(UTC) - timedelta(minutes=minutes)
    return a_run(started_at=str(ended - timedelta(minutes=took)), ended_at=str(ended), **fields)


def add(team, name, measure, **fields):
    team.settle()
    return team.api("/alerts", {"name": name, "measure": measure, "destinations": ["oncall"]} | fields)


def history(team):
    return team.get("/api/v1/alerts/history")["events"]


def test_an_alert_tells_once_when_it_fires_and_once_when_it_ends_across_restarts(tmp_path):
    with Inbox() as inbox, Server(tmp_path / "data", *inbox.flags) as server:
        inbox.status = 500
        post(
            server,
            ago(90, status="error"),
            ago(),
            failed := ago(took=120, status="error", user_input="private", error_message="private"),
        )
        add(server, "errors", "error_rate", above=0.4)

        def attempts():
            return [
                min(each["attempts"], 2)
                for event in server.get("/api/v1/alerts/history")["events"]
                for each in event["deliveries"]
            ]

        becomes(attempts, [2])
        server.stop(signal.SIGKILL)
        inbox.status = 200
        server.start_again()
        becomes(lambda: "oncall: sent" in server.cli("alerts", "history").stdout, True)
        words, link = inbox.messages[0]["message"].splitlines()
        assert words == "error_rate is 50%, above 40%, over 2 runs in the last 1 h."
        assert failed["id"] in server.http.get(link).text
        server.stop(signal.SIGKILL)
        server.start_again()
        post(server, ago())
        becomes(lambda: inbox.titles("errors"), ["Firing: errors", "Ended: errors"])
        assert "private" not in str(inbox.messages)
        assert "hook-secret" not in str([server.get("/api/v1/alerts"), server.get("/api/v1/alerts/history")])


def test_a_budget_for_each_user_and_a_deleted_user_leaves_the_history(team, inbox):
    post(
        team,
        *(
            ago(user_id=user, llm_calls=[a_call((tokens, 0))])
            for user, tokens in (("a", 10**6), ("b", 10), ("@everyone", 10**6))
        ),
    )
    team.settle()
    team.cli(
        "alerts",
        "add",
        "budget",
        "cost_usd",
        "--above",
        "1",
        "--per",
        "user_id",
        "--window",
        "1440",
        "--to",
        "oncall",
    )
    becomes(
        lambda: sorted(inbox.titles("budget")),
        ["Firing: budget (user_id @\u200beveryone)", "Firing: budget (user_id a)"],
    )
    add(team, "hers", "count", above=0, filters={"user_id": "a"})
    becomes(lambda: inbox.titles("hers"), ["Firing: hers"])
    team.cli("alerts", "disable", "hers")
    team.api("/users/a/traces", method="DELETE")
    assert [event["keys"] for event in history(team) if event["keys"]] == [["@everyone"]]


def test_nothing_names_a_deleted_user_or_their_session_and_the_others_keep_their_event(team, inbox):
    users = [f"person-{letter}" for letter in "abcdefghijkl"]
    runs = [ago(user_id=user, session_id=f"talk-of-{user}", metadata={"mail": f"{user}@x"}) for user in users]
    team.api("/traces/batch", runs)
    for field in ("user_id", "session_id", "metadata.mail"):
        add(team, f"each {field}", "count", above=0, per=field)
    add(team, "only one", "count", above=0, filters={"user_id": "person-c"})
    add(team, "one talk", "count", above=0, per="session_id", filters={"session_id": "talk-of-person-c"})
    becomes(lambda: [event["deliveries"][0]["status"] for event in history(team)], ["sent"] * 5)
    told = len(inbox.messages)
    team.api("/users/person-c/traces", method="DELETE")
    add(team, "after all", "count", above=0)
    becomes(lambda: inbox.titles("after all"), ["Firing: after all"])
    alerts = team.get("/api/v1/alerts")["alerts"]
    assert "person-c" not in str([alerts, history(team), inbox.messages[told:]])
    assert [(len(each["firing"]), each["enabled"]) for each in alerts[:5]] == [(11, True)] * 3 + [
        (0, False)
    ] * 2
    (event,) = [each for each in history(team) if each["per"] == "user_id" and each["kind"] == "fired"]
    assert (event["title"], len(event["keys"])) == ("Firing: each user_id (11 at once)", 11)
    assert [line.partition(":")[0] for line in event["body"].splitlines()] == [
        *(f"user_id {user}" for user in users[:10] if user != "person-c"),
        "And 2 more.",
    ]
    assert inbox.titles("only one") == ["Firing: only one", "Ended: only one"]


def test_an_end_resolves_the_incident_that_its_firing_opened(tmp_path):
    with Inbox() as pager:
        on_loopback = f"""
from apprise.plugins import pagerduty
pagerduty.PAGERDUTY_API_LOOKUP = dict.fromkeys(pagerduty.PAGERDUTY_API_LOOKUP, "{pager.url}")
"""
        flags = "--alert-to", "oncall=pagerduty://routing@secret"

        def open_incidents(messages):
            becomes(lambda: len(pager.messages), messages)
            latest = {each["dedup_key"]: each["event_action"] for each in pager.messages}
            return len(latest), [*latest.values()].count("trigger")

        with Server(tmp_path / "data", *flags, before=on_loopback) as server:
            post(server, ago(status="error", user_id="a"), ago(status="error", user_id="b"))
            for name in ("ends", "removed", "switched off"):
                add(server, name, "error_rate", above=0.5, per="user_id")
            assert open_incidents(6) == (6, 6)
            server.api("/alerts/removed", method="DELETE")
            server.api("/alerts/switched off", {"enabled": False}, method="PATCH")
            assert open_incidents(10) == (6, 2)
            post(server, ago(user_id="a"))
            assert open_incidents(11) == (6, 1)
            server.api("/users/b/traces", method="DELETE")
            assert open_incidents(12) == (6, 0)
            assert "removed" not in str(history(server))


def test_an_alert_with_nothing_to_measure_says_so(team, inbox):
    post(
        team,
        ago(eval_scores=[{"name": "accuracy", "score": 0.2}]),
        ago(llm_calls=[a_call(model_name="ours")]),
    )
    add(team, "typo", "score.acuracy", below=0.5), add(team, "right", "score.accuracy", below=0.5)
    add(team, "no key", "count", above=0, per="metadata.custmer")
    add(team, "no agent", "error_rate", above=0, filters={"agent_name": "hepler"})
    add(team, "no price", "cost_usd", above=0)
    becomes(
        lambda: [each["problem"] for each in team.get("/api/v1/alerts")["alerts"]],
        [
            "no run in the last 1 h has a score named acuracy. They have accuracy",
            None,
            "none of the runs in the last 1 h has a value for metadata.custmer",
            "no runs match in the last 1 h",
            "no call in the last 1 h has a price",
        ],
    )
    assert (
        text_of(team, "/alerts").count(" unknown ") == team.cli("alerts", "list").stdout.count("unknown") == 4
    )
    assert history(team)[0]["body"] == "score.accuracy is 0.2, below 0.5, over 1 run with it in the last 1 h."


def test_many_at_once_are_one_message(team, inbox):
    team.api("/traces/batch", [ago(agent=f"agent-{n}", status="degraded") for n in range(30)])
    add(team, "storm", "failure_rate", above=0, per="agent_name")
    becomes(lambda: inbox.titles("storm"), ["Firing: storm (30 at once)"])


def test_a_score_is_judged_only_on_enough_runs(team, inbox):
    poor = {"eval_scores": [{"name": "fit", "score": 0.2}]}
    post(team, ago(**poor), ago())
    add(team, "fit", "score.fit", below=0.5, min_count=2), add(team, "after it", "count", above=0)
    becomes(lambda: inbox.titles("after it"), ["Firing: after it"])
    assert inbox.titles("fit") == []
    post(team, ago(**poor))
    becomes(lambda: inbox.titles("fit"), ["Firing: fit"])


def test_silence_of_all_runs_and_of_one_agent(team, inbox):
    post(team, ago(20, agent="asleep"))
    (
        add(team, "hush", "silence", window_minutes=10),
        add(team, "gone", "silence", window_minutes=10, per="agent_name"),
    )
    becomes(
        lambda: inbox.titles("hush") + inbox.titles("gone"),
        ["Firing: hush", "Firing: gone (agent_name asleep)"],
    )
    post(team, ago(agent="awake"))
    becomes(lambda: inbox.titles("hush"), ["Firing: hush", "Ended: hush"])
    assert team.get("/api/v1/alerts/gone")["firing"].keys() == {"asleep"}


def test_only_a_new_kind_of_error_fires(team, inbox):
    def failing(minutes, tool):
        return ago(minutes, spans=[a_span(tool, "tool", status="error", error_message=f"private {minutes}")])

    post(team, failing(500, "old"), failing(1, "old"), failing(1, "fresh"), failing(2, "fresh"))
    add(team, "novel", "new_error")
    becomes(lambda: inbox.titles("novel"), ["Firing: novel (tool fresh)"])
    team.api("/alerts/novel", {"window_minutes": 0.5}, method="PATCH")
    becomes(lambda: inbox.titles("novel")[1:], ["Ended: novel (tool fresh)"])
    assert "private" not in str(inbox.messages)


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"destinations": ["json://127.0.0.1:1/"]}, "choose from oncall"),
        ({"url": "json://127.0.0.1:1/"}, "no such field"),
        ({"above": 5}, "a rate is from 0 to 1"),
        ({"above": None}, "give one threshold"),
        ({"per": "colour"}, "no field"),
        ({"filters": "status=odd"}, "status"),
    ],
)
def test_an_alert_that_could_not_work_or_names_an_address_is_refused(team, fields, words):
    assert words in str(
        team.api("/alerts", {"name": "a", "measure": "error_rate", "above": 0.1} | fields, 422)
    )


def test_a_test_message_says_whether_it_arrived(team, inbox):
    add(team, "tried", "count", above=5)
    assert (team.cli("alerts", "test", "tried").stdout, inbox.titles("tried")) == (
        "Sent to oncall.\n",
        ["Test: tried"],
    )
    inbox.status = 403
    assert "did not take it" in team.cli("alerts", "test", "tried", code=1).stderr
    inbox.status = 200
