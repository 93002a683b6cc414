"""A repeatable sample of the runs that match, and the totals of them all."""

from typing import NamedTuple

from more_itertools import chunked

from spanfold.storage.engine.database import Database
from spanfold.storage.runs.filters import Selection, reading
from spanfold.storage.runs.order import RunKey
from spanfold.storage.runs.rows import SOME_RUNS
from spanfold.storage.runs.table import some_runs

_MAX_AGENTS, _RUNS_A_QUERY, _QUESTION_CHARS = 10_000, 2500, 20_000
_MONTH_US = 30 * 86_400 * 10**6


class AgentTotals(NamedTuple):
    run_count: int
    cost_usd: float
    tool_names: list[str]
    """Any of its runs has used these, whether it matches or not, since a month before the sample."""


class Sample(NamedTuple):
    keys: list[RunKey]
    """Their order is as good as random, so any start of them is a sample too."""
    record_counts: list[int]
    total: int
    cost_usd: float
    agents: dict[str, AgentTotals]


class AskedRun(NamedTuple):
    """What topics need of a run."""

    id: str
    question: str
    agent_name: str
    person: str
    """This is its user, or else its session, or else the run itself."""
    started_us: int
    status: str
    cost_usd: float
    scores: list[tuple[str, float | None, bool | None]]


class SampleStore:
    def __init__(self, database: Database) -> None:
        self._database = database

    def draw(self, workspace: str, selection: Selection, size: int) -> Sample:
        with reading(self._database, selection) as (client, condition, values):
            drawn = client.query(
                "SELECT toUnixTimestamp64Micro(created_at), id, arraySum(source_records) FROM runs FINAL "
                f"WHERE {condition} ORDER BY cityHash64(id) LIMIT {size}",
                values,
            ).result_rows
            # The first row is the roll-up's, of all agents.
            (_, total, cost), *agents = client.query(
                "SELECT agent_name, count() AS size, sum(ifNull(cost_usd, 0)) "
                f"FROM runs FINAL WHERE {condition} GROUP BY agent_name WITH ROLLUP "
                f"ORDER BY grouping(agent_name) DESC, size DESC LIMIT {_MAX_AGENTS}",
                values,
            ).result_rows or [("", 0, 0)]
        tools = self._tools_used(workspace, min(created_us for created_us, *_ in drawn)) if drawn else {}
        return Sample(
            [RunKey(created_us, created_us, run_id) for created_us, run_id, _ in drawn],
            [count for *_, count in drawn],
            max(total, len(drawn)),
            round(cost, 12),
            {name: AgentTotals(size, spent, tools.get(name, [])) for name, size, spent in agents},
        )

    def _tools_used(self, workspace: str, first_us: int) -> dict[str, list[str]]:
        with self._database.reading() as client:
            rows = client.query(
                "SELECT agent_name, groupUniqArrayArray(2000)(tool_names) FROM runs "
                "WHERE workspace = {workspace:String} "
                "AND created_at >= fromUnixTimestamp64Micro({since:Int64}) "
                f"AND notEmpty(tool_names) GROUP BY agent_name ORDER BY count() DESC LIMIT {_MAX_AGENTS}",
                {"workspace": workspace, "since": first_us - _MONTH_US},
            ).result_rows
        return dict(map(tuple, rows))

    def asked(self, workspace: str, keys: list[RunKey]) -> list[AskedRun]:
        """They keep their order."""
        query = (
            f"SELECT toString(id) AS run_id, substringUTF8(user_input, 1, {_QUESTION_CHARS}), agent_name, "
            "arrayFirst(notEmpty, [user_id, session_id, run_id]), started_us, toString(status), "
            "ifNull(cost_usd, 0), arrayZip(scores.name, scores.value, scores.passed) "
            f"FROM runs FINAL PREWHERE {SOME_RUNS}"
        )
        with self._database.reading() as client:
            pieces = [
                client.query(query, some_runs(workspace, some)) for some in chunked(keys, _RUNS_A_QUERY)
            ]
        found = {row[0]: AskedRun(*row) for piece in pieces for row in piece.result_rows}
        return [run for key in keys if (run := found.get(str(key.run_id)))]
