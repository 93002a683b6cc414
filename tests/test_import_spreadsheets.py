"""`spanfold import` on tables that a spreadsheet has saved again."""

import csv
import io

import pytest

from spanfold.importer.spreadsheet_numbers import Numbers
from tests.test_import_langfuse import CALL, OBSERVATIONS, SCORES, TRACE, as_csv
from tests.test_import_langfuse import TRACE_ID as LANGFUSE_ID
from tests.test_import_phoenix import stored_records, text_of

TRACE_ID = "486972e116956b652d44f33ed7ce6d68"
COUNTS = ["attributes.llm.token_count.prompt", "attributes.llm.token_count.completion"]
HEADER = ["context.trace_id", "context.span_id", "name", "span_kind", "start_time", *COUNTS]


def saved(rows, **dialect):
    csv.writer(text := io.StringIO(), **dialect).writerows(rows)
    return text.getvalue()


def a_call(prompt, completion, span_id="15cc40352c369d56"):
    return [TRACE_ID, span_id, "chat", "LLM", "2026-12-31 10:03:42+00:00", prompt, completion]


def with_header(change):
    return lambda rows: saved([map(change, rows[0]), *rows[1:]])


SAVED = {
    "capitals": with_header(str.upper),
    "spaces around names": with_header(" {} ".format),
    "names as words": with_header(lambda name: name.replace("_", " ").title()),
    "a title": lambda rows: saved([["Spans, December"], [], *rows]),
    "a line for Excel": lambda rows: "sep=;\n" + saved(rows, delimiter=";"),
    "a line of spaces": lambda rows: saved([*rows[:2], ["  "], *rows[2:]]),
    "spaces after commas": lambda rows: "".join(
        ", ".join(saved([[cell]], quoting=csv.QUOTE_ALL).strip() for cell in row) + "\n" for row in rows
    ),
}


@pytest.mark.parametrize("form", SAVED)
def test_a_saved_phoenix_table_adds_nothing_to_the_clean_one(team, form):
    team.cli("import", "-", input=text_of("spans.csv"))
    before = stored_records(team)
    rows = list(csv.reader(io.StringIO(text_of("spans.csv"))))
    assert team.cli("import", "-", input=SAVED[form](rows)).stdout == "Imported 14 spans.\n"
    assert stored_records(team) == before


@pytest.mark.parametrize(
    ("prompt", "completion", "counts"),
    [
        ("2,915", "166", (2915, 166)),
        ("2,915.0", "166.0", (2915, 166)),
        ("2915,0", "166,0", (2915, 166)),
        ("2\u202f915", "1,66E+02", (2915, 166)),
        ("2.000", "166,0", (2000, 166)),
        ("2,000", "1,166", (2000, 1166)),
        ("2915", "NaN", (2915, None)),
    ],
)
def test_counts_are_read_with_any_countrys_marks(team, prompt, completion, counts):
    team.cli("import", "-", input=saved([HEADER, a_call(prompt, completion)], delimiter=";"))
    run = team.run(TRACE_ID)
    assert (run["input_tokens"], run["output_tokens"]) == counts


@pytest.mark.parametrize(
    ("row", "words"),
    [
        (a_call("2,000", "166"), f"{COUNTS[0]} is '2,000', which may mean 2 or 2000"),
        (a_call("#REF!", "166"), f"{COUNTS[0]} is '#REF!': expected a whole number"),
        (a_call("29,15", "166"), f"{COUNTS[0]} is '29,15': expected a whole number"),
        (
            a_call("1", "1", "1.23457E+15"),
            "context.span_id is '1.23457E+15': a spreadsheet has rounded the id",
        ),
    ],
)
def test_a_cell_that_has_lost_its_meaning_is_named(team, row, words):
    ended = team.cli("import", "-", input=saved([["Title"], HEADER, row, a_call("5", "1")]), code=1)
    assert (f"line 3: {words}" in ended.stderr, team.run(TRACE_ID)["input_tokens"]) == (True, 5)


def test_an_amount_with_a_point_is_plain_until_the_file_shows_decimal_commas():
    numbers = Numbers()
    assert numbers.read("cost", "1.234", is_count=False) == 1.234
    numbers.learn_from("0,5", is_count=False)
    assert [numbers.read("cost", cell, is_count=False) for cell in ("1.234", "1,234")] == [1234, 1.234]


def test_langfuses_tables_are_read_in_capitals_and_with_decimal_commas(team, tmp_path):
    older = {"usageDetails": None, "costDetails": None, "promptTokens": "2.915", "totalCost": "0,0015"}
    tables = [
        [TRACE],
        [OBSERVATIONS[1] | older],
        [SCORES[0] | {"value": "0,75", "observationId": f"{CALL},0"}],
    ]
    for number, table in enumerate(tables):
        rows = [{key.upper(): cell for key, cell in row.items()} for row in table]
        (tmp_path / f"{number}.csv").write_bytes(as_csv(rows, delimiter=";"))
    team.cli("import", *tmp_path.glob("*.csv"))
    run = team.run(LANGFUSE_ID)
    assert (run["session_id"], run["input_tokens"], run["cost_usd"]) == ("s-1", 2915, 0.0015)
    assert [(each["score"], each["span_id"]) for each in run["eval_scores"]] == [(0.75, CALL)]


def test_a_table_of_something_else_is_refused_once(team):
    ended = team.cli("import", "-", input=saved([["text", "intent"], *[["Hi", "greet"]] * 50]), code=1)
    (message,) = ended.stderr.splitlines()
    assert message.endswith("that Langfuse or Phoenix exports: it has text, intent")
