"""The stock OpenTelemetry SDK, set up from the environment alone, against a real server."""

import subprocess
import sys

import pytest

from tests.support.server import clean_environment

AGENT = """
import os
from importlib import import_module
from opentelemetry.sdk._logs import LoggerProvider
from opentelemetry.sdk._logs.export import BatchLogRecordProcessor
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import PeriodicExportingMetricReader
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

package = "opentelemetry.exporter.otlp.proto." + os.environ["TRANSPORT"]
spans, logs, metrics = (import_module(f"{package}.{name}_exporter") for name in ("trace", "_log", "metric"))
tracing, logging = TracerProvider(), LoggerProvider()
tracing.add_span_processor(BatchSpanProcessor(spans.OTLPSpanExporter()))
logging.add_log_record_processor(BatchLogRecordProcessor(logs.OTLPLogExporter()))
metering = MeterProvider([PeriodicExportingMetricReader(metrics.OTLPMetricExporter())])
tracer, logger = tracing.get_tracer("app"), logging.get_logger("app")

agent = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": "stock"}
chat = {"gen_ai.operation.name": "chat", "gen_ai.request.model": "gpt-4o", "gen_ai.usage.input_tokens": 12}
with tracer.start_as_current_span("run", attributes=agent) as root:
    with tracer.start_as_current_span("chat", attributes=chat):
        logger.emit(event_name="gen_ai.user.message", body={"content": "Hello?"})
        logger.emit(body="an ordinary log line")
        logger.emit(event_name="gen_ai.choice", body={"finish_reason": "stop", "message": {"content": "Hi."}})
metering.get_meter("app").create_counter("calls").add(1)
for provider in (tracing, logging, metering):
    provider.shutdown()
print(f"{root.get_span_context().trace_id:032x}")
"""


def run_agent(server, transport, key, compression="none"):
    env = clean_environment(
        TRANSPORT=transport,
        OTEL_EXPORTER_OTLP_ENDPOINT=server.url if transport == "http" else f"http://{server.grpc_address}",
        OTEL_EXPORTER_OTLP_HEADERS=f"authorization=Bearer%20{key}",
        **({} if compression == "none" else {"OTEL_EXPORTER_OTLP_COMPRESSION": compression}),
    )
    return subprocess.run([sys.executable, "-c", AGENT], env=env, capture_output=True, text=True, check=True)


def rejected(server):
    return [
        server.metric(f'spanfold_records_rejected_total{{signal="{name}"}}') for name in ("logs", "metrics")
    ]


@pytest.mark.parametrize("compression", ["none", "gzip"])
@pytest.mark.parametrize("transport", ["http", "grpc"])
def test_every_signal_on(server, transport, compression):
    before = rejected(server)
    agent = run_agent(server, transport, server.key, compression)
    run = server.run(agent.stdout.strip())
    assert (run["agent_name"], run["user_input"], run["final_output"]) == ("stock", "Hello?", "Hi.")
    assert (run["input_tokens"], run["span_count"], run["complete"]) == (12, 2, True)
    # One log line and one data point, each sent once: the SDK did not retry.
    assert rejected(server) == [before[0] + 1, before[1] + 1]
    assert "Failed" not in agent.stderr
    assert "retry" not in agent.stderr.lower()


@pytest.mark.parametrize("transport", ["http", "grpc"])
def test_a_wrong_key_stores_nothing_and_is_not_retried(server, transport):
    agent = run_agent(server, transport, "wrong")
    assert server.http.get(f"/api/v1/traces/{agent.stdout.strip()}").status_code == 404
    assert ("401" if transport == "http" else "UNAUTHENTICATED") in agent.stderr
    assert "retry" not in agent.stderr.lower()
