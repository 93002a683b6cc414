"""Problems that no span reports, as insights and as rules."""

import json

import pytest

from spanfold.insights.problems.loops import longest_loop
from spanfold.insights.problems.results import is_an_error, is_nothing
from spanfold.insights.problems.wording import asks_the_same, giving_up
from spanfold.insights.story import ToolUse
from tests.support.conversations import conversation, hexes, send
from tests.support.pages import links_in, source_of, submit, text_of
from tests.support.scores import becomes

FIVE = range(1, 6)
SORRY = "I'm sorry, I couldn't find any warranty for it."


def uses(*told):
    return [
        ToolUse(
            span_id=None,
            call_id=None,
            name=name,
            start=0,
            arguments=json.dumps(arguments),
            result=result,
            error=None,
        )
        for name, arguments, result in told
    ]


@pytest.mark.parametrize(
    ("told", "length"),
    [
        ([("poll", {"job": "a"}, "pending")] * 5, 5),
        ([("poll", {"job": "a", "attempt": n}, "pending") for n in FIVE], 5),
        ([("poll", {"job": 7, "attempt": n}, f"attempt {n}: pending") for n in FIVE], 5),
        ([("search", {"query": f"lamp (try {n})"}, "[]") for n in FIVE], 5),
        ([("search", {"query": "lamp", "page": n}, "[]") for n in FIVE], 5),
        ([("search", {"query": "lamp", "k": n}, "[]") for n in FIVE], 5),
        ([("poll", {"job": "a"}, f'{{"state":"pending","timestamp":{n}}}') for n in FIVE], 5),
        ([each for _ in FIVE for each in (("read", {}, "same"), ("write", {}, "ok"))], 5),
        ([("poll", {"job": "a"}, f"{n}0% done") for n in FIVE], 0),
        ([("search", {"query": "lamp", "page": n}, f"[{n}]") for n in FIVE], 0),
        ([("rotate_page", {"page": n}, "ok") for n in FIVE], 0),
        ([("set_reminder", {"timestamp": 1800000000 + n}, "added it") for n in FIVE], 0),
        ([("free_rooms", {"day": f"2027-02-0{n}"}, "all") for n in FIVE], 0),
        ([("send_mail", {"attempt": n}, "queued") for n in FIVE], 5),
        ([("cancel", {"order_id": n}, "ok") for n in FIVE], 0),
        ([("status", {"order": f"A-{1000 + n}"}, "shipped") for n in FIVE], 0),
        (
            [each for name in "abcde" for each in (("edit", {"file": name}, "ok"), ("test", {}, "1 failed"))],
            2,
        ),
    ],
)
def test_a_loop_is_a_tool_repeated_to_no_effect(told, length):
    assert len(longest_loop(uses(*told))) == length


@pytest.mark.parametrize(
    ("result", "is_error", "is_empty"),
    [
        ("Error: no such order", True, False),
        ("TimeoutError: after 5 s", True, False),
        ("HTTP 503 Service Unavailable", True, False),
        ('{"error":{"code":429}}', True, False),
        ('{"success":false}', True, False),
        ('{"status":"error","message":"down"}', True, False),
        ('{"error":null,"order":"A-17"}', False, False),
        ('{"errors":[]}', False, False),
        ('{"payment":"p-1","status":"failed","amount":5}', False, False),
        ("Error handling is described in chapter 4.", False, False),
        ("0", False, False),
        ("{'error': 'not authorised'}", True, False),
        ('[{"error":"down"}]', True, False),
        ('{"mean":4.2,"error":0.03}', False, False),
        ('{"error":{"code":0,"message":"OK"},"data":[1]}', False, False),
        ("No errors found.", False, False),
        ("✅", False, False),
        ("", False, True),
        ("[]", False, True),
        ("null", False, True),
        ('{"results":[],"total":0}', False, True),
        ("No results found.", False, True),
    ],
)
def test_a_result_is_an_error_or_nothing(result, is_error, is_empty):
    assert (is_an_error(result), is_nothing("get_run_logs", result)) == (is_error, is_empty)
    assert not is_nothing("sendEmail", result)


@pytest.mark.parametrize(
    ("answer", "gives_up"),
    [
        (SORRY, True),
        ("Unfortunately, I’m unable to complete this request.", True),
        ("I wasn't able to retrieve your order. Please contact support.", True),
        ("I don't have enough information to answer that.", True),
        ("Leider kann ich Ihnen dabei nicht helfen.", True),
        ("Lo siento, no puedo ayudarte con eso.", True),
        ("Je ne peux pas vous aider.", True),
        ("申し訳ありませんが、お答えできません。", True),
        ("抱歉，我无法找到该订单。", True),
        ("I couldn't find any problems with your account.", False),
        ("Agent stopped due to iteration limit or time limit.", True),
        ("抱歉，我無法協助您。", True),
        ("Done. Let me know if there's anything I can't help with.", False),
        ("I can't wait for you to try it!", False),
        ("If I can't find it, I will write to you.", False),
        ("I couldn't find it by its number, but I found it by your name: it has shipped.", False),
        ('The message "I cannot access the file" means that it is locked.', False),
        ("You can't return opened items.", False),
    ],
)
def test_giving_up_is_known_by_its_wording(answer, gives_up):
    assert bool(giving_up(answer)) == gives_up


@pytest.mark.parametrize(
    ("earlier", "later", "is_the_same"),
    [
        ("Where is my order A-17?", "where's my order A-17??", True),
        ("Where is my order A-17?", "I already asked: where is my order? It is late.", True),
        ("私の注文はどこですか", "私の注文はどこですか？", True),
        ("Where is my order A-17?", "Where is my order A-18?", False),
        ("Find a hotel in Paris for Friday", "Find a hotel in Rome for Friday", False),
        ("Convert 5 USD to EUR", "Convert 5 EUR to USD", False),
        ("What is 12 + 4?", "What is 12 * 4?", False),
        ("Next question please", "Next question please", False),
        ("Yes, go ahead please", "Yes, go ahead please", False),
    ],
)
def test_asking_again_is_the_same_question(earlier, later, is_the_same):
    assert asks_the_same(earlier, later) == is_the_same


@pytest.mark.parametrize("spans_for_tools", [True, False])
def test_an_insight_and_its_rule_find_the_same_runs(team, spans_for_tools):
    def run(*told, **more):
        return conversation(*told, spans_for_tools=spans_for_tools, **more)

    session = {"attributes": {"session.id": "s-1"}}
    planted = {
        "tool_loop": run("Is it done?", *(("poll", {"attempt": n}, "pending") for n in FIVE)),
        "error_in_result": run("My invoice?", ("invoice", {}, {"error": "timed out"})),
        "empty_result": run("Any lamps?", ("search", {}, "")),
        "cut_off": run("Tell me all", finish="length"),
        "gave_up": run("Is it covered?", answer=SORRY),
        "asked_again": run("Where is my order?", at=5000, **session),
    }
    send(team, *planted.values(), run("Where is my order?", ("find", {}, "shipped"), **session))
    expected = {kind: {run_id} for kind, (run_id, _) in planted.items()}
    problems = team.get("/api/v1/insights")["problems"]
    assert {each["kind"]: hexes(each["trace_ids"]) for each in problems} == expected
    assert {team.http.get(each["examples"][0]["link"]).status_code for each in problems} == {200}

    for kind in planted:
        submit(team, "/insights/watch", kind=kind)
    becomes(lambda: {kind: set(team.rows(where=f"score.{kind}=fail")) for kind in planted}, expected)
    assert "/traces?where=score.gave_up%3Dfail" in links_in(source_of(team, "/insights"))


def test_a_problem_says_where_it_concentrates_and_what_came_before(team):
    things = ("lamp", "kettle", "toaster", "heater")
    runs = [
        conversation(
            f"Is my {thing} still under warranty?",
            ("check_warranty", {}, [] if lost else ["valid"]),
            answer=SORRY if lost else "Yes.",
        )
        for thing in things
        for lost in (True, False) * 5
    ]
    runs += [
        conversation(f"Please track the parcel with order {n}", ("track", {}, "near")) for n in range(60)
    ]
    send(team, *runs)
    summary = (
        "50% of questions about “warranty, under” give up, after `check_warranty` returns nothing. "
        "Elsewhere it is 0%."
    )
    assert summary in [each["summary"] for each in team.get("/api/v1/insights")["problems"]]
    assert summary in team.cli("insights").stdout
    assert "50% of questions about “warranty, under” give up" in text_of(team, "/insights")
    assert team.get("/api/v1/insights", tool_name="track")["problems"] == []


def test_chance_is_no_concentration(team):
    def run(number):
        who = {"user.id": f"u-{number % 13}", "tenant": f"t-{number % 7}"}
        return conversation("Help me out", answer=SORRY if number % 10 == 3 else "Yes.", attributes=who)

    send(team, *map(run, range(200)))
    (problem,) = team.get("/api/v1/insights")["problems"]
    assert (problem["summary"], problem["concentrations"]) == ("10% of runs give up.", [])


def test_progress_comes_before_the_result_and_an_empty_workspace_has_none(team):
    assert "No run matches" in text_of(team, "/insights")
    assert team.get("/api/v1/topics") == {"sampled": 0, "total": 0, "topics": [], "without_topic": 0}
    send(team, conversation("<script>alert(1)</script>", answer="I don't know <script>x</script>"))
    *progress, result = map(json.loads, team.http.get("/api/v1/insights?progress=true").text.splitlines())
    assert (progress[-1], result) == ({"done": 1, "total": 1}, team.get("/api/v1/insights"))
    assert "<script>x" not in source_of(team, "/insights")
