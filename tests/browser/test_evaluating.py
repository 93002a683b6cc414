"""Evaluators, review, datasets, comparisons and alerts, and a web page that sends to Spanfold."""

import json
import re

from playwright.sync_api import expect

from tests.support.browser import IN_A_BROWSER, follow
from tests.support.loopback import Handler, LoopbackServer
from tests.support.otlp import Trace, traces
from tests.support.posted import a_run, listed_ids, post
from tests.support.scores import becomes, scored

pytestmark = IN_A_BROWSER


def answered(text, at=0, **fields):
    return a_run(at=(at, at + 1), user_input=f"Question {at}", final_output=text, **fields)


def test_a_rule_is_tried_saved_and_applied_to_stored_runs(page, team):
    post(team, answered("Sorry"), answered("Here"))
    team.settle()
    follow(page.get_by_role("link", name="Evaluators"))
    follow(page.get_by_role("link", name=re.compile("^pattern")))
    page.get_by_label("Pattern").fill("(")
    page.get_by_role("button", name="Try on five runs").click()
    expect(page.locator("label", has_text="Pattern").get_by_role("alert")).to_contain_text("RE2")
    page.get_by_label("Pattern").fill("Sorry")
    page.get_by_role("button", name="Try on five runs").click()
    expect(page.locator("#tried .badge")).to_have_text(["fail", "pass"])
    expect(page.locator("form[aria-busy]")).to_have_count(0)
    page.get_by_label("Score new runs").uncheck()
    follow(page.get_by_role("button", name="Save"))
    page.once("dialog", lambda dialog: dialog.accept())
    page.get_by_role("button", name="Score them").click()
    expect(page.locator("tbody tr")).to_contain_text(
        re.compile(r"off\s+All\s+1\s*1\s*0.*2 scored", re.DOTALL)
    )


def test_a_judge_and_a_score_are_set_up(page, team, model):
    model.say = lambda _: '{"score": 0.3}'
    page.goto("/evaluators?tab=judge")
    page.get_by_label("Model").fill("gpt-4o-mini")
    page.get_by_label("Key").fill("a-key")
    follow(page.get_by_role("button", name="Save"))
    follow(page.get_by_role("link", name="Score definitions"))
    page.get_by_label("Name").fill("rudeness")
    page.get_by_label("Better is").select_option("lower")
    follow(page.get_by_role("button", name="Save"))
    page.goto("/evaluators/new")
    page.get_by_label("Name of its score").fill("rudeness")
    page.get_by_label("Rubric").fill("How rude is {output}?")
    follow(page.get_by_role("button", name="Save"))
    assert scored(team, post(team, answered("Hello")), "rudeness")["rudeness"]["passed"] is True


def test_a_list_is_reviewed_from_the_keyboard_into_a_dataset(page, team):
    good, skipped, bad = (post(team, answered("Wrong", at)) for at in (3, 2, 1))
    team.settle()
    page.goto("/traces?annotation=none")
    follow(page.get_by_role("link", name="Review"))
    for keys, typed, last in (("g", "", "Enter"), ("", "", "s"), ("bdc", "Right", "Control+Enter")):
        page.keyboard.type(keys + typed)
        with page.expect_event("load"):
            page.keyboard.press(last)
        team.settle()
    expect(page.get_by_text("That was the last run")).to_be_visible()
    assert [listed_ids(team, annotation=each) for each in ("good", "none", "bad")] == [
        {good},
        {skipped},
        {bad},
    ]
    follow(page.get_by_role("link", name="Datasets"))
    follow(page.get_by_role("link", name="Reviewed"))
    expect(page.locator("tbody tr")).to_contain_text(re.compile(r"Question 1\s+corrected\s+Right"))
    with page.expect_download() as download:
        page.get_by_role("link", name="Chat JSONL").click()
    assert json.loads(download.value.path().read_text())["messages"][-1]["content"] == "Right"


def test_a_dataset_is_made_from_the_list_and_its_passes_are_compared(page, team):
    post(team, answered("A", 1, tags=["x"]), answered("B", 2, tags=["x"]), answered("C"))
    team.settle()
    page.goto("/traces?tag=x")
    follow(page.get_by_role("link", name="Make a dataset"))
    page.get_by_label("Name").fill("cases")
    follow(page.get_by_role("button", name="Make a dataset"))
    for at, name in enumerate(("main", "branch")):
        for row in team.get("/api/v1/datasets/cases/versions/v1/rows")["rows"]:
            status = "error" if (name, row["expected_output"]) == ("branch", "B") else "success"
            post(
                team,
                answered(
                    "Done", at, status=status, metadata={"dataset.row": row["id"], "dataset.pass": name}
                ),
            )
    team.settle()
    page.reload()
    follow(page.get_by_role("link", name="Compare with main"))
    expect(page.locator(".compared tbody tr")).to_contain_text(
        [re.compile("worse.*Question 2", re.DOTALL), "same"]
    )


def test_an_alert_is_added_tested_and_shown_firing(page, team, inbox):
    follow(page.get_by_role("link", name="Alerts"))
    page.get_by_label("Name").fill("Quiet")
    page.get_by_label("Measure").fill("silence")
    follow(page.get_by_role("button", name="Add the alert"))
    becomes(lambda: inbox.titles("Quiet"), ["Firing: Quiet"])
    follow(page.get_by_role("button", name="Send a test"))
    expect(page.locator("article .badge")).to_have_text("firing")
    expect(page.locator("tbody tr").first).to_contain_text(
        re.compile(r"Test: Quiet.*oncall\s+sent", re.DOTALL)
    )


class _APage(Handler):
    def do_GET(self):  # noqa: N802
        self.send_response(200)
        self.send_header("Content-Type", "text/html")
        self.end_headers()


def test_a_web_page_sends_spans_and_feedback_only_from_a_named_origin(browser, team):
    send = """([url, key, type, body]) => fetch(url, {
        method: "POST", headers: {"Authorization": `Bearer ${key}`, "Content-Type": type}, body: new
        Uint8Array(body)
    }).then((reply) => reply.status, () => "blocked")"""
    trace = Trace()
    with LoopbackServer(_APage) as ours, LoopbackServer(_APage) as other, browser.new_context() as context:
        key, page = (
            team.api("/keys", {"scopes": ["ingest"], "origins": [ours.url]})["key"],
            context.new_page(),
        )
        for site, expected in ((other, "blocked"), (ours, 200)):
            page.goto(site.url)
            for path, kind, body in (
                ("/v1/traces", "application/x-protobuf", traces(trace.chat(1))),
                (f"/api/v1/traces/{trace.id.hex()}/feedback", "application/json", b'{"score": 1}'),
            ):
                assert page.evaluate(send, [team.url + path, key, kind, list(body)]) == expected
    assert [score["name"] for score in team.run(trace.id)["eval_scores"]] == ["feedback"]
