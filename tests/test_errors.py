"""Failed steps in groups."""

import pytest

from spanfold.fold.failures import without_ids
from tests.support.otlp import Trace, traces
from tests.support.posted import a_run, a_span, listed_ids, post

HOUR = 3_600_000


def groups(team, **parameters):
    team.settle()
    return team.get("/api/v1/errors", **parameters)["groups"]


def kinds(team):
    return {(each["step"], each["exception_type"], each["message"]): each["count"] for each in groups(team)}


def test_a_group_has_its_users_releases_trend_and_runs(team):
    sent = []
    for hour, user, release in ((0, "a", "1"), (30, "b", "2"), (31, "b", "2")):
        trace, at = Trace(), (hour * HOUR, hour * HOUR + 9)
        raised = [("exception", {"exception.type": "httpx.ReadTimeout"})]
        tools = [
            trace.tool(n, 1, at=at, error=f"order A-{hour}{n} took {n}.5 s", events=raised) for n in (2, 3)
        ]
        team.send(
            traces(
                trace.agent(1, attributes={"user.id": user}, at=at),
                *tools,
                resource={"service.version": release},
            )
        )
        sent.append(trace.id.hex())
    post(team, a_run(status="error", error_message="Other"))
    group, _ = groups(team, interval="day")
    assert [
        group[name] for name in ("step", "exception_type", "message", "count", "run_count", "user_count")
    ] == ["lookup", "ReadTimeout", "order # took # s", 6, 3, 2]
    assert (group["first_seen"]["release"], group["last_seen"]["release"]) == ("1", "2")
    assert [point["count"] for point in group["trend"]] == [2, 4]
    assert {each.replace("-", "") for each in listed_ids(team, **group["filter"])} == set(sent)
    assert [each["id"] for each in groups(team, **group["filter"])] == [group["id"]]
    assert "ReadTimeout: order # took # s" in team.cli("errors").stdout


def test_a_failure_counts_where_it_began(team):
    passed, wrapped, own, traced = Trace(), Trace(), Trace(), Trace()
    team.send(
        traces(
            *(
                passed.span(1, error="ValueError: bad"),
                passed.agent(2, 1, error="ValueError: bad"),
                passed.span(3, 2),
                passed.tool(4, 3, error="ValueError: bad"),
            ),
            *(wrapped.agent(1, error="The run broke off"), wrapped.tool(2, 1, error="ValueError: bad")),
            *(
                own.agent(1, error="Too many turns"),
                own.tool(2, 1, at=(0, 1), error="ValueError: bad"),
                own.chat(3, 1, at=(2, 3)),
            ),
            *(
                traced.agent(1, error=""),
                traced.chat(2, 1, error="429"),
                traced.chat(3, 2, error="429"),
                traced.span(4, 3, error="POST"),
            ),
        )
    )
    traceback = 'Traceback (most recent call last):\n  File "a.py", line 1\nValueError: bad'
    post(
        team,
        a_run(
            status="error",
            error_message="bad",
            spans=[a_span("lookup", "tool", status="error", error_message=traceback)],
        ),
    )
    assert kinds(team) == {
        ("lookup", "ValueError", "bad"): 4,
        ("helper", None, "Too many turns"): 1,
        ("gpt-4o", None, "#"): 1,
    }


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("no row 0af76519-16cd-43dd-8448-eb211c80319c.", "no row #."),
        ("req_AbXyZqRsTuVw for a.b@shop.test at 12:30:01", "# for # at #"),
        ("1,200 of 90 at 0x7f3a", "# of # at #"),
        ("KeyError 'customer_name' in RateLimitError", "KeyError 'customer_name' in RateLimitError"),
    ],
)
def test_numbers_and_ids_are_taken_out(text, expected):
    assert without_ids(text) == expected
