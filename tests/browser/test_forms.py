"""Annotations, keys and the Playground."""

import re

from playwright.sync_api import expect

from tests.support.browser import IN_A_BROWSER, follow, sign_in
from tests.support.posted import a_call, a_run, post
from tests.support.server import eventually

pytestmark = IN_A_BROWSER


def test_an_annotation_is_stored_once_names_its_author_and_can_be_changed_and_deleted(page, team):
    sign_in(page, team.using(team.api("/keys", {"scopes": ["read", "ingest"], "name": "On call"})["key"]))
    page.goto(f"/traces/{(run := post(team, a_run()))}?tab=annotations")
    page.get_by_label("Flag for review").check()
    with page.expect_event("load"):
        page.get_by_role("button", name="Save").dblclick()
    note = page.locator("article")
    expect(note).to_contain_text(re.compile(r"On call\s+flagged"))
    assert team.get(f"/api/v1/traces/{run}/annotations")["total"] == 1
    note.get_by_text("Edit").click()
    note.get_by_label("Notes").fill("Second thoughts")
    follow(note.get_by_role("button", name="Save changes"))
    expect(note.locator("pre")).to_have_text("Second thoughts")
    note.get_by_text("Edit", exact=True).click()
    page.once("dialog", lambda dialog: dialog.accept())
    note.get_by_role("button", name="Delete").click()
    expect(page.get_by_text("No annotations yet")).to_be_visible()


def test_typing_outlasts_a_change_of_tab_and_the_end_of_the_sign_in(page, team):
    page.goto(f"/traces/{post(team, a_run())}?tab=annotations")
    page.get_by_label("Notes").fill("Half a thought")
    for tab in ("Contract", "Annotations"):
        follow(page.get_by_role("link", name=tab))
    page.context.clear_cookies(name="decimal_session")
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_role("alert")).to_contain_text("Your sign-in has ended")
    sign_in(page.context.new_page(), team)
    follow(page.get_by_role("button", name="Save"))
    expect(page.locator("article pre")).to_have_text("Half a thought")


def test_a_mistake_stands_beside_its_field_and_a_new_key_only_reads(page, team):
    page.goto("/settings")
    page.get_by_label("Name").fill("Mine")
    page.get_by_label("Workspaces").fill("Team Blue")
    page.get_by_role("button", name="Create key").click()
    expect(page.locator("label", has_text="Workspaces").get_by_role("alert")).to_contain_text("no spaces")
    page.get_by_label("Workspaces").fill(team.workspace)
    page.get_by_role("button", name="Create key").dblclick()
    expect(page.locator("#created")).to_be_visible()
    assert [(key["name"], key["scopes"]) for key in team.get("/api/v1/keys")["keys"][1:]] == [
        ("Mine", ["read"])
    ]


def test_the_playground_can_be_cancelled_and_keeps_its_edits_without_calling_again(page, team, model):
    team.http.post("/settings/credentials/openai", data={"secret": "a-key"})
    run = post(team, a_run(llm_calls=[a_call(id="c", rendered_input="Hello")]))
    page.goto(f"/playground?trace={run}&call=c")
    page.get_by_label("User message").fill("Edited")
    model.hangs, before = True, len(model.requests)
    page.get_by_role("button", name="Run", exact=True).click()

    def was_asked():
        assert len(model.requests) == before + 1

    eventually(was_asked)
    page.get_by_role("button", name="Cancel").click()
    model.hangs = False
    page.get_by_role("button", name="Run", exact=True).click()
    expect(page.get_by_label("New output")).to_contain_text("Here.")
    follow(page.get_by_role("link", name="Settings"))
    page.go_back()
    page.reload()
    expect(page.get_by_label("User message")).to_have_value("Edited")
    assert len(model.requests) == before + 2
