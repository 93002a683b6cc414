"""The `text` filter, and the same within one run."""

import json
import random
from collections import Counter

import pytest

from spanfold.model.search import text_form
from tests.support.every_run import send_at_once
from tests.support.histories import long_run, noise
from tests.support.otlp import Trace, span_id, traces
from tests.support.posted import a_call, a_run, listed_ids, post
from tests.support.recordings import EVERY_CASE
from tests.support.server import Server

SAID = 'Die GRÖSSE "Ünï" 東京タワー 😀 C:\\new 100%_x\nnext\tline'
FOUND = ["größe", '"ünï"', "京タ", "😀", "c:\\new", "100%_X", "x next line", "x\n  NEXT", "e"]


def found(server, text, **filters):
    return {each.replace("-", "") for each in listed_ids(server, text=text, **filters)}


def test_a_text_is_found_in_any_place_case_and_script_however_it_was_escaped(team):
    nested = json.dumps({"body": json.dumps({"note": SAID})})
    request = {"type": "tool_call", "id": "1", "name": "find", "arguments": json.dumps({"q": SAID})}
    makers = [
        lambda trace: trace.chat(1, ask=SAID),
        lambda trace: trace.chat(1, answer=SAID),
        lambda trace: trace.chat(1, attributes={"gen_ai.system_instructions": SAID}),
        lambda trace: trace.chat(
            1, attributes={"gen_ai.output.messages": json.dumps([{"parts": [request]}])}
        ),
        lambda trace: trace.tool(1, attributes={"gen_ai.tool.call.arguments": json.dumps({"q": SAID})}),
        *(
            lambda trace, result=result: trace.tool(1, attributes={"gen_ai.tool.call.result": result})
            for result in (
                SAID,
                json.dumps(SAID),
                nested,
                repr({"note": SAID}),
                json.dumps([SAID, "cut"])[:-4],
            )
        ),
        lambda trace: trace.tool(1, error="x " * 3000 + SAID),
        lambda trace: trace.tool(1, error="", events=[("exception", {"exception.message": SAID})]),
    ]
    spans = [make(Trace()) for make in makers]
    team.send(traces(*spans, Trace().chat(1, attributes={"note": SAID}, ask="nil")))
    posted = [a_run(llm_calls=[a_call(tool_calls=[{"tool_name": "find", "result": SAID}])])]
    posted.append(a_run(user_input=SAID))
    post(team, *posted)
    expected = {span.trace_id.hex() for span in spans} | {run["id"].replace("-", "") for run in posted}
    for text in FOUND:
        assert found(team, text) == expected, text
    for text in ("größer", "100%%x", "ünï größe", "assistant", "gpt-4o", "tool_call"):
        assert found(team, text) == set(), text
    assert found(team, ["absent", "next line"], tool_name="lookup") == {
        each.trace_id.hex() for each in spans[4:]
    }
    assert team.get("/api/v1/traces/stats", text="größe")["total_traces"] == len(expected)
    assert f"of {len(expected)} runs" in team.cli("traces", "list", "--text", "größe").stderr
    assert team.http.get("/api/v1/traces", params={"text": "x" * 501}).status_code == 422


def test_any_stretch_of_a_very_long_text_is_found(team):
    text, chance = noise(1, 60_000).replace("a", "ä").replace("0", "零"), random.Random(1)
    team.send(traces((trace := Trace()).chat(1, ask=text), trace.chat(2, ask=text + " more")))
    team.settle()
    for start in chance.sample(range(len(text) - 500), 20):
        assert team.page(text=text[start : start + 500])["total"] == 1


@pytest.mark.lengthy
def test_every_recorded_run_is_found_by_what_its_detail_shows_and_by_nothing_else(team):
    send_at_once(team, [request for case in EVERY_CASE for request in case.requests])
    team.settle()
    lines = team.cli("export", "--format", "runtrace").stdout.split("\n")[:-1]
    runs = {run["id"].replace("-", ""): run for run in map(json.loads, lines)}
    shown = {
        run_id: text_form(" ".join(message.get("content") or "" for message in messages_of(run)))
        for run_id, run in runs.items()
    }
    everything = {run_id: text_form(json.dumps(run, ensure_ascii=False)) for run_id, run in runs.items()}
    commonest = Counter(word for text in shown.values() for word in {*text.split()} if len(word) > 4)
    for word, _ in commonest.most_common(48)[::6]:
        matches = team.rows(text=word).keys()
        assert {run_id for run_id in shown if word in shown[run_id]} <= matches, word
        assert all(word.strip('"') in everything[run_id] for run_id in matches), word


def messages_of(run):
    return [each for call in run["llm_calls"] for each in (*call["rendered_input"], call["output"] or {})]


def test_within_a_run_only_the_first_appearances_are_given(team):
    requests = long_run(6, trace := Trace())
    for body in reversed(requests):
        team.send(body)

    def steps(text):
        reply = team.run(f"{trace.id.hex()}/search", text=text)["steps"]
        return [(step["span_id"], step["side"]) for step in reply]

    assert steps("FILE2END") == [(span_id(7).hex(), "output")]
    assert steps("read each") == [(span_id(2).hex(), "input")]
    assert steps("end ") == [(span_id(3 + 2 * step).hex(), "output") for step in range(6)]
    assert steps("absent") == []


def test_a_page_may_stop_early_and_paging_still_gives_every_match_once(tmp_path):
    small = "from spanfold.storage.runs import attempts, search, text\n"
    small += "attempts._CHEAP_TO_SEARCH, attempts._STRETCHES = 30, (4, 10)\n"
    small += "search._CANDIDATES_AT_ONCE, search._MAX_CANDIDATES = 5, 25"
    with Server(tmp_path / "data", before=f"{small}; text._MAX_LISTED_MATCHES = 8") as server:
        made = [Trace() for _ in range(40)]
        for number, trace in enumerate(made):
            ask = "a red fox" if number % 2 else "a fox, red foal"
            ask += " in a den" * (number < 4)
            server.send(traces(trace.chat(1, ask=ask, at=(number * 7 % 40 + 9, 50), tokens=(number % 9, 1))))
        server.settle()
        # These leave outdated rows, which sort elsewhere.
        for number, trace in enumerate(made[::5]):
            server.send(traces(trace.chat(2, at=(49, 50)), trace.tool(3, at=(number, 50))))
        server.settle()
        rare = [server.page(search="in a den", limit=3)]
        rare.append(server.page(search="in a den", limit=3, cursor=rare[0]["next_cursor"]))
        assert [(len(page["traces"]), page["total"], page["total_is_exact"]) for page in rare] == [
            (3, 4, True),
            (1, 4, True),
        ]
        for name, sorts in (
            ("text", ("-created_at", "started_at")),
            ("search", ("created_at", "-started_at", "-total_tokens")),
        ):
            for sort in sorts:
                asked = {name: "red fox", "sort": sort}
                exact = server.page(**asked, exact_total=True, limit=100)
                pages = [server.page(**asked, limit=3)]
                while cursor := pages[-1]["next_cursor"]:
                    pages.append(server.page(**asked, limit=3, cursor=cursor))
                assert [row for page in pages for row in page["traces"]] == exact["traces"]
                assert (exact["total"], exact["total_is_exact"], pages[0]["total_is_exact"]) == (
                    20,
                    True,
                    False,
                )
                assert 3 < pages[0]["total"] < 20
                assert server.page(**asked, limit=3, offset=6)["traces"] == exact["traces"][6:9]
