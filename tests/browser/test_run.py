"""The page of one run."""

import re

from playwright.sync_api import expect

from tests.support.browser import IN_A_BROWSER, follow
from tests.support.otlp import Trace, traces
from tests.support.posted import a_call, a_run, a_span, post

pytestmark = IN_A_BROWSER


def tool_loop(rounds):
    history, calls = [{"role": "user", "content": "Start"}], []
    for number in range(rounds):
        asking = {"role": "assistant", "tool_calls": [{"id": f"t{number}", "name": "read", "args": {}}]}
        output = asking if number < rounds - 1 else "The answer"
        moment = a_span("", "", at=(number, number + 1))["started_at"]
        calls.append(
            a_call(
                (100 * number + 100, 5),
                id=f"c{number}",
                rendered_input=history,
                output=output,
                started_at=moment,
            )
        )
        history = [
            *history,
            asking,
            {"role": "tool", "tool_call_id": f"t{number}", "content": f"result-{number}.\n" * 20},
        ]
    return a_run(at=(0, rounds), llm_calls=calls)


def test_search_and_failed_only_reach_one_step_among_many(page, team):
    spans = [
        a_span(f"step{n}", "tool", at=(n, n + 1), output="needle" if n == 250 else "hay")
        | ({"status": "error", "error_message": f"failure {n}"} if n % 20 == 0 else {})
        for n in range(301)
    ]
    trace_back = "Traceback (most recent call last):\n" + "  File x\n" * 100 + "ValueError: the end"
    page.goto(
        f"/traces/{post(team, a_run(at=(0, 301), spans=spans, status='error', error_message=trace_back))}"
    )
    expect(page.locator("#overview li").first).to_contain_text("failure 300")
    assert page.locator("#overview .problem").bounding_box()["height"] < 60
    page.keyboard.press("/")
    page.keyboard.type("NEEDLE\n")
    expect(page.get_by_role("treeitem")).to_have_text([re.compile("step250")])
    follow(page.locator("#step-count").get_by_role("link", name="Show all"))
    page.get_by_label("Failed only").click()
    expect(page.get_by_role("treeitem")).to_have_count(16)


def test_a_run_in_progress_reads_as_running_and_follows_its_steps(page, team):
    team.send(traces((trace := Trace()).chat(2, 1)))
    page.goto(f"/traces/{trace.id.hex()}")
    expect(page.locator("#head .badge")).to_have_text("running")
    page.get_by_role("treeitem").click()
    team.send(traces(trace.tool(3, 1), trace.agent(1)))
    expect(page.get_by_role("treeitem")).to_have_count(3)
    expect(page.locator("#head .badge")).to_have_text("success")
    expect(page.locator("#steps .llm")).to_have_attribute("aria-selected", "true")


def test_a_late_call_shows_what_is_new_and_the_transcript_each_message_once(page, team):
    page.goto(f"/traces/{post(team, tool_loop(21))}")
    expect(page.get_by_role("img", name="Context size by call").locator("g")).to_have_count(21)
    page.get_by_role("treeitem").last.click()
    assert page.locator("#step").get_by_text("The answer").bounding_box()["y"] < 1400
    expect(page.locator("#step").get_by_text("result-19.")).to_be_visible()
    expect(page.locator("#step").get_by_text("result-18.")).to_be_hidden()
    page.locator("#step").get_by_text("The answer").click()
    page.keyboard.press("ArrowUp")
    expect(page).to_have_url(re.compile("call=c19"))
    expect(page.locator("#step h2")).to_be_in_viewport()
    follow(page.get_by_role("link", name="Transcript"))
    assert [
        page.get_by_text(text).count() for text in ("Start", "result-0.", "result-19.", "The answer")
    ] == [1] * 4


def test_markdown_is_shown_safely_and_can_be_copied_raw(page, team):
    text = (
        "**Bold** <b id=in>x</b> ![a](http://127.0.0.1:9/a.png) "
        "[b](javascript:alert(1))\n```py\nprint(1)\n```"
    )
    page.goto(f"/traces/{post(team, a_run(final_output=text))}")
    shown = page.locator(".markdown")
    expect(shown.locator("strong, pre")).to_have_text(["Bold", "print(1)\n"])
    assert shown.locator("img, #in, [href^=javascript]").count() == 0
    shown.hover()
    page.get_by_role("button", name="Raw").click()
    expect(page.get_by_text("**Bold**")).to_be_visible()
    page.locator("#overview").get_by_role("button", name="Copy").click()
    assert page.evaluate("navigator.clipboard.readText()") == text


def test_what_is_shown_is_what_was_sent(page, team):
    results = [
        '{"messages":[{"user":"U1","text":"deploy is broken"}]}',
        '{"amount": 10.50, "a": 1, "a": 2, "e": 1e400}',
    ]
    trace, found = (
        Trace(),
        {"retrieval.documents.0.document.content": "A fact", "retrieval.documents.0.document.id": "d1"},
    )
    tools = [
        trace.tool(2 + n, 1, attributes={"gen_ai.tool.call.result": each}) for n, each in enumerate(results)
    ]
    team.send(
        traces(
            trace.agent(1),
            *tools,
            trace.span(4, 1, found | {"openinference.span.kind": "RETRIEVER"}),
            trace.chat(5, 1, ask="Why?"),
        )
    )
    for span, expected in zip(tools, results, strict=True):
        page.goto(f"/traces/{trace.id.hex()}?span={span.span_id.hex()}")
        sent = page.locator("#step .box pre").last.inner_text()
        assert "".join(sent.split()) == "".join(expected.split())
    page.locator("#steps .retrieval").click()
    expect(page.locator(".document")).to_contain_text(re.compile(r"d1\s+A fact"))
    page.goto(f"/traces/{trace.id.hex()}?span={trace.chat(5).span_id.hex()}")
    expect(page.locator("#step .message.user")).to_contain_text("Why?")


def test_either_span_of_a_call_reported_twice_shows_its_messages(page, team):
    trace = Trace()
    outer, inner = trace.chat(2, 1, ask="Why?"), trace.chat(3, 2, answer="Because.")
    team.send(traces(trace.agent(1), outer, inner))
    assert len(team.run(trace.id)["llm_calls"]) == 1
    for span in (outer, inner):
        page.goto(f"/traces/{trace.id.hex()}?span={span.span_id.hex()}")
        expect(page.locator("#step .message")).to_contain_text(["Why?", "Because."])


def test_a_chosen_step_far_down_is_brought_into_view(page, team):
    run = post(
        team, a_run(at=(0, 12_500), spans=[a_span(f"s{n}", "tool", at=(n, n + 1)) for n in range(12_500)])
    )
    page.goto(f"/traces/{run}?span=s12400")
    expect(page.locator("#steps [aria-selected]")).to_be_in_viewport()


def test_on_a_phone_names_are_whole_and_a_tap_shows_the_step(page, team):
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto(f"/traces/{post(team, a_run(tools=[f'estimate_delivery_{n}' for n in range(30)]))}")
    name = page.get_by_role("treeitem").first.locator("b")
    assert name.evaluate("name => name.scrollWidth <= name.clientWidth")
    name.click()
    expect(page.locator("#step h2")).to_be_in_viewport()


def test_a_score_names_its_step(page, team):
    run = post(team, a_run(spans=[a_span("fetch", "tool", id="s-1")]))
    team.api(f"/traces/{run}/eval-scores", {"scores": [{"name": "fast", "score": 1, "span_id": "s-1"}]})
    page.goto(f"/traces/{run}?tab=evaluations")
    follow(page.get_by_role("link", name="fetch"))
    expect(page.locator("#step h2")).to_have_text("fetch")
