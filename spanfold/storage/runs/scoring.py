"""Finds the runs that evaluators have yet to score, and sums up what they have scored."""

from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any, Literal, NamedTuple
from uuid import UUID

from clickhouse_connect.driver.client import Client
from more_itertools import chunked

from spanfold.config.intervals import INTERVALS
from spanfold.model.marks import ROW_MARK, ScoreState, score_mark
from spanfold.model.record import TraceKey
from spanfold.model.trace import QUIET_SECONDS_OTHERWISE, RunSummary
from spanfold.storage.engine.database import COMMIT_SLACK_US, Database
from spanfold.storage.runs.activity import FINGERPRINT, WORKSPACES_A_QUERY
from spanfold.storage.runs.ended import ENDS_US, has_ended
from spanfold.storage.runs.filters import Selection, selected, without_searches
from spanfold.storage.runs.groupings import bind
from spanfold.storage.runs.order import RunKey
from spanfold.storage.runs.rows import READ_COLUMNS, SOME_RUNS, from_row
from spanfold.storage.runs.table import some_runs

_ROWS_A_BATCH = 20_000
Clock = Literal["settled", "arrived"]
"""The time by which rows are taken in order: when the run first arrived, or when its row settled.

A complete run's row settles when it is written. Any other settles `INTERVALS.quiet` before the run counts as
ended, so that the same wait after settling serves both.
"""


class Criteria(NamedTuple):
    """Which runs one evaluator is to score."""

    evaluator_id: str
    revision: int
    sample_rate: float
    since_us: int | None
    """A run that arrived and ended before this time, or that any revision has scored, is due only if it has
    changed since its score. With None, a run is due unless this revision has decided on it."""
    needs_a_row: bool
    """If true, only a run that was made for a dataset's row is due."""


class DueRun(NamedTuple):
    key: RunKey
    evaluator_ids: list[str]


class Scorable(NamedTuple):
    """All that a run's row offers to a rule."""

    run: RunSummary
    tools: list[tuple[str, str]]
    """The name and the status of each tool step."""


class ScoringStore:
    """Background reads have connections of their own, so that they hold up no user's query."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def settled_between(
        self, workspaces: Collection[str], after_us: int, up_to_us: int
    ) -> dict[str, tuple[int, ...]]:
        """Returns a fingerprint of the rows that settled in this time, for each workspace that has any."""
        found: dict[str, tuple[int, ...]] = {}
        for some in chunked(workspaces, WORKSPACES_A_QUERY):
            with self._database.apart() as client:
                rows = client.query(
                    f"SELECT workspace, {FINGERPRINT} FROM runs WHERE workspace IN {{some:Array(String)}} "
                    f"AND {_between('settled', after_us, up_to_us)} GROUP BY workspace",
                    {"some": some},
                ).result_rows
            found |= {workspace: tuple(fingerprint) for workspace, *fingerprint in rows}
        return found

    def end_of_batch(self, workspace: str, clock: Clock, after_us: int, up_to_us: int) -> int | None:
        """Returns the time up to which one query can take the rows, or None if there is no row."""
        column = _settled_us() if clock == "settled" else "created_at"
        micros = "moment" if clock == "settled" else "toUnixTimestamp64Micro(moment)"
        with self._database.apart() as client:
            count, last = client.query(
                f"SELECT count(), max({micros}) FROM (SELECT {column} AS moment FROM runs WHERE "
                f"workspace = {{workspace:String}} "
                f"AND {_between(clock, after_us, up_to_us)} ORDER BY moment LIMIT {_ROWS_A_BATCH})",
                {"workspace": workspace},
            ).result_rows[0]
        return None if not count else last if count == _ROWS_A_BATCH else up_to_us

    def due(
        self, selection: Selection, all_criteria: list[Criteria], clock: Clock, after_us: int, up_to_us: int
    ) -> list[DueRun]:
        with self._selecting(selection, _between(clock, after_us, up_to_us)) as (client, condition, values):
            each = ", ".join(
                f"if({_is_due(criteria, values)}, {place}, -1)" for place, criteria in enumerate(all_criteria)
            )
            rows = client.query(
                f"SELECT toUnixTimestamp64Micro(created_at) AS arrival, id, arrayFilter(place -> "
                f"place >= 0, [{each}]) AS due "
                f"FROM runs FINAL WHERE {condition} AND {has_ended(self._database.now_us())} "
                "AND notEmpty(due)",
                values,
            ).result_rows
        return [
            DueRun(RunKey(0, at, run_id), [all_criteria[place].evaluator_id for place in due])
            for at, run_id, due in rows
        ]

    def count_due(
        self, selection: Selection, criteria: Criteria, up_to_us: int, among: Selection | None = None
    ) -> int:
        with self._selecting(selection, "") as (client, condition, values):
            condition += f" AND {without_searches(among, values)[0]}" if among else ""
            condition += f" AND {has_ended(up_to_us)} AND {_between('arrived', 0, up_to_us)}"
            condition += f" AND {_is_due(criteria, values)}"
            return int(
                client.query(f"SELECT count() FROM runs FINAL WHERE {condition}", values).result_rows[0][0]
            )

    def first_due_us(self, selection: Selection, criteria: Criteria) -> int | None:
        """Returns the arrival of the oldest run that is due, or that will be once it has ended."""
        with self._selecting(selection, "") as (client, condition, values):
            condition += f" AND {_between('arrived', (criteria.since_us or 0) - 1, 2**62 // 1000)}"
            first: int | None = client.query(
                "SELECT minOrNull(toUnixTimestamp64Micro(created_at)) FROM runs FINAL "
                f"WHERE {condition} AND {_is_due(criteria, values)}",
                values,
            ).result_rows[0][0]
        return first

    def scorable(self, workspace: str, keys: list[RunKey]) -> dict[UUID, Scorable]:
        with self._database.apart() as client:
            rows = client.query(
                f"SELECT {READ_COLUMNS}, tools.tool_name AS step_names, tools.status AS step_statuses "
                f"FROM runs FINAL PREWHERE {SOME_RUNS}",
                some_runs(workspace, keys),
            ).named_results()
            return {
                row["id"]: Scorable(
                    from_row(row), list(zip(row["step_names"], row["step_statuses"], strict=True))
                )
                for row in rows
            }

    def tally(self, workspace: str, since_us: int) -> Counter[tuple[str, str]]:
        """Counts the runs by each mark of a score, and by people's opinion of them: good, bad or none."""
        with self._database.reading() as client:
            rows = client.query(
                "SELECT arrayJoin(score_marks) AS mark, arrayFirst(each -> each IN ('good', 'bad'), "
                "review_marks) AS opinion, "
                "count() FROM runs FINAL WHERE workspace = {workspace:String} AND notEmpty(score_marks) "
                "AND created_at >= fromUnixTimestamp64Micro({since:Int64}) GROUP BY mark, opinion",
                {"workspace": workspace, "since": since_us},
            ).result_rows
        return Counter({(mark, opinion): count for mark, opinion, count in rows})

    def with_the_score(self, workspace: str, name: str) -> Iterator[list[TraceKey]]:
        after, now = 0, self._database.now_us() + COMMIT_SLACK_US
        while end := self.end_of_batch(workspace, "arrived", after, now):
            with self._database.apart() as client:
                rows = client.query(
                    "SELECT DISTINCT id FROM runs WHERE workspace = {workspace:String} "
                    f"AND {_between('arrived', after, end)} AND has(scores.name, {{name:String}})",
                    {"workspace": workspace, "name": name},
                ).result_rows
            yield [TraceKey(workspace, run_id.bytes) for (run_id,) in rows]
            after = end

    @contextmanager
    def _selecting(self, selection: Selection, within: str) -> Iterator[tuple[Client, str, dict[str, Any]]]:
        with self._database.apart() as client:
            yield client, *selected(client, selection, within)


def _between(clock: Clock, after_us: int, up_to_us: int) -> str:
    after, up_to = int(after_us), int(up_to_us)
    if clock == "arrived":
        moment = "fromUnixTimestamp64Micro({})".format
        return f"created_at > {moment(after)} AND created_at <= {moment(up_to)}"
    # The third line implies the first two. They are stated because the indexes can use only them.
    earliest = after - QUIET_SECONDS_OTHERWISE * 10**6
    return (
        f"folded_us > {earliest} AND folded_us <= {up_to} "
        f"AND (folded_us > {after} OR last_arrival_us > {earliest}) "
        f"AND {_settled_us()} > {after} AND {_settled_us()} <= {up_to}"
    )


def _settled_us() -> str:
    """Returns SQL for the time at which a row settles, as `Clock` defines it."""
    return f"greatest(folded_us, {ENDS_US} - {round(INTERVALS.quiet * 10**6)})"


def _is_due(criteria: Criteria, values: dict[str, Any]) -> str:
    def has(state: int | ScoreState) -> str:
        return f"has(score_marks, {bind(values, score_mark(criteria.evaluator_id, state), 'String')})"

    if criteria.since_us is None:
        due = f"(NOT {has(criteria.revision)} OR {has('undecided')})"
    else:
        since = int(criteria.since_us)
        is_new = f"created_at >= fromUnixTimestamp64Micro({since}) OR {ENDS_US} >= {since}"
        is_scored = f"({has('passed')} OR {has('failed')} OR {has('labelled')} OR {has('undecided')})"
        due = f"NOT {is_scored} AND ({is_new} OR {has('stale')})"
    if criteria.needs_a_row:
        due += (
            f" AND arrayExists(pair -> startsWith(pair, {bind(values, f'{ROW_MARK}=', 'String')}), metadata)"
        )
    # The same runs are in the sample each time, and a higher rate only adds to them.
    draw = f"sipHash64(id, {bind(values, criteria.evaluator_id, 'String')}) % 1000000"
    return f"{due} AND {draw} < {round(criteria.sample_rate * 10**6)}" if criteria.sample_rate < 1 else due
