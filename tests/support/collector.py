"""A real OpenTelemetry Collector on loopback, built from tests/collector or from another Go module."""

import hashlib
import json
import signal
import socket
import subprocess
from contextlib import ExitStack
from pathlib import Path

from platformdirs import user_cache_path

from tests.support.server import clean_environment, eventually

SOURCE = Path(__file__).parents[1] / "collector"
DEPLOYED = SOURCE.parents[1] / "otelcol-config.yaml"


def exporting_to(name, exporter, signals=("traces", "logs")):
    protocols = {
        kind: {"endpoint": f"127.0.0.1:${{env:COLLECTOR_{kind.upper()}_PORT}}"} for kind in ("grpc", "http")
    }
    pipelines = {kind: {"receivers": ["otlp"], "exporters": [name]} for kind in signals}
    return {
        "receivers": {"otlp": {"protocols": protocols}},
        "exporters": {name: exporter},
        "service": {"pipelines": pipelines, "telemetry": {"metrics": {"level": "none"}}},
    }


TO_A_FILE = exporting_to("file", {"path": "out.jsonl"})
DISCARDING = exporting_to("nop", {})
RELAYING = exporting_to(
    "otlp_http", {"endpoint": "${env:NEXT}", "compression": "none", "sending_queue": {"enabled": False}}
)


def build_collector(source=SOURCE):
    """Takes some minutes the first time."""
    digest = hashlib.sha256(b"".join(file.read_bytes() for file in sorted(source.iterdir()))).hexdigest()
    binary = user_cache_path("spanfold", ensure_exists=True) / f"collector-{digest[:12]}"
    if not binary.exists():
        # Without optimisation the build would be quicker, but the benchmark uses this binary too.
        subprocess.run(
            ["go", "build", "-buildvcs=false", "-ldflags=-s -w", "-o", binary], cwd=source, check=True
        )
    return binary


class Collector:
    def __init__(self, folder, configuration=DEPLOYED, source=SOURCE, **env):
        self.folder = folder
        folder.mkdir()
        if isinstance(configuration, dict):
            (folder / "config.yaml").write_text(json.dumps(configuration))
            configuration = folder / "config.yaml"
        with ExitStack() as held:
            self._ports = {
                kind: held.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1]
                for kind in ("GRPC", "HTTP", "METRICS")
            }
        self.url, self.grpc_address = (
            f"http://127.0.0.1:{self._ports['HTTP']}",
            f"127.0.0.1:{self._ports['GRPC']}",
        )
        self._command = [build_collector(source), "--config", configuration]
        self._env = clean_environment(
            **env, **{f"COLLECTOR_{kind}_PORT": str(port) for kind, port in self._ports.items()}
        )

    def __enter__(self):
        with (self.folder / "log").open("w") as log:
            self._process = subprocess.Popen(self._command, cwd=self.folder, env=self._env, stderr=log)

        def is_ready():
            if self._process.poll() is not None:
                raise RuntimeError(self.log)
            assert "Everything is ready" in self.log

        eventually(is_ready)
        return self

    def __exit__(self, *_):
        self.stop(signal.SIGKILL)

    def stop(self, how=signal.SIGTERM):
        self._process.send_signal(how)
        self._process.wait(60)

    @property
    def log(self):
        return (self.folder / "log").read_text()
