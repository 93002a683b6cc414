"""Finds the runs, deleted ones included, that may share a model call with others."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import groupby
from operator import attrgetter
from typing import Any, NamedTuple

from more_itertools import chunked, map_reduce

from spanfold.model.members import Sighted
from spanfold.model.record import Sighting
from spanfold.storage.engine.database import Database

# A server takes at most 128 KiB in one parameter.
_KEYS_A_QUERY = 8000
# Mock servers give every response the same id and the same token counts.
_RUNS_A_KEY_AT_ONE_TIME, _RUNS_AN_ID = 64, 500
_MAX_WINDOWS = 500
_SLACK_US = 10**6
_SIGHTED = (
    "(SELECT workspace, UUIDToNum(id) AS run_id, tracer, reach_us, started_us, ended_us, is_bare, call_keys, "
    "CAST([], 'Array(String)') AS services, toInt64(0) AS deleted_us FROM runs UNION ALL "
    "SELECT workspace, trace_id, tracer, toInt64(0), started_us, ended_us, is_bare, "
    "call_keys, source_services, "
    "toUnixTimestamp64Micro(at) FROM deletions)"
)
_AT_THE_TIME = "started_us <= {until:Int64} AND ended_us >= {since:Int64}"
_REACHES_THE_TIME = (
    "reach_us > 0 AND started_us - reach_us <= {until:Int64} AND ended_us + reach_us >= {since:Int64}"
)
# The number, from 1, of each window that a run overlaps.
_WINDOW = (
    "arrayJoin(arrayFilter((number, since, until) -> started_us <= until AND ended_us >= since, "
    "arrayEnumerate({sinces:Array(Int64)}), {sinces:Array(Int64)}, {untils:Array(Int64)}))"
)

_Alike = dict[tuple[int, int, int], list[bytes]]
"""The ids of some runs, by their tracer, their start and their end."""
_Meeting = tuple[list[bytes], Sighted]


class Company(NamedTuple):
    """What a workspace has at some time. Most have neither, and need no look at their keys."""

    has_two_tracers: bool = False
    has_far_reach: bool = False


class Sightings:
    def __init__(self, database: Database) -> None:
        self._database = database

    def company_of(self, runs: Mapping[str, Collection[Sighting]]) -> dict[str, Company]:
        """Takes runs by workspace, whose rows are stored."""
        ours = "workspace IN {workspaces:Array(String)}"
        query = (
            f"SELECT workspace, uniq(tracer) > 1, false FROM {_SIGHTED} "
            f"WHERE {ours} AND {_AT_THE_TIME} AND tracer > 0 GROUP BY workspace UNION ALL "
            f"SELECT DISTINCT workspace, false, true FROM runs WHERE {ours} AND {_REACHES_THE_TIME}"
        )
        values = _time_of([run for some in runs.values() for run in some], _SLACK_US) | {
            "workspaces": [*runs]
        }
        with self._database.writing() as client:
            rows = map_reduce(
                client.query(query, values).result_rows, lambda row: row[0], lambda row: row[1:]
            )
        return {name: Company(*map(any, zip(*rows.get(name, ()), strict=True))) for name in runs}

    def near(
        self, workspace: str, runs: Sequence[Sighting], company: Company
    ) -> tuple[set[bytes], list[Sighted]]:
        """The ids on both sides of each possible join, and the deleted runs that these may belong to."""
        found = [*self._at_the_same_time(workspace, runs)] if runs and company.has_two_tracers else []
        for reach_us, alike in map_reduce(runs, attrgetter("reach_us")).items():
            found += (
                self._within_reach(workspace, alike, reach_us) if reach_us or company.has_far_reach else ()
            )
        alive = {other.sighting.run_id for _, other in found if not other.deleted_us}
        own = {id(ids): ids for ids, _ in found}
        return alive.union(*own.values()), [other for _, other in found if other.deleted_us]

    def _at_the_same_time(self, workspace: str, runs: Sequence[Sighting]) -> Iterator[_Meeting]:
        windows = _windows(runs)
        own: dict[tuple[int, int], _Alike] = defaultdict(lambda: defaultdict(list))
        for window, alike in enumerate(windows, 1):
            for run in alike:
                for key in run.keys:
                    own[key, window][run.tracer, run.started_us, run.ended_us].append(run.run_id)
        times = [_time_of(alike, _SLACK_US) for alike in windows]
        values = _time_of(runs, _SLACK_US) | {
            "sinces": [time["since"] for time in times],
            "untils": [time["until"] for time in times],
        }
        tracer, *others = {run.tracer for run in runs}
        condition = _AT_THE_TIME if others else f"tracer != {int(tracer)} AND {_AT_THE_TIME}"
        keys = {key for key, _ in own}
        for window, found in self._find(workspace, keys, condition, values, _WINDOW, _RUNS_A_KEY_AT_ONE_TIME):
            other = found.sighting
            for (tracer, start, end), run_ids in own.get((other.keys[0], window), {}).items():
                overlap = min(end, other.ended_us) - max(start, other.started_us)
                if tracer != other.tracer and overlap >= -_SLACK_US:
                    yield run_ids, found

    def _within_reach(self, workspace: str, runs: Sequence[Sighting], reach_us: int) -> Iterator[_Meeting]:
        own: dict[int, _Alike] = defaultdict(lambda: defaultdict(list))
        for run in runs:
            for key in run.ids:
                own[key][run.tracer, run.started_us, run.ended_us].append(run.run_id)
        condition = _REACHES_THE_TIME
        if reach_us:
            condition = f"({_AT_THE_TIME} OR {condition})"
        for _, found in self._find(workspace, own, condition, _time_of(runs, reach_us), "0", _RUNS_AN_ID):
            other = found.sighting
            for (tracer, start, _), run_ids in own[other.keys[0]].items():
                # A run finds its own rows too, and those of a recording that is played again.
                if (tracer, start) != (other.tracer, other.started_us) and run_ids != [other.run_id]:
                    yield run_ids, found

    def _find(
        self,
        workspace: str,
        keys: Collection[int],
        condition: str,
        values: dict[str, Any],
        window: str,
        most: int,
    ) -> Iterator[tuple[int, Sighted]]:
        """Each run once for each of its keys and windows, with only that key."""
        query = (
            f"SELECT DISTINCT key, toUInt32({window}) AS place, run_id, tracer, reach_us, "
            "started_us, ended_us, "
            "is_bare, services, deleted_us FROM (SELECT arrayJoin(call_keys) AS key, * EXCEPT "
            f"call_keys FROM {_SIGHTED} "
            f"WHERE workspace = {{workspace:String}} AND {condition} AND key IN {{keys:Array(UInt32)}}) "
            f"ORDER BY ended_us DESC, run_id LIMIT {most} BY key, tracer, place"
        )
        for some in chunked(keys, _KEYS_A_QUERY):
            with self._database.writing() as client:
                found = client.query(
                    query,
                    values | {"workspace": workspace, "keys": some},
                    query_formats={"FixedString": "bytes"},
                )
            for key, place, *sighting, services, deleted_us in found.result_rows:
                yield place, Sighted(Sighting(*sighting)._replace(keys=[key]), services, deleted_us)


def _time_of(runs: Collection[Sighting], slack_us: int) -> dict[str, Any]:
    since, until = min(run.started_us for run in runs), max(run.ended_us for run in runs)
    return {"since": since - slack_us, "until": until + slack_us}


def _windows(runs: Sequence[Sighting]) -> list[list[Sighting]]:
    """Divides the runs by their start, so that equal calls of another time crowd none of theirs out."""
    runs = sorted(runs, key=attrgetter("started_us"))
    width = max(_SLACK_US, (runs[-1].started_us - runs[0].started_us) // _MAX_WINDOWS)
    return [list(alike) for _, alike in groupby(runs, lambda run: run.started_us // width)]
