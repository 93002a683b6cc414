"""Decides which records of some runs belong to another of them.

The decision follows from the runs as they are by themselves, and never from an earlier decision.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from operator import itemgetter
from typing import Any

from more_itertools import map_reduce

from spanfold.fold import sightings
from spanfold.fold.calls import Call
from spanfold.fold.run import FoldedRun
from spanfold.fold.sameness import is_fetched_again, is_one_execution, is_seen_twice
from spanfold.fold.sightings import POLL_REACH_NS, SCORE_REACH_NS, SLACK_NS, key_of
from spanfold.fold.stored import first_arrivals, weight_of
from spanfold.mapping.facts import Facts
from spanfold.model.members import Member, Sighted

# Of the steps that share a key, so many on either side in time are compared.
_NEAR_STEPS = 32


@dataclass(slots=True, eq=False)
class _Step:
    """A model call, a tool execution or a score."""

    run: FoldedRun
    lead: Facts
    records: list[Facts]
    keys: list[int]
    call: Call | None = None


@dataclass(slots=True)
class _Standing:
    rank: tuple[Any, ...]
    """A step goes from a run of lower rank to one of higher, so no two runs can each wait for the other."""
    is_bare: bool


class _Index:
    """Steps by their keys and their tracer, in the order of time."""

    def __init__(self, steps: Iterable[_Step]) -> None:
        self._steps: dict[int, dict[str, list[_Step]]] = defaultdict(lambda: defaultdict(list))
        for step in sorted(steps, key=_place):
            for key in step.keys:
                self._steps[key][step.lead.scope].append(step)

    def near(self, step: _Step) -> set[_Step]:
        found = set()
        for steps in (steps for key in step.keys for steps in self._steps.get(key, {}).values()):
            place = bisect_left(steps, step.lead.start, key=lambda each: each.lead.start)
            found.update(steps[max(place - _NEAR_STEPS, 0) : place + _NEAR_STEPS])
        return {other for other in found if other.run is not step.run}


def joins_among(runs: Collection[FoldedRun], deleted: Collection[Sighted] = ()) -> list[Member]:
    """Takes runs of one workspace, each folded without guests. A member may be of a deleted run."""
    standings = {run.key: _standing_of(run) for run in runs}
    steps = [step for run in runs for step in _steps_of(run, standings[run.key].is_bare)]
    scores = [step for run in runs for step in _scores_of(run)]
    index = _Index(steps)
    hosts = _hosts_of(steps, index, standings)
    for score in scores:
        if calls := [each for each in index.near(score) if _is_scored_by(each, score)]:
            hosts[score] = min(calls, key=lambda call: (abs(score.lead.start - call.lead.end), _place(call)))
    gone = map_reduce(
        ((key, run) for run in deleted for key in run.sighting.keys), itemgetter(0), itemgetter(1)
    )
    places: dict[_Step, tuple[bytes, bytes]] = {}
    for step in steps + scores:
        host = step
        while host in hosts:
            host = hosts[host]
        if run_id := gone and _deleted_owner(host, gone):
            places[step] = run_id, b""
        elif host.run is not step.run:
            places[step] = host.run.key.trace_id, host.lead.span_id
    return [*_guests(places), *_children(runs)]


def _standing_of(run: FoldedRun) -> _Standing:
    summary, is_bare = run.row.summary, sightings.has_only_calls(run.structure)
    shows = bool(run.calls or run.structure.agents.outermost), not is_bare, len(run.calls)
    tools = len(sightings.tools_of(run.structure))
    # Of two that show as much, the one that began first and ended last is around the other.
    around = -summary.started_at.timestamp(), summary.ended_at
    return _Standing((not run.can_lend, bool(run.posted), *shows, tools, *around, run.key), is_bare)


def _steps_of(run: FoldedRun, is_bare: bool) -> Iterator[_Step]:
    for call in run.calls:
        ids = [key_of(call.facts.response_id)] if call.facts.response_id else []
        yield _Step(run, call.lead, call.records, ids + sightings.likeness_keys(call, is_bare), call)
    for tool in sightings.shareable_tools(run.structure):
        yield _Step(run, tool, [tool], [sightings.tool_key(tool)])


def _scores_of(run: FoldedRun) -> Iterator[_Step]:
    for score in sightings.scores_of_other_runs(run.structure) if run.can_lend else ():
        yield _Step(run, score, [score], [key_of(sightings.response_of(score) or "")])


def _hosts_of(steps: list[_Step], index: _Index, standings: dict[Any, _Standing]) -> dict[_Step, _Step]:
    """The nearest pairs in time are joined first."""
    pairs: list[tuple[int, _Step, _Step, bool]] = []
    for guest in (step for step in steps if step.run.can_lend and not step.run.posted):
        own = standings[guest.run.key]
        for host in (each for each in index.near(guest) if standings[each.run.key].rank > own.rank):
            if host.call and guest.call:
                is_seen = is_seen_twice(host.call, guest.call, own.is_bare)
                is_one = is_seen or (own.is_bare and is_fetched_again(host.call, guest.call))
            else:
                is_served = not host.call and sightings.has_only_tools(guest.run.structure)
                is_one = is_seen = is_served and is_one_execution(host.lead, guest.lead)
            if is_one:
                pairs.append((abs(host.lead.start - guest.lead.start), guest, host, is_seen))
    hosts: dict[_Step, _Step] = {}
    taken = set()
    for _, guest, host, is_seen in sorted(pairs, key=lambda pair: (pair[0], *map(_place, pair[1:3]))):
        # One tracer reports a step once, so two of its steps cannot be the same one.
        if guest not in hosts and not (is_seen and (host, guest.lead.scope) in taken):
            hosts[guest] = host
            taken.add((host, guest.lead.scope))
    return hosts


def _is_scored_by(step: _Step, score: _Step) -> bool:
    is_named = step.call is not None and step.call.facts.response_id == sightings.response_of(score.lead)
    return is_named and _may_be_about(score.lead, step.lead.start, step.lead.end)


def _may_be_about(score: Facts, start: int, end: int) -> bool:
    """A score comes after its call, by a clock that may be wrong."""
    return start - POLL_REACH_NS <= score.start <= end + SCORE_REACH_NS


def _deleted_owner(step: _Step, gone: dict[int, list[Sighted]]) -> bytes | None:
    """A deleted run has only its keys left, so this is asked only of what arrived after the deletion."""
    if step.run.can_lend and not step.run.posted:
        for key in step.keys:
            for deleted in gone.get(key, ()):
                is_late = step.run.arrival_of(step.lead) > deleted.deleted_us
                if is_late and _was_of(step, key, deleted):
                    return deleted.sighting.run_id
    return None


def _was_of(step: _Step, key: int, deleted: Sighted) -> bool:
    lead, own, run = step.lead, step.run.row.sighting, deleted.sighting
    start, end = run.started_us * 1000, run.ended_us * 1000
    if lead.scores and not step.call:
        return _may_be_about(lead, start, end)
    # A whole run would have been the host of a bare trace, and outlasts it.
    if not own or (run.is_bare and not own.is_bare):
        return False
    is_by_id = key in own.ids
    if is_by_id and own.is_bare and step.call and sightings.has_a_unique_id(step.call):
        return start - POLL_REACH_NS <= lead.start <= end + POLL_REACH_NS
    is_alike = is_by_id or (own.is_bare and (lead.service or "") in deleted.services)
    return (
        is_alike
        and own.tracer != run.tracer
        and start - SLACK_NS <= lead.start
        and lead.end <= end + SLACK_NS
    )


def _guests(places: dict[_Step, tuple[bytes, bytes]]) -> Iterator[Member]:
    for (source, run_id), steps in map_reduce(places, lambda step: (step.run.key, places[step][0])).items():
        spans = {facts.record_id: places[step][1] for step in steps for facts in step.records}
        stored = [row for record_id in spans for row in steps[0].run.stored_by_id[record_id]]
        record_ids = sorted(spans)
        yield Member(
            source.workspace,
            run_id,
            source.trace_id,
            "guest",
            record_ids,
            span_ids=[spans[record_id] for record_id in record_ids],
            weight=weight_of(stored),
            arrivals=first_arrivals(stored),
        )


def _children(runs: Collection[FoldedRun]) -> Iterator[Member]:
    """A subagent's prompt is the child of the run whose request to its session is nearest in time."""
    requests = defaultdict(list)
    for run in runs:
        for facts in run.structure.records if run.structure.has_roles else ():
            if facts.role.asks_session:
                requests[facts.role.asks_session].append((facts.start, run.key.trace_id))
    for run in runs:
        summary, own = run.row.summary, run.row.sighting
        if own and not summary.parent_trace_id and (asked := requests.get(summary.session_id or "")):
            distance, parent_id = min((abs(own.started_us * 1000 - at), run_id) for at, run_id in asked)
            if distance <= POLL_REACH_NS and parent_id != run.key.trace_id:
                arrivals = first_arrivals(run.stored)[:1]
                yield Member(run.key.workspace, parent_id, run.key.trace_id, "child", arrivals=arrivals)


def _place(step: _Step) -> tuple[int, bytes, int]:
    return step.lead.start, step.run.key.trace_id, step.lead.record_id
