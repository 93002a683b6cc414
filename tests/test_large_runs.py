"""Importing and exporting runs that are too large to hold or to post. Here that is any over 2 kB."""

import gzip
import json
import os
import tracemalloc
from io import BufferedReader
from threading import Thread

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from spanfold.errors import CommandError
from spanfold.importer import large_runs, sender
from spanfold.importer.formats import read_items
from spanfold.otlp import long_json, long_lines
from tests.support.every_run import assert_same_runs, everything_in
from tests.support.posted import FOLDER, a_call, a_run, a_span, post, recorded

IMPORTED, THERE_ALREADY = "Imported 1 run.\n", "Imported nothing. Skipped 1 run (there already).\n"


@pytest.fixture(autouse=True)
def small_limits(monkeypatch):
    monkeypatch.setattr(long_lines, "LINE_BYTES", 2000)
    monkeypatch.setattr(sender, "_BATCH_BYTES", 5000)


def a_long_run(calls=6, chars=1000, **fields):
    said = [{"role": "user", "content": "é" + "x" * chars}]
    return a_run(
        spans=[a_span("find", "tool", parent="plan"), a_span("plan", "agent")],
        llm_calls=[a_call(id=f"call {n}", span_id="plan", rendered_input=said) for n in range(calls)],
        **fields,
    )


def imported(team, *runs, code=0):
    return team.cli("import", "-", "--agent", "given", input="\n".join(map(json.dumps, runs)), code=code)


def cut_short(team, run, monkeypatch):
    """The connection breaks after the first request of steps."""
    send, calls = sender.Sender._send_otlp, []

    def send_once(*arguments):
        if calls:
            raise CommandError("broke off")
        calls.append(send(*arguments))

    with monkeypatch.context() as patch:
        patch.setattr(sender.Sender, "_send_otlp", send_once)
        imported(team, run, code=1)


def test_a_run_sent_in_pieces_reads_as_it_does_when_posted(server, team, monkeypatch):
    monkeypatch.setattr(long_lines, "LINE_BYTES", 10)
    runs = [recorded(file.stem) for file in sorted(FOLDER.glob("trace_*.json"))]
    odd = {"big": 10**30, "nan": float("nan"), "half": "\ud83d"}
    runs += [
        a_long_run(agent=None, at=(5, 5), session_metadata=odd, eval_scores=[{"name": "good", "score": 1}]),
        a_run(at=(9, 2), status="error", error_code="late", spans=[a_span("s", "tool", attributes=odd)]),
        a_run(started_at=None, ended_at=None, spans=[a_span("s", "tool"), {"id": 7, "duration_ms": 5}]),
    ]
    assert imported(team, *runs).stdout == f"Imported {len(runs)} runs.\n"
    monkeypatch.undo()
    imported(whole := server.new_workspace(), *runs)
    assert_same_runs(everything_in(team), everything_in(whole))


def test_a_run_with_no_id_or_time_has_one_id_however_it_is_read(team, monkeypatch):
    run = {"user_input": "q", "llm_calls": a_long_run()["llm_calls"], "spans": []}
    assert imported(team, run).stdout == IMPORTED
    assert imported(team, [run]).stdout == THERE_ALREADY
    monkeypatch.undo()
    assert imported(team, run).stdout == THERE_ALREADY


@pytest.mark.parametrize(
    "write",
    [
        lambda run: json.dumps(run).encode("utf-16"),
        lambda run: gzip.compress(json.dumps(run, ensure_ascii=False).encode("utf-8-sig") + b"\r\n"),
        lambda run: json.dumps({"traces": [run]}),
        lambda run: json.dumps(run, indent=1),
        lambda run: f"[\n{json.dumps(run)}\n]",
    ],
)
def test_other_layouts(team, write):
    assert team.cli("import", "-", input=write(run := a_long_run())).stdout == IMPORTED
    assert team.run(run["id"])["llm_call_count"] == 6


@pytest.mark.parametrize(
    "fault",
    [
        {"status": "unheard of"},
        {"id": "0" * 32},
        {"spans": 7},
        {"spans": [{}, {"started_at": "noon"}, 7, {"attributes": []}]},
        {"llm_calls": [{"tool_calls": [{}, "find"]}]},
    ],
)
def test_an_invalid_run_is_refused_in_the_same_words_and_nothing_is_stored(team, monkeypatch, fault):
    run = a_long_run(user_input="x" * 3000) | fault
    reason = imported(team, run, code=1).stderr
    monkeypatch.undo()
    assert imported(team, run, code=1).stderr == reason
    assert everything_in(team) == {}


def test_a_step_or_a_run_past_the_servers_limits_stores_nothing(team, monkeypatch):
    monkeypatch.setattr(large_runs, "_STEP_BYTES", 2**20)
    monkeypatch.setattr(large_runs, "MAX_RUN_RECORDS", 10)
    assert imported(team, a_long_run(1, 2**20), a_long_run(20), code=1).stderr.splitlines() == [
        "-, line 1: llm_calls.0 is over the limit of 1 MiB",
        "-, line 2: the run is over the limit of 10 spans and model calls together",
    ]
    assert everything_in(team) == {}


def test_a_broken_long_line_costs_no_others(team):
    text = "\n".join([json.dumps(a_long_run())[:-500], json.dumps(a_long_run()), json.dumps(a_run())])
    ended = team.cli("import", "-", input=text, code=1)
    assert ended.stderr.startswith("-, line 1: not valid JSON: unterminated string")
    assert ended.stdout.startswith("Imported 2 runs.")


def test_a_run_that_is_there_or_was_deleted_is_skipped(team):
    run = a_long_run()
    post(team, a_run(id=run["id"], status="running"))
    assert imported(team, run).stdout == THERE_ALREADY
    assert team.run(run["id"])["llm_call_count"] == 0
    team.api(f"/traces/{run['id']}", method="DELETE")
    assert imported(team, run).stdout == "Imported nothing. Skipped 1 run (deleted earlier).\n"


def test_an_import_that_was_cut_short_shows_and_is_finished_by_the_next(server, team, monkeypatch):
    cut_short(team, run := a_long_run(), monkeypatch)
    half = team.run(run["id"])
    assert (half["complete"], half["error_code"].partition(":")[0]) == (False, "import_unfinished")
    assert 0 < half["llm_call_count"] < 6
    assert "of other content" in imported(team, run | {"user_input": "changed"}, code=1).stderr
    assert [imported(team, run).stdout for _ in range(2)] == [IMPORTED, THERE_ALREADY]
    imported(uncut := server.new_workspace(), run)
    assert_same_runs(everything_in(team), everything_in(uncut))


def test_a_key_that_cannot_read_imports_but_cannot_finish(server):
    team, run = server.new_workspace("ingest"), a_long_run()
    assert imported(team, run).stdout == IMPORTED
    assert "a key that may read" in imported(team, run).stdout


@pytest.fixture
def parquet(team, tmp_path):
    """A large run between two small ones."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(long_lines, "LINE_BYTES", 4000)
        post(team, a_run(), a_long_run(), a_run())
        team.settle()
        file = tmp_path / "runs.parquet"
        assert team.cli("export", "-o", file).stderr == "Exported 3 runs.\n"
    return file


def test_a_large_run_goes_on_in_rows_that_have_only_its_id_and_steps(parquet):
    before, first, *more, after = pq.read_table(parquet).to_pylist()
    assert [(row["part"], row["part_count"]) for row in (before, after)] == [(0, 1), (0, 1)]
    assert (first["part_count"], first["input_tokens"]) == (1 + len(more), 600)
    assert [(row["id"], row["part"]) for row in more] == [(first["id"], n + 1) for n in range(len(more))]
    filled = {name for row in more for name, cell in row.items() if cell is not None}
    assert filled == {"id", "part", "spans", "llm_calls"}
    calls = [call["id"] for row in (first, *more) for call in json.loads(row["llm_calls"])]
    assert calls == [f"call {n}" for n in range(6)]


def test_compressed_parquet_comes_through_a_pipe(server, team, parquet, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    writer = Thread(target=pipe.write_bytes, args=[gzip.compress(parquet.read_bytes())], daemon=True)
    writer.start()
    other = server.new_workspace()
    assert other.cli("import", pipe).stdout == "Imported 3 runs.\n"
    writer.join()
    assert_same_runs(everything_in(other), everything_in(team))


@pytest.mark.parametrize("missing", [1, 2, -2])
def test_a_run_that_lacks_a_row_is_refused_whole(server, parquet, missing):
    table = pq.read_table(parquet)
    del (kept := list(range(len(table))))[missing]
    pq.write_table(table.take(kept), parquet)
    ended = (other := server.new_workspace()).cli("import", parquet, code=1)
    assert ended.stderr.count("must all be there") == 1
    assert [run["llm_call_count"] for run in everything_in(other).values()] == [0, 0]


def test_parquet_from_before_there_were_parts_is_read(server, parquet):
    pq.write_table(pq.read_table(parquet).slice(0, 1).drop_columns(["part", "part_count"]), parquet)
    assert server.new_workspace().cli("import", parquet).stdout == IMPORTED


@pytest.mark.parametrize("steps", [[{"name": "find"}], '[{"name": "find"}]'])
def test_parquet_from_another_tool_may_hold_steps_as_lists_or_as_text(team, tmp_path, steps):
    pq.write_table(pa.Table.from_pylist([run := a_run(spans=steps, llm_calls=None)]), tmp_path / "runs")
    assert team.cli("import", tmp_path / "runs").stdout == IMPORTED
    assert team.run(run["id"])["spans"][0]["name"] == "find"


def test_a_long_line_is_never_held_whole(tmp_path, monkeypatch):
    monkeypatch.setattr(long_json, "_WINDOW_BYTES", 2**17)
    (file := tmp_path / "run").write_text(json.dumps(a_long_run(400, 50_000)))
    tracemalloc.start()
    try:
        with file.open("rb") as opened:
            items = read_items(BufferedReader(opened), None)
            sent = sum(
                len(each.body) for run in items for each in large_runs.RunInPieces(run, None).requests()
            )
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < sent / 5
