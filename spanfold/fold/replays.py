"""A durable workflow replays its history, and sends spans again for steps that did not run again."""

from collections import Counter
from itertools import pairwise

from spanfold.fold.calls import Call
from spanfold.fold.tree import Node, Tree, start_order
from spanfold.mapping.facts import Kind


def drop_replayed_tools(tree: Tree, calls: list[Call]) -> None:
    """A tool is replayed if it follows a repeat of a model call, as it followed that call before.

    A tool that is merely tried again has the same call id too, but no repeat of the call comes between.
    """
    if not any(len(call.spans) > 1 and _is_repeated(call) for call in calls):
        return
    # Two tracers may each have a span for one telling of a call, and only one of them begins a pass.
    call_of = {
        span: place
        for place, call in enumerate(calls)
        for span in call.spans
        if span.facts.scope == call.lead.scope
    }
    agents: dict[Node | None, Node | None] = {None: None}
    for node in tree.downward:
        agents[node] = node if node.facts.kind is Kind.AGENT else agents[node.parent]
    latest: dict[Node | None, Node] = {}
    executed: Counter[object] = Counter()
    told: Counter[object] = Counter()
    for node in tree.nodes:
        facts = node.facts
        if node in call_of:
            latest[agents[node]] = node
        elif facts.kind is Kind.TOOL and (asker := latest.get(agents[node])):
            execution = call_of[asker], facts.tool_name, facts.tool_call_id, facts.error is None
            told[asker, execution] += 1
            if told[asker, execution] > executed[execution]:
                executed[execution] += 1
            else:
                facts.kind, facts.tool_name, facts.span_type = Kind.OTHER, None, None
                node.is_inner_part = True


def _is_repeated(call: Call) -> bool:
    spans = sorted(
        (node.facts for node in call.spans if node.facts.scope == call.lead.scope), key=start_order
    )
    return any(later.start >= earlier.end for earlier, later in pairwise(spans))
