"""A Collector with `clickhouseexporter`, the peer that maps and folds nothing, on the same workload.

Like Spanfold, it answers only once the spans are synced to disk.
"""

import time
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from benchmarks.senders import SENDERS, deliver, for_seconds, grpc_sender, http_sender
from benchmarks.workload import RUNS_A_REQUEST, SPANS_A_RUN, Workload
from spanfold.storage.engine.on_server import ServerDatabase
from tests.support.clickhouse import ClickHouse, new_database
from tests.support.collector import Collector, exporting_to

SOURCE = Path(__file__).with_name("collector")
_SYNCED = "fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1"
# Half of the senders fill a batch, so that the others' requests are decoded during its insert.
_BATCH_SPANS = SENDERS // 2 * RUNS_A_REQUEST * SPANS_A_RUN


def ingest_rate(folder: Path, workload: Workload, transport: str, seconds: float) -> float:
    """Spans a second. Afterwards the table must hold every span that was acknowledged."""
    with (
        ClickHouse(folder / "clickhouse") as server,
        new_database(server.url) as url,
        closing(ServerDatabase(url)) as database,
        Collector(folder / "collector", _storing_in(url), SOURCE) as collector,
        database.writing() as client,
    ):
        # The exporter has made its tables by now, and has no setting for syncing them.
        client.command(f"ALTER TABLE otel_traces MODIFY SETTING {_SYNCED}")
        connect = (
            partial(http_sender, collector.url.removeprefix("http://"), "")
            if transport == "http"
            else partial(grpc_sender, collector.grpc_address, "")
        )
        delivered = deliver(connect, workload.whole(), for_seconds(seconds))
        rate = delivered.spans / (time.monotonic() - delivered.began)
        if (stored := client.command("SELECT count() FROM otel_traces")) != delivered.spans:
            raise RuntimeError(f"the Collector stored {stored} of {delivered.spans} spans:\n{collector.log}")
        return rate


def _storing_in(url: str) -> dict[str, Any]:
    parts = urlsplit(url)
    exporter = {
        "endpoint": f"http://{parts.hostname}:{parts.port}",
        "username": parts.username,
        "password": unquote(parts.password or ""),
        "database": parts.path.strip("/"),
        "async_insert": False,
        "connection_params": {"async_insert": "0"},
        "timeout": "60s",
        "sending_queue": {
            "wait_for_result": True,
            "batch": {"sizer": "items", "min_size": _BATCH_SPANS, "flush_timeout": "200ms"},
        },
    }
    return exporting_to("clickhouse", exporter, signals=["traces"])
