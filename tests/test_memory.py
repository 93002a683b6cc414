"""Memory grows with a request's bytes, whatever their shape."""

import random

import pytest

from tests.support.otlp import Trace, traces
from tests.support.server import JSON, PROTOBUF, Server
from tests.support.shapes import chat, field, request, shapes

SIZE = 16 * 2**20
SHAPES = shapes(random.Random(7), SIZE)


@pytest.mark.slow
@pytest.mark.parametrize("shape", SHAPES)
def test_peak_memory_through_ingest_a_crash_and_a_read(tmp_path, shape):
    body, is_json = SHAPES[shape]()
    with Server(tmp_path / "data") as server:
        at_rest = server.memory("VmHWM")
        assert server.post(body, content_type=JSON if is_json else PROTOBUF).status_code in (200, 413)
        peaks = [server.memory("VmHWM")]
    with server:
        server.settle()
        for row in server.page(limit=1, include_non_runs=True)["traces"]:
            server.run(row["id"])
        peaks.append(server.memory("VmHWM"))
    assert max(peaks) - at_rest < 700 * 2**20


def test_a_record_past_the_limit_of_events_is_rejected_alone(team):
    at_the_limit, beside = chat() + field(11, b"") * 199_000, Trace().chat(1).SerializeToString()
    reply = team.send(request(at_the_limit, chat() + field(11, b"") * 200_001, beside))
    assert reply.headers["Spanfold-Rejected"] == "too_dense=1"
    team.settle()
    assert len(team.rows()) == 2


def test_the_log_holds_a_resource_once_and_gives_it_back_after_a_crash(tmp_path):
    blob, sent = random.Random(1).randbytes(2**16).hex(), [Trace() for _ in range(300)]
    with Server(tmp_path / "data", before="INTERVALS.flush = 3600") as server:
        server.send(traces(*(each.chat(1) for each in sent), resource={"blob": blob}))
    assert 0 < sum(file.stat().st_size for file in server.data_dir.glob("log/*")) < 3 * len(blob)
    with server:
        assert blob in str(server.run(sent[-1].id))
