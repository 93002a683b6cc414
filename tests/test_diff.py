"""Two runs side by side."""

import pytest

from tests.support.conversations import conversation, send
from tests.support.pages import links_in, source_of
from tests.support.posted import a_run, post

FIND, REFUND = ("find", {"order": "A-17"}, "shipped"), ("refund", {"order": "A-17"}, "done")
LONG = "The same words. " * 40


def first_difference(team, *conversations):
    first, second = send(team, *conversations)
    return team.get(f"/api/v1/traces/{first}/diff", **{"with": second})["first_difference"]


def changes(difference):
    pieces = [piece for own in difference["step"]["texts"].values() for piece in own]
    return [(piece["side"], piece["text"]) for piece in pieces if piece["side"] != "both"]


@pytest.mark.parametrize(
    ("other", "kind", "index", "marked"),
    [
        (("Refund A-18", FIND, REFUND), "prompt", 0, ["17", "18"]),
        (
            ("Refund A-17", ("find", {"order": "B-17"}, "lost"), REFUND),
            "argument",
            1,
            ["A", "B", "shipped", "lost"],
        ),
        (("Refund A-17", ("find", {"order": "A-17"}, "lost"), REFUND), "result", 1, ["shipped", "lost"]),
        (("Refund A-17", FIND, ("cancel", *REFUND[1:])), "tool_choice", 2, []),
        (("Refund A-17", REFUND), "tool_choice", 1, ['{"order":"A-17"}', "shipped"]),
        (("Refund A-17", FIND), "tool_choice", 2, ['{"order":"A-17"}', "done"]),
    ],
)
def test_the_first_place_where_two_runs_part(team, other, kind, index, marked):
    found = first_difference(team, conversation("Refund A-17", FIND, REFUND), conversation(*other))
    assert (found["kind"], found["index"], [text for _, text in changes(found)]) == (kind, index, marked)


@pytest.mark.parametrize(
    ("other", "words"),
    [
        ({"final_output": "Blocked."}, "different answers"),
        ({"finish_reason": "length"}, "different answers"),
        ({"temperature": 2}, "model's settings"),
        ({"earlier": "It is red."}, "earlier answer"),
    ],
)
def test_what_is_no_step_of_its_own_can_differ_too(team, other, words):
    def run(final_output="Yes.", earlier="It is blue.", **call):
        history = [("user", "Which colour?"), ("assistant", earlier), ("user", "Sure?")]
        messages = [{"role": role, "content": text} for role, text in history]
        told = {"model_name": "gpt-4o", "rendered_input": messages, "output": {"content": "Yes."}}
        return a_run(final_output=final_output, llm_calls=[told | {"temperature": 0} | call])

    post(team, first := run(), second := run(**other))
    found = team.get(f"/api/v1/traces/{first['id']}/diff", **{"with": second["id"]})
    assert words in found["first_difference"]["description"]


def test_the_order_of_keys_is_no_difference(team):
    runs = (
        conversation("Hi", ("find", arguments, "ok")) for arguments in ({"a": 1, "b": 2}, {"b": 2, "a": 1})
    )
    assert first_difference(team, *runs) is None


def test_answers_that_differ_late_are_marked_on_the_page_and_in_the_terminal(team):
    first, second = send(team, *(conversation("Hi", answer=f"{LONG}<b>{word}</b>") for word in ("yes", "no")))
    page = source_of(team, f"/traces/{first}/diff", **{"with": second})
    assert ("&lt;b&gt;<del>yes</del>" in page, "&lt;b&gt;<ins>no</ins>" in page) == (True, True)
    assert {team.http.get(link).status_code for link in links_in(page) if link.startswith("/traces/")} == {
        200
    }
    assert "[-yes-]{+no+}" in team.cli("traces", "diff", first, second).stdout


def test_a_failed_run_is_offered_the_most_similar_that_went_well(team):
    (failed,) = send(team, conversation("Refund my lamp, A-17", FIND, error="gave out"))
    assert "no other run that went well" in team.cli("traces", "diff", failed, code=1).stderr
    alike, *_ = send(
        team,
        conversation("Please refund the lamp in A-17", FIND, REFUND),
        conversation("Refund my lamp, A-17", FIND, error="gave out"),
        conversation("Refund my lamp, A-17", FIND, agent="another"),
        conversation("Refund my lamp, A-17", FIND, answer="I cannot help with that."),
        conversation("Refund my lamp, A-17", ("find", FIND[1], {"error": "down"})),
        conversation("Track my kettle, C-40", ("track", {"order": "C-40"}, "near")),
    )
    assert team.get(f"/api/v1/traces/{failed}/diff")["with_trace_id"].replace("-", "") == alike
