"""Settles what a span is where that depends on the spans around it."""

import re

from spanfold.fold.tree import Node, Tree
from spanfold.mapping.facts import Facts, Kind

_CALLS = (Kind.CHAT, Kind.EMBEDDING)
# An MCP client's spans may stand between a framework's tool span and the server's.
_MAX_STEPS_BETWEEN = 8


def settle_roles(tree: Tree, has_roles: bool) -> None:
    for node in tree.downward:
        if node.is_aside and node.facts.kind is Kind.TOOL and (outer := _same_execution(node)):
            node.facts.kind, node.facts.tool_name, node.facts.span_type = Kind.OTHER, None, None
            _pass_error(node, outer)
            part: Node | None = node
            while part and part is not outer:
                part.is_inner_part, part = True, part.parent
    if has_roles:
        for node in reversed(tree.downward):
            if node.facts.role.is_phase and node.parent:
                _pass_error(node, node.parent)
                node.is_inner_part = True
        _settle_tentative_calls(tree)
        if any(node.facts.kind in _CALLS for node in tree.nodes):
            _settle_guessed_tools(tree)
            _settle_guessed_agents(tree)
        else:
            for node in tree.nodes:
                if node.facts.role.is_tentative:
                    node.facts.kind, node.facts.tool_name, node.facts.agent_name = Kind.OTHER, None, None


def _same_execution(inner: Node) -> Node | None:
    """Two libraries may each trace one execution, as a framework and an MCP server do."""
    outer = inner.parent
    for _ in range(_MAX_STEPS_BETWEEN):
        if not outer or outer.facts.kind not in (Kind.OTHER, Kind.WORKFLOW):
            break
        outer = outer.parent
    if not outer or outer.facts.kind is not Kind.TOOL or outer.facts.is_stated:
        return None
    if (outer.facts.scope, outer.facts.service) == (inner.facts.scope, inner.facts.service):
        # One tracer may have a span for each layer. A tool that calls itself has spans of one name.
        is_layer = inner.facts.name != outer.facts.name and inner.facts.tool_name == outer.facts.tool_name
        return outer if is_layer else None
    # A framework may put the server's name before the tool's.
    is_same = re.search(rf"(?:^|[\W_]){re.escape(inner.facts.tool_name or '')}$", outer.facts.tool_name or "")
    return outer if is_same else None


def _pass_error(node: Node, above: Node) -> None:
    if above.facts.error is None:
        above.facts.error = node.facts.error


def _settle_tentative_calls(tree: Tree) -> None:
    certain = [
        node.facts for node in tree.nodes if node.facts.kind in _CALLS and not node.facts.role.is_tentative
    ]
    counted = {_size_of(facts) for facts in certain} - {None}
    made = {facts.call.response_id for facts in certain if facts.call and not facts.role.is_a_fetch}
    in_a_call = {
        node for node in tree.nodes if node.facts.kind in _CALLS and not node.facts.role.is_tentative
    }
    for node in tree.downward:
        if node.parent in in_a_call and node.facts.kind is not Kind.TOOL:
            in_a_call.add(node)
    holds_a_call: set[Node | None] = set()
    holds_a_size: set[Node | None] = set()
    for node in reversed(tree.downward):
        facts = node.facts
        if facts.role.is_tentative and facts.kind in _CALLS:
            if (size := _size_of(facts)) in counted and facts.call:
                facts.call.usage = None
            if size:
                stands = node not in holds_a_size and size not in counted
            else:
                stands = facts.role.is_likely and node not in holds_a_call and node not in in_a_call
            facts.kind = facts.kind if stands else Kind.OTHER
        elif (
            facts.role.is_a_fetch
            and not _size_of(facts)
            and not (facts.call and facts.call.response_id in made)
        ):
            facts.kind, facts.call = Kind.OTHER, None
        is_a_call = facts.kind in _CALLS
        if is_a_call or node in holds_a_call:
            holds_a_call.add(node.parent)
        if node in holds_a_size or (is_a_call and (not facts.role.is_tentative or _size_of(facts))):
            holds_a_size.add(node.parent)


def _settle_guessed_tools(tree: Tree) -> None:
    """A guess right below a model call is only the model's request, if that tool has run elsewhere."""
    tools = [node for node in tree.nodes if node.facts.kind is Kind.TOOL]
    requests = {
        node
        for node in tools
        if node.facts.role.is_tentative and node.parent and node.parent.facts.kind in _CALLS
    }
    ran = {node.facts.tool_name for node in tools if node not in requests}
    for node in requests:
        if node.facts.tool_name in ran:
            node.facts.kind, node.facts.tool_name = Kind.OTHER, None


def _settle_guessed_agents(tree: Tree) -> None:
    """A guess gives way if a stated agent has all its steps, or if it only repeats the agent above it."""
    has_a_step: set[Node | None] = set()
    for node in reversed(tree.downward):
        facts = node.facts
        if facts.kind is Kind.AGENT and facts.role.needs_a_step and node not in has_a_step:
            facts.kind, facts.agent_name = Kind.OTHER, None
        is_stated = facts.kind is Kind.AGENT and not facts.role.needs_a_step
        if not is_stated and (node in has_a_step or facts.kind in (*_CALLS, Kind.TOOL)):
            has_a_step.add(node.parent)
    acting: dict[Node | None, Facts | None] = {None: None}
    for node in tree.downward:
        facts, above = node.facts, acting[node.parent]
        if facts.role.needs_a_step and above and facts.agent_name in (None, above.agent_name):
            facts.kind, facts.agent_name = Kind.OTHER, None
        acting[node] = facts if facts.kind is Kind.AGENT else above


def _size_of(facts: Facts) -> tuple[int | None, int | None] | None:
    return (usage.input, usage.output) if facts.call and (usage := facts.call.usage) else None
