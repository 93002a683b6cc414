"""What the dashboard's pages say."""

import re
from datetime import UTC, datetime, timedelta
from itertools import combinations_with_replacement
from urllib.parse import urljoin

import pytest

from tests.support.every_run import send_everything
from tests.support.otlp import Trace, traces
from tests.support.pages import links_in, source_of, submit, text_of, words
from tests.support.posted import a_call, a_run, a_span, post, recorded


def listed(team, path="/traces", **parameters):
    return re.findall(r'class="id" href="/traces/([^"]+)"', source_of(team, path, **parameters))


@pytest.mark.lengthy
def test_every_recorded_run_opens_with_its_last_step_of_each_kind(team):
    send_everything(team)
    for trace_id, row in team.rows().items():
        source = source_of(team, path := f"/traces/{trace_id}")
        steps = re.findall(r'class="([^"]+)" href="([^"]+)" role="treeitem"', source)
        assert sum("span=" in step for _, step in steps) == row["span_count"]
        assert sum("call=" in step for _, step in steps) == row["llm_call_count"]
        for step in dict(steps).values():
            for link in links_in(source_of(team, f"{path}{words(step)}&part=step")):
                if link.startswith("/playground"):
                    source_of(team, link)
        source_of(team, path, tab="contract")


@pytest.mark.lengthy
def test_the_demo_has_varied_runs_and_no_link_in_it_is_broken(team):
    assert "No runs yet" in text_of(team, "/traces")
    assert "Added" in team.cli("demo").stdout
    team.settle()
    assert "there already" in team.cli("demo").stdout
    rows = team.rows().values()
    assert {(row["source_type"], row["status"]) for row in rows} == {
        ("demo", each) for each in ("success", "degraded", "error")
    }
    assert {skill["version_number"] for row in rows for skill in row["active_skills"] or ()} == {1}
    team.api("/agents/demo-support/experiments", {"kind": "prompt_split"})
    waiting, kinds = ["/traces", "/traces?group=agent", "/traces?group=session"], set()
    while waiting:
        path = waiting.pop()
        # For each kind of page, every pair of parameters is tried once. All their combinations are thousands.
        page, _, query = re.sub(r"[0-9a-f-]{36}|chat-\w+|(?<!tab)=[^&]*", "", path).partition("?")
        own = {(page, *pair) for pair in combinations_with_replacement(sorted(query.split("&")), 2)}
        if not own <= kinds or ("group" in path and path.count("=") == 1):
            kinds |= own
            waiting += [
                urljoin(path, link)
                for link in links_in(source_of(team, path))
                if "group" not in link and link[0] != "#"
            ]
    assert len({page for page, *_ in kinds}) > 15


def test_each_view_and_filter_keeps_its_runs(team):
    now = datetime.now(UTC) - timedelta(minutes=5)
    fresh = post(
        team, a_run("a/b c", started_at=now.isoformat(), ended_at=now.isoformat(), final_output="Unicorns")
    )
    broken = post(
        team, a_run(at=(3, 4), status="error", session_id="s/1", prompt={"source": "decimalai", "version": 2})
    )
    failed = post(team, a_run(at=(2, 3), eval_scores=[{"name": "x", "score": 0.1}]))
    fixture = post(team, a_run("__smoke"))
    # A recorded decision takes the verdict's place, and the run has still failed its evaluation.
    team.api(f"/traces/{failed}/decision")
    team.settle()
    for parameters, expected in [
        ({"status": "", "utm_source": "mail"}, [fresh, broken, failed]),
        ({"include_fixtures": "true"}, [fresh, broken, failed, fixture]),
        ({"view": "errors"}, [broken]),
        ({"view": "errors", "status": "success"}, [fresh, failed]),
        ({"view": "failed"}, [failed]),
        ({"view": "unevaluated"}, [fresh, broken]),
        ({"range": "1h"}, [fresh]),
        ({"started_at_from": "2026-09-01T14:00:02+02:00", "started_at_to": "2026-09-01T12:00:02"}, [failed]),
        ({"search": "unicorn"}, [fresh]),
    ]:
        assert listed(team, **parameters) == expected, parameters
        assert text_of(team, "/traces", part="summary", **parameters).startswith(f"Runs {len(expected)} ")
    assert 'value="12:00:02"' in source_of(team, "/traces", started_at_from="2026-09-01T14:00:02+02:00")
    assert (listed(team, "/agents/a%2Fb%20c"), listed(team, "/agents/helper", prompt_version=2)) == (
        [fresh],
        [broken],
    )
    assert (
        team.http.get("/traces", params={"search": f" {failed[:8]} "}).headers["location"]
        == f"/traces/{failed}"
    )
    assert "helper 2 1" in text_of(team, "/traces", group="agent")
    assert "/sessions/s%2F1" in links_in(source_of(team, "/traces", group="session"))
    assert "Range: Choose one of" in text_of(team, "/traces", 422, range="soon")


def test_ids_that_begin_alike_are_all_listed_and_cut_text_says_so(team):
    ids = [
        post(team, a_run(id=f"01933f2a-0000-7000-8000-00000000000{n}", user_input="x" * 30_000)) for n in "12"
    ]
    assert sorted(listed(team, search="01933f2a")) == ids
    assert "first 20,000 characters" in text_of(team, f"/traces/{ids[0]}")


def test_paging_keeps_the_filters_and_the_chart_adds_up(team):
    runs = [a_run(at=(600 * n, 600 * n + 1), status="error" if n % 4 else "success") for n in range(80)]
    team.api("/traces/batch", runs)
    team.settle()
    (onward,) = [link for link in links_in(source_of(team, "/traces", view="errors")) if "cursor" in link]
    assert listed(team, view="errors") + listed(team, f"/traces{onward}") == [
        run["id"] for run in runs[::-1] if run["status"] == "error"
    ]
    bars = re.findall(
        r"\d: (\d+) runs?, (\d+) error", source_of(team, "/traces", part="summary").partition("</svg>")[0]
    )
    assert [sum(map(int, column)) for column in zip(*bars, strict=True)] == [80, 60]


@pytest.mark.parametrize(
    "since", ["0001-01-01T00:00:00+05:00", "1970-01-01T00:00", "9999-12-31T23:59:59-05:00"]
)
def test_any_time_can_bound_the_list(team, since):
    post(
        team,
        a_run(),
        a_run(started_at="1970-01-02T00:00:00Z"),
        a_run(started_at="2500-01-01T00:00:00Z", ended_at=None),
    )
    team.settle()
    assert len(listed(team, started_at_from=since)) == (0 if since > "9" else 3)
    source_of(team, "/traces", part="summary", started_at_from=since)


def test_the_strip_the_tree_and_the_recorded_skills(team):
    spans = [
        a_span("root", "agent", at=(0, 4)),
        a_span("think", "llm", "root", (2, 3)),
        a_span("find", "tool", "root", (1, 2)),
    ]
    calls = [
        a_call(id="joined", span_id="think", latency_ms=1000),
        a_call(id="alone", latency_ms=500, started_at=spans[0]["started_at"], output="Hello"),
    ]
    run = post(
        team,
        a_run(
            at=(0, 4),
            spans=spans,
            llm_calls=calls,
            skills_offered_in_prompt=["tone"],
            skills_loaded_by_agent=[],
        ),
    )
    source = source_of(team, f"/traces/{run}")
    assert "Duration 4 s Tokens 220 Est. cost $0.000700 LLM calls 2 Spans 3 LLM latency 1.5 s" in words(
        source
    )
    assert re.findall(
        r'href="\?(\S+)" role="treeitem" tabindex="-1" aria-level="(\d)" data-bar="([^"]+)"', source
    ) == [
        ("span=root", "1", "0.00 100.00"),
        ("call=alone", "2", "0.00 12.50"),
        ("span=find", "2", "25.00 25.00"),
        ("span=think&amp;call=joined", "2", "50.00 25.00"),
    ]
    assert "Offered tone Delivered Not reported Loaded None" in words(source)
    assert "Output assistant Hello" in text_of(team, f"/traces/{run}", call="alone")


def test_the_contract_and_compatibility_of_a_run(team):
    manifest = team.api("/manifests", recorded("manifest_v1"))["manifest_id"]
    sent = [{"role": "system", "content": "You help with orders. Today is Monday."}]
    calls = [a_call(model_name="gpt-4o-mini-2024-07-18", rendered_input=sent), a_call(at=(1, 2))]
    run = post(
        team, a_run("order-bot", tools=["lookup_order", "rogue"], llm_calls=calls, manifest_id=manifest)
    )
    assert text_of(team, f"/traces/{run}", tab="contract").endswith(
        "Tool lookup_order Yes Yes as declared Tool rogue No Yes not declared Tool send_email Yes No unused "
        "Model gpt-4o-mini Yes Yes as declared Model gpt-4o No Yes not declared Prompt system Yes Yes as "
        "declared Times are in UTC."
    )
    team.api("/manifests", recorded("manifest_v2_changed_tool"))
    assert "Status replay Ran on v1 Active now v2" in text_of(team, f"/traces/{run}", tab="compatibility")


def test_ratings_and_notes_are_the_apis_annotations(team):
    team.send(traces((trace := Trace()).chat(1)))
    submit(
        team,
        path := f"/traces/{trace.id.hex()}/annotations",
        notes="One\r\nTwo",
        label="thumbs_down",
        rating="",
    )
    submit(team, path, skill_name="tone", rating="4")
    assert "Add a label, a rating or a note" in submit(team, path, 422, skill_name="tone", notes=" ")
    found = {
        (each["notes"], each["skill_name"], each["rating"])
        for each in team.get(f"/api/v1{path}")["annotations"]
    }
    assert found == {("One\nTwo", None, None), (None, "tone", 4)}
    assert "Skill tone 4 of 5" in text_of(team, f"/traces/{trace.id.hex()}", tab="annotations")


def test_a_new_key_is_shown_once(team):
    key = re.search(r"dai_sk_\w+", submit(team, "/settings", 200, name="ci", scopes=["ingest", "read"]))[0]
    assert team.using(key).page()["total"] == 0
    assert key not in source_of(team, "/settings")
    submit(team, "/settings", 403, scopes="read", workspaces="default")
