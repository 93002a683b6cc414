"""GET /api/v1/traces: every filter, the sorts and paging."""

from datetime import UTC, datetime, timedelta

import httpx
import pytest

from tests.support.otlp import T0, Trace, logs, traces
from tests.support.scores import becomes
from tests.support.server import Server

START = datetime.fromtimestamp(T0 // 10**9, UTC)
HOUR = 3_600_000
SAVED = {"decimal.agent": "billing", "decimal.prompt.source": "decimalai", "decimal.prompt.version": 3}
FALLBACK = {"decimal.agent": "support", "decimal.prompt.source": "fallback (unreachable)"}


def requests_by_name():
    """In arrival order, which is the reverse of their start order."""
    names = ("plain", "failed", "parent", "fixture", "logged", "noise")
    plain, failed, parent, fixture, logged, noise = runs = [Trace() for _ in names]
    declared = {"decimal.source_type": "evaluation", "decimal.manifest_id": "m-1"}
    details = {"gen_ai.request.model": "o3", "gen_ai.usage.input_tokens": 5}
    bodies = [
        traces(
            plain.agent(1, None, "billing", SAVED | {"session.id": "s-1"}, at=(5 * HOUR, 6 * HOUR)),
            plain.chat(
                2,
                1,
                ask="Straße in İZMİR, Привет",
                answer="It is 100%_done\\ 'x' {x:String}",
                at=(5 * HOUR,) * 2,
            ),
            plain.tool(3, 1, "refund", at=(5 * HOUR,) * 2),
        ),
        traces(
            failed.agent(1, None, "support", FALLBACK, error="boom", at=(4 * HOUR,) * 2), resource=declared
        ),
        traces(
            parent.agent(1, None, "router", at=(3 * HOUR,) * 2),
            parent.agent(2, 1, "researcher", error="no results", at=(3 * HOUR,) * 2),
            parent.agent(3, 1, "writer", at=(3 * HOUR,) * 2),
        ),
        traces(
            fixture.agent(1, None, "soak-7", at=(2 * HOUR,) * 2),
            fixture.tool(2, 1, "ping", at=(2 * HOUR,) * 2),
        ),
        logs(logged.log(1, "gen_ai.client.inference.operation.details", None, details, at=HOUR * 10**6)),
        traces(noise.span(1, name="GET /health")),
    ]
    return {name: (run.id.hex(), body) for name, run, body in zip(names, runs, bodies, strict=True)}


@pytest.fixture(scope="module")
def listed(tmp_path_factory):
    """Gives the names of the runs that a query lists, in order."""
    requests = requests_by_name()
    names = {trace_id: name for name, (trace_id, _) in requests.items()}
    with Server(tmp_path_factory.mktemp("list") / "data") as server:
        for name, (_, body) in requests.items():
            server.send(body, "logs" if name == "logged" else "traces")
        server.settle()

        def query(**parameters):
            page = server.page(**parameters)
            if not {"limit", "offset", "cursor"} & parameters.keys():
                assert page["total"] == len(page["traces"])
            return " ".join(names[row["id"].replace("-", "")] for row in page["traces"])

        query.server = server
        yield query


def hours(count):
    return (START + timedelta(hours=count)).isoformat()


@pytest.mark.parametrize(
    ("parameters", "expected"),
    [
        ({}, "logged fixture parent failed plain"),
        ({"sort": "created_at"}, "plain failed parent fixture logged"),
        ({"sort": "-started_at"}, "plain failed parent fixture logged"),
        ({"sort": "started_at"}, "logged fixture parent failed plain"),
        ({"limit": 2, "offset": 1}, "fixture parent"),
        ({"limit": 2, "offset": 1, "sort": "-started_at"}, "failed parent"),
        ({"offset": 2**63 - 1}, ""),
        ({"status": "error"}, "failed"),
        ({"status": "degraded"}, "parent"),
        ({"status": "success", "has_spans": True}, "fixture plain"),
        ({"agent_name": "billing"}, "plain"),
        ({"agent_name": "bill"}, ""),
        ({"agent_name": "", "search": ""}, "logged fixture parent failed plain"),
        ({"source_type": "evaluation"}, "failed"),
        ({"source_type": "production"}, "logged fixture parent plain"),
        ({"manifest_id": "m-1"}, "failed"),
        ({"session_id": "s-1"}, "plain"),
        ({"model_name": "gpt-4o"}, "plain"),
        ({"tool_name": "refund"}, "plain"),
        ({"child_agent_name": "writer"}, "parent"),
        ({"child_agent_name": "router"}, ""),
        ({"child_status": "error"}, "parent"),
        ({"child_status": "degraded"}, ""),
        ({"child_agent_name": "researcher", "child_status": "error"}, "parent"),
        ({"child_agent_name": "writer", "child_status": "error"}, ""),
        ({"prompt_version": 3}, "plain"),
        ({"prompt_version": 4}, ""),
        ({"prompt_source": "fallback"}, "failed"),
        ({"has_spans": False}, "logged"),
        ({"has_llm_calls": True}, "logged plain"),
        ({"has_llm_calls": False}, "fixture parent failed"),
        ({"started_at_from": hours(4)}, "failed plain"),
        ({"started_at_to": hours(2)}, "logged fixture"),
        ({"started_at_from": hours(3), "started_at_to": hours(3).removesuffix("+00:00")}, "parent"),
        ({"started_at_from": hours(6).replace("+00:00", "+02:00")}, "failed plain"),
        ({"started_at_from": "0001-01-01T00:00:00+14:00", "started_at_to": hours(1)}, "logged"),
        ({"started_at_to": "1970-01-01T00:00:00Z"}, ""),
        ({"include_fixtures": False}, "logged parent failed plain"),
        ({"include_fixtures": False, "agent_name": "soak-7"}, "fixture"),
        ({"include_fixtures": False, "tool_name": "ping"}, "fixture"),
        ({"include_non_runs": True, "limit": 1}, "noise"),
    ],
    ids=str,
)
def test_query(listed, parameters, expected):
    assert listed(**parameters) == expected


@pytest.mark.parametrize(
    "text",
    [
        "BILL",
        "traß",
        "STRASSE",
        "izmir",
        "пРИВ",
        "sse in izmir, при",
        "mir, привет",
        "is 100",
        "%",
        "_",
        "\\",
        "'",
        "{x:String}",
        "%_done\\ 'x",
    ],
)
def test_search_finds_a_substring_in_any_case(listed, text):
    assert listed(search=text) == "plain"


@pytest.mark.parametrize(
    "text", ["b%g", "b_lling", "\\\\", "' OR 1=1 --", "{workspace:String}", "billing\0stra", "\\N"]
)
def test_filters_take_text_as_text(listed, text):
    for name in ("search", "agent_name", "tool_name", "session_id"):
        assert listed(**{name: text}) == ""


@pytest.mark.parametrize("sort", ["-created_at", "created_at", "-started_at", "started_at"])
def test_outdated_rows_never_show_and_never_push_a_run_off_its_page(server, sort):
    """Each run is listed, then changes its name, its answer and its start. Only ten keep the old ones."""
    session, runs = f"outdated{sort}", [Trace() for _ in range(60)]
    marks = {"session.id": session}
    server.send(
        traces(
            *[run.chat(2, 1, attributes=marks, answer="first draft", at=(n, n)) for n, run in enumerate(runs)]
        )
    )
    server.settle()
    changed = runs[:25] + runs[35:]
    final = {"gen_ai.output.messages": "last word"}
    server.send(traces(*[run.agent(1, attributes=final, at=(-n - 1, 99)) for n, run in enumerate(changed)]))
    server.settle()
    unchanged = {run.id.hex() for run in runs[25:35]}
    for old in ({"agent_name": "shop"}, {"search": "draft"}, {"search": "first dr"}):
        page = server.page(session_id=session, sort=sort, limit=3, **old)
        assert (page["total"], len(page["traces"]), bool(page["next_cursor"])) == (10, 3, True)
        assert server.rows(session_id=session, sort=sort, **old).keys() == unchanged
    by_start = [run.id.hex() for run in changed[::-1] + runs[25:35]]
    if "started" in sort:
        first = [
            row["id"].replace("-", "")
            for row in server.page(session_id=session, sort=sort, limit=15)["traces"]
        ]
        assert first == (by_start[::-1] if sort[0] == "-" else by_start)[:15]


def test_the_envelope(listed):
    page = listed.server.page(limit=2, offset=4)
    assert page | {"traces": len(page["traces"])} == {
        "traces": 1,
        "total": 5,
        "limit": 2,
        "offset": 4,
        "next_cursor": None,
        "total_is_exact": True,
    }


@pytest.mark.parametrize(
    "parameter",
    [
        "limit=0", "limit=101", "limit=x", "offset=-1", f"offset={2**64}", "sort=cost", "status=running",
        "source_type=replay", "child_status=x", "prompt_version=0", "prompt_source=decimalai",
        "has_spans=maybe",
        "started_at_from=yesterday", "started_at_to=2026-13-01", "cursor=nonsense", "eval_verdict=good",
        "target_manifest_id=x", "compat_status=x", f"experiment={'x' * 37}", "experiment_arm=c",
        "agent=misspelt",
    ],
)  # fmt: skip
def test_a_bad_parameter_is_refused_by_name(server, parameter):
    response = server.http.get(f"/api/v1/traces?{parameter}")
    (error,) = response.json()["detail"]
    assert (response.status_code, error["loc"]) == (422, ["query", parameter.partition("=")[0]])
    assert {"msg", "type", "input"} <= error.keys()


@pytest.mark.parametrize("sort", ["-created_at", "created_at", "-started_at", "started_at"])
def test_a_cursor_walks_ties_once_while_runs_arrive(server, sort):
    agent = f"cursor{sort}"
    runs = [Trace() for _ in range(23)]
    server.send(traces(*[run.agent(1, None, agent, at=(index // 9, 99)) for index, run in enumerate(runs)]))
    server.settle()
    everything = [row["id"] for row in server.page(agent_name=agent, sort=sort, limit=100)["traces"]]
    walked, cursor = [], ""
    while cursor is not None:
        page = server.page(agent_name=agent, sort=sort, limit=5, cursor=cursor)
        walked += [row["id"] for row in page["traces"]]
        cursor = page["next_cursor"]
        if len(walked) == 5:
            other_sort = sort[1:] if sort[0] == "-" else f"-{sort}"
            for clash in ({"sort": other_sort}, {"sort": sort, "offset": 1}):
                assert (
                    server.http.get("/api/v1/traces", params={"cursor": cursor, **clash}).status_code == 422
                )
            server.send(traces(Trace().agent(1, None, agent, at=(50, 99))))
            server.settle()
    assert len(everything) == 23
    assert walked[:23] == everything
    assert len(walked) == (23 if sort.startswith("-") else 24)


def test_reading_needs_the_key_and_its_own_workspace(server):
    for path in ("", f"/{'0' * 32}", f"/{'0' * 32}/spans/1"):
        url = f"{server.url}/api/v1/traces{path}"
        assert httpx.get(url).status_code == 401
        assert httpx.get(url, headers={"Authorization": "Bearer wrong"}).status_code == 401
        assert server.http.get(url, headers={"X-Workspace-Id": "other"}).status_code == 403
    assert server.http.get("/api/v1/traces", headers={"X-Workspace-Id": "default"}).status_code == 200


def test_the_list_follows_with_no_request_to_catch_up(team):
    for total in (1, 2):
        team.send(traces(Trace().chat(1)))
        becomes(lambda: team.page()["total"], total)
