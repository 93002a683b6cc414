"""`spanfold export`, and importing its files again."""

import json

import pyarrow.parquet as pq
import pytest

from spanfold.otlp import long_lines
from tests.support.every_run import assert_same_runs, everything_in, send_everything
from tests.support.otlp import Trace, traces
from tests.support.posted import a_run, post


@pytest.fixture(scope="module")
def source(server):
    team = server.new_workspace()
    send_everything(team)
    team.send(
        traces(Trace().chat(1, ask="One\u2028line", attributes={"ratio": float("nan"), "raw": b"\x01"}))
    )
    return team, everything_in(team)


@pytest.mark.lengthy
@pytest.mark.parametrize("options", [["otlp"], ["otlp", "--genai"], ["runtrace"], ["parquet"]], ids=" ".join)
def test_export_and_then_import_gives_the_same_runs(source, team, tmp_path, options):
    ended = source[0].cli(
        "export", "--filter", "include_non_runs=true", "-o", tmp_path / "runs", "--format", *options
    )
    assert ended.stderr == f"Exported {len(source[1])} runs.\n"
    assert len(source[1]) > 100
    team.cli("import", tmp_path / "runs")
    assert_same_runs(everything_in(team), source[1])


@pytest.mark.lengthy
def test_runs_that_are_too_large_for_a_row_or_a_post_come_back_the_same(
    server, source, team, tmp_path, monkeypatch
):
    monkeypatch.setattr(long_lines, "LINE_BYTES", 10_000)
    source[0].cli("export", "--filter", "include_non_runs=true", "-o", file := tmp_path / "runs.parquet")
    assert pq.read_metadata(file).num_rows > len(source[1]) + 100
    assert team.cli("import", file).stdout == f"Imported {len(source[1])} runs.\n"
    assert_same_runs(everything_in(team), source[1])
    # Their records include the placeholders.
    team.cli("export", "--filter", "include_non_runs=true", "-o", tmp_path / "records")
    (third := server.new_workspace()).cli("import", tmp_path / "records")
    assert_same_runs(everything_in(third), source[1])


def test_the_filters_apply_and_parquet_has_typed_columns(team, tmp_path):
    kept = post(team, a_run("other"), a_run("wanted", llm_calls=[{"input_tokens": 7}]))
    team.settle()
    assert json.loads(team.cli("export", "--agent", "wanted", "--format", "runtrace").stdout)["id"] == kept
    team.cli("export", "--agent", "wanted", "-o", tmp_path / "runs.parquet")
    (row,) = pq.read_table(tmp_path / "runs.parquet").to_pylist()
    assert (row["input_tokens"], row["output_tokens"], row["started_at"].year, row["tool_names"]) == (
        7,
        None,
        2026,
        [],
    )
    assert team.cli("export", "--status", "error").stdout == ""


def test_a_failed_export_leaves_an_earlier_file_alone(team, tmp_path):
    (file := tmp_path / "runs").write_text("earlier")
    assert "status" in team.cli("export", "--status", "bad", "-o", file, code=1).stderr
    assert (file.read_text(), list(tmp_path.iterdir())) == ("earlier", [file])
