"""A real `spanfold serve` process on loopback."""

import os
import re
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from copy import copy
from pathlib import Path
from typing import ClassVar
from uuid import uuid4

import grpc
import httpx
from click.testing import CliRunner

from spanfold.cli import spanfold
from spanfold.otlp.signals import SIGNALS
from tests.support.forking import CATCH_UP, FOLD_LAG, Forked

KEY = "dai_sk_test_key"
PROTOBUF, JSON = "application/x-protobuf", "application/json"
# Loading the certificates again for each client would take longer than most tests.
_TRUST = httpx.create_ssl_context()
SPANFOLD = (sys.executable, "-m", "spanfold")


def with_the_clock_moved(seconds):
    return f"import time; real = time.time_ns; time.time_ns = lambda: real() + {seconds} * 10**9"


def clean_environment(**extra):
    own = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("SPANFOLD_", "OTEL_", "DECIMAL"))
    }
    return own | extra


def eventually(check, seconds=30):
    """Retry until `check` stops failing an assertion, and return what it returned."""
    deadline = time.monotonic() + seconds
    while True:
        try:
            return check()
        except AssertionError:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.02)


class Server:
    settings: ClassVar = {"SPANFOLD_HTTP_PORT": "0", "SPANFOLD_GRPC_PORT": "0", "SPANFOLD_WORKERS": "2"}
    empty_store = None
    """If set, a forked server with a new data folder begins with a copy of this, and need not migrate."""

    def __init__(self, data_dir, *flags, key=KEY, command=None, before="", env=None, migrates=False):
        """With no `command`, the server is forked with short intervals, and runs `before` first."""
        self.empty_store = None if migrates else self.empty_store
        self.data_dir = data_dir
        self.key = key
        self._command, self.before = command, before
        self._arguments = ["serve", "--data-dir", str(data_dir), *map(str, flags)]
        self._env = clean_environment(**self.settings | (env or {}))
        if key:
            self._env["SPANFOLD_API_KEY"] = key
        self._log = data_dir.with_name(data_dir.name + ".log")
        self.process = None
        self._views = []

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop(signal.SIGKILL)

    def start_again(self):
        """On the same ports, for senders that are still trying them."""
        self._env["SPANFOLD_HTTP_PORT"] = self.url.rpartition(":")[2]
        self._env["SPANFOLD_GRPC_PORT"] = self.grpc_address.rpartition(":")[2]
        return self.start()

    def start(self):
        self.process = self._spawn()
        self.banner = ""
        while "curl" not in self.banner:
            line = self.process.stdout.readline()
            assert line, f"the server ended:\n{self.log}"
            self.banner += line
        self.url = re.search(r"OTLP/HTTP and API\s+(\S+)", self.banner)[1]
        self.grpc_address = re.search(r"OTLP/gRPC\s+(\S+)", self.banner)[1]
        self.key = self.key or (self.data_dir / "api_key").read_text().strip()
        self.http = httpx.Client(
            base_url=self.url, verify=_TRUST, headers={"Authorization": f"Bearer {self.key}"}, timeout=120
        )
        self.channel = grpc.insecure_channel(self.grpc_address)
        return self

    def _spawn(self):
        if not self._command:
            is_embedded = "SPANFOLD_CLICKHOUSE_URL" not in self._env
            if self.empty_store and self.key and is_embedded and not self.data_dir.exists():
                shutil.copytree(self.empty_store, self.data_dir, symlinks=True)
            return Forked(self._arguments, self._env, self._log, self.before)
        with self._log.open("a") as log:
            return subprocess.Popen(
                [*self._command, *self._arguments],
                env=self._env,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
                cwd=self._log.parent,
            )

    def stop(self, how=signal.SIGTERM):
        self.process.send_signal(how)
        code = self.process.wait(120)
        self.process.stdout.close()
        for view in (self, *self._views):
            view.http.close()
        self.channel.close()
        return code

    @property
    def log(self):
        return self._log.read_text()

    def memory(self, field="VmRSS"):
        """Bytes of the server and its workers together, by a field of /proc/PID/status."""
        statuses = [Path(f"/proc/{pid}/status").read_text() for pid in (self.process.pid, *self.workers())]
        return sum(int(re.search(rf"{field}:\s+(\d+)", status)[1]) * 1024 for status in statuses)

    def workers(self):
        children = Path(f"/proc/{self.process.pid}/task").glob("*/children")
        pids = []
        for file in children:
            # A thread may end between the listing and the reading.
            with suppress(OSError):
                pids += map(int, file.read_text().split())
        return pids

    def post(self, body, signal="traces", content_type=PROTOBUF, **headers):
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        return self.http.post(
            f"/v1/{signal}", content=body, headers={"Content-Type": content_type, **headers}
        )

    def call(self, body, signal="traces", metadata=None, **options):
        """Export over gRPC, and return the parsed response."""
        kind = next(each for each in SIGNALS if each.name == signal)
        export = self.channel.unary_unary(
            f"/{kind.grpc_service}/Export", response_deserializer=kind.response_type.FromString
        )
        metadata = [("authorization", f"Bearer {self.key}")] if metadata is None else metadata
        return export(body, metadata=metadata, timeout=120, **options)

    def send(self, body, signal="traces", content_type=PROTOBUF):
        response = self.post(body, signal, content_type)
        assert response.status_code == 200, response.content
        return response

    def get(self, path, **parameters):
        response = self.http.get(path, params=parameters)
        assert response.status_code == 200, response.text
        return response.json()

    def api(self, path, body=None, status=200, method="POST"):
        response = self.http.request(method, f"/api/v1{path}", json=body)
        assert response.status_code == status, response.text
        return response.json()

    def cli(self, *arguments, code=0, key=None, input=None):
        env = {
            "SPANFOLD_DATA_DIR": str(self.data_dir),
            "SPANFOLD_URL": self.url,
            "SPANFOLD_API_KEY": key or self.key,
        }
        env = dict.fromkeys(os.environ.keys() - clean_environment().keys()) | env
        ended = CliRunner().invoke(spanfold, [*map(str, arguments)], input, env, catch_exceptions=False)
        assert ended.exit_code == code, ended.stderr
        return ended

    def using(self, key, **headers):
        """The same server, as the holder of another key sees it."""
        view = copy(self)
        view.key = key
        view.http = httpx.Client(
            base_url=self.url,
            verify=_TRUST,
            headers={"Authorization": f"Bearer {key}", **headers},
            timeout=120,
        )
        self._views.append(view)
        return view

    def new_workspace(self, *scopes):
        made = self.api("/keys", {"scopes": scopes or ["admin"], "workspaces": [f"w{uuid4().hex}"]})
        view = self.using(made["key"])
        view.workspace = made["workspaces"][0]
        return view

    def stop_watching(self):
        """The evaluators and alerts of finished tests would keep a shared server busy."""
        for kind in ("evaluators", "alerts"):
            for each in self.get(f"/api/v1/{kind}")[kind]:
                self.http.delete(f"/api/v1/{kind}/{each['id']}").raise_for_status()

    def run(self, trace_id, **parameters):
        return self.get(
            f"/api/v1/traces/{trace_id.hex() if isinstance(trace_id, bytes) else trace_id}", **parameters
        )

    def page(self, **filters):
        return self.get("/api/v1/traces", **filters)

    def rows(self, **filters):
        """Every listed run, by the hex of its id."""
        pages = [self.page(limit=100, **filters)]
        while cursor := pages[-1]["next_cursor"]:
            pages.append(self.page(limit=100, cursor=cursor, **filters))
        rows = [row for page in pages for row in page["traces"]]
        by_id = {row["id"].replace("-", ""): row for row in rows}
        assert len(by_id) == len(rows), "a run is listed twice"
        return by_id

    def metric(self, sample):
        found = re.search(rf"^{re.escape(sample)} (\S+)$", self.http.get("/metrics").text, re.MULTILINE)
        return float(found[1]) if found else 0.0

    def total(self, name):
        """A metric's sum over all its labels."""
        return sum(
            map(float, re.findall(rf"^{name}{{.*}} (\S+)$", self.http.get("/metrics").text, re.MULTILINE))
        )

    def settle(self):
        """Wait until the list shows all that has been acknowledged."""

        def caught_up():
            # The real command has no route to catch up, so there the wait lasts until its next round.
            lag = self.metric(FOLD_LAG) if self._command else self.get(CATCH_UP)
            assert lag == 0

        eventually(caught_up, 120)
