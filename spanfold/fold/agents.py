"""Which agent a run belongs to, and which others took part."""

from dataclasses import dataclass

from spanfold.fold.tree import Node, Tree
from spanfold.mapping.facts import Facts, Kind
from spanfold.model.trace import PromptRecord, RunStatus

_AGENT, _WORKFLOW = Kind.AGENT, Kind.WORKFLOW


@dataclass(slots=True)
class Agents:
    name: str
    """The run's agent."""
    entry: Node | None
    """The first span in which an agent acts."""
    outermost: list[Node]
    """The agent spans that are inside no other, in start order. A handoff makes several."""
    own: list[Node]
    """The outermost spans of the run's own agent."""
    children: list[tuple[str, RunStatus]]
    """How each other agent's invocations ended, without repeats."""
    prompt: PromptRecord | None
    others: list[Node]
    """The spans in which another agent begins to act."""


def find_agents(tree: Tree, by_depth: list[Node]) -> Agents:
    entries, outermost = _assign_agents(tree)
    entered = [node for node in tree.nodes if node in entries]
    entry = next((node for node in entered if not entries[node]), None)
    own_name = _own_name(entry, entered)
    own_spans = [node for node in by_depth if node.agent is None or node.agent == own_name]
    name = _declared_name(own_spans) or own_name or _fallback_name(by_depth, own_spans)
    others = [node for node in entered if node.agent and node.agent != own_name and node.agent != name]
    own = [node for node in outermost if node.agent in (own_name, None)]
    agents = Agents(
        name,
        entry,
        outermost,
        own,
        _outcomes(tree, others),
        _own_prompt(by_depth, own, name, own_name),
        others,
    )
    if name != own_name:
        for node in own_spans:
            node.agent = name
    return agents


def _assign_agents(tree: Tree) -> tuple[dict[Node, bool], list[Node]]:
    """Set each span's acting agent. Returns the spans where that changes, and the outermost agent spans.

    Many emitters copy an agent's name to all that is below it, so below a named agent span only another
    agent span changes who acts. Each entry says whether it lies inside another agent.
    """
    entries: dict[Node, bool] = {}
    enclosing: dict[Node | None, Node | None] = {None: None}
    outermost = set()
    # Model calls outside every tool are some agent's, span or no span. An agent inside a tool is its child.
    has_caller = any(node.facts.kind is Kind.CHAT and not node.is_aside for node in tree.nodes)
    for node in tree.downward:
        facts, parent = node.facts, node.parent
        around = enclosing[parent]
        is_inner = around is not None or (has_caller and node.is_aside)
        node.agent = inherited = parent.agent if parent else None
        if facts.kind is _AGENT:
            node.agent = facts.agent_name or _declared(node) or inherited
            enclosing[node] = node
            if not is_inner:
                outermost.add(node)
            if not is_inner or node.agent != inherited:
                entries[node] = is_inner
            continue
        enclosing[node] = around
        if facts.agent_name and facts.kind is not _WORKFLOW and not (around and around.agent):
            node.agent = facts.agent_name
            if node.agent != inherited:
                entries[node] = is_inner
    return entries, [node for node in tree.nodes if node in outermost]


def _own_name(entry: Node | None, entered: list[Node]) -> str | None:
    if entry and entry.agent:
        return entry.agent
    # An agent span with no name takes the one that its own steps give, never that of an agent it calls.
    return next((node.agent for node in entered if node.facts.kind is not _AGENT and not node.is_aside), None)


def _declared(node: Node) -> str | None:
    return node.facts.labels.agent_name if node.facts.labels else None


def _declared_name(own_spans: list[Node]) -> str | None:
    return next(filter(None, map(_declared, own_spans)), None)


def _fallback_name(by_depth: list[Node], own_spans: list[Node]) -> str:
    prompted = [node.facts for node in own_spans if node.facts.labels and node.facts.labels.prompt]
    for facts in sorted(prompted, key=lambda facts: facts.start):
        if facts.labels and facts.labels.prompt and facts.labels.prompt.agent:
            return facts.labels.prompt.agent
    if named := next((node.facts.trace_name for node in by_depth if node.facts.trace_name), None):
        return named
    workflow = _outermost_workflow(by_depth)
    if workflow and workflow.agent_name:
        return workflow.agent_name
    for node in by_depth:
        if service := node.facts.own_service:
            return service
    return (by_depth and by_depth[0].facts.name) or "unknown"


def _outermost_workflow(by_depth: list[Node]) -> Facts | None:
    """A helper beside the run's steps, such as one that loads a template, does not stand for the run."""
    holds_a_step: set[Node | None] = set()
    outermost = None
    for node in reversed(by_depth):
        kind = node.facts.kind
        if kind is _WORKFLOW and (node in holds_a_step or node.parent is None):
            outermost = node.facts
        if node in holds_a_step or kind not in (_WORKFLOW, Kind.OTHER):
            holds_a_step.add(node.parent)
    return outermost


def _outcomes(tree: Tree, invocations: list[Node]) -> list[tuple[str, RunStatus]]:
    if not invocations:
        return []
    troubled: set[Node | None] = set()
    for node in reversed(tree.downward):
        if node in troubled or node.facts.error is not None:
            troubled.update((node, node.parent))

    def status(node: Node) -> RunStatus:
        if node.facts.error is not None:
            return "error"
        return "degraded" if node in troubled else "success"

    return list(dict.fromkeys((node.agent or "", status(node)) for node in invocations))


def _own_prompt(
    by_depth: list[Node], own: list[Node], name: str, own_name: str | None
) -> PromptRecord | None:
    """The record that names the run's agent; else one on its span, where a framework knows it by another."""
    fallback = None
    for node in by_depth:
        labels = node.facts.labels
        if not labels or not (prompt := labels.prompt):
            continue
        if prompt == PromptRecord(prompt.agent, None, None, None, None, None):
            continue
        if prompt.agent == name:
            return prompt
        is_own = (
            (bool(own) and node is own[0])
            or (prompt.agent is None and node.agent in (own_name, None))
            or (own_name is not None and own_name in (prompt.agent, labels.prompt_framework_agent))
            or (node.agent is None and bool(own) and node.parent is None and node is own[0].top)
        )
        fallback = fallback or (prompt if is_own else None)
    return fallback
