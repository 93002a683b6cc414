"""The first step of the fold: from a run's records to its steps, agents, calls and totals."""

from dataclasses import dataclass

from spanfold.fold.agents import Agents, find_agents
from spanfold.fold.calls import Call, find_calls
from spanfold.fold.events import add_steps
from spanfold.fold.loops import complete_loops
from spanfold.fold.replays import drop_replayed_tools
from spanfold.fold.roles import settle_roles
from spanfold.fold.totals import Totals, sum_usage
from spanfold.fold.tree import Tree
from spanfold.mapping.attribute_names import REMARK_EVENTS
from spanfold.mapping.facts import NO_ROLE, Facts, Kind

_CALLS = (Kind.CHAT, Kind.EMBEDDING)


@dataclass(slots=True)
class Structure:
    tree: Tree
    agents: Agents
    calls: list[Call]
    totals: Totals
    logs: list[Facts]
    """The log records that are neither a step nor a remark."""
    remarks: list[Facts]
    records: list[Facts]
    """The spans, the nearest to the root first, and then `logs`."""
    posted: Facts | None
    has_roles: bool
    """Whether any record needs more than the usual rules. In most runs none does."""


def structure_of(spans: list[Facts], logs: list[Facts]) -> Structure:
    """This is the one step that changes facts, and each line relies on the changes before it."""
    has_roles = any(facts.role is not NO_ROLE for facts in spans + logs)
    remarks = [log for log in logs if log.name in REMARK_EVENTS]
    logs = [log for log in logs if log.name not in REMARK_EVENTS]
    if has_roles and any(log.role.step for log in logs):
        spans, logs = add_steps(spans, logs)
    settle_roles(tree := Tree(spans), has_roles)
    by_depth = tree.nearest_the_root()
    agents = find_agents(tree, by_depth)
    may_have_calls = logs or any(node.facts.call or node.facts.kind in _CALLS for node in by_depth)
    calls = find_calls(tree, logs) if may_have_calls else []
    drop_replayed_tools(tree, calls)
    if has_roles:
        complete_loops(tree, calls)
    return Structure(
        tree=tree,
        agents=agents,
        calls=calls,
        totals=sum_usage(tree, calls),
        logs=logs,
        remarks=remarks,
        records=[node.facts for node in by_depth] + logs,
        posted=next((top.facts for top in tree.roots if not top.facts.is_a_step), None),
        has_roles=has_roles,
    )
