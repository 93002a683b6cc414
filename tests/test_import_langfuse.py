"""`spanfold import` on one trace, in each of the layouts in which Langfuse exports it."""

import csv
import io
import json
from datetime import datetime
from hashlib import sha256

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pydantic.alias_generators import to_snake

from tests.test_import_phoenix import stored_records

TRACE_ID = "4bf92f3577b34da6a3ce929d0e0e4736"
ROOT, CALL, TOOL = "00f067aa0ba902b7", "1234567890123456", "53995c3f42cd8ad8"
QUESTION, ANSWER = 'Is the café open,\nand "when"?', "Until nine."


def at(second):
    return f"2026-05-29T13:46:{second:02}.250Z"


def observation(own_id, kind, name, start, end, **fields):
    return {
        "id": own_id,
        "traceId": TRACE_ID,
        "type": kind,
        "name": name,
        "startTime": at(start),
        "endTime": at(end),
        "parentObservationId": ROOT,
        "level": "DEFAULT",
        "statusMessage": None,
        "model": None,
        "input": None,
        "output": None,
        "usageDetails": {},
        "costDetails": {},
    } | fields


def score(name, data_type, value, **fields):
    return {
        "id": f"score-{name}",
        "traceId": TRACE_ID,
        "observationId": None,
        "timestamp": at(30),
        "source": "API",
        "name": name,
        "dataType": data_type,
        "value": value,
        "stringValue": None,
        "comment": None,
    } | fields


TRACE = {
    "id": TRACE_ID,
    "timestamp": at(10),
    "name": "concierge",
    "userId": "u-7",
    "sessionId": "s-1",
    "public": False,
    "tags": ["beta"],
    "input": QUESTION,
    "output": ANSWER,
}
OBSERVATIONS = [
    observation(ROOT, "AGENT", "concierge", 10, 14, parentObservationId=None),
    observation(
        CALL,
        "GENERATION",
        "chat",
        11,
        12,
        model="gpt-4o-mini",
        input=[{"role": "user", "content": QUESTION}],
        output={"role": "assistant", "content": ANSWER},
        usageDetails={"input": 200, "input_cached_tokens": 1024, "output": 30, "total": 1254},
        costDetails={"total": 0.0001248},
    ),
    observation(TOOL, "TOOL", "hours", 12, 13, level="ERROR", statusMessage="timed out"),
]
SCORES = [
    score("helpful", "NUMERIC", 0.75, comment="Mostly."),
    score("grounded", "BOOLEAN", 0, stringValue="False", source="EVAL"),
    score("tone", "CATEGORICAL", 2, stringValue="curt", observationId=CALL),
]
WHOLE = TRACE | {"observations": OBSERVATIONS, "scores": SCORES}


def as_in_a_blob(row):
    """Keys in snake case, times without a zone, content as text, and an empty string for no parent."""
    row = {"provided_model_name" if key == "model" else to_snake(key): value for key, value in row.items()}
    for key, value in row.items():
        if key.endswith(("_time", "timestamp")):
            row[key] = value.replace("T", " ").replace("Z", "000")
        elif key in ("input", "output", "parent_observation_id") and not isinstance(value, str):
            row[key] = json.dumps(value) if value else ""
    return row | {"project_id": "p1"}


def as_lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows).encode()


def as_csv(rows, quoted=(), delimiter=","):
    def cell(key, value):
        return value if value is None or (isinstance(value, str) and key not in quoted) else json.dumps(value)

    writer = csv.writer(text := io.StringIO(), delimiter=delimiter, lineterminator="\n")
    writer.writerows([rows[0], *([cell(*pair) for pair in row.items()] for row in rows)])
    return text.getvalue().encode()


def as_parquet(rows):
    def column(key):
        cells = [row[key] for row in rows]
        if key.endswith("_details"):
            return pa.array([list(cell.items()) for cell in cells], pa.map_(pa.string(), pa.float64()))
        return list(map(datetime.fromisoformat, cells)) if key.endswith(("_time", "timestamp")) else cells

    pq.write_table(pa.table({key: column(key) for key in rows[0]}), file := io.BytesIO())
    return file.getvalue()


TABLES = [SCORES, OBSERVATIONS, [TRACE]]
BLOBS = [list(map(as_in_a_blob, table)) for table in TABLES]
ENRICHED = [row | {"session_id": "s-1", "user_id": "u-7", "trace_name": "concierge"} for row in BLOBS[1]]
LAYOUTS = {
    "one trace": [json.dumps(WHOLE, indent=2).encode()],
    "a list": [as_lines([[WHOLE]])],
    "pages": [
        as_lines([{"data": table, "meta": {"page": 1}}])
        for table in ([TRACE | {"observations": [ROOT], "scores": ["s"]}], OBSERVATIONS, SCORES)
    ],
    "a download": [as_lines([{"trace": TRACE | {"scores": SCORES}, "observations": OBSERVATIONS}])],
    "UI JSON": [as_lines([table]) for table in TABLES],
    "UI CSV": [as_csv(table, quoted=("timestamp", "startTime", "endTime")) for table in TABLES],
    "UI CSV with all text as JSON": [as_csv(table, quoted=table[0]) for table in TABLES],
    "CSV from Windows": [
        as_csv(table, delimiter=";").decode().replace("\n", "\r\n").encode("utf-16") for table in TABLES
    ],
    "blob JSONL": list(map(as_lines, BLOBS)),
    "blob CSV": list(map(as_csv, BLOBS)),
    "blob Parquet": list(map(as_parquet, BLOBS)),
    "enriched blob": [as_lines(ENRICHED), as_lines(BLOBS[0])],
}


@pytest.fixture
def load(team, tmp_path):
    def import_files(*contents, code=0):
        files = [tmp_path / f"file{number}" for number in range(len(contents))]
        for file, content in zip(files, contents, strict=True):
            file.write_bytes(content)
        return team.cli("import", *files, code=code)

    return import_files


def scores(team):
    found = team.get(f"/api/v1/traces/{TRACE_ID}/eval-scores")["quality_scores"]
    keys = ("name", "source", "score", "passed", "label", "reason", "span_id")
    return sorted(tuple(each[key] for key in keys) for each in found)


def facts(run, *keys):
    return tuple(run[key] for key in keys)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout_gives_the_times_session_error_and_scores(team, load, layout):
    assert load(*LAYOUTS[layout]).stdout == "Imported 3 log records, 3 spans.\n"
    run = team.run(TRACE_ID)
    assert facts(run, "started_at", "duration_ms") == ("2026-05-29T13:46:10.250000Z", 4000)
    assert facts(run, "session_id", "status", "complete") == ("s-1", "degraded", True)
    assert scores(team) == [
        ("grounded", "langfuse_eval", 0, False, None, None, None),
        ("helpful", "langfuse", 0.75, True, None, "Mostly.", None),
        ("tone", "langfuse", None, None, "curt", None, CALL),
    ]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout_gives_the_agent_content_and_usage(team, load, layout):
    load(*LAYOUTS[layout])
    team.settle()
    row = team.rows()[TRACE_ID]
    assert facts(row, "agent_name", "user_input", "final_output") == ("concierge", QUESTION, ANSWER)
    assert facts(row, "input_tokens", "cache_read_tokens", "output_tokens") == (1224, 1024, 30)
    assert facts(row, "model_names", "tool_names") == (["gpt-4o-mini"], ["hours"])


@pytest.mark.parametrize(
    ("stated", "cost"),
    [
        ({"totalCost": 0.0015}, 0.0015),
        ({"calculatedTotalCost": "0.0015", "costDetails": {"input": 0.001}}, 0.0015),
        ({"costDetails": {"input": 0.001, "output": 0.0005}}, 0.0015),
        ({"totalCost": 0, "costDetails": {"total": 0}}, 0.0035),
    ],
)
def test_an_exported_cost_is_the_cost_unless_langfuse_had_none(team, load, stated, cost):
    usage = {"model": "gpt-4o", "usageDetails": {"input": 1000, "output": 100}}
    load(as_lines([observation(CALL, "GENERATION", "chat", 11, 12, **usage | stated)]))
    assert team.run(TRACE_ID)["cost_usd"] == cost


@pytest.mark.parametrize(
    ("usage", "counts"),
    [
        ({"input": 10, "output": 5, "cache_read_input_tokens": 100, "total": 115}, (110, 100, 5)),
        ({"input": "10", "output": "5", "output_reasoning_tokens": "20", "total": "35"}, (10, None, 25)),
    ],
)
def test_langfuse_counts_each_token_under_one_key(team, load, usage, counts):
    load(as_lines([OBSERVATIONS[1] | {"usageDetails": usage}]))
    assert facts(team.run(TRACE_ID), "input_tokens", "cache_read_tokens", "output_tokens") == counts


def test_importing_again_in_another_order_adds_nothing(team, load):
    load(*LAYOUTS["blob CSV"])
    before = stored_records(team)
    load(*reversed(LAYOUTS["blob CSV"]))
    assert (stored_records(team), len(before)) == (before, 6)


def test_a_trace_without_its_observations_is_listed_and_they_may_follow(team, load):
    assert "no observations for 1 Langfuse trace." in load(as_lines([TRACE])).stdout
    team.settle()
    keys = ("agent_name", "session_id", "user_input", "final_output")
    assert facts(team.rows()[TRACE_ID], *keys) == ("concierge", "s-1", QUESTION, ANSWER)
    load(as_lines(OBSERVATIONS))
    assert facts(team.run(TRACE_ID), *keys, "output_tokens") == ("concierge", "s-1", QUESTION, ANSWER, 30)


def test_an_older_trace_gets_a_root_and_its_ids_are_hashed(team, load):
    older = {"parentObservationId": None, "traceId": "order-17", "usageDetails": None}
    call = OBSERVATIONS[1] | older | {"id": "call-1", "usage": {"input": 9, "output": 4, "unit": "TOKENS"}}
    scored = score("tone", "NUMERIC", 1, traceId="order-17", observationId="call-1")
    load(as_lines([TRACE | {"id": "order-17", "observations": [call], "scores": [scored]}]))
    run = team.run(sha256(b"order-17").digest()[:16])
    root, child = run["spans"]
    assert (root["name"], child["parent_span_id"], run["duration_ms"]) == ("concierge", root["id"], 2000)
    assert [
        each["span_id"] for each in team.get(f"/api/v1/traces/{run['id']}/eval-scores")["quality_scores"]
    ] == [child["id"]]
    assert facts(run, "agent_name", "input_tokens", "output_tokens") == ("concierge", 9, 4)


def test_the_score_columns_of_the_ui_count_unless_the_scores_are_there_too(team, load):
    trace = TRACE | {"helpful": [0.5, 1], "tone": ["curt"], "grounded": [0], "unscored": None, "comments": []}
    load(as_csv([trace]), as_lines([OBSERVATIONS[1] | {"tone": ["curt"]}, SCORES[1]]))
    assert scores(team) == [
        ("grounded", "langfuse_eval", 0, False, None, None, None),
        ("helpful", "langfuse", 0.75, True, None, None, None),
        ("tone", "langfuse", None, None, "curt", None, CALL),
    ]


def test_a_score_may_name_its_subject(team, load):
    subject = {"kind": "observation", "id": CALL, "traceId": TRACE_ID}
    load(as_lines([score("tone", "BOOLEAN", True, traceId=None, subject=subject)]))
    assert scores(team) == [("tone", "langfuse", 1, True, None, None, CALL)]


def test_a_bad_part_is_reported_by_its_place_and_costs_no_other(load):
    trace = WHOLE | {
        "observations": [*OBSERVATIONS, OBSERVATIONS[2] | {"startTime": "noon"}, 7],
        "scores": [score("mood", "NUMERIC", "high"), *SCORES],
    }
    ended = load(b"{broken\n" + as_lines([trace]), code=1)
    assert ended.stdout == "Imported 3 log records, 3 spans. 4 could not be imported, as shown above.\n"
    for words in (
        "file0, line 1: not valid JSON",
        "file0, line 2, observation 4: startTime is 'noon'",
        "file0, line 2, observation 5: ",
        "file0, line 2, score 1: the score 'mood' has the value high: expected a number",
    ):
        assert words in ended.stderr


def of_another_tracer(attributes, scope="app"):
    resource = {"service.name": "desk", "deployment.environment.name": "staging"}
    return {"attributes": attributes, "resourceAttributes": resource, "scope": {"name": scope}}


def with_flat_keys(metadata):
    return {f"{part}.{key}": value for part, pairs in metadata.items() for key, value in pairs.items()}


def with_parts_as_text(metadata):
    return {part: json.dumps(pairs) for part, pairs in metadata.items()}


@pytest.mark.parametrize("written", [dict, json.dumps, with_flat_keys, with_parts_as_text])
def test_the_original_attributes_give_the_tools_and_the_cached_tokens(team, load, written):
    call = {
        "gen_ai.operation.name": "chat",
        "gen_ai.response.finish_reasons": '["stop"]',
        "gen_ai.usage.input_tokens": "1224",
        "gen_ai.usage.cache_read.input_tokens": "1024",
        "gen_ai.usage.output_tokens": "30",
    }
    tool = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "hours"}
    rows = [
        OBSERVATIONS[0],
        OBSERVATIONS[1] | {"usageDetails": {"input": 1224}, "metadata": written(of_another_tracer(call))},
        observation(TOOL, "SPAN", "running", 12, 13, input="café", metadata=written(of_another_tracer(tool))),
    ]
    load(as_lines(rows))
    run = team.run(TRACE_ID)
    assert facts(run, "input_tokens", "cache_read_tokens", "output_tokens") == (1224, 1024, 30)
    assert facts(run, "tool_names", "final_output", "environment") == (["hours"], ANSWER, "staging")
    assert (run["llm_calls"][0]["finish_reason"], run["spans"][2]["input_preview"]) == ("stop", "café")


def test_the_content_goes_back_where_its_tracer_reads_it(team, load):
    tool = of_another_tracer({"ai.operationId": "ai.toolCall", "ai.toolCall.name": "hours"}, "ai")
    load(as_lines([observation(TOOL, "SPAN", "ai.toolCall", 12, 13, output="9 to 5", metadata=tool)]))
    assert facts(team.run(TRACE_ID)["spans"][0], "tool_name", "output_preview") == ("hours", "9 to 5")


def test_an_applications_own_metadata_is_not_taken_for_attributes(team, load):
    own = of_another_tracer({"gen_ai.operation.name": "execute_tool"}, "langfuse-sdk")
    load(as_lines([OBSERVATIONS[1] | {"metadata": own}]))
    assert facts(team.run(TRACE_ID), "llm_call_count", "tool_names") == (1, [])
