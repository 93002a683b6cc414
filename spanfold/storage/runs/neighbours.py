"""The runs before a run, and those that are like it."""

from collections.abc import Sequence
from typing import Any

from more_itertools import constrained_batches

from spanfold.model.marks import ROW_MARK
from spanfold.model.record import to_micros
from spanfold.model.trace import RunSummary
from spanfold.storage.engine.database import PARAMETER_CHARS, Database

QUESTION_CHARS = 4000
_MINUTE_US = 60 * 10**6
_REMEMBERED_MINUTES = 31
_RUNS = "FROM runs FINAL WHERE workspace = {workspace:String} AND is_run"
_EARLIER_QUESTIONS = f"""
SELECT toString(id), earlier FROM (
    SELECT id, groupArray(substringUTF8(user_input, 1, {QUESTION_CHARS})) OVER (
        PARTITION BY session_id, agent_name ORDER BY started_us, id ROWS BETWEEN 3 PRECEDING AND 1 PRECEDING
    ) AS earlier
    FROM runs FINAL PREWHERE session_id IN {{sessions:Array(String)}}
    WHERE workspace = {{workspace:String}} AND is_run AND parent_trace_id = '' AND user_input != ''
) WHERE notEmpty(earlier) AND id IN {{ids:Array(UUID)}}
"""
_BUSY_MINUTES = f"""
SELECT agent_name, intDiv(started_us, {_MINUTE_US}) AS minute, min(started_us), max(ended_us) {_RUNS}
    AND started_us BETWEEN {{first:Int64}} AND {{last:Int64}} AND agent_name IN {{agents:Array(String)}}
    AND minute IN (SELECT arrayJoin(range(at - {_REMEMBERED_MINUTES}, at + 1)) FROM
        (SELECT arrayJoin({{minutes:Array(Int64)}}) AS at))
GROUP BY agent_name, minute
"""
_ALIKE = f"""
SELECT toString(id) FROM (
    SELECT id, substringUTF8(user_input, 1, 1000) AS question, tool_names, metadata {_RUNS}
        AND agent_name = {{agent:String}} AND id != {{id:UUID}} AND status = 'success' AND complete
        AND eval_outcome != 'fail' AND NOT has(review_marks, 'bad')
    ORDER BY created_at DESC LIMIT 20000
) ORDER BY has(metadata, {{row:String}}) DESC,
    ngramDistanceCaseInsensitiveUTF8(question, {{question:String}})
    - 0.2 * length(arrayIntersect(tool_names, {{tools:Array(String)}}))
        / greatest(length(arrayUnion(tool_names, {{tools:Array(String)}})), 1),
    id
LIMIT {{limit:UInt32}}
"""


class Neighbours:
    def __init__(self, database: Database) -> None:
        self._database = database

    def earlier_questions(self, workspace: str, runs: Sequence[RunSummary]) -> dict[str, list[str]]:
        """Gives, by a run's id, the inputs of its agent's last three runs before it in its session."""
        found: dict[str, list[str]] = {}
        in_sessions = (run for run in runs if run.session_id and run.user_input)
        for some in constrained_batches(
            in_sessions, 2 * PARAMETER_CHARS, get_len=lambda run: max(len(repr(run.session_id).encode()), 40)
        ):
            values = {"sessions": [*{run.session_id for run in some}], "ids": [run.id for run in some]}
            found |= self._rows(_EARLIER_QUESTIONS, workspace=workspace, **values)
        return found

    def idle_seconds(self, workspace: str, runs: Sequence[RunSummary]) -> dict[str, float]:
        """Gives, by a run's id, how long before it its agent was last at work, if within half an hour."""
        if not (starts := {run.id: to_micros(run.started_at) for run in runs}):
            return {}
        rows = self._rows(
            _BUSY_MINUTES,
            workspace=workspace,
            first=min(starts.values()) - _REMEMBERED_MINUTES * _MINUTE_US,
            last=max(starts.values()),
            agents=[*next(constrained_batches({run.agent_name for run in runs}, PARAMETER_CHARS))],
            minutes=[*{start // _MINUTE_US for start in starts.values()}],
        )
        busy, found = {(agent, minute): times for agent, minute, *times in rows}, {}
        for run in runs:
            start = starts[run.id]
            minutes = (start // _MINUTE_US - back for back in range(_REMEMBERED_MINUTES + 1))
            spells = (busy.get((run.agent_name, minute)) for minute in minutes)
            if ends := [spell[1] for spell in spells if spell and spell[0] < start]:
                found[run.id] = max(start - max(ends), 0) / 10**6
        return found

    def alike(self, workspace: str, run: RunSummary, limit: int) -> list[str]:
        """Gives those of its agent's latest good runs whose input and tools are most like its own."""
        rows = self._rows(
            _ALIKE,
            workspace=workspace,
            agent=run.agent_name,
            id=run.id,
            row=f"{ROW_MARK}={run.metadata.get(ROW_MARK)}",
            question=(run.user_input or "")[:1000],
            tools=run.tool_names[:50],
            limit=limit,
        )
        return [run_id for (run_id,) in rows]

    def _rows(self, query: str, **values: Any) -> Any:
        with self._database.reading() as client:
            return client.query(query, values).result_rows
