"""`spanfold import` on files from a real Phoenix."""

import gzip
import json
from pathlib import Path

import pytest

from spanfold.importer.phoenix_attributes import flat_attributes, from_cell
from spanfold.importer.phoenix_origins import likely_scope
from spanfold.otlp.envelope import read_origin, split_request
from spanfold.otlp.signals import TRACES
from spanfold.otlp.values import read_attributes
from tests.support.recordings import Sent, assert_detail_matches, assert_row_matches, case
from tests.support.server import JSON

FILES = Path(__file__).parent / "exports" / "phoenix"
CASES = [
    case(name)
    for name in (
        "openinference-anthropic--tool-loop",
        "openinference-openai--model-error",
        "pydantic-ai--tool-error",
    )
]
ANNOTATED = CASES[0].runs[0]["trace_id"]
ROOT, CALL = "f9f2c23451ec9ba1", "79f8bcfb744cd4ab"
SPAN_SCORES = {
    ("correctness", 0.9, "correct", "The price is right, and so is the stock.", ROOT),
    ("tone", None, "curt", None, CALL),
}
TRACE_SCORE = ("resolved", 1, None, None, None)


def text_of(name):
    return gzip.decompress((FILES / f"{name}.gz").read_bytes()).decode()


def assert_the_runs_match(team):
    team.settle()
    rows = team.rows()
    assert len(rows) == len(CASES)
    for (expected,) in (each.runs for each in CASES):
        assert_detail_matches(expected, team.run(expected["trace_id"]))
        assert_row_matches(expected, rows[expected["trace_id"]])


def stored_records(team):
    team.settle()
    records = []
    for line in team.cli("export", "--format", "otlp").stdout.splitlines():
        signal = "traces" if "resourceSpans" in json.loads(line) else "logs"
        records += Sent(line.encode(), signal, JSON).one_record_each()
    return sorted(records)


def scores(team):
    found = team.get(f"/api/v1/traces/{ANNOTATED}/eval-scores")["quality_scores"]
    return {tuple(each[key] for key in ("name", "score", "label", "reason", "span_id")) for each in found}


@pytest.mark.parametrize(
    "name",
    ["spans.parquet", "spans.csv", "spans.jsonl", "columns.json", "split.json", "rest.json", "otlpv1.json"],
)
def test_each_export_gives_the_runs_that_were_recorded(team, name):
    assert team.cli("import", FILES / f"{name}.gz").stdout == "Imported 14 spans.\n"
    assert_the_runs_match(team)
    failed = team.run(CASES[1].runs[0]["trace_id"])
    # By default, pandas keeps only milliseconds in JSON.
    assert failed["llm_calls"][0]["started_at"].startswith("2026-12-31T10:01:28.039")
    assert "maximum context length" in failed["error_message"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize("name", ["spans.csv", "spans.jsonl"])
def test_a_file_saved_on_windows_adds_nothing_to_the_same_file(team, name, encoding):
    team.cli("import", FILES / f"{name}.gz")
    before = stored_records(team)
    team.cli("import", "-", input=text_of(name).replace("\n", "\r\n").encode(encoding))
    assert (stored_records(team), len(before)) == (before, 14)


@pytest.mark.parametrize("name", ["annotations.csv", "annotations.parquet", "span_annotations.json"])
def test_annotations_become_scores_whichever_file_is_first(team, name):
    team.cli("import", FILES / name, FILES / "trace_annotations.json", FILES / "rest.json.gz")
    assert scores(team) == SPAN_SCORES | {TRACE_SCORE}


def test_a_note_becomes_one_annotation(team):
    for _ in range(2):
        team.cli("import", FILES / "rest.json.gz", FILES / "span_annotations.json")
    found = team.get(f"/api/v1/traces/{ANNOTATED}/annotations")["annotations"]
    assert [each["notes"] for each in found] == ["Look at this again."]


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("annotations.csv", f"annotations.csv, line 2: the span {CALL} is in none of these files"),
        ("annotations.jsonl", "annotations.jsonl, line 1: the annotation names no span"),
    ],
)
def test_an_annotation_that_cannot_be_placed_is_reported(team, name, words):
    assert words in team.cli("import", FILES / name, code=1).stderr


@pytest.mark.parametrize("form", ["jsonl", "otlp"])
def test_the_download_of_the_ui_carries_its_annotations(team, form):
    """The UI joins the REST API's spans and annotations in the browser, as this test does."""
    added = {
        "annotations.0.annotation.name": "tone",
        "annotations.0.annotation.label": "curt",
        "trace.annotations.0.annotation.name": "resolved",
        "trace.annotations.0.annotation.score": 1,
    }
    spans = json.loads(text_of("rest.json" if form == "jsonl" else "otlpv1.json"))["data"]
    call = next(span for span in spans if span.get("context", span)["span_id"] == CALL)
    if form == "jsonl":
        call["attributes"] |= added
        text = "\n".join(map(json.dumps, spans))
    else:
        call["attributes"] += [
            {"key": key, "value": {"double_value" if value == 1 else "string_value": value}}
            for key, value in added.items()
        ]
        text = json.dumps({"resource_spans": [{"scope_spans": [{"spans": spans}]}]})
    team.cli("import", "-", input=text)
    assert_the_runs_match(team)
    assert scores(team) == {("tone", None, "curt", None, CALL), TRACE_SCORE}


@pytest.mark.parametrize(
    ("row", "words"),
    [
        ('a,b,"a quote that is left open', "line 2: not valid CSV"),
        ("a,b", "line 2: not valid CSV: it has 2 cells, and the header has 48"),
        ("a,chat,LLM,,noon,,,,,a,b" + "," * 37, "line 2: start_time is 'noon'"),
    ],
)
def test_a_bad_row_costs_no_other(team, row, words):
    header, _, rows = text_of("spans.csv").partition("\n")
    ended = team.cli("import", "-", input=f"{header}\n{row}\n{rows}", code=1)
    assert ended.stdout == "Imported 14 spans. 1 could not be imported, as shown above.\n"
    assert words in ended.stderr


@pytest.mark.parametrize(
    "stated",
    [
        {"metadata": {"a": {"b": 1}, "c": [{"d": "e"}], "of another row": None}},
        {"metadata.a.b": 1, "metadata.c.0.d": "e"},
        {"metadata": from_cell("attributes.metadata", "{'a': {'b': 1}, 'c': [{'d': 'e'}]}")},
    ],
)
def test_what_phoenix_parsed_is_json_text_again(stated):
    assert flat_attributes(stated) == {"metadata": '{"a":{"b":1},"c":[{"d":"e"}]}'}


@pytest.mark.parametrize(
    "name",
    [
        "crewai--tool-loop",
        "litellm--tool-loop",
        "openinference-langchain--tool-loop",
        "openinference-llama-index--tool-loop",
        "openinference-openai-agents--multi-agent",
        "openllmetry-2025-langchain--tool-loop",
        "pydantic-ai--tool-loop",
        "smolagents--tool-loop",
        "strands--tool-loop",
    ],
)
def test_a_scope_that_is_inferred_is_the_one_that_was_sent(name):
    pairs = {
        (read_origin(origin).scope, likely_scope(span.name, read_attributes(span.attributes)))
        for request in case(name).requests
        for origin, records in split_request(request.protobuf)
        for span in map(TRACES.record_type.FromString, records)
    }
    right = [sent.startswith(inferred) for sent, inferred in pairs if inferred != "phoenix"]
    assert set(right) == {True}
