"""A run checks itself for signs that it was not read fully. `totals` has the doubts about prices."""

from collections.abc import Iterator

from spanfold.fold.calls import Call
from spanfold.fold.structure import Structure
from spanfold.fold.tree import Node, Tree
from spanfold.mapping.facts import Kind
from spanfold.model.doubts import Doubt

# No provider caches a shorter prompt than this.
_CACHEABLE_TOKENS = 1024


def reading_doubts(run: Structure, is_complete: bool, has_answered: bool) -> Iterator[Doubt]:
    tree, calls = run.tree, run.calls
    if run.posted:
        # A posted run states its steps, and an exported one also the doubts that it had.
        yield from run.posted.posted.doubts if run.posted.posted else ()
        return
    tools = [node for node in tree.nodes if node.facts.kind is Kind.TOOL]
    if any(node.facts.unread for node in tree.nodes) and _has_unread_steps(tree, calls, tools):
        yield "unread_attributes"
    if any(not call.model_name and call.error is None for call in calls):
        yield "no_model"
    if _lacks_cache_counts(calls):
        yield "no_cache_count"
    if run.has_roles and any(all(each.role.is_a_fetch for each in call.records) for call in calls):
        yield "only_fetched"
    # Until the run has ended, a step that is missing may be on its way.
    if not is_complete:
        return
    if not tools and _asks_for_tools(tree, calls, has_answered):
        yield "no_tool_steps"
    if tools and run.agents.outermost and not (calls or run.totals.roll_ups):
        yield "no_model_call"
    if calls and _states_more_than_its_calls(run):
        yield "totals_differ"


def _asks_for_tools(tree: Tree, calls: list[Call], has_answered: bool) -> bool:
    # Frameworks ask for a structured answer in the form of a tool, which nothing runs.
    asking = (call for call in (calls[:-1] if has_answered else calls) if call.finish_reason == "tool_calls")
    return any(asking) and not any(node.facts.span_type == "handoff" for node in tree.nodes)


def _lacks_cache_counts(calls: list[Call]) -> bool:
    """An emitter may leave out a count of 0, so one call with a count shows that it reports the cache."""
    is_long = False
    for call in calls:
        if usage := call.facts.usage:
            if usage.cache_read is not None or usage.cache_write is not None:
                return False
            if any(facts.call and facts.call.omits_an_empty_cache for facts in call.records):
                continue
            rates = call.facts.rates
            is_ours = rates and call.facts.stated_cost is None and rates.cache_read < rates.input
            is_long |= bool(is_ours) and (usage.input or 0) >= _CACHEABLE_TOKENS
    return is_long


def _has_unread_steps(tree: Tree, calls: list[Call], tools: list[Node]) -> bool:
    """A span above or below a step may well repeat that step's attributes."""
    spans = [node for call in calls for node in (*call.spans, *call.wrappers)]
    explained = {"call": _in_line_with(tree, spans), "tool": _in_line_with(tree, tools + spans * bool(tools))}
    uncounted = {node for call in calls if not call.facts.usage and call.error is None for node in call.spans}
    return any(
        node in uncounted or (node not in explained[looks] and (looks == "call" or calls))
        for node in tree.nodes
        if (looks := node.facts.unread)
    )


def _in_line_with(tree: Tree, steps: list[Node]) -> set[Node | None]:
    """Gives the steps, and the spans above and below them."""
    above: set[Node | None] = set(steps)
    below = above.copy()
    for node in tree.downward:
        if node.parent in below:
            below.add(node)
    for node in reversed(tree.downward):
        if node in above:
            above.add(node.parent)
    return above | below


def _states_more_than_its_calls(run: Structure) -> bool:
    """Only the output is compared, since emitters differ on whether a total's input includes the cache."""
    counted = run.totals.usage.output
    around = (
        node.facts.call
        for node in (*run.agents.outermost, *run.tree.roots)
        if node.facts.kind is not Kind.CHAT and not node.facts.role.is_running_total
    )
    return counted is not None and any(
        call and call.usage and (call.usage.output or 0) > counted for call in around
    )
