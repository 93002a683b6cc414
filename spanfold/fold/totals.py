"""A run's tokens and cost."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from msgspec.structs import astuple

from spanfold.fold.calls import Call, cost_of, doubts_in, doubts_of
from spanfold.fold.tree import Node, Tree
from spanfold.mapping.facts import Usage
from spanfold.model.doubts import Doubt, known_doubts

_MAX_TOTAL = 2**63 - 1
_UNREPORTED = Usage()


@dataclass(slots=True)
class Totals:
    usage: Usage
    cost: int | None
    doubts: tuple[Doubt, ...] = ()
    roll_ups: Sequence[Node] = ()


def sum_usage(tree: Tree, calls: list[Call]) -> Totals:
    """Also sets each call's doubts."""
    roll_ups, covered = roll_ups_that_count(tree, calls)
    if not calls and not roll_ups:
        return Totals(_UNREPORTED, None)
    counted = [node.facts.call for node in roll_ups if node.facts.call]
    if calls:
        # Some emitters write counts of 0 on every span, and those have no price to miss.
        counted = [facts for facts in counted if facts.usage and (facts.usage.input or facts.usage.output)]
    doubts = [doubt for facts in counted for doubt in doubts_in(facts)]
    for call in calls:
        # A call that failed before it used anything adds nothing, and nor does one that a roll-up includes.
        is_counted = (
            bool(call.facts.usage)
            or cost_of(call.facts) is not None
            or (call.error is None and call.node not in covered and not call.facts.is_counted_elsewhere)
        )
        if is_counted:
            counted.append(call.facts)
            call.doubts = doubts_of(call)
            doubts += call.doubts
    usages = [astuple(call.usage) for call in counted if call.usage]
    costs = [cost_of(call) for call in counted]
    return Totals(
        Usage(*map(_sum, zip(*usages, strict=True))),
        sum(filter(None, costs)) if costs.count(None) < len(costs) else None,
        known_doubts(doubts),
        roll_ups,
    )


def token_fields(usage: Usage | None, cost: int | None) -> dict[str, Any]:
    """The fields of `TokenCounts`."""
    usage = usage or _UNREPORTED
    return {
        "input_tokens": usage.input,
        "output_tokens": usage.output,
        "total_tokens": _sum([usage.input, usage.output]),
        "cache_read_tokens": usage.cache_read,
        "cache_creation_tokens": usage.cache_write,
        "reasoning_tokens": usage.reasoning,
        "cost_usd": None if cost is None else cost / 10**12,
    }


def _sum(counts: Sequence[int | None]) -> int | None:
    return min(sum(filter(None, counts)), _MAX_TOTAL) if counts.count(None) < len(counts) else None


def roll_ups_that_count(tree: Tree, calls: list[Call]) -> tuple[list[Node], set[Node | None]]:
    """Usage on a span that is no call counts only when nothing below it has any.

    Also returns the spans below those, whose lack of usage then leaves nothing out of the total.
    """
    own = {node for call in calls for node in call.spans}
    candidates = {node for node in tree.nodes if node.facts.call and node.facts.call.usage} - own
    if not candidates:
        return [], set()
    reporting = [call for call in calls if (usage := call.facts.usage) and (usage.input or usage.output)]
    has_usage: set[Node | None] = {call.node for call in reporting}
    has_failure: set[Node | None] = {call.node for call in calls if call.error is not None}
    has_success: set[Node | None] = {call.node for call in calls if call.error is None}
    # A call whose parent is missing may be below any span that was open at the time.
    roots = set(tree.roots)
    adrift = sorted(call.lead.start for call in reporting if call.node is None or call.node.top not in roots)
    tops_with_usage = {call.node.top for call in reporting if call.node}
    counting = []
    for node in reversed(tree.downward):
        if node in candidates and node not in has_usage:
            all_calls_failed = node in has_failure and node not in has_success
            may_hide_calls = _holds_any(node, adrift) and (node.top in roots or tops_with_usage != {node.top})
            if not all_calls_failed and not may_hide_calls:
                counting.append(node)
            has_usage.add(node)
        for marked in (has_usage, has_failure, has_success):
            if node in marked:
                marked.add(node.parent)
    covered: set[Node | None] = set(counting)
    for node in tree.downward:
        if node.parent in covered:
            covered.add(node)
    return counting, covered


def _holds_any(node: Node, times: list[int]) -> bool:
    index = bisect_left(times, node.facts.start)
    return index < len(times) and times[index] <= node.facts.end
