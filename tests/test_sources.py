"""What became of all that was sent."""

from uuid import UUID

import grpc
import pytest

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


def test_calls_that_were_joined_to_a_run_get_no_hint(team):
    run, second = Trace(), Trace()
    named = {"gen_ai.response.id": "resp-joined-1"}
    team.send(
        traces(run.agent(1), run.chat(2, 1, attributes=named, ask="Hi", answer="Hello"), scope="agents")
    )
    team.send(traces(second.chat(1, attributes=named), scope="client"))
    client = sources(team)["shop", "client"]
    assert (len(team.rows()), client["records_in_runs"], client["hints"]) == (1, 1, [])


def test_counts_that_arrived_unread_lead_to_a_mapping_and_not_to_the_provider(team):
    team.send(traces(Trace().chat(1, tokens=None, attributes={"acme.toks": 70}, ask="Hi"), scope="unread"))
    team.send(traces(Trace().chat(1, tokens=None, ask="Hello"), scope="silent"))
    hints = {scope: each["hints"] for (_, scope), each in sources(team).items()}
    assert {scope: [hint["code"] for hint in each] for scope, each in hints.items()} == {
        "unread": ["unread_attributes"],
        "silent": ["no_tokens"],
    }
    assert "mappings suggest" in hints["unread"][0]["message"]


def test_refused_requests_are_listed_and_those_with_no_known_key_only_for_the_operator(server, team):
    def refused(viewer):
        every = viewer.get("/api/v1/sources")["refused"]
        return {(each["key_name"], each["protocol"], each["reason"]): each for each in every}

    body = traces(Trace().chat(1))
    reader = team.using(team.api("/keys", {"scopes": ["read"], "name": "<b>grafana"})["key"])
    stranger = team.using("sk-a-secret-of-another-service", **{"User-Agent": "lost-exporter"})
    assert [sender.post(body).status_code for sender in (reader, reader, stranger)] == [403, 403, 401]
    assert reader.http.post("/api/v1/traces", json={}).status_code == 403
    assert team.post(b"private words").status_code == 400
    with pytest.raises(grpc.RpcError):
        reader.call(body)

    own = refused(team)
    assert {key[1:]: each["count"] for key, each in own.items()} == {
        ("OTLP/HTTP", "forbidden"): 2,
        ("OTLP/gRPC", "forbidden"): 1,
        ("API", "forbidden"): 1,
        ("OTLP/HTTP", "bad_data"): 1,
    }
    assert {each["address"] for each in own.values()} == {"127.0.0.1"}
    assert "scope 'ingest'" in own["<b>grafana", "OTLP/gRPC", "forbidden"]["message"]
    assert "scope 'ingest'" in team.cli("sources").stdout
    assert "&lt;b&gt;grafana" in team.http.get("/sources").text
    operators = server.http.get("/api/v1/sources").text
    assert ["lost-exporter" in operators, "sk-a-secret" in operators, "grafana" in operators] == [
        True,
        False,
        False,
    ]
