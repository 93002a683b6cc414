"""The compatibility filters as an SQL condition.

The condition is the same however many agents and manifests there are: they are all in its arrays.
"""

from typing import Any

from spanfold.model.compat import CompatFilter, ToolTest, tools_that_give
from spanfold.model.evaluation import Decision

# Each timeline gets a stretch of this length on one axis, so that one search finds a run's period.
_STRETCH_MS = 2**43

_OWN = "transform(agent_name, {compat_agents:Array(String)}, {compat_agent_lines:Array(Int64)}, toInt64(0))"
_NAMED = "transform(manifest_id, {compat_ids:Array(String)}, {compat_id_lines:Array(Int64)}, toInt64(0))"
_LINE = f"if({{compat_owners:Array(Int64)}}[{_NAMED} + 1] = {_OWN}, {_NAMED}, {_OWN})"
_POINT = (
    f"roundDown({_LINE} * {_STRETCH_MS} + toUnixTimestamp64Milli(created_at), {{compat_points:Array(Int64)}})"
)
_RULE = f"transform({_POINT}, {{compat_points:Array(Int64)}}, {{compat_rules:Array(Int64)}}, toInt64(0))"
_USED = (
    "arrayMap(name -> transform(name, {compat_tools:Array(String)}, {compat_numbers:Array(UInt32)}, "
    "toUInt32(0)), tool_names)"
)


def compat_condition(compat: CompatFilter) -> tuple[str, dict[str, Any]]:
    """With several statuses, each has a condition and values of its own."""
    either: list[str] = []
    values: dict[str, Any] = {}
    statuses: list[Decision | None] = [*sorted(set(compat.statuses))]
    for status in statuses or [None]:
        condition, own = _condition(compat, status)
        either.append(condition.replace("compat_", f"compat_{status}_"))
        values |= {name.replace("compat_", f"compat_{status}_"): value for name, value in own.items()}
    return f"({' OR '.join(either)})", values


def _condition(compat: CompatFilter, status: Decision | None) -> tuple[str, dict[str, Any]]:
    agents = [yardstick.agent_name for yardstick in compat.yardsticks]
    conditions, values = ["agent_name IN {compat_agents:Array(String)}"], {"compat_agents": agents}
    if compat.created_before_ms is not None:
        conditions.append(f"created_at < fromUnixTimestamp64Milli({int(compat.created_before_ms)})")
    if not status and compat.periods is None:
        return " AND ".join(conditions), values
    tables, rules = _tables(compat, status)
    if not rules:
        return "false", {}
    conditions.append(f"({_RULE} AS compat_rule) > 0")
    # Numbers compare faster than names.
    names = sorted({name for rule in rules for side in rule for name in side})
    numbers = {name: number for number, name in enumerate(names, 1)}
    barred, needed = ([[numbers[name] for name in rule[side]] for rule in rules] for side in (0, 1))
    if any(barred):
        conditions.append(f"NOT hasAny({_USED}, {{compat_barred:Array(Array(UInt32))}}[compat_rule])")
    if any(needed):
        tools = "{compat_needed:Array(Array(UInt32))}[compat_rule]"
        conditions.append(f"(empty({tools}) OR hasAny({_USED}, {tools}))")
    tables |= {"compat_tools": names, "compat_numbers": list(numbers.values())}
    return " AND ".join(conditions), values | tables | {"compat_barred": barred, "compat_needed": needed}


def _tables(compat: CompatFilter, status: Decision | None) -> tuple[dict[str, Any], list[ToolTest]]:
    """Timelines and rules are numbered from 1. Rule 0 is that no run matches."""
    rules: dict[ToolTest, int] = {}
    agent_lines, manifest_lines, owners, points = [], {}, [-1], {0: 0}
    for yardstick in compat.yardsticks:
        agent_lines.append(own := len(owners))
        for manifest_id in sorted(yardstick.timelines, key=bool):
            line = len(owners)
            owners.append(own)
            manifest_lines[manifest_id] = line
            points[line * _STRETCH_MS] = 0
            for since_ms, period in yardstick.timelines[manifest_id]:
                if status:
                    tools = tools_that_give(status, yardstick.changes[period])
                else:
                    tools = ToolTest() if period in (compat.periods or ()) else None
                points[line * _STRETCH_MS + since_ms] = (
                    0 if tools is None else rules.setdefault(tools, len(rules) + 1)
                )
    manifest_lines.pop(None, None)
    return {
        "compat_agent_lines": agent_lines,
        "compat_ids": list(manifest_lines),
        "compat_id_lines": list(manifest_lines.values()),
        "compat_owners": owners,
        "compat_points": list(points),
        "compat_rules": list(points.values()),
    }, list(rules)
