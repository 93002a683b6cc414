"""A real Collector before Spanfold, with the configuration that users deploy, and after it."""

import signal

import httpx
import pytest
from opentelemetry.exporter.otlp.proto.grpc.trace_exporter import OTLPSpanExporter as GrpcExporter
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter as HttpExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

from tests.support.collector import TO_A_FILE, Collector
from tests.support.every_run import assert_same_runs, everything_in, send_everything
from tests.support.needs import needs
from tests.support.recordings import CASES, assert_row_matches
from tests.support.server import Server, eventually

pytestmark = [pytest.mark.slow, needs("go", "to build a Collector")]


def run_agent(exporter, times):
    provider = TracerProvider(shutdown_on_exit=False)
    provider.add_span_processor(BatchSpanProcessor(exporter, max_export_batch_size=25))
    tracer = provider.get_tracer("agent")
    call = {"gen_ai.operation.name": "chat", "gen_ai.usage.input_tokens": 7}
    for _ in range(times):
        with tracer.start_as_current_span("run", attributes={"gen_ai.operation.name": "invoke_agent"}):
            for _ in range(2):
                tracer.start_span("chat", attributes=call).end()
    provider.shutdown()


@pytest.mark.parametrize("transport", ["grpc", "http"])
def test_nothing_is_lost_when_spanfold_and_then_the_collector_are_killed(tmp_path, transport):
    with (
        Server(tmp_path / "data") as server,
        Collector(tmp_path / "collector", SPANFOLD_URL=server.url, SPANFOLD_API_KEY=server.key) as collector,
    ):

        def exporter():
            if transport == "grpc":
                return GrpcExporter(collector.grpc_address, insecure=True)
            return HttpExporter(f"{collector.url}/v1/traces")

        def has(runs):
            assert [(row["input_tokens"], row["span_count"]) for row in server.rows().values()] == [
                (14, 3)
            ] * runs

        run_agent(exporter(), 50)
        eventually(lambda: has(50))
        run_agent(exporter(), 100)
        server.stop(signal.SIGKILL)
        run_agent(exporter(), 100)
        collector.stop(signal.SIGKILL)
        with collector:
            server.start_again()
            eventually(lambda: has(250), 90)


def test_the_recordings_are_exact_after_the_collectors_batching(tmp_path, team):
    with Collector(tmp_path / "collector", SPANFOLD_URL=team.url, SPANFOLD_API_KEY=team.key) as collector:
        with httpx.Client(base_url=collector.url) as agent:
            for body, kind, content_type in (request for case in CASES for request in case.requests):
                agent.post(
                    f"/v1/{kind}", content=body, headers={"Content-Type": content_type}
                ).raise_for_status()

        def all_match():
            rows = team.rows()
            for expected in (run for case in CASES for run in case.runs):
                assert expected["trace_id"] in rows
                assert_row_matches(expected, rows[expected["trace_id"]])

        eventually(all_match)


@pytest.mark.parametrize("transport", ["grpc", "http"])
def test_what_is_forwarded_to_a_collectors_file_imports_as_the_same_runs(tmp_path, team, transport):
    with Collector(tmp_path / "collector", TO_A_FILE) as collector:
        url = collector.url if transport == "http" else f"grpc://{collector.grpc_address}"
        with Server(tmp_path / "data", "--forward-to", url) as server:
            send_everything(server)
            expected = everything_in(server)

            def all_are_sent():
                sent = server.total("spanfold_forwarded_records_total")
                assert (sent > 0, server.total("spanfold_forward_lag_seconds")) == (True, 0)

            eventually(all_are_sent)
        collector.stop()
    team.cli("import", collector.folder / "out.jsonl")
    assert_same_runs(everything_in(team), expected)


def test_a_sender_of_metrics_is_answered_and_shows_in_sources(tmp_path, team):
    metric = {"name": "tokens", "sum": {"dataPoints": [{"asInt": "1"}]}}
    with Collector(tmp_path / "collector", SPANFOLD_URL=team.url, SPANFOLD_API_KEY=team.key) as collector:
        sent = {"resourceMetrics": [{"scopeMetrics": [{"metrics": [metric]}]}]}
        assert httpx.post(f"{collector.url}/v1/metrics", json=sent).status_code == 200

        def is_told():
            assert "metrics" in str(team.get("/api/v1/sources")["sources"])

        eventually(is_told)
