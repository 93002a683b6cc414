"""Runs an agent on each row of a dataset, and marks each run with its row and with the name of the pass.

    uv run examples/run_over_dataset.py DATASET PASS

It takes the server and its key from the `export OTEL_...` lines that `spanfold serve` prints. The key needs
the scopes read and ingest. To run your own agent, put it in the place of `answer`.
"""

import os
import sys
from urllib.parse import quote

import httpx
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.util.re import parse_env_headers
from support_agent import answer


def rows_of(dataset: str) -> list[dict[str, str]]:
    url = f"{os.environ['OTEL_EXPORTER_OTLP_ENDPOINT']}/api/v1/datasets/{quote(dataset)}/versions/latest/rows"
    headers = dict(parse_env_headers(os.environ["OTEL_EXPORTER_OTLP_HEADERS"], liberal=True))
    rows: list[dict[str, str]] = []
    while (
        page := httpx.get(url, params={"offset": len(rows)}, headers=headers)
        .raise_for_status()
        .json()["rows"]
    ):
        rows += page
    return rows


def main(dataset: str, name: str) -> None:
    provider = TracerProvider()
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    trace.set_tracer_provider(provider)
    for row in rows_of(dataset):
        # The source type keeps these runs out of the agent's own figures.
        marks = {"dataset.row": row["id"], "dataset.pass": name, "decimal.source_type": "evaluation"}
        with trace.get_tracer(__name__).start_as_current_span("dataset row", attributes=marks):
            print(answer(row["input"])[0])
    provider.shutdown()


if __name__ == "__main__":
    if len(sys.argv) != 3 or "OTEL_EXPORTER_OTLP_HEADERS" not in os.environ:
        sys.exit(__doc__)
    main(*sys.argv[1:])
