"""Finds the runs that may share a model call with others."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby
from operator import attrgetter
from typing import Any, NamedTuple, Self
from uuid import UUID

from more_itertools import chunked, map_reduce

from spanfold.model.record import SEEKS_A_CALL_TO_SCORE, RunRow, to_micros
from spanfold.storage.engine.database import Database

# A server takes at most 128 KiB in one parameter.
_KEYS_A_QUERY = 8000
# Mock servers give every response the same id.
_RUNS_A_KEY = 32
_AT_THE_TIME = "started_us <= {until:Int64} AND ended_us >= {since:Int64}"
_MAX_WINDOWS = 500
# The number, from 1, of each window that a run overlaps.
_WINDOW = (
    "arrayJoin(arrayFilter((number, since, until) -> started_us <= until AND ended_us >= since, "
    "arrayEnumerate({sinces:Array(Int64)}), {sinces:Array(Int64)}, {untils:Array(Int64)}))"
)


class Sighting(NamedTuple):
    run_id: bytes
    seeks: int
    started_us: int
    ended_us: int
    keys: Sequence[int] = ()

    @classmethod
    def of(cls, row: RunRow) -> Self:
        run = row.summary
        return cls(
            UUID(run.id).bytes, row.seeks, to_micros(run.started_at), to_micros(run.ended_at), row.call_keys
        )


class Strays:
    def __init__(self, database: Database) -> None:
        self._database = database

    def exist(self, workspace: str) -> bool:
        with self._database.writing() as client:
            query = "SELECT 1 FROM runs WHERE workspace = {workspace:String} AND seeks > 0 LIMIT 1"
            return bool(client.query(query, {"workspace": workspace}).result_rows)

    def sharing_a_key(
        self, workspace: str, runs: list[Sighting], slack_us: int
    ) -> Iterator[tuple[Sighting, Sighting]]:
        """Each of `runs` with each other run that it may have to be joined to."""
        # Whole runs, scores and lone calls each take a query, however many tracers the calls are from.
        for alike in map_reduce(runs, lambda run: min(run.seeks, SEEKS_A_CALL_TO_SCORE + 1)).values():
            yield from self._sharing_a_key(workspace, alike, slack_us)

    def _sharing_a_key(
        self, workspace: str, runs: list[Sighting], slack_us: int
    ) -> Iterator[tuple[Sighting, Sighting]]:
        """A score may come at any time. Two sights of one call must be at the same time."""
        seeks, *other_tracers = {run.seeks for run in runs}
        windows = _windows(runs, slack_us)
        by_key = defaultdict(list)
        for window, alike in enumerate([runs, *windows]):
            for run in alike:
                for key in run.keys:
                    by_key[key, window].append(run)
        sinces = [alike[0].started_us - slack_us for alike in windows]
        untils = [max(run.ended_us for run in alike) + slack_us for alike in windows]
        values: dict[str, Any] = {"workspace": workspace, "sinces": sinces, "untils": untils}
        values |= {"since": sinces[0], "until": max(untils)}
        if seeks == SEEKS_A_CALL_TO_SCORE:
            conditions = {f"seeks != {seeks} AND hasAny(call_keys, {{keys:Array(UInt32)}})": "0"}
        else:
            at_the_time = _AT_THE_TIME if other_tracers else f"seeks != {int(seeks)} AND {_AT_THE_TIME}"
            conditions = {f"seeks = {SEEKS_A_CALL_TO_SCORE}": "0", at_the_time: _WINDOW}
        query = " UNION ALL ".join(
            f"(SELECT DISTINCT key, toUInt32({window}) AS place, id, seeks, started_us, ended_us FROM "
            "(SELECT arrayJoin(call_keys) AS key, id, seeks, started_us, ended_us FROM runs "
            f"WHERE workspace = {{workspace:String}} AND {condition} AND key IN {{keys:Array(UInt32)}}) "
            f"ORDER BY ended_us DESC LIMIT {_RUNS_A_KEY} BY key, seeks, place)"
            for condition, window in conditions.items()
        )
        for keys in chunked({key for key, _ in by_key}, _KEYS_A_QUERY):
            with self._database.writing() as client:
                rows = client.query(query, values | {"keys": keys}).result_rows
            for key, window, run_id, *rest in rows:
                other = Sighting(run_id.bytes, *rest)
                near = [
                    run
                    for run in by_key.get((key, window), ())
                    if run.seeks != other.seeks
                    and run.run_id != other.run_id
                    and _may_meet(run, other, slack_us)
                ]
                yield from ((run, other) for run in near[:_RUNS_A_KEY])


def _windows(runs: list[Sighting], slack_us: int) -> list[list[Sighting]]:
    """The runs in order of start, in groups, so that equal calls of another time crowd none of theirs out."""
    runs = sorted(runs, key=attrgetter("started_us"))
    width = max(slack_us, (runs[-1].started_us - runs[0].started_us) // _MAX_WINDOWS)
    return [list(alike) for _, alike in groupby(runs, lambda run: run.started_us // width)]


def _may_meet(first: Sighting, second: Sighting, slack_us: int) -> bool:
    overlap = min(first.ended_us, second.ended_us) - max(first.started_us, second.started_us)
    return overlap >= -slack_us or SEEKS_A_CALL_TO_SCORE in (first.seeks, second.seeks)
