"""A query has limits, and ends when its client leaves."""

import httpx
import pytest

from tests.support.histories import long_run
from tests.support.otlp import Trace
from tests.support.server import Server, eventually

# The list's condition is replaced by one that takes for ever, or by one that takes much memory.
COSTLY = """
from spanfold.storage.runs import filters
def with_search(client, searches, condition, values):
    costly = {"slow": "sum(sipHash64(number))", "large": "length(groupArray(number))"}[searches[0]]
    return f"{condition} AND (SELECT {costly} FROM numbers(1e13)) > 0", values
filters.with_search = with_search
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("search", "seconds", "limit"), [("slow", 1, "1 s"), ("large", 99, "512 MiB of memory")]
)
def test_a_query_past_a_limit_gets_a_reply_that_names_it(tmp_path, search, seconds, limit):
    with Server(tmp_path / "data", before=f"{COSTLY}INTERVALS.query = {seconds}") as server:
        reply = server.http.get("/api/v1/traces", params={"search": search})
        assert (reply.status_code, f"over the limit of {limit}: narrow" in reply.text) == (413, True)


@pytest.mark.slow
def test_queries_stop_when_their_clients_leave_and_hold_up_no_plain_list(tmp_path):
    with Server(tmp_path / "data", before=COSTLY + "INTERVALS.query = 3600") as server:
        # More than may run at once, so the last is answered only if the earlier ones have stopped.
        for _ in range(3):
            with pytest.raises(httpx.TimeoutException):
                server.http.get("/api/v1/traces/stats", params={"search": "slow"}, timeout=0.4)
            assert server.page()["total"] == 0

        def can_search():
            assert server.http.get("/api/v1/traces", params={"text": "word"}).status_code == 200

        eventually(can_search)
        assert server.log == ""


def test_a_client_that_leaves_in_the_middle_of_a_large_detail_is_no_error(team):
    for body in long_run(70, trace := Trace()):
        team.send(body)
    with team.http.stream("GET", f"/api/v1/traces/{trace.id.hex()}") as response:
        assert next(response.iter_raw()).startswith(b"{")
    assert len(team.run(trace.id)["llm_calls"][-1]["rendered_input"]) == 139
    assert "Traceback" not in team.log
