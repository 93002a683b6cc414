"""Real emitters' requests, through a real server, however they arrive."""

import random
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.every_run import send_at_once
from tests.support.folding import fold_requests
from tests.support.recordings import CASES, assert_detail_matches, assert_row_matches
from tests.support.server import PROTOBUF, Server

REQUESTS = [request for case in CASES for request in case.requests]


@pytest.fixture(scope="module")
def loaded(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("recordings") / "data") as server:
        send_at_once(server, REQUESTS)
        server.settle()
        yield server, server.rows()
        assert server.log == ""


def assert_case_matches(case, server, rows):
    for expected in case.runs:
        detail, row = server.run(expected["trace_id"]), rows[expected["trace_id"]]
        assert_detail_matches(expected, detail)
        assert_row_matches(expected, row)
        assert row == {key: detail[key] for key in row}
    for trace_id in case.not_runs:
        assert trace_id not in rows
        assert server.run(trace_id)["is_run"] is False


def assert_all_match(server):
    server.settle()
    rows = server.rows()
    assert len(rows) == server.page()["total"] == sum(len(case.runs) for case in CASES)
    for case in CASES:
        assert_case_matches(case, server, rows)
    for trace_id, in_order in fold_requests(REQUESTS).items():
        assert server.run(trace_id) | {"created_at": None} == in_order | {"created_at": None}


def send_concurrently(server, requests, seed):
    def send(request):
        if request.content_type == PROTOBUF and len(request.body) % 2:
            server.call(request.body, request.signal)
        else:
            server.send(*request)

    with ThreadPoolExecutor(16) as senders:
        list(senders.map(send, random.Random(seed).sample(requests, len(requests))))


def test_every_recording_is_here():
    assert len(CASES) >= 72


@pytest.mark.parametrize("case", CASES, ids=repr)
def test_detail_and_list_match_what_happened(loaded, case):
    assert_case_matches(case, *loaded)


def test_shuffled_repeated_and_concurrent(own_server):
    send_concurrently(own_server, REQUESTS * 3, seed=1)
    assert_all_match(own_server)


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL], ids=lambda how: how.name)
def test_one_record_a_request_across_a_restart(own_server, how):
    singles = [single for request in REQUESTS for single in request.one_record_each()]
    random.Random(2).shuffle(singles)
    half = len(singles) // 2
    send_concurrently(own_server, singles[:half], seed=3)
    own_server.stop(how)
    own_server.start()
    send_concurrently(own_server, singles[half - 50 :], seed=4)
    assert_all_match(own_server)
