"""What became of all that was sent."""

from uuid import UUID

from tests.support.otlp import Trace, logs, traces


def sources(server):
    server.settle()
    return {(each["service_name"], each["scope"]): each for each in server.get("/api/v1/sources")["sources"]}


def test_each_sender_is_accounted_for(team):
    assert "Nothing has arrived" in team.cli("sources").stdout
    run, house, web = Trace(), Trace(), Trace()
    whole = traces(run.agent(1), run.chat(2, 1, ask="Hi", answer="Hello"), scope="good")
    team.send(whole), team.send(whole)
    team.send(
        traces(house.chat(1, tokens=(5, 5), attributes={"gen_ai.request.model": "house-7b"}), scope="bare")
    )
    team.send(traces(web.span(1), web.span(2, 1), resource={"service.name": "w\x1beb"}, scope="http"))
    team.send(logs(run.log(1, "started"), run.log(1, "stopped"), scope="logging"), "logs")
    found = sources(team)
    assert {
        key: (
            each["records_stored"],
            each["records_in_runs"],
            each["runs"],
            [hint["code"] for hint in each["hints"]],
        )
        for key, each in found.items()
    } == {
        ("shop", "good"): (2, 2, 1, []),
        ("shop", "bare"): (1, 1, 1, ["no_messages", "no_price"]),
        ("w\x1beb", "http"): (2, 0, 0, ["no_model_call"]),
        ("", "logging"): (0, 0, 0, []),
    }
    assert [(each["reason"], each["count"]) for each in found["", "logging"]["rejected"]] == [
        ("not_genai", 2)
    ]
    page = team.http.get(found["w\x1beb", "http"]["hints"][0]["link"]).text
    assert (str(UUID(bytes=web.id)) in page, str(UUID(bytes=run.id)) in page) == (True, False)
    shown = team.cli("sources").stdout
    assert ("No price for house-7b" in shown, "2 rejected" in shown, "\x1b" in shown) == (True, True, False)

    team.api(f"/traces/{run.id.hex()}", method="DELETE")
    team.send(whole)
    good = sources(team)["shop", "good"]
    assert (good["records_stored"], [(each["reason"], each["count"]) for each in good["rejected"]]) == (
        0,
        [("deleted", 2)],
    )
