"""From an insight to its step, to a run that went well, and to a rule."""

from playwright.sync_api import expect

from tests.support.browser import IN_A_BROWSER, follow
from tests.support.conversations import conversation, send
from tests.support.scores import becomes

pytestmark = IN_A_BROWSER


def test_a_problem_is_opened_compared_and_watched(page, team):
    lost, _ = send(
        team,
        conversation("Is my lamp covered?", ("warranty", {}, [])),
        conversation("Is my lamp covered?", ("warranty", {}, ["valid"])),
    )
    follow(page.get_by_role("link", name="Insights"))
    expect(page.locator("#empty_result h3")).to_have_text("50% of runs get nothing back from warranty.")
    expect(page.locator(".reading:visible")).to_have_count(0)
    follow(page.get_by_role("button", name="Watch this"))
    becomes(lambda: [*team.rows(where="score.empty_result=fail")], [lost])
    page.goto("/insights")
    follow(page.locator("#empty_result .examples a"))
    follow(page.locator("a[href$='/diff']").first)
    expect(page.locator("ins")).to_have_text('"valid"')
