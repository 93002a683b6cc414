"""Filters, sorts and breakdowns by a run's dimensions."""

import csv
import json
import random
from collections import Counter
from uuid import UUID

import pyarrow.parquet as pq
import pytest

from tests.support.disk import query, rows_holding
from tests.support.every_run import send_at_once
from tests.support.otlp import Trace, traces
from tests.support.posted import a_call, a_run, listed_ids, post
from tests.support.recordings import Sent
from tests.support.server import Server

SUMMED = ("count", "error_count", "input_tokens", "output_tokens", "cache_read_tokens", "unpriced_call_count")
DAY_MS = 86_400_000


def breakdown(team, **parameters):
    return team.get("/api/v1/breakdown", **parameters)


def by_key(team, measure="count", **parameters):
    return {tuple(row["key"].values()): row[measure] for row in breakdown(team, **parameters)["rows"]}


def runs_behind(team, link):
    return team.http.get(f"/api/v1{link}").json()["total"]


def random_run(chance):
    """Its spans, with nested agents, a second tracer, unknown models, roll-ups and failures."""
    trace, at = Trace(chance.randbytes(16)), chance.randrange(5 * DAY_MS)
    own = {"user.id": chance.choice([None, *"abcdefg"]), "tenant": chance.choice([None, "x", "y"])}
    own |= {"tags": chance.sample(["p", "q", "r"], chance.randrange(3))}
    usage = {"gen_ai.usage.input_tokens": 70, "gen_ai.request.model": "gpt-4o"}
    spans = [
        trace.agent(
            1,
            None,
            chance.choice("AB"),
            own | (usage if chance.random() < 0.4 else {}),
            at=(at, at + chance.randrange(999)),
        ),
        trace.agent(2, 1, "inner", at=(at, at + 5)),
    ]
    for number in range(10, 10 + 3 * chance.randrange(4), 3):
        model = chance.choice(["gpt-4o", "gpt-4o-mini", "homemade"])
        attributes = {
            "gen_ai.request.model": model,
            "gen_ai.usage.cache_read.input_tokens": chance.randrange(9),
        }
        tokens, parent = chance.choice([None, (chance.randrange(10, 999), 7)]), chance.choice([1, 2])
        step = {"at": (at + number, at + number + 1), "error": chance.choice([None, None, "no"])}
        spans += [
            trace.chat(number, parent, tokens, attributes, **step),
            trace.tool(number + 2, parent, chance.choice("st"), **step),
        ]
        spans += [trace.chat(number + 1, number, tokens, attributes, **step)] * (chance.random() < 0.3)
    return spans


def assert_adds_up(team):
    team.settle()
    stats, runs = team.get("/api/v1/traces/stats"), team.rows()
    details = [team.run(run_id, include_content=False) for run_id in runs]
    calls = [call for run in details for call in run["llm_calls"]]
    tools = [span for run in details for span in run["spans"] if span["tool_name"]]
    questions = [
        ("runs", ["user_id"], {"limit": 3}),
        (
            "runs",
            ["metadata.tenant", "model_name"],
            {"interval": "day", "timezone": "Asia/Kathmandu", "limit": 4},
        ),
        ("calls", ["agent_name", "user_id"], {"limit": 5, "sort": "p95_duration_ms"}),
        ("calls", ["model_name"], {"interval": "week"}),
        ("tools", ["tool_name", "status"], {}),
    ]
    for unit, by, more in questions:
        table = breakdown(team, of=unit, by=by, **more)
        total = table["total"]
        for name in (*SUMMED, "cost_usd"):
            assert sum(round((row[name] or 0) * 10**12) for row in table["rows"]) == round(
                (total[name] or 0) * 10**12
            )
        assert total["count"] == len({"runs": runs, "calls": calls, "tools": tools}[unit])
        for name in ("input_tokens", "output_tokens", "cost_usd", "cost_partial", "llm_call_count") * (
            unit != "tools"
        ):
            assert total[name] == stats[name], (unit, name)
    counted = {key: count for key, count in by_key(team, of="calls", by="agent_name").items() if count}
    assert counted == Counter((call["agent_name"],) for call in calls)
    assert breakdown(team)["total"]["p95_duration_ms"] == pytest.approx(stats["p95_duration_ms"], abs=0.001)


@pytest.mark.lengthy
@pytest.mark.parametrize("seed", [1, 2])
def test_rows_add_up_under_retries_late_spans_deletion_and_remapping(team, seed):
    chance = random.Random(seed)
    runs = [random_run(chance) for _ in range(20)]
    spans = [span for run in runs for span in run]
    chance.shuffle(spans)
    for part in (spans[::2], spans):
        send_at_once(team, [Sent(traces(*part[start::4])) for start in range(4)])
        assert_adds_up(team)
    team.api(f"/traces/{runs[0][0].trace_id.hex()}", method="DELETE")
    assert team.api("/users/a/traces", method="DELETE")["deleted"] > 0
    team.api("/remap")
    assert_adds_up(team)
    assert ("a",) not in by_key(team, by="user_id")


def test_each_row_leads_to_its_runs(team):
    chance = random.Random(3)
    team.send(traces(*[span for _ in range(30) for span in random_run(chance)]))
    team.settle()
    for by, more in [
        ("user_id", {"limit": 2}),
        ("tag", {}),
        ("model_name", {"limit": 3}),
        ("metadata.tenant", {"interval": "week", "timezone": "America/Lima"}),
    ]:
        table = breakdown(team, by=by, **more)
        assert [runs_behind(team, row["link"]) for row in table["rows"]] == [
            row["count"] for row in table["rows"]
        ]
        assert (table["total"]["count"], table["overlaps"]) == (30, by == "tag")
    rows = breakdown(team, by="user_id", limit=2)["rows"]
    assert ([row["is_rest"] for row in rows], rows[-1]["key"]) == (
        [False] * 3 + [True],
        {"user_id": "(other)"},
    )
    assert {"user_id": None} in [row["key"] for row in rows]
    for row in breakdown(team, of="tools", by=["agent_name", "tool_name"])["rows"]:
        narrowed = team.http.get(f"/api/v1/breakdown?of=tools&{row['link'].partition('?')[2]}").json()
        assert narrowed["total"]["count"] == row["count"]


def test_a_models_cost_is_that_of_its_own_calls_and_scores_go_by_name(team):
    embedding = a_call((1000, None), id="e", model_name="text-embedding-3-small", operation="embeddings")
    calls = [
        a_call(id="c", time_to_first_token_ms=30),
        embedding,
        a_call(model_name="homemade", time_to_first_token_ms=50),
    ]
    scores = [{"name": "tone", "score": 0.2, "span_id": "c"}, {"name": "tone", "score": 0.8}]
    post(team, a_run(llm_calls=calls, eval_scores=scores))
    team.settle()
    assert breakdown(team, of="calls", model_name="text-embedding-3-small")["total"]["cost_usd"] == 0.00002
    (row,) = breakdown(team, by="agent_name")["rows"]
    assert (row["cost_usd"], row["unpriced_call_count"], row["p50_first_token_ms"]) == (0.00037, 1, 40)
    assert row["scores"] == {"tone": {"count": 2, "mean": 0.5, "passed": 1, "failed": 1, "run_count": 1}}
    scored = by_key(team, "scores", of="calls", by="model_name", limit=1)
    assert scored == {
        ("gpt-4o",): {"tone": {"count": 1, "mean": 0.2, "passed": 0, "failed": 1, "run_count": 1}},
        ("(other)",): {},
    }


def test_days_follow_the_zone_through_a_change_of_its_clocks(team):
    moments = [
        "2026-10-24T21:59:59Z",
        "2026-10-24T22:00:00Z",
        "2026-10-25T22:59:59Z",
        "2026-10-25T23:00:00Z",
        "2500-01-01T00:00:00Z",
    ]
    team.api("/traces/batch", [a_run(started_at=each, ended_at=each) for each in moments])
    team.settle()

    def rows(interval, **more):
        found = breakdown(team, interval=interval, timezone="Europe/Berlin", **more)["rows"]
        return [(row["start"], row["count"]) for row in found]

    assert rows("day")[:3] == [
        ("2026-10-24T00:00:00+02:00", 1),
        ("2026-10-25T00:00:00+02:00", 2),
        ("2026-10-26T00:00:00+01:00", 1),
    ]
    assert rows("week")[:2] == [("2026-10-19T00:00:00+02:00", 3), ("2026-10-26T00:00:00+01:00", 1)]
    assert rows("month", started_at_from="2026-10-25", started_at_to="2026-10-25") == [
        ("2026-10-01T00:00:00+02:00", 2)
    ]
    assert rows("hour")[2] == ("2026-10-25T23:00:00+01:00", 1)


def test_no_value_passes_for_the_rest(team):
    for user, tokens in (("\0", 900), ("(other)", 800), ("ann", 20), ("bo", 10)):
        team.send(traces(Trace().chat(1, tokens=(tokens, 0), attributes={"user.id": user})))
    team.settle()
    rows = team.get("/api/v1/breakdown", by="user_id", limit=2)["rows"]
    assert [(row["key"]["user_id"], row["is_rest"], row["input_tokens"]) for row in rows] == [
        ("\0", False, 900),
        ("(other)", False, 800),
        ("(other)", True, 30),
    ]


def test_csv_is_safe_in_a_spreadsheet(team):
    post(team, a_run(user_id="=1+1", llm_calls=[a_call((1, 0))]), a_run(user_id='a,"b"\nü'))
    team.settle()
    text = team.cli("breakdown", "--by", "user_id", "--csv").stdout
    rows = [(row["user_id"], row["cost_usd"]) for row in csv.DictReader(text.splitlines(keepends=True))]
    assert rows == [("'=1+1", "0.0000025"), ('a,"b"\nü', "")]
    assert team.cli("breakdown", "--by", "user_id").stdout.splitlines()[-1].split()[:2] == ["Total", "2"]


@pytest.mark.parametrize(
    ("query", "words"),
    [
        ("by=colour", "no field 'colour'"),
        ("by=provider", "no field 'provider'"),
        ("by=tag&by=tags", "two different"),
        ("by=tag&by=release&by=user_id", "at most 2"),
        ("timezone=Mars/Olympus", "IANA"),
        ("metadata=acme", "KEY=VALUE"),
        ("where=release", "FIELD=VALUE"),
        ("min_cost_usd=nan", "min_cost_usd"),
    ],
)
def test_a_bad_question_names_its_fault(team, query, words):
    reply = team.http.get(f"/api/v1/breakdown?{query}")
    assert (reply.status_code, words in reply.text) == (422, True)


def test_filters_and_sorts(team):
    small = post(
        team,
        a_run(at=(0, 3), user_id="u", tags=["a", "b"], metadata={"k": "x=1", "n": 2}, llm_calls=[a_call()]),
    )
    large = post(team, a_run(release="2", tags=["a"], metadata={"k": "y"}, llm_calls=[a_call((9000, 1))]))
    bare = post(team, a_run(at=(0, 2), environment="test"))
    for filters, expected in [
        ({"user_id": "u"}, {small}),
        ({"environment": ["test", "other"]}, {bare}),
        ({"release": "2"}, {large}),
        ({"tag": "a"}, {small, large}),
        ({"tag": ["a", "b"]}, {small}),
        ({"metadata": ["k=x=1", "k=y"]}, {small, large}),
        ({"metadata": ["k=x=1", "k=y", "n=2"]}, {small}),
        ({"min_cost_usd": 0.00035, "max_cost_usd": 0.00035}, {small}),
        ({"max_total_tokens": 10**6}, {small, large}),
        ({"min_duration_ms": 2000}, {small, bare}),
        ({"where": ["user_id=", "release!=2"]}, {bare}),
    ]:
        assert listed_ids(team, **filters) == expected, filters
    for sort, expected in [
        ("-cost_usd", [large, small, bare]),
        ("total_tokens", [small, large, bare]),
        ("duration_ms", [large, bare, small]),
    ]:
        found, cursor = [], ""
        while cursor is not None:
            page = team.page(sort=sort, limit=1, cursor=cursor)
            found, cursor = found + [row["id"] for row in page["traces"]], page["next_cursor"]
        assert found == expected
    assert (
        json.loads(team.cli("traces", "list", "--tag", "b", "--sort", "-cost_usd", "--json").stdout)["total"]
        == 1
    )


def test_calls_and_tools_as_flat_tables(team, tmp_path):
    trace = Trace()
    team.send(
        traces(trace.agent(1, attributes={"tenant": "acme"}), trace.chat(2, 1), trace.tool(3, 1, error="no"))
    )
    team.settle()
    found = {}
    for table in ("calls", "tools"):
        team.cli("export", "--of", table, "-o", tmp_path / table)
        (found[table],) = pq.read_table(tmp_path / table).to_pylist()
        assert (found[table]["trace_id"], found[table]["metadata"]) == (
            str(UUID(bytes=trace.id)),
            [("tenant", "acme")],
        )
    assert (found["calls"]["cost_usd"], found["tools"]["tool_name"], found["tools"]["status"]) == (
        0.00035,
        "lookup",
        "error",
    )


def test_erasing_a_user_whose_id_was_masked(tmp_path):
    with Server(tmp_path / "data", "--redact", r"\w+@\w+\.test") as server:
        gone, kept = Trace(), Trace()
        server.send(
            traces(
                gone.chat(1, attributes={"user.id": "a@b.test"}, ask="Zebras"),
                kept.chat(1, attributes={"user.id": "c@b.test"}),
            )
        )
        post(server, a_run(user_id="a@b.test"))
        assert server.cli("delete", "user", "a@b.test", "--yes").stdout == "Deleted 2 runs.\n"
        assert list(server.rows()) == [kept.id.hex()]
        server.api("/purge")
        assert rows_holding(server, "Zebras") == 0
        views = (
            "SELECT sum(cost_usd), (SELECT count() FROM spanfold.tools_view), (SELECT metadata FROM "
            "spanfold.runs_view) FROM spanfold.calls_view"
        )
        assert query(server, views) == '0.00035,0,"{}"'
