"""Works out from a tool loop what its emitter does not say of each call."""

from bisect import bisect_right
from collections import defaultdict
from operator import itemgetter

from msgspec.structs import astuple, replace

from spanfold.fold.calls import Call
from spanfold.fold.tree import Node, Tree
from spanfold.mapping.facts import NO_ROLE, Kind, Usage, call_key


def complete_loops(tree: Tree, calls: list[Call]) -> None:
    """`calls` are in start order."""
    if tools := [node for node in tree.nodes if node.facts.tool_name and node.facts.role is not NO_ROLE]:
        _name_tools([tool for tool in tools if tool.facts.role.has_no_name], calls)
        _add_requests(tools, [call for call in calls if call.lead.kind is Kind.CHAT])
    if running := [call for call in calls if call.lead.role.is_running_total and len(call.spans) == 1]:
        _undo_running_totals(running)


def _name_tools(tools: list[Node], calls: list[Call]) -> None:
    """Ids may repeat from turn to turn, so a tool takes its name from the last request before it."""
    requests = defaultdict(list)
    for call in calls if tools else ():
        for key, name in zip(call.facts.tool_keys, call.facts.tool_names, strict=False):
            requests[key].append((call.lead.start, name))
    for facts in (tool.facts for tool in tools):
        asked = requests[call_key(facts.tool_call_id)] if facts.tool_call_id else []
        if place := bisect_right(asked, facts.start, key=itemgetter(0)):
            facts.tool_name = asked[place - 1][1]


def _add_requests(tools: list[Node], calls: list[Call]) -> None:
    by_id = {facts.role.step_id: call for call in calls for facts in call.records if facts.role.step_id}
    by_side = {
        side: [call for call in calls if bool(call.node and call.node.is_aside) is side]
        for side in (True, False)
    }
    unrecorded = {id(call) for call in calls if not call.facts.tool_names}
    for tool in tools:
        earlier = by_side[tool.is_aside]
        place = bisect_right(earlier, tool.facts.start, key=lambda call: call.lead.start)
        call = by_id.get(tool.facts.role.asked_by or "") or (earlier[place - 1] if place else None)
        if not call or id(call) not in unrecorded or call.error is not None:
            continue
        if tool.facts.role.asked_by is not None or call.finish_reason == "tool_calls":
            call.asked_for += (tool,)
            call.facts.tool_names += (tool.facts.tool_name or "",)
            if call.finish_reason in (None, "stop"):
                call.finish_reason = "tool_calls"


def _undo_running_totals(calls: list[Call]) -> None:
    by_span = {call.spans[0]: call for call in calls}
    # This maps the span around each loop to the loop's total so far and its last call's own input.
    loops: dict[Node | None, tuple[Usage, int]] = {}
    for call in calls:
        parent, total = call.spans[0].parent, call.facts.usage
        if not total:
            continue
        if parent in by_span and _is_counted_in(by_span[parent], total):
            # In a stream, each call is inside the one before, and all have the whole loop's total.
            call.facts = replace(call.facts, usage=None, is_counted_elsewhere=True)
            continue
        own = total
        if before := loops.pop(parent, None):
            rest = Usage(*map(_less, astuple(total), astuple(before[0])))
            # A conversation only grows, so a smaller rest shows that these were no running totals.
            if (rest.input or 0) >= before[1] and all((count or 0) >= 0 for count in astuple(rest)):
                own = rest
        call.facts = replace(call.facts, usage=own)
        if call.finish_reason == "tool_calls":
            loops[parent] = total, own.input or 0


def _is_counted_in(outer: Call, total: Usage) -> bool:
    return outer.lead.call is not None and outer.lead.call.usage == total


def _less(count: int | None, earlier: int | None) -> int | None:
    return None if count is None else count - (earlier or 0)
