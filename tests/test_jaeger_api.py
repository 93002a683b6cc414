"""Jaeger's query API below /jaeger."""

import json
import os
from base64 import b64encode

import pytest
from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status

from spanfold.model.chunking import CUT, cut
from tests.support.otlp import MS, T0, Trace, logs, span_id, traces
from tests.support.posted import a_run
from tests.support.recordings import EVERY_CASE, case, paired
from tests.support.server import Server

START = T0 // 1000
ROUTES = ["services", "services/shop/operations", "operations?service=shop", "traces", "dependencies"]
ROUTES += ["traces/1", "v3/services", "v3/operations?service=shop", "v3/traces/1"]


def ask(team, path, **parameters):
    return team.get(f"/jaeger/api/{path}", **parameters)


def found(team, tags=None, **parameters):
    reply = ask(team, "traces", **parameters, **({"tags": json.dumps(tags)} if tags else {}))
    return [bytes.fromhex(each["traceID"]) for each in reply["data"]]


def values(tags):
    return {tag["key"]: tag["value"] for tag in tags}


def send_two_runs(team):
    """The second is later, has a second service, and fails."""
    first, second = Trace(), Trace()
    order = {"order": 7, "rush": True, "weight": 1.5, "sizes": ["S", "M"], "serial": 2**60}
    team.send(
        traces(
            first.agent(1, name="serve", at=(0, 2000)),
            first.chat(2, 1, name="chat", at=(100, 1600)),
            first.tool(
                3, 1, attributes=order, name="look up", at=(1700, 1750), events=[("retry", {"try": 2})]
            ),
            second.agent(1, name="serve", at=(60_000, 61_000)),
            resource={"service.name": "shop", "host.name": "till-1"},
        )
    )
    message = first.log(2, "gen_ai.user.message", {"content": "Hi"}, at=200 * MS)
    team.send(logs(message, resource={"service.name": "shop"}), "logs")
    failed = second.tool(2, 1, name="charge", at=(60_100, 60_400), error="declined")
    team.send(traces(failed, resource={"service.name": "pay/eu"}))
    team.settle()
    return first.id, second.id


def test_a_trace_has_its_spans_tags_logs_and_processes(team):
    first, _ = send_two_runs(team)
    (trace,) = ask(team, f"traces/{first.hex()}")["data"]
    root, call, tool = trace["spans"]
    assert (trace["traceID"], root["references"]) == (first.hex(), [])
    assert trace["processes"] == {
        "p1": {"serviceName": "shop", "tags": [{"key": "host.name", "type": "string", "value": "till-1"}]}
    }
    assert (tool["operationName"], tool["startTime"], tool["duration"]) == (
        "look up",
        START + 1_700_000,
        50_000,
    )
    assert tool["references"] == [{"refType": "CHILD_OF", "traceID": first.hex(), "spanID": span_id(1).hex()}]
    assert [tuple(tag.values()) for tag in tool["tags"][2:]] == [
        ("order", "int64", 7),
        ("rush", "bool", True),
        ("weight", "float64", 1.5),
        ("sizes", "string", '["S","M"]'),
        ("serial", "int64", str(2**60)),
        ("otel.scope.name", "string", "app"),
    ]
    assert [values(log["fields"]) for log in tool["logs"]] == [{"event": "retry", "try": 2}]
    assert [(log["timestamp"], values(log["fields"])) for log in call["logs"]] == [
        (START + 200_000, {"event": "gen_ai.user.message", "body": '{"content":"Hi"}'})
    ]


def test_a_failed_span_is_marked_and_keeps_its_own_service(team):
    _, second = send_two_runs(team)
    (trace,) = ask(team, f"traces/{second.hex()}")["data"]
    span = trace["spans"][1]
    assert trace["processes"][span["processID"]]["serviceName"] == "pay/eu"
    assert values(span["tags"]).items() >= {"error": True, "otel.status_description": "declined"}.items()


def test_services_operations_and_dependencies(team):
    first, _ = send_two_runs(team)
    team.api(f"/traces/{first.hex()}/annotations", {"notes": "Fine."})
    team.settle()
    assert ask(team, "services")["data"] == ask(team, "v3/services")["services"] == ["pay/eu", "shop"]
    assert ask(team, "services/shop/operations")["data"] == ["chat", "look up", "serve"]
    assert ask(team, "services/pay%2Feu/operations")["data"] == ["charge"]
    assert ask(team, "v3/operations", service="pay/eu")["operations"] == [{"name": "charge", "spanKind": ""}]
    edges = [
        ask(team, "dependencies", endTs=T0 // MS + end, lookback=50_000)["data"] for end in (70_000, 9000)
    ]
    assert edges == [[{"parent": "shop", "child": "pay/eu", "callCount": 1}], []]


def test_version_3_gives_otlp_with_the_text_values_that_grafana_can_read(team):
    first, _ = send_two_runs(team)
    groups = ask(team, f"v3/traces/{first.hex()}")["result"]["resourceSpans"]
    (tool,) = groups[2]["scopeSpans"][0]["spans"]
    assert (tool["parentSpanId"], tool["endTimeUnixNano"]) == (span_id(1).hex(), str(T0 + 1750 * MS))
    assert [pair["value"] for pair in tool["attributes"][2:5]] == [
        {"intValue": "7"},
        {"stringValue": "true"},
        {"doubleValue": "1.5"},
    ]


def test_one_span_must_meet_all_of_a_search(team):
    first, second = send_two_runs(team)
    for parameters, expected in [
        ({"service": "shop"}, [second, first]),
        ({"service": "shop", "limit": 1}, [second]),
        ({"service": "shop", "operation": "", "minDuration": "", "lookback": "1h"}, [second, first]),
        ({"service": "pay/eu"}, [second]),
        ({"operation": "look up"}, [first]),
        ({"service": "shop", "operation": "charge"}, []),
        ({"start": START + 1_700_000}, [second, first]),
        ({"start": START + 1_700_001}, [second]),
        ({"end": START + 59_000_000}, [first]),
        ({"minDuration": "1.5s"}, [first]),
        ({"operation": "chat", "minDuration": "1s501ms"}, []),
        ({"minDuration": "100ms", "maxDuration": "0.3s"}, [second]),
        ({"tags": {"error": "true"}}, [second]),
        ({"tags": {"error": True}, "service": "shop"}, []),
        ({"tags": {"order": "7", "rush": "true", "weight": "1.50", "host.name": "till-1"}}, [first]),
        ({"tags": {"order": "7"}, "operation": "chat"}, []),
        ({"tags": {"event": "retry"}}, [first]),
        ({"tag": ["order:7", "try:2"]}, [first]),
        ({"traceID": [first.hex(), second.hex()]}, [first, second]),
    ]:
        assert found(team, **parameters) == expected, parameters


def test_a_search_reaches_past_the_newest_runs(team):
    first, second = send_two_runs(team)
    team.send(traces(*(Trace().agent(1, at=(100_000 + at, 200_000)) for at in range(250))))
    team.settle()
    for tags in (
        {"order": "7"},
        {"rush": "true"},
        {"weight": "1.5"},
        {"sizes": '["S","M"]'},
        {"event": "retry"},
        {"host.name": "till-1", "try": "2"},
    ):
        assert found(team, tags, limit=5) == [first], tags
    assert found(team, {"error": "true"}, limit=5) == found(team, operation="charge", limit=5) == [second]
    assert found(team, {"order": "8"}, limit=5) == []
    assert len(set(found(team, limit=1500))) == 252
    assert "look up" in ask(team, "services/shop/operations")["data"]


def test_old_runs_are_found_by_a_short_text_and_by_the_tags_that_stand_for_fields(team):
    served, failed = Trace(), Trace()
    span = served.agent(1, attributes={"size": "7", "note": ""})
    span.kind, span.status.code = Span.SPAN_KIND_SERVER, Status.STATUS_CODE_OK
    # The padded length takes the place of three letters, so that the lengths around it stay right.
    body = traces(span, served.tool(2, 1, attributes={"shelf": "---B"}), scope="till")
    team.send(body.replace(b"\x04---B", b"\x81\x80\x80\x00B"))
    team.send(traces(failed.agent(1, error="declined")))
    team.send(traces(*(Trace().agent(1, at=(100_000 + at, 200_000)) for at in range(210))))
    team.settle()
    for tag in (
        "size:7",
        "note:",
        "shelf:B",
        "span.kind:server",
        "otel.status_code:OK",
        "otel.scope.name:till",
    ):
        assert found(team, tag=tag, limit=1) == [served.id], tag
    for tag in ("otel.status_code:ERROR", "otel.status_description:declined"):
        assert found(team, tag=tag, limit=1) == [failed.id], tag


def test_a_search_takes_quotes_and_huge_numbers_as_plain_values(team):
    team.send(traces(*(Trace().agent(1) for _ in range(210))))
    team.settle()
    for text in ("' OR 1=1 --", "\\", "{workspace:String}", "%s", "é\0", "9" * 5000, "0" * 5000, "1e999"):
        for search in ({"service": text[:99]}, {"operation": text[:99]}, {"tags": {text: text}}):
            assert found(team, **search, limit=1) == [], search


def test_a_tag_is_found_where_a_large_record_was_cut_through_it(team):
    def is_cut_through(payload, value):
        at = payload.index(value.encode())
        return any(at < end < at + len(value) for _, _, end in CUT.iter_unpack(cut(payload)))

    while True:
        trace, value = Trace(), os.urandom(30).hex()
        span = trace.agent(1, attributes={"a": os.urandom(2000).hex(), "ticket": value, "b": "z " * 3000})
        if is_cut_through(span.SerializeToString(), value):
            break
    team.send(traces(span, *(Trace().agent(1, at=(5000 + at, 9000)) for at in range(210))))
    team.settle()
    assert found(team, {"ticket": value}, limit=1) == [trace.id]


def test_a_deleted_run_is_gone_at_once(team):
    first, second = send_two_runs(team)
    team.api(f"/traces/{second.hex()}", method="DELETE")
    assert found(team) == [first]
    for path in (f"traces/{second.hex()}", f"v3/traces/{second.hex()}", f"traces?traceID={second.hex()}"):
        assert team.http.get(f"/jaeger/api/{path}").status_code == 404
    team.settle()
    assert ask(team, "services")["data"] == ["shop"]


def test_each_route_takes_a_read_key_and_shows_only_its_workspace(server, team):
    first, _ = send_two_runs(team)
    stranger, sender = server.new_workspace("read"), server.new_workspace("ingest")
    for path in ROUTES:
        assert server.using("wrong").http.get(f"/jaeger/api/{path}").status_code == 401
        assert sender.http.get(f"/jaeger/api/{path}").status_code == 403
        reply = stranger.http.get(f"/jaeger/api/{path}".replace("/1", f"/{first.hex()}"))
        assert reply.status_code == (404 if path.endswith("/1") else 200)
        assert not any(word in reply.text for word in ("shop", "serve", "pay"))
    reader = server.api("/keys", {"scopes": ["read"], "workspaces": [team.workspace]})["key"]
    basic = server.using("", Authorization="Basic " + b64encode(f"grafana:{reader}".encode()).decode())
    assert ask(basic, "services")["data"] == ["pay/eu", "shop"]


def test_a_short_id_is_one_without_its_leading_zeros(team):
    trace = Trace(bytes(8) + os.urandom(8))
    team.send(traces(trace.span(1), resource={"host.name": "nameless"}))
    team.settle()
    assert ask(team, f"traces/{trace.id.hex()[16:]}")["data"][0]["traceID"] == trace.id.hex()
    assert found(team, service=ask(team, "services")["data"][0]) == [trace.id]


@pytest.mark.parametrize(
    ("query", "words"),
    [
        ("minDuration=5", "a duration with its unit"),
        ("tags=error%3Dtrue", "expected a JSON object"),
        ("limit=9999", "less than or equal to 1500"),
        ("start=noon", "valid integer"),
        ("traceID=xyz", "should match pattern"),
    ],
)
def test_a_bad_parameter_is_refused_with_its_cause(team, query, words):
    reply = team.http.get(f"/jaeger/api/traces?{query}")
    assert (reply.status_code, words in reply.text) == (422, True)


def test_a_posted_run_is_a_trace(team):
    team.api("/traces", run := a_run("mailer"))
    team.settle()
    assert [each.hex() for each in found(team, service="mailer")] == [run["id"].replace("-", "")]


def test_each_prompt_of_a_session_with_no_spans_is_a_trace(team):
    session = next(
        each
        for each in EVERY_CASE
        if len(each.runs) > 1
        and not each.runs[0]["trace_id"]
        and all(sent.signal == "logs" for sent in each.requests)
    )
    for sent in session.requests:
        team.send(*sent)
    team.settle()
    shown = {each["traceID"]: len(each["spans"]) for each in ask(team, "traces")["data"]}
    for run in paired(session, rows := team.rows()):
        assert shown[run["trace_id"]] == rows[run["trace_id"]]["span_count"] > 1


def test_importing_a_trace_from_this_api_gives_the_same_run(server, team):
    recorded = case("pydantic-ai--tool-error")
    for sent in recorded.requests:
        team.send(*sent)
    trace_id = recorded.runs[0]["trace_id"]
    keys = ("agent_name", "status", "span_count", "total_tokens", "tool_names", "user_input", "final_output")
    for path in ("traces", "v3/traces"):
        other = server.new_workspace()
        other.cli("import", "-", input=json.dumps(ask(team, f"{path}/{trace_id}")))
        assert [other.run(trace_id)[key] for key in keys] == [team.run(trace_id)[key] for key in keys]


def test_a_search_that_runs_out_of_time_says_so(tmp_path):
    late = "from spanfold.runs import span_search as s; import copy; s.INTERVALS = copy.copy(INTERVALS)"
    with Server(tmp_path / "data", before=f"{late}; s.INTERVALS.query = -1") as server:
        send_two_runs(server)
        reply = server.http.get("/jaeger/api/traces")
        assert (reply.status_code, "narrow it with a range of time" in reply.text) == (413, True)
