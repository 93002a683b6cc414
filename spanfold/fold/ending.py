"""What a run's records show of whether it has ended. How long to wait for the rest is up to its readers."""

from collections.abc import Sequence
from typing import NamedTuple

from spanfold.fold.agents import Agents
from spanfold.fold.calls import Call
from spanfold.fold.tree import Tree
from spanfold.mapping.facts import Facts
from spanfold.model.record import StoredFacts

# The clocks of two services, or of two libraries, may differ by this much.
_CLOCK_SLACK = 10**9


class Ending(NamedTuple):
    complete: bool
    agent_ended: bool


_COMPLETE, _AGENT_ENDED, _IN_PROGRESS = Ending(True, True), Ending(False, True), Ending(False, False)


def ending_of(tree: Tree, agents: Agents, calls: list[Call], logs: list[Facts], has_roles: bool) -> Ending:
    if has_roles and (calls or agents.outermost) and any(_is_of_a_prompt(node.facts) for node in tree.nodes):
        return _of_a_prompt(agents, calls, logs)
    if tree.roots or _holds_all_else(tree):
        return _COMPLETE
    # An agent's span is sent when it ends. A span that began later shows that another agent is around it.
    end = max((node.facts.end for node in agents.outermost), default=None)
    own = {node.top for node in agents.outermost}
    is_last = end is not None and all(top in own or top.facts.start <= end for top in tree.tops)
    return _AGENT_ENDED if is_last else _IN_PROGRESS


def last_arrival(stored: Sequence[StoredFacts], records: list[Facts]) -> int:
    """When the last of `records` first arrived. A retry, or a score, is no sign that a run goes on."""
    arrivals = {record[0]: record[2] for record in sorted(stored, key=lambda record: -record[2])}
    return max((arrivals.get(facts.record_id, 0) for facts in records), default=0)


def _holds_all_else(tree: Tree) -> bool:
    """A service that an unfinished agent has called has a remote parent too, but does not span the rest."""
    if not tree.entries:
        return False
    start = min(entry.facts.start for entry in tree.entries) - _CLOCK_SLACK
    end = max(entry.facts.end for entry in tree.entries) + _CLOCK_SLACK
    # No difference of clocks is assumed for a span that had ended before the entry began.
    return all(start <= top.facts.start <= end and top.facts.end >= start + _CLOCK_SLACK for top in tree.tops)


def _is_of_a_prompt(facts: Facts) -> bool:
    return bool(facts.role.step or facts.role.splits in ("by_time", "by_span") or facts.role.is_in_a_prompt)


def _of_a_prompt(agents: Agents, calls: list[Call], logs: list[Facts]) -> Ending:
    """A prompt's event is sent when it begins, so only the prompt's span or its last call shows its end."""
    if any(not node.facts.role.step and not node.is_aside for node in agents.outermost):
        return _COMPLETE
    last = next((call for call in reversed(calls) if not (call.node and call.node.is_aside)), None)
    if not last or last.facts.tool_names or last.finish_reason == "tool_calls":
        return _IN_PROGRESS
    if any(log.role.asked_by is not None and log.start >= last.lead.start for log in logs):
        return _IN_PROGRESS
    if any(facts.role.is_final for facts in last.records):
        return _COMPLETE
    return _AGENT_ENDED if last.facts.usage or last.error is not None else _IN_PROGRESS
