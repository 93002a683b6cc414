"""The list of runs, and the pages that sum them up."""

import re
import signal
from datetime import UTC, datetime, timedelta

import pytest
from playwright.sync_api import expect

from tests.support.browser import IN_A_BROWSER, follow, sign_in
from tests.support.otlp import Trace, traces
from tests.support.posted import a_call, a_run, a_span, post

pytestmark = IN_A_BROWSER


def shown(page, team, *runs, path="/traces"):
    team.api("/traces/batch", runs)
    team.settle()
    page.goto(path)
    return page.locator(".rows tbody tr")


def at(moment):
    return {"started_at": moment, "ended_at": moment}


def test_a_filter_is_added_from_suggestions_and_removed_as_a_chip(page, team):
    rows = shown(page, team, a_run(user_id="u-1"), a_run(user_id="u-2"))
    page.get_by_label("Add a filter").select_option("user_id")
    expect(page.locator("#suggestions option")).to_have_count(2)
    page.get_by_label("The filter's value").fill("u-2")
    page.keyboard.press("Enter")
    expect(page).to_have_url("/traces?user_id=u-2")
    expect(rows).to_have_count(1)
    page.get_by_role("link", name="user id: u-2").click()
    expect(rows).to_have_count(2)


def test_rows_sort_and_show_their_error_and_the_text_that_matched(page, team):
    broken = a_span("fetch", "tool", status="error", error_message="timed out", output="The Disk is full")
    cheap, dear = a_run("cheap", llm_calls=[a_call()]), a_run("dear", llm_calls=[a_call((9000, 1))])
    rows = shown(page, team, cheap, dear, a_run("odd", spans=[broken], status="degraded"))
    expect(rows.filter(has_text="odd")).to_contain_text("timed out")
    for order in (["dear", "cheap", "odd"], ["cheap", "dear", "odd"]):
        follow(page.get_by_role("link", name="Cost"))
        expect(rows.locator("td.name")).to_have_text(order)
    page.get_by_label("Any text").fill("disk is")
    page.keyboard.press("Enter")
    expect(rows.locator("mark")).to_have_text(["disk is"], ignore_case=True)


def test_a_chart_has_tips_and_a_drag_or_a_click_narrows_the_time(page, team):
    rows = shown(page, team, *(a_run(at=(86_400 * day, 86_400 * day + 1)) for day in range(10)))
    columns = page.locator(".chart").first.locator("g:has(.runs)")
    columns.nth(2).hover()
    expect(page.get_by_role("tooltip")).to_contain_text("1 run, 0 errors")
    page.mouse.down()
    columns.nth(5).hover()
    page.mouse.up()
    expect(rows).to_have_count(4)
    columns.first.click()
    expect(rows).to_have_count(1)


@pytest.mark.parametrize("zone", ["Asia/Tokyo"])
def test_times_and_dates_are_the_viewers(page, team):
    now = datetime.now(UTC)
    moments = (
        "2026-09-01T14:59:59.6Z",
        "2026-09-01T15:00:01Z",
        "2100-01-01T00:00:00Z",
        now,
        now - timedelta(1),
    )
    rows = shown(page, team, *(a_run(f"run{n}", **at(str(each))) for n, each in enumerate(moments)))
    expect(rows.filter(has_text="run1")).to_contain_text("2026-09-02 00:00:01")
    for query, name in (
        ("range=1h", "run3"),
        ("range=today", "run3"),
        ("range=yesterday", "run4"),
        ("started_at_to=2026-09-01", "run0"),
        ("started_at_to=2026-09-01T23:59:59", "run0"),
    ):
        page.goto(f"/traces?{query}")
        expect(rows.locator("td.name")).to_have_text([name])


def test_after_back_a_menu_shows_the_choice_of_its_page(page, team):
    rows = shown(page, team, a_run("one"), a_run("two"))
    page.get_by_label("Search traces").click()
    page.locator("[name=agent_name]").select_option("one")
    expect(rows).to_have_count(1)
    page.go_back()
    expect(rows).to_have_count(2)
    expect(page.locator("[name=agent_name]")).to_have_value("")


def test_rows_stay_put_while_they_are_read_and_pages_do_not_repeat(page, team):
    rows = shown(page, team, *(a_run("old", at=(n, n + 1)) for n in range(60)))
    rows.nth(3).locator("a").first.focus()
    first_page = rows.locator(".id").all_inner_texts()
    team.api("/traces/batch", [a_run("new", at=(100, 101)) for _ in range(20)])
    expect(page.get_by_role("button", name="20 new runs")).to_be_visible()
    assert rows.locator(".id").all_inner_texts() == first_page
    expect(rows.nth(3).locator("a").first).to_be_focused()
    follow(page.get_by_role("link", name="Next page"))
    assert (rows.count(), set(rows.locator(".id").all_inner_texts()) & set(first_page)) == (10, set())
    follow(page.get_by_role("link", name="Previous"))
    expect(rows.first).to_contain_text("new")


def test_hidden_fixtures_are_named(page, team):
    rows = shown(page, team, a_run("live-chat"), a_run())
    expect(page.locator("#results")).to_contain_text("The runs of live-chat are hidden")
    follow(page.get_by_role("link", name="Show them"))
    expect(rows).to_have_count(2)


def test_a_hung_server_does_not_look_live(browser, own_server):
    with browser.new_context() as context:
        sign_in(page := context.new_page(), own_server)
        own_server.process.send_signal(signal.SIGSTOP)
        expect(page.locator("#results")).to_have_class("stale")
        own_server.process.send_signal(signal.SIGCONT)
        expect(page.locator("#results")).not_to_have_class("stale")


def test_a_link_opens_in_whichever_workspace_has_the_run(page, server):
    run = post(server.new_workspace(), a_run("theirs"))
    sign_in(page, server)
    page.goto(f"/traces/{run}")
    expect(page.locator("h1")).to_have_text("theirs")


def test_explore_leads_to_runs_gives_csv_and_says_what_changed(page, team):
    runs = [
        a_run(
            at=(n * 3600, n * 3600 + 1),
            user_id=f"u-{n % 2}",
            release=str(1 + n // 20),
            llm_calls=[a_call((100 + n // 20 * 900, 10))],
        )
        for n in range(40)
    ]
    rows = shown(page, team, *runs, path="/explore")
    page.get_by_label("Group by").click()
    page.get_by_label("Group by").select_option("user_id")
    expect(rows.locator(".name")).to_have_text(["u-0", "u-1"])
    with page.expect_download() as download:
        page.get_by_role("link", name="Download CSV").click()
    assert download.value.path().read_text("utf-8-sig").splitlines()[1].startswith("u-0,20,")
    follow(page.locator(".chart a rect").last)
    expect(page.get_by_role("link", name="user id: u-")).to_be_visible()
    page.go_back()
    follow(page.get_by_role("link", name="u-1"))
    expect(rows).to_have_count(20)
    page.goto("/explore")
    follow(page.get_by_role("link", name="What changed?"))
    expect(page.locator("tr", has_text="prompts").first).to_contain_text("+$0.002250")


def test_errors_sessions_and_sources(page, team):
    follow(page.locator("#results").get_by_role("link", name="Sources"))
    expect(page.locator("main")).to_contain_text(f"OTEL_EXPORTER_OTLP_ENDPOINT={team.url}")
    failed = [a_span("fetch", "tool", status="error", error_message=f"no order {n}") for n in range(3)]
    rows = shown(
        page, team, a_run(), *(a_run(spans=[each], session_id="s") for each in failed), path="/errors"
    )
    follow(page.get_by_role("link", name="no order #"))
    expect(rows).to_have_count(3)
    follow(page.get_by_role("link", name="Sessions"))
    follow(rows.get_by_role("link"))
    expect(page.locator(".turn")).to_have_count(3)
    follow(page.get_by_role("link", name="Sources"))
    expect(page.locator("tbody")).to_contain_text("helper")


def test_agents_are_paged_and_sorted_with_the_nested_ones(page, team):
    trace = Trace()
    team.send(traces(trace.agent(1, agent="boss"), trace.agent(2, 1, "aide", error="no"), trace.chat(3, 2)))
    rows = shown(page, team, *(a_run(f"agent-{n}") for n in range(60)), path="/agents")
    expect(rows).to_have_count(50)
    expect(rows.last).to_contain_text("2026-09-01 12:00:00")
    follow(page.get_by_role("link", name="Error rate"))
    expect(rows.first).to_contain_text(re.compile(r"aide\s+nested.*100%", re.DOTALL))


def test_an_experiment_that_runs_state_shows_a_nested_agents_own_failures(page, team):
    for arm in "ab" * 10:
        marks = {"decimal.experiment.id": "exp-own", "decimal.experiment.arm": arm}
        trace, error = Trace(), "no" if arm == "b" else None
        team.send(
            traces(
                trace.agent(1, agent="boss"), trace.agent(2, 1, "aide", marks, error=error), trace.chat(3, 1)
            )
        )
    team.settle()
    page.goto("/agents/aide?tab=prompt")
    expect(page.locator("main")).to_contain_text("Experiment exp-own")
    expect(page.locator("main")).to_contain_text("The error rate of b is 100.0 points higher")
