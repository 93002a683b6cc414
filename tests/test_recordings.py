"""Real emitters' requests, through a real server, however they arrive."""

import random
import signal
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import pytest

from tests.support.every_run import send_at_once
from tests.support.folding import fold_requests
from tests.support.recordings import EVERY_CASE, assert_detail_matches, assert_row_matches, paired
from tests.support.server import PROTOBUF, Server

REQUESTS = [request for case in EVERY_CASE for request in case.requests]


@pytest.fixture(scope="module")
def loaded(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("recordings") / "data") as server:
        send_at_once(server, REQUESTS)
        server.settle()
        yield server, server.rows()
        assert server.log == ""


def assert_case_matches(case, server, rows):
    """Returns the details."""
    details = []
    for expected in paired(case, rows):
        detail, row = server.run(expected["trace_id"]), rows[expected["trace_id"]]
        assert_detail_matches(expected, detail)
        assert_row_matches(expected, row)
        assert row == {key: detail[key] for key in row}
        details.append(detail)
    assert rows.keys().isdisjoint(case.not_runs)
    assert [server.run(trace_id)["is_run"] for trace_id in case.not_runs[:1]] in ([], [False])
    return details


def without_arrivals(run):
    return run | {"created_at": None, "children": [child | {"created_at": None} for child in run["children"]]}


@cache
def in_order(case):
    return {run["id"]: without_arrivals(run) for run in fold_requests(case.requests).values()}


def assert_all_match(server):
    server.settle()
    rows = server.rows()
    assert len(rows) == server.page()["total"] == sum(len(case.runs) for case in EVERY_CASE)
    for case in EVERY_CASE:
        for detail in assert_case_matches(case, server, rows):
            assert without_arrivals(detail) == in_order(case)[detail["id"]]


def send_concurrently(server, requests, seed):
    def send(request):
        if request.content_type == PROTOBUF and len(request.body) % 2:
            server.call(request.body, request.signal)
        else:
            server.send(*request)

    with ThreadPoolExecutor(32) as senders:
        list(senders.map(send, random.Random(seed).sample(requests, len(requests))))


@pytest.mark.lengthy
@pytest.mark.parametrize("case", EVERY_CASE, ids=repr)
def test_detail_and_list_match_what_happened(loaded, case):
    assert_case_matches(case, *loaded)


@pytest.mark.lengthy
def test_shuffled_repeated_and_concurrent(team):
    send_concurrently(team, REQUESTS * 2, seed=1)
    assert_all_match(team)


@pytest.mark.slow
def test_in_small_pieces_across_a_restart_and_a_kill(own_server):
    # Each record of the smaller cases is a request of its own.
    pieces = [piece for request in REQUESTS for piece in request.in_pieces(8)]
    random.Random(2).shuffle(pieces)
    third = len(pieces) // 3
    for start, how in ((0, signal.SIGTERM), (third - 50, signal.SIGKILL)):
        send_concurrently(own_server, pieces[start : start + third + 50], seed=3)
        own_server.stop(how)
        own_server.start()
    send_concurrently(own_server, pieces[2 * third - 50 :], seed=4)
    assert_all_match(own_server)
    assert own_server.log == ""
