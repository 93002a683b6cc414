"""Joins runs to their child runs. A parent is a function of its own records and of its descendants'."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import NamedTuple

from spanfold.fold.stored import WEIGHT_MASK
from spanfold.model.record import RunRow, TraceKey
from spanfold.model.trace import RunSummary

# Some senders chain each turn of a conversation to the one before, and a turn must not refold them all.
GENERATIONS = 8

Load = Callable[[list[TraceKey]], Mapping[TraceKey, RunRow]]


class Family(NamedTuple):
    row: RunRow
    children: list[RunSummary]
    """In start order."""


def join_families(rows: Mapping[TraceKey, RunRow], load: Load) -> dict[TraceKey, Family]:
    """Both `rows` and `load` give runs folded from their own records alone."""
    known, asked, newest = dict(rows), set(rows), rows
    for _ in range(GENERATIONS):
        wanted = {child for key, row in newest.items() for child in _pointed_at(key, row)} - asked
        if not wanted:
            break
        asked |= wanted
        newest = load(list(wanted))
        known |= newest
    return {key: _family(key, known) if row.child_ids else Family(row, []) for key, row in rows.items()}


def _pointed_at(key: TraceKey, row: RunRow) -> Iterable[TraceKey]:
    return (TraceKey(key.workspace, child) for child in row.child_ids)


def _family(key: TraceKey, known: Mapping[TraceKey, RunRow]) -> Family:
    row, children = _with_children(key, known, (key,))
    # Pointers are only ever added, so the weight can only grow, as a version must.
    reached, newest = {key}, {key}
    for _ in range(GENERATIONS):
        newest = {child for each in newest for child in _pointed_at(each, known[each]) if child in known}
        newest -= reached
        reached |= newest
    weight_below = sum(known[each].version & WEIGHT_MASK for each in reached - {key})
    records = sum(known[each].record_count for each in reached)
    return Family(row._replace(version=row.version + weight_below, record_count=records), children)


def _with_children(key: TraceKey, known: Mapping[TraceKey, RunRow], path: tuple[TraceKey, ...]) -> Family:
    row = known[key]
    if row.deleted:
        return Family(row, [])
    children = [
        _with_children(child, known, (*path, child)).row.summary
        for child in (_pointed_at(key, row) if len(path) <= GENERATIONS else ())
        if child in known and child not in path and known[child].summary.parent_trace_id == row.summary.id
    ]
    if not children:
        return Family(row, [])
    children.sort(key=lambda child: (child.started_at, child.id))
    others = [child.agent_name for child in children if child.is_run and not _is_itself(child, row.summary)]
    summary = replace(row.summary, child_agents=list(dict.fromkeys(row.summary.child_agents + others)))
    # A root that does nothing but hand out work is a run all the same.
    summary.is_run |= any(child.is_run for child in children)
    _follow(summary, _standing(children))
    outcomes = row.child_outcomes + [(child.agent_name, child.status) for child in children]
    return Family(row._replace(summary=summary, child_outcomes=list(dict.fromkeys(outcomes))), children)


def _is_itself(child: RunSummary, parent: RunSummary) -> bool:
    """A coding agent may start itself in a second session, and is then no other agent."""
    sessions = {child.session_id, parent.session_id} - {None}
    return child.agent_name == parent.agent_name and len(sessions) == 2


def _standing(children: list[RunSummary]) -> list[RunSummary]:
    """Leaves out each failure that a retry made good: the same agent, later, on the same input."""
    last_good = {(child.agent_name, child.user_input): child for child in children if child.status != "error"}

    def was_retried(failed: RunSummary) -> bool:
        if not (again := last_good.get((failed.agent_name, failed.user_input))):
            return False
        # With no input to compare, two that overlap may well be doing different work.
        return again.started_at >= failed.ended_at or bool(
            failed.user_input and again.started_at > failed.started_at
        )

    return [child for child in children if child.status != "error" or not was_retried(child)]


def _follow(parent: RunSummary, children: list[RunSummary]) -> None:
    statuses = {child.status for child in children}
    if parent.status == "error" or statuses == {"success"}:
        return
    parent.status = "error" if statuses == {"error"} else "degraded"
    if parent.status == "error":
        last = children[-1]
        parent.error_message = (
            f"every child run failed; {last.agent_name}: {last.error_message or 'no message'}"
        )
