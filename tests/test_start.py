"""Starting and stopping, as a user does it."""

import json
import re
import shutil
import signal
import socket
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
import httpx
import pytest

from tests.support.disk import query
from tests.support.forking import run_to_the_end
from tests.support.otlp import Trace, traces
from tests.support.server import KEY, Server, clean_environment, eventually

ROOT = Path(__file__).parents[1]


def refusal(data_dir, *flags, **variables):
    """The one line with which `serve` ends."""
    env = clean_environment(**{"SPANFOLD_HTTP_PORT": "0", "SPANFOLD_GRPC_PORT": "0"} | variables)
    ended = run_to_the_end(["serve", "--data-dir", data_dir, *flags], env)
    assert (ended.returncode, ended.stdout) == (1, "")
    (line,) = ended.stderr.splitlines()
    return line


def shell(script):
    return subprocess.run(
        ["bash", "-ec", script], env=clean_environment(), capture_output=True, text=True, cwd=ROOT
    )


def follow_the_banner(server):
    """Paste the printed lines, run the example agent, and read its run with the printed command."""
    exports = "\n".join(re.findall(r"export OTEL_.*", server.banner))
    agent = shell(f"{exports}\n{sys.executable} examples/support_agent.py")
    assert agent.returncode == 0, agent.stderr
    server.settle()
    row = json.loads(shell(re.search(r"curl .*", server.banner)[0]).stdout)["traces"][0]
    assert row["id"].replace("-", "") == agent.stdout.split()[-1]
    return row


def test_the_printed_lines_take_the_example_agent_to_its_run(tmp_path):
    with Server(tmp_path / "my data", key=None) as server:
        assert server.key in server.banner
        assert stat.S_IMODE((server.data_dir / "api_key").stat().st_mode) == 0o600
        assert stat.S_IMODE(server.data_dir.stat().st_mode) == 0o700
        row = follow_the_banner(server)
        assert (row["agent_name"], row["status"], row["llm_call_count"]) == ("support", "success", 2)
        assert row["final_output"] == "Order A-17 is on its way and arrives on Friday."

        assert server.stop() == 0
        server.start()
        assert server.key not in server.banner
        follow_the_banner(server)
        assert server.page()["total"] == 2


def test_a_configured_key_is_neither_printed_nor_written(server):
    assert KEY not in server.banner
    assert not (server.data_dir / "api_key").exists()


def test_health_needs_no_key(server):
    assert httpx.get(f"{server.url}/healthz").status_code == 200


@pytest.mark.parametrize("flag", ["--http-port", "--grpc-port"])
def test_a_taken_port_is_named(tmp_path, flag):
    # As another gRPC server would bind it.
    with socket.create_server(("127.0.0.1", 0), reuse_port=True) as taken:
        port = taken.getsockname()[1]
        line = refusal(tmp_path, flag, str(port))
    assert (
        line
        == f"spanfold: port {port} on 127.0.0.1 is already in use: free it, or choose another with {flag}"
    )


def test_a_locked_folder_is_named_and_its_owner_unharmed(own_server):
    server = own_server
    assert f"{server.data_dir} is locked by another Spanfold" in refusal(server.data_dir)
    server.send(traces(Trace().agent(1)))


@pytest.mark.parametrize(
    ("flags", "variables", "words"),
    [
        (["--http-port", "eighty"], {}, "bad --http-port 'eighty': Input should be a valid integer"),
        ([], {"SPANFOLD_GRPC_PORT": "70000"}, "bad SPANFOLD_GRPC_PORT '70000': Input should be less than"),
        (["--http-port", "4400", "--grpc-port", "4400"], {}, "are both 4400"),
        (["--host", "a" * 70], {}, "bad --host"),
        (["--log-level", "loud"], {}, "bad --log-level 'loud'"),
        (["--prices-file", "/nowhere/prices.toml"], {}, "cannot read the prices file /nowhere/prices.toml"),
        (["--prot", "1"], {}, "No such option"),
        ([], {"SPANFOLD_API_KEY": "two words"}, "bad SPANFOLD_API_KEY: a key is printable ASCII"),
    ],
)
def test_a_bad_setting_is_named(tmp_path, flags, variables, words):
    assert words in refusal(tmp_path, *flags, **variables)


def test_a_file_is_no_data_folder(tmp_path):
    (tmp_path / "file").touch()
    assert refusal(tmp_path / "file").endswith("it is not a folder")


@pytest.mark.parametrize("part", ["schema", "mapping"])
def test_a_store_from_a_newer_version_is_refused(own_server, part):
    own_server.stop()
    query(own_server, f"INSERT INTO spanfold.versions (part, version) SELECT '{part}', 999")
    assert f"written by a newer Spanfold ({part} version 999" in refusal(own_server.data_dir)


def test_sigterm_under_load_keeps_all_that_was_acknowledged(own_server):
    acknowledged = []

    def send_until_refused(over_grpc):
        for _ in range(2000):
            trace = Trace()
            body = traces(trace.agent(1), trace.chat(2, 1))
            try:
                own_server.call(body) if over_grpc else own_server.post(body).raise_for_status()
            except (grpc.RpcError, httpx.TransportError):
                return
            acknowledged.append(trace.id.hex())

    def some_acknowledged():
        assert len(acknowledged) > 50

    with ThreadPoolExecutor(6) as senders:
        sending = [senders.submit(send_until_refused, number % 2) for number in range(6)]
        eventually(some_acknowledged)
        own_server.process.send_signal(signal.SIGTERM)
        for each in sending:
            each.result()
    assert own_server.stop() == 0
    assert own_server.log == ""
    # Listed at once: nothing was left for the next start to repair.
    rows = own_server.start().rows()
    assert {rows[trace_id]["input_tokens"] for trace_id in acknowledged} == {100}


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("uv"), reason="building the wheel needs uv")
def test_the_wheel_works_away_from_the_checkout(tmp_path):
    subprocess.run(["uv", "build", "--quiet", "--wheel", "--out-dir", tmp_path], cwd=ROOT, check=True)
    subprocess.run(["uv", "venv", "--quiet", "--python", sys.executable, tmp_path / "venv"], check=True)
    install = ["uv", "pip", "install", "--quiet", "--python", tmp_path / "venv", *tmp_path.glob("*.whl")]
    subprocess.run(install, cwd=tmp_path, check=True)
    with Server(tmp_path / "data", key=None, command=[tmp_path / "venv" / "bin" / "spanfold"]) as server:
        assert follow_the_banner(server)["cost_usd"] > 0
        stylesheet = re.search(r'stylesheet" href="([^"]+)', server.http.get("/traces").text)[1]
        assert server.http.get(stylesheet).status_code == 200


@pytest.mark.parametrize("count", [1, 3])
def test_the_number_of_workers_can_be_set(tmp_path, count):
    with Server(tmp_path / "data", "--workers", count) as server:
        server.api("/traces", {"agent_name": "helper"})
        assert len(server.workers()) == count
