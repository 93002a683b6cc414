"""`spanfold import` on one trace, as Tempo, Jaeger and Zipkin export it."""

import json

import pytest
from google.protobuf.json_format import MessageToDict
from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

from tests.support.otlp import T0, Trace, as_json, traces

SHORT_ID = "0af7651916cd43dd"
TRACE_ID = SHORT_ID.zfill(32)
ROOT, CALL, TOOL = (f"{number:016x}" for number in (1, 2, 3))
START = T0 // 1000
AGENT_TAGS = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": "helper"}
TOOL_TAGS = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "lookup"}
CALL_TAGS = {
    "gen_ai.operation.name": "chat",
    "gen_ai.request.model": "gpt-4o",
    "gen_ai.usage.input_tokens": 100,
    "gen_ai.usage.output_tokens": 10,
}
CAUSE = {"exception.type": "Timeout"}
RESOURCE = {"deployment.environment.name": "staging"}


def otlp():
    trace = Trace(bytes.fromhex(TRACE_ID))
    return traces(
        trace.span(1, None, AGENT_TAGS),
        trace.span(2, 1, CALL_TAGS, at=(100, 400)),
        trace.span(3, 1, TOOL_TAGS, at=(500, 600), error="too slow", events=[("exception", CAUSE)]),
        resource={"service.name": "Shop"} | RESOURCE,
    )


def typed(tags):
    types = {str: "string", int: "int64", bool: "bool"}
    return [{"key": key, "type": types[type(value)], "value": value} for key, value in tags.items()]


def jaeger_span(own_id, tags, start, duration, **fields):
    return {
        "traceID": SHORT_ID,
        "spanID": own_id.lstrip("0"),
        "operationName": "step",
        "references": [{"refType": "CHILD_OF", "traceID": SHORT_ID, "spanID": ROOT}],
        "startTime": START + start * 1000,
        "duration": duration * 1000,
        "tags": typed(tags | {"otel.scope.name": "app"}),
        "logs": [],
        "processID": "p1",
    } | fields


def zipkin_span(own_id, tags, start, duration, **fields):
    more = {"otel.library.name": "app", "service.name": "Shop"} | RESOURCE
    return {
        "traceId": SHORT_ID,
        "id": own_id,
        "parentId": ROOT,
        "name": "step",
        "timestamp": START + start * 1000,
        "duration": duration * 1000,
        "localEndpoint": {"serviceName": "shop"},
        "tags": {key: str(value) for key, value in (tags | more).items()},
    } | fields


JAEGER = {
    "traceID": SHORT_ID,
    "spans": [
        jaeger_span(ROOT, AGENT_TAGS, 0, 1000, references=[]),
        jaeger_span(CALL, CALL_TAGS, 100, 300),
        jaeger_span(
            TOOL,
            TOOL_TAGS | {"error": True, "otel.status_description": "too slow"},
            500,
            100,
            logs=[{"timestamp": START + 600_000, "fields": typed({"event": "exception"} | CAUSE)}],
        ),
    ],
    "processes": {"p1": {"serviceName": "Shop", "tags": typed(RESOURCE)}},
}
ZIPKIN = [
    zipkin_span(ROOT, AGENT_TAGS, 0, 1000, parentId=None),
    zipkin_span(CALL, CALL_TAGS, 100, 300),
    zipkin_span(
        TOOL,
        TOOL_TAGS | {"error": "too slow"},
        500,
        100,
        annotations=[{"timestamp": START + 600_000, "value": json.dumps({"exception": CAUSE})}],
    ),
]
IN_BASE64 = MessageToDict(TracesData.FromString(otlp()))
OLD_NAMES = json.loads(
    json.dumps(as_json(otlp()))
    .replace("resourceSpans", "batches")
    .replace("scopeSpans", "instrumentationLibrarySpans")
    .replace('"scope"', '"instrumentationLibrary"')
    .replace(TRACE_ID, SHORT_ID)
)
LAYOUTS = {
    "OTLP with base64 ids": IN_BASE64,
    "Tempo": {"batches": IN_BASE64["resourceSpans"]},
    "Tempo's second API": {"trace": IN_BASE64, "metrics": {}},
    "Tempo through Grafana": OLD_NAMES,
    "Jaeger": {"data": [JAEGER], "total": 0, "errors": None},
    "one Jaeger trace": JAEGER,
    "Jaeger's third API": {"result": as_json(otlp())},
    "Zipkin's spans": ZIPKIN,
    "Zipkin's traces": [ZIPKIN],
}


def load(team, document, code=0, indent=None):
    return team.cli("import", "-", input=json.dumps(document, indent=indent), code=code)


def stored_spans(team):
    team.settle()
    lines = map(json.loads, team.cli("export", "--format", "otlp").stdout.splitlines())
    groups = [group for line in lines for group in line["resourceSpans"]]
    return {span["spanId"]: span for group in groups for span in group["scopeSpans"][0]["spans"]}


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout_gives_the_same_run(team, layout, indent):
    assert load(team, LAYOUTS[layout], indent=indent).stdout == "Imported 3 spans.\n"
    run = team.run(TRACE_ID)
    keys = ("agent_name", "duration_ms", "input_tokens", "output_tokens", "tool_names", "environment")
    assert [run[key] for key in keys] == ["helper", 1000, 100, 10, ["lookup"], "staging"]
    assert [(span["id"], span["parent_span_id"], span["error_message"]) for span in run["spans"]] == [
        (ROOT, None, None),
        (CALL, ROOT, None),
        (TOOL, ROOT, "too slow"),
    ]
    assert [event["name"] for event in stored_spans(team)[TOOL]["events"]] == ["exception"]
    assert team.page(service_name="Shop", scope_name="app")["total"] == 1


def test_jaegers_types_kind_and_links_are_kept(team):
    tags = [
        {"key": "serial", "type": "int64", "value": str(2**60)},
        {"key": "weight", "type": "float64", "value": 2},
        *typed({"rush": True, "span.kind": "client", "otel.status_code": "OK"}),
    ]
    references = [
        {"refType": "FOLLOWS_FROM", "traceID": SHORT_ID, "spanID": CALL},
        {"refType": "CHILD_OF", "traceID": "ff", "spanID": CALL},
        {"refType": "CHILD_OF", "traceID": SHORT_ID, "spanID": ROOT},
    ]
    load(
        team,
        JAEGER
        | {"spans": [*JAEGER["spans"][:2], JAEGER["spans"][2] | {"tags": tags, "references": references}]},
    )
    span = stored_spans(team)[TOOL]
    assert (span["parentSpanId"], span["kind"], span["status"]) == (ROOT, 3, {"code": 1})
    assert [link["traceId"] for link in span["links"]] == ["ff".zfill(32), TRACE_ID]
    assert [pair["value"] for pair in span["attributes"]] == [
        {"intValue": str(2**60)},
        {"doubleValue": 2.0},
        {"boolValue": True},
    ]


@pytest.mark.parametrize(
    "packed", ['retry|{"try":2}|0', '{"retry": {"try": 2}}', '"retry":{"try":2}', 'retry: {"try":2}']
)
def test_an_event_is_unpacked_from_a_zipkin_annotation(team, packed):
    load(team, [ZIPKIN[0] | {"annotations": [{"timestamp": START, "value": packed}]}])
    (event,) = stored_spans(team)[ROOT]["events"]
    assert (event["name"], event["attributes"]) == ("retry", [{"key": "try", "value": {"intValue": "2"}}])


def test_a_zipkin_server_that_shares_its_clients_id_is_its_child(team):
    load(team, [*ZIPKIN[:2], zipkin_span(CALL, {}, 150, 200, kind="SERVER", shared=True)])
    run = team.run(TRACE_ID)
    assert ([span["parent_span_id"] for span in run["spans"]], run["input_tokens"]) == (
        [None, ROOT, CALL],
        100,
    )


@pytest.mark.parametrize(
    ("document", "words"),
    [
        (
            JAEGER | {"spans": [*JAEGER["spans"], JAEGER["spans"][0] | {"spanID": "zz"}]},
            "line 1, span 4: spanID is 'zz': expected up to 16 hex digits",
        ),
        ([*ZIPKIN, ZIPKIN[0] | {"timestamp": None}], "line 1, item 4: timestamp is missing"),
        ([*ZIPKIN, ZIPKIN[0] | {"duration": "long"}], "item 4: duration is 'long'"),
    ],
)
def test_a_bad_span_is_reported_by_its_place_and_costs_no_other(team, document, words):
    ended = load(team, document, code=1)
    assert (words in ended.stderr, ended.stdout.startswith("Imported 3 spans. 1 could")) == (True, True)


@pytest.mark.parametrize(
    ("item", "words"),
    [
        ({"question": "Hi"}, "JSON of an unknown shape"),
        ({"run_type": "chain"}, "a LangSmith run"),
        ({"user_input": "Hi"}, "no agent_name: give one with --agent"),
        (7, "expected a JSON object"),
    ],
)
def test_json_of_one_wrong_shape_is_refused_once(team, item, words):
    (message,) = load(team, [item] * 1019, code=1).stderr.splitlines()
    assert (words in message, message.endswith("the 1,018 values after it")) == (True, True)
