"""The compatibility filters as an SQL condition. `services.compat.judge` is the same rule for one run."""

from collections import defaultdict
from typing import Any, get_args

from spanfold.model.evaluation import Decision
from spanfold.model.manifest import Change, CompatFilter, Yardstick

_RANKS = {decision: rank for rank, decision in enumerate(get_args(Decision))}
_ARRIVAL = "toUnixTimestamp64Micro(created_at)"

_Tools = tuple[tuple[str, ...], tuple[str, ...] | None]
"""Tools that a run must not have used; and, unless None, those of which it must have used one."""


class _Values(dict[str, Any]):
    def bind(self, value: Any, value_type: str) -> str:
        name = f"compat{len(self)}"
        self[name] = value
        return f"{{{name}:{value_type}}}"


def compat_condition(compat: CompatFilter) -> tuple[str, dict[str, Any]]:
    values = _Values()
    agents = [
        f"agent_name = {values.bind(yardstick.agent_name, 'String')} AND ({condition})"
        for yardstick in compat.yardsticks
        if (condition := _of_agent(compat, yardstick, values))
    ]
    condition = f"({' OR '.join(agents) or 'false'})"
    if compat.created_before_us is not None:
        condition += (
            f" AND created_at < fromUnixTimestamp64Micro({values.bind(compat.created_before_us, 'Int64')})"
        )
    return condition, values


def _of_agent(compat: CompatFilter, yardstick: Yardstick, values: _Values) -> str:
    if compat.source_id:
        return _ran_on({compat.source_id}, yardstick, values)
    return _with_status(yardstick, compat.status, values) if compat.status else "true"


def _with_status(yardstick: Yardstick, status: Decision, values: _Values) -> str:
    groups: dict[_Tools, set[str]] = defaultdict(set)
    for manifest_id, changes in yardstick.changes.items():
        if tools := _tools_that_give(status, changes):
            groups[tools].add(manifest_id)
    clauses = []
    for (barred, needed), manifest_ids in groups.items():
        parts = [_ran_on(manifest_ids, yardstick, values)]
        if barred:
            parts.append(f"NOT hasAny(tool_names, {values.bind(list(barred), 'Array(String)')})")
        if needed:
            parts.append(f"hasAny(tool_names, {values.bind(list(needed), 'Array(String)')})")
        clauses.append(" AND ".join(parts))
    return " OR ".join(clauses)


def _tools_that_give(status: Decision, changes: list[Change]) -> _Tools | None:
    """None if no run of a manifest with these changes can have the status."""
    wanted = _RANKS[status]
    floor = max((_RANKS[change.decision] for change in changes if not change.is_tool), default=0)
    tools = sorted((change.component, _RANKS[change.decision]) for change in changes if change.is_tool)
    barred = tuple(name for name, rank in tools if rank > wanted)
    needed = tuple(name for name, rank in tools if rank == wanted)
    if floor == wanted:
        return barred, None
    return (barred, needed) if floor < wanted and needed else None


def _ran_on(manifest_ids: set[str], yardstick: Yardstick, values: _Values) -> str:
    starts = values.bind([0, *(start for start, _ in yardstick.periods)], "Array(Int64)")
    chosen = values.bind(
        [start for start, active in yardstick.periods if active in manifest_ids], "Array(Int64)"
    )
    named = values.bind(sorted(manifest_ids), "Array(String)")
    known = values.bind(list(yardstick.changes), "Array(String)")
    inferred = f"manifest_id NOT IN {known} AND roundDown({_ARRIVAL}, {starts}) IN {chosen}"
    return f"(manifest_id IN {named} OR ({inferred}))"
