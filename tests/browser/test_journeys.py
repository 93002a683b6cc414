"""Whole ways through the dashboard, and what holds on every page."""

import json
import re

from playwright.sync_api import expect

from tests.support.browser import IN_A_BROWSER, follow, sign_in
from tests.support.posted import a_call, a_run, a_span, post
from tests.support.recordings import CASES

pytestmark = IN_A_BROWSER
PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
TABS = ("execution", "transcript", "evaluations", "compatibility", "contract", "skills", "annotations")


def test_from_sign_in_through_search_to_a_failed_tool_and_the_playground(page, team, model):
    for request in (request for case in CASES for request in case.requests):
        team.send(*request)
    team.settle()
    page.reload()
    page.keyboard.press("/")
    page.keyboard.type("parcel-helper\n")
    page.wait_for_url("**/traces?search=parcel-helper")
    follow(page.locator("tr", has_text="degraded").first.locator(".fill"))
    page.get_by_role("treeitem", name="estimate_delivery").click()
    expect(page.locator("#step .problem")).to_contain_text("backend did not answer within 5 s")
    page.keyboard.press("ArrowDown")
    expect(page.locator("#step .exchange", has_text="estimate_delivery")).to_contain_text("Result")
    page.reload()
    page.get_by_role("link", name="Open in Playground").click()
    follow(page.get_by_role("link", name="add one in Settings"))
    page.get_by_label("OpenAI key").fill("a-key-of-my-own")
    page.keyboard.press("Enter")
    expect(page.get_by_role("button", name="Replace")).to_be_visible()
    while "/playground" not in page.url:
        page.go_back()
    page.get_by_label("Model").fill("another-model")
    page.get_by_label("Temperature").fill("0.7")
    page.get_by_label("User message").last.fill("Edited")
    page.get_by_role("button", name="Add a message").click()
    page.keyboard.type("Added")
    page.keyboard.press("Control+Enter")
    expect(page.get_by_label("New output")).to_contain_text("Here.")
    expect(page.get_by_label("Original output").locator(".message")).to_be_visible()
    sent = model.requests[-1]
    asked = [message["content"] for message in sent["messages"] if message["role"] == "user"]
    assert (sent["model"], sent["temperature"], asked[-2:]) == ("another-model", 0.7, ["Edited", "Added"])


def test_new_runs_appear_without_a_reload_and_filters_live_in_the_url(page, team):
    expect(page.get_by_text("No runs yet")).to_be_visible()
    post(team, a_run("first"), a_run("second", status="error"))
    expect(page.locator("#results tbody tr")).to_have_count(2)
    expect(page.locator("#summary")).to_contain_text("50%")
    follow(page.get_by_label("Views").get_by_role("link", name="Errors"))
    page.locator("[name=agent_name]").select_option("first")
    expect(page).to_have_url("/traces?agent_name=first&view=errors")
    expect(page.get_by_text("Nothing matches")).to_be_visible()


def test_each_tab_keeps_its_workspace(page, server, team):
    other = server.new_workspace()
    post(team, a_run("ours", tools=["find"])), post(other, a_run("theirs"))
    sign_in(
        page,
        server.using(
            server.api("/keys", {"scopes": ["admin"], "workspaces": [team.workspace, other.workspace]})["key"]
        ),
    )
    (second := page.context.new_page()).goto("/traces")
    second.get_by_label("Workspace").select_option(other.workspace)
    expect(second.locator("#results")).to_contain_text("theirs")
    follow(page.locator("#results .id"))
    page.get_by_role("treeitem").click()
    expect(page.locator("#step h2")).to_have_text("find")
    follow(page.get_by_role("link", name="Annotations"))
    page.get_by_label("Notes").fill("Seen")
    follow(page.get_by_role("button", name="Save"))
    expect(page.locator("article")).to_contain_text("Seen")
    expect(page).to_have_url(re.compile(f"workspace={team.workspace}"))
    follow(page.get_by_role("link", name="Settings"))
    page.get_by_role("button", name="Create key").click()
    expect(page.locator("#created")).to_be_visible()
    page.reload()
    expect(page.locator("#created")).to_have_count(0)


def test_trace_content_stays_text_and_only_embedded_images_load(page, team):
    odd = "</textarea></title>\"'><img id=got-in src=x>{{7*7}}"
    parts = [{"type": "text", "text": odd}] + [
        {"type": "image_url", "image_url": {"url": url}}
        for url in (f"data:image/png;base64,{PIXEL}", "http://127.0.0.1:9/remote.png")
    ]
    call = a_call(id=odd, model_name=odd, rendered_input=[{"role": "user", "content": parts}], output=odd)
    span = a_span(odd, "tool", status="error", error_message=odd, input=odd, attributes={odd: odd})
    named = {
        "session_id": odd,
        "user_input": odd,
        "skills_loaded_by_agent": [odd],
        "eval_scores": [{"name": odd, "score": 1}],
    }
    run = post(team, a_run(odd, spans=[span], llm_calls=[call], **named))
    team.api(f"/traces/{run}/annotations", {"notes": odd, "tags": [odd]})
    team.settle()

    def stays_text():
        expect(page.locator("main")).to_contain_text(odd)
        assert page.locator("#got-in").count() == 0

    for path in (
        "/traces",
        "/traces?group=session",
        "/agents",
        "/explore",
        "/errors",
        "/review",
        *(f"/traces/{run}?tab={tab}" for tab in TABS),
    ):
        assert "default-src 'none'" in page.goto(path).headers["content-security-policy"]
        stays_text()
    for link in (".heading [href^='/sessions']", "h1 a", "#steps .tool", "#steps .llm"):
        page.goto(f"/traces/{run}")
        page.locator(link).click()
        page.wait_for_load_state("networkidle")
        stays_text()
    expect(page.locator("#step img")).to_have_js_property("naturalWidth", 1)
    page.locator("#step .attached").click()
    assert page.get_by_role("dialog").locator("img").bounding_box()["width"] >= 200
    page.keyboard.press("Escape")
    expect(page.get_by_role("dialog")).to_have_count(0)
    expect(page.locator("#step")).to_contain_text("not fetched: http://127.0.0.1:9/remote.png")
    page.get_by_role("link", name="Open in Playground").click()
    expect(page.get_by_label("User message")).to_have_value(odd)
    stays_text()


def test_folding_copying_evidence_and_rating_a_skill(page, team):
    spans = [a_span("root", "agent"), a_span("inner", "chain", "root"), a_span("leaf", "tool", "inner")]
    skills = {"skills_loaded_by_agent": ["tone"], "active_skills": [{"name": "tone", "hash": "sha256:ab"}]}
    page.goto(f"/traces/{post(team, a_run(spans=spans, **skills))}")
    steps = page.get_by_role("treeitem")
    for key, visible in (("j", 3), ("j", 3), ("ArrowLeft", 2), ("k", 2), ("ArrowLeft", 1), ("ArrowRight", 2)):
        page.keyboard.press(key)
        expect(steps).to_have_count(visible)
    follow(page.get_by_role("link", name="Tree"))
    expect(page).to_have_url(re.compile(r"\?view=tree&span=root$"))
    page.get_by_role("link", name="Overview").click()
    page.get_by_text("Details").click()
    page.get_by_role("button", name="Copy evidence").click()
    expect(page.get_by_text("Copied")).to_be_visible()
    assert json.loads(page.evaluate("navigator.clipboard.readText()"))["skill_hash"] == "sha256:ab"
    page.get_by_role("link", name="Skill Rater").click()
    page.get_by_label("Rate tone 4").click()
    expect(page.get_by_label("Rate tone 4")).to_have_attribute("aria-pressed", "true")


def test_both_themes_and_a_narrow_window(page, team):
    team.cli("demo")
    team.settle()
    run = team.run(team.page(agent_name="demo-support", status="success")["traces"][0]["id"])
    expect(page.locator("body")).to_have_css("background-color", "rgb(246, 247, 249)")
    page.get_by_role("button", name="Theme").click()
    page.set_viewport_size({"width": 360, "height": 700})
    paths = ["/traces", "/sessions", "/agents", "/explore", "/explore/changes", "/errors", "/sources"]
    paths += ["/evaluators", "/evaluators/new", "/datasets", "/compare", "/alerts", "/review"]
    paths += ["/agents/demo-support?tab=prompt", "/settings", f"/sessions/{run['session_id']}"]
    paths += [f"/playground?trace={run['id']}&call={run['llm_calls'][-1]['id']}"]
    for path in paths + [f"/traces/{run['id']}?tab={tab}" for tab in TABS]:
        page.goto(path)
        expect(page.locator("body")).to_have_css("background-color", "rgb(14, 16, 21)")
        # The list's charts come after the page.
        expect(page.locator("#summary:empty")).to_have_count(0)
        assert page.evaluate("document.documentElement.scrollWidth") == 360, path


def test_the_api_reference_needs_no_other_host(page, team):
    run_id = post(team, a_run())
    team.settle()
    page.goto("/docs")
    page.get_by_text("List Traces").click()
    page.get_by_role("button", name="Try it out").click()
    page.get_by_role("button", name="Execute").click()
    expect(page.locator(".live-responses-table")).to_contain_text(run_id)
