"""`spanfold traces` and `spanfold import`."""

import gzip
import json
import os
import pty
import subprocess

import pytest
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest

from spanfold.receiver.compression import zstd
from tests.support.otlp import Trace, as_json, logs, traces
from tests.support.posted import a_call, a_run, a_span, post, recorded, times
from tests.support.recordings import assert_detail_matches, case
from tests.support.server import SPANFOLD, Server, clean_environment

CASE = case("otel-openai-v2-logs--tool-loop")


def json_documents():
    return [
        as_json(sent.body, ExportLogsServiceRequest) if sent.signal == "logs" else as_json(sent.body)
        for sent in CASE.requests
    ]


def json_lines():
    return "".join(json.dumps(document) + "\n" for document in json_documents()).encode()


def with_lengths(compress=bytes):
    return b"".join(len(body).to_bytes(4) + body for body in (compress(sent.body) for sent in CASE.requests))


OTLP_FILES = {
    "protobuf": lambda: [sent.body for sent in CASE.requests],
    "protobuf with lengths": lambda: [with_lengths()],
    "compressed messages with lengths": lambda: [with_lengths(zstd.compress)],
    "indented JSON": lambda: [b"\n" + json.dumps(each, indent=2).encode() for each in json_documents()],
    "JSON lines": lambda: [json_lines()],
    "JSON lines from Windows": lambda: [json_lines().decode().replace("\n", "\r\n").encode("utf-16")],
    "gzip": lambda: [gzip.compress(json_lines())],
}


@pytest.mark.parametrize("form", OTLP_FILES)
def test_importing_otlp(team, tmp_path, form):
    for number, content in enumerate(OTLP_FILES[form]()):
        (tmp_path / f"{number}.data").write_bytes(content)
    ended = team.cli("import", *tmp_path.iterdir())
    assert f"{CASE.runs[0]['span_count']} spans" in ended.stdout
    assert_detail_matches(CASE.runs[0], team.run(CASE.runs[0]["trace_id"]))


def test_bad_lines_are_named_and_a_mended_file_adds_only_those(team, tmp_path):
    good, no_id = Trace(), as_json(traces(Trace().chat(1)))
    del no_id["resourceSpans"][0]["scopeSpans"][0]["spans"][0]["spanId"]
    lines = [
        b'{"agent_name": "cut short',
        json.dumps(as_json(traces(good.chat(1)))).encode(),
        b"",
        b'{"user_input": "twice"}',
        b'{"user_input": "twice"}',
        '{"user_input": "Grüße"}'.encode("latin-1"),
        json.dumps(no_id).encode(),
        b'{"source_type": "unheard of"}',
        b"7",
        json.dumps(as_json(logs(good.log(1, "", "An ordinary line")), ExportLogsServiceRequest)).encode(),
    ]
    (file := tmp_path / "runs.jsonl").write_bytes(b"\n".join(lines))
    ended = team.cli("import", file, "--agent", "given", code=1)
    reasons = dict(line.removeprefix(f"{file}, line ").split(": ", 1) for line in ended.stderr.splitlines())
    starts = {
        "1": "not valid JSON",
        "6": "not UTF-8",
        "7": "1 rejected: no valid",
        "8": "source_type",
        "9": "expected a JSON",
    }
    assert {number: reason[: len(starts[number])] for number, reason in reasons.items()} == starts
    assert ended.stdout.startswith("Imported 2 runs, 1 span. Skipped 1 log record (not GenAI events).")
    file.write_bytes(b"\n".join([*lines[3:5], lines[5].decode("latin-1").encode()]))
    assert (
        team.cli("import", file, "--agent", "given").stdout
        == "Imported 1 run. Skipped 2 runs (there already).\n"
    )
    team.settle()
    assert sorted(row["user_input"] for row in team.page(agent_name="given")["traces"]) == [
        "Grüße",
        "twice",
        "twice",
    ]


@pytest.mark.parametrize("bad", ["[INFO] starting", "{a\n{b\n{c", '{"spans": [', '{\n "a": oops\n}', "}"])
def test_bad_lines_at_the_start_cost_no_others(team, bad):
    text = "\n".join([bad, json.dumps(a_run()), json.dumps(a_run(), indent=1), json.dumps(a_run())])
    assert team.cli("import", "-", input=text, code=1).stdout.startswith("Imported 3 runs.")


def test_one_file_may_be_imported_for_two_agents(team):
    for agent in "ab":
        assert (
            team.cli("import", "-", "--agent", agent, input='{"user_input": "q"}').stdout
            == "Imported 1 run.\n"
        )


@pytest.mark.parametrize(
    "write",
    [
        json.dumps,
        lambda runs: json.dumps({"traces": runs}, indent=1),
        lambda runs: "[\n" + ",\n".join(map(json.dumps, runs)) + "\n]",
        lambda runs: "\n".join(json.dumps(run, indent=2) for run in runs),
    ],
)
def test_importing_runs_in_other_layouts_from_standard_input(team, write):
    assert team.cli("import", "-", input=write([a_run(), a_run()])).stdout == "Imported 2 runs.\n"


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"", "holds no runs"),
        (b'{\n\n "agent_name": "a",\n oops\n}', "line 4: not valid"),
        (with_lengths()[:-5], "ends in the middle"),
        (gzip.compress(json_lines())[:-20], "cannot be read"),
        (b"\n\x01\x02\x03", "not OTLP"),
    ],
    ids=range(5),
)
def test_a_broken_file_is_explained(team, tmp_path, content, words):
    (tmp_path / "file").write_bytes(content)
    assert words in team.cli("import", tmp_path / "file", code=1).stderr


@pytest.mark.slow
def test_a_file_past_the_request_limit_goes_in_with_a_progress_bar(team, tmp_path):
    trace = Trace()
    (tmp_path / "big.pb").write_bytes(
        traces(*[trace.tool(n, attributes={"x": "y" * 2**20}) for n in range(1, 71)])
    )
    ours, theirs = pty.openpty()
    env = clean_environment(SPANFOLD_URL=team.url, SPANFOLD_API_KEY=team.key, TERM="xterm")
    subprocess.run([*SPANFOLD, "import", "big.pb"], env=env, cwd=tmp_path, stderr=theirs, check=True)
    shown = os.read(ours, 2**16).decode(errors="replace")
    os.close(ours), os.close(theirs)
    assert "big.pb" in shown
    assert "%" in shown
    assert team.run(trace.id, include_content=False)["span_count"] == 70


def test_list_and_show(team):
    run = a_run(
        "shop\x1b]0;title\x07",
        (0, 3),
        user_input="Two\nlines \x9b2J",
        spans=[
            a_span("root", "agent", at=(0, 3)),
            a_span("grep", "tool", "root", (1, 2), status="error", output_preview="no match"),
            a_span("wrapper", "llm", "root", (2, 3)),
        ],
        llm_calls=[a_call(**times(0, 0.25)), a_call((2000, 1), span_id="wrapper", **times(2, 3))],
    )
    post(team, recorded("trace_error"), run)
    team.settle()
    listing = team.cli("traces", "list", "--status", "success")
    assert listing.stdout.splitlines()[1].split()[::3] == [
        run["id"],
        "shop\\x1b]0;title\\x07",
        "2,111",
        "s",
        "\\x9b2J",
    ]
    assert listing.stderr == "1 of 1 runs\n"
    assert team.cli("traces", "show", run["id"][:8]).stdout.splitlines()[1:] == [
        "2026-09-01 12:00:00 UTC  3 s  2,100 → 11 tokens  $0.005360",
        "Input:     Two lines \\x9b2J",
        "",
        "└─ agent  root  3 s",
        "   ├─ llm  gpt-4o  250 ms  100 → 10 tokens  $0.000350",
        "   ├─ tool  grep  1 s  ERROR no match",
        "   └─ llm  gpt-4o  1 s  2,000 → 1 tokens  $0.005010",
    ]
    as_json_text = team.cli("traces", "show", run["id"], "--json").stdout
    assert (json.loads(as_json_text), "\x9b" in as_json_text) == (team.run(run["id"]), False)
    assert json.loads(team.cli("traces", "list", "--json").stdout) == team.page()
    assert team.cli("traces", "show", "f" * 32, code=1).stderr == "spanfold: no such trace\n"
    assert team.cli("traces", "list", "--filter", "colour=red", code=1).stderr.startswith(
        "spanfold: colour: "
    )


def test_a_long_list_and_a_deep_tree(team):
    trace = Trace()
    team.send(traces(*[trace.tool(number, number - 1) for number in range(1, 3001)]))
    team.api("/traces/batch", [a_run() for _ in range(250)])
    team.settle()
    assert len(set(team.cli("traces", "list", "--limit", 230).stdout.splitlines())) == 231
    assert team.cli("traces", "show", trace.id.hex()).stdout.count("tool  lookup") == 3000


def test_a_command_finds_the_server_and_its_key_by_the_folder_and_sends_that_key_nowhere_else(
    tmp_path, server
):
    def command(*flags):
        arguments = [*SPANFOLD, "traces", "list", "--data-dir", tmp_path / "data", *flags]
        return subprocess.run(arguments, env=clean_environment(), capture_output=True, text=True).stderr

    with Server(tmp_path / "data", key=None) as own:
        assert command() == "0 of 0 runs\n"
        assert command("--url", server.url).startswith("spanfold: no API key")
        own.stop()
    assert command().startswith("spanfold: no server is running")
