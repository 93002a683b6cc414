"""A large breakdown has approximate percentiles and says so. A small one is exact."""

import csv
import json
from contextlib import ExitStack
from io import StringIO

import pytest

from spanfold.model.breakdown import APPROXIMATE
from tests.support.clickhouse import new_database
from tests.support.posted import a_call, a_run, a_span, post, times
from tests.support.server import Server
from tests.test_mcp import ask

SECONDS = [0.001, 1.237, 9.341, 77.777, 1031.999]
PERCENTILES = ("p50_duration_ms", "p95_duration_ms", "p50_first_token_ms", "p95_first_token_ms")


@pytest.fixture(scope="module", params=["embedded", "on a server"])
def large(request, tmp_path_factory):
    """A server on which more than four runs count as many. It has five, of which four are a's."""
    lowered = "from spanfold.storage.runs import breakdown; breakdown.EXACT_PERCENTILES_UP_TO = 4"
    with ExitStack() as stack:
        env = {}
        if request.param != "embedded":
            url = stack.enter_context(new_database(request.getfixturevalue("clickhouse_server")))
            env["SPANFOLD_CLICKHOUSE_URL"] = f"{url}?compatibility=25.12"
        server = stack.enter_context(
            Server(tmp_path_factory.mktemp("large") / "data", before=lowered, env=env)
        )
        for agent, took in zip("aabaa", SECONDS, strict=True):
            calls = [a_call((1001, 7), **times(0, took), time_to_first_token_ms=int(took * 300)), a_call()]
            tool = a_span("find", "tool", at=(0, took))
            post(server, a_run(agent, (0, took), spans=[tool], llm_calls=calls, tags=["x", agent]))
        server.settle()
        yield server


@pytest.mark.parametrize(
    "query",
    [
        {"by": "agent_name"},
        {"by": "tag", "interval": "day"},
        {"by": "trace_id", "sort": "p95_duration_ms", "limit": 2},
        {"of": "calls", "by": "agent_name"},
        {"of": "tools"},
    ],
)
def test_only_percentiles_are_approximate_and_within_one_per_cent(large, query):
    rough, exact = (large.get("/api/v1/breakdown", **query, exact_percentiles=each) for each in (False, True))
    assert (rough["approximate_percentiles"], exact["approximate_percentiles"]) == (True, False)
    assert rough["total"]["p95_duration_ms"] != exact["total"]["p95_duration_ms"]
    assert (exact["total"]["p95_first_token_ms"] is None) == (query.get("of") == "tools")
    for row, true in zip([*rough["rows"], rough["total"]], [*exact["rows"], exact["total"]], strict=True):
        assert row == true | {
            name: true[name] and pytest.approx(true[name], rel=0.01) for name in PERCENTILES
        }


def test_a_small_selection_of_a_large_store_is_exact(large):
    reply = large.get("/api/v1/breakdown", agent_name="a")
    assert (reply["approximate_percentiles"], reply["total"]["p50_duration_ms"]) == (False, 39_507)


@pytest.mark.parametrize(("agent", "is_said"), [([], True), (["a"], False)])
def test_csv_the_command_and_the_page_say_when_percentiles_are_approximate(large, agent, is_said):
    text = large.http.get("/api/v1/breakdown", params={"format": "csv", "agent_name": agent}).text
    assert next(csv.DictReader(StringIO(text))).get("approximate_percentiles") == (
        "true" if is_said else None
    )
    assert (APPROXIMATE in large.cli("breakdown", *(f"--agent={each}" for each in agent)).stderr) == is_said
    assert APPROXIMATE not in large.cli("breakdown", "--exact-percentiles").stderr
    page = large.http.get("/explore", params={"agent_name": agent})
    assert "Total" in page.text
    assert (APPROXIMATE in page.text) == is_said


def test_the_mcp_tool_says_when_percentiles_are_approximate(large):
    _, results = ask(large, ("breakdown", {}), ("breakdown", {"filters": {"agent_name": ["a"]}}))
    replies = [json.loads(result.content[0].text)["data"] for result in results]
    assert [each["approximate_percentiles"] for each in replies] == [True, False]
