"""When a run with no root gets scored."""

import shlex

from tests.support.otlp import Trace, traces
from tests.support.posted import a_run, post
from tests.support.scores import scored, scores_of
from tests.support.server import Server, with_the_clock_moved


def test_a_run_behind_a_traced_gateway_is_scored(team):
    team.api("/evaluators", {"template_id": "finished"})
    (entry := (trace := Trace()).agent(1, 99)).flags = 0x300
    team.send(traces(entry))
    assert scored(team, trace.id, "finished")["finished"]["passed"] is True


def test_a_run_with_no_root_is_scored_after_two_quiet_minutes_or_else_an_hour(tmp_path):
    ended, abandoned = Trace(), Trace()

    def scores_at(server, name):
        scored(server, post(server, a_run()), "finished")
        return [scores_of(server, each.id).get(name, {}).get("passed") for each in (ended, abandoned)]

    with Server(tmp_path / "data") as server:
        server.send(traces(ended.agent(1, 99), ended.chat(2, 1), abandoned.chat(2, 1, (7, 7))))
        server.settle()
        server.api("/evaluators", {"template_id": "finished"})
        assert scores_at(server, "finished") == [None, None]
    with Server(tmp_path / "data", before=with_the_clock_moved(125)) as server:
        assert scores_at(server, "finished") == [True, None]
        # Its first score is no sign of life, so a backfill takes it at once.
        server.cli("evaluators", "add", "no_failed_tool")
        assert server.api("/evaluators/no_failed_tool/backfill", {})["total"] == 3
        scored(server, ended.id, "no_failed_tool")
        assert scores_at(server, "no_failed_tool") == [True, None]
    with Server(tmp_path / "data", before=with_the_clock_moved(3605)) as server:
        assert scores_at(server, "finished") == [True, False]


def test_a_pass_takes_a_run_with_no_root_once_it_counts_as_ended(tmp_path):
    gate = shlex.split("compare --dataset golden --before old --after new --fail-if worse_rows>0")
    with Server(tmp_path / "data") as server:
        server.api("/datasets", {"name": "golden", "trace_ids": [post(server, a_run(user_input="Q"))]})
        (row,) = server.get("/api/v1/datasets/golden/versions/latest/rows")["rows"]
        for name in ("old", "new"):
            marks = {"dataset.row": row["id"], "dataset.pass": name}
            server.send(traces(Trace().agent(1, 99, attributes=marks)))
        server.settle()
        server.cli(*gate, code=3)
    with Server(tmp_path / "data", before=with_the_clock_moved(125)) as server:
        server.cli(*gate)
