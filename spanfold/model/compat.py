"""The one rule for whether a run still stands after its agent has changed.

It is stated as a test of the run's tools, which both the detail and the list's SQL apply.
"""

from collections.abc import Collection, Container
from typing import NamedTuple, get_args

from spanfold.model.evaluation import Decision

DECISIONS: tuple[Decision, ...] = get_args(Decision)


class Change(NamedTuple):
    """One difference between two manifests, and what it means for a run."""

    component: str
    """A tool's name, or a surface such as `model_runtime`."""
    is_tool: bool
    decision: Decision
    details: list[str]


class Period(NamedTuple):
    """A time for which one manifest was its agent's active one."""

    since_ms: int
    manifest_id: str
    is_closed_world: bool


class Yardstick(NamedTuple):
    """All that it takes to judge one agent's runs against one of its manifests."""

    agent_name: str
    target_id: str
    periods: list[Period]
    changes: list[list[Change]]
    """From each period to the target. One implicit manifest can mean another setup each time."""
    timelines: dict[str | None, list[tuple[int, int]]]
    """By the manifest that a run names, or None: from which arrival on it is of which period."""


class CompatFilter(NamedTuple):
    yardsticks: list[Yardstick]
    statuses: Collection[Decision] = ()
    created_before_ms: int | None = None
    periods: Container[int] | None = None
    """In place of `statuses`: the runs of these periods."""


class ToolTest(NamedTuple):
    barred: tuple[str, ...] = ()
    """The run used none of these."""
    needed: tuple[str, ...] = ()
    """Unless there are none, it used one of these."""

    def is_met_by(self, tools: Collection[str]) -> bool:
        used = set(tools)
        return used.isdisjoint(self.barred) and not (self.needed and used.isdisjoint(self.needed))


def tools_that_give(decision: Decision, changes: list[Change]) -> ToolTest | None:
    """A run gets the worst decision among the changes that it felt.

    It feels a change to a tool only if it used that tool. None if no run can get this decision.
    """
    wanted = DECISIONS.index(decision)
    floor = max((DECISIONS.index(change.decision) for change in changes if not change.is_tool), default=0)
    tools = sorted(
        (change.component, DECISIONS.index(change.decision)) for change in changes if change.is_tool
    )
    barred = tuple(name for name, rank in tools if rank > wanted)
    needed = tuple(name for name, rank in tools if rank == wanted)
    if floor == wanted:
        return ToolTest(barred)
    return ToolTest(barred, needed) if floor < wanted and needed else None


def decision_for(changes: list[Change], tools: Collection[str]) -> Decision:
    tests = ((decision, tools_that_give(decision, changes)) for decision in DECISIONS)
    return next(decision for decision, test in tests if test is not None and test.is_met_by(tools))
