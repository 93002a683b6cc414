"""Joins what a run's records declare about it."""

from itertools import chain, islice
from operator import attrgetter

from more_itertools import unique_justseen
from msgspec.structs import astuple

from spanfold.fold.agents import Agents
from spanfold.fold.calls import Call
from spanfold.fold.tree import Node, Tree
from spanfold.mapping.facts import MAX_ITEMS, Facts, Kind, Labels

_NO_LABELS = Labels()


def merged_labels(records: list[Facts], tree: Tree, agents: Agents, calls: list[Call]) -> Labels:
    """Takes the records nearest the root first, and each label from the first that has it."""
    # What the resource declares repeats on every record.
    distinct = list(unique_justseen(facts.labels for facts in records if facts.labels))
    if not distinct:
        return _NO_LABELS
    labels = Labels(*(next(filter(None, each), None) for each in zip(*map(astuple, distinct), strict=True)))
    if labels.tags:
        tags = dict.fromkeys(tag for each in distinct for tag in each.tags or ())
        labels.tags = tuple(islice(tags, MAX_ITEMS))
    if labels.metadata or labels.own_attributes:
        own = (node.facts.labels.own_attributes for node in _around(tree, agents, calls) if node.facts.labels)
        metadata: dict[str, str] = {}
        for pairs in filter(None, chain(own, (each.metadata for each in distinct))):
            for key, value in pairs.items():
                if len(metadata) < MAX_ITEMS:
                    metadata.setdefault(key, value)
        labels.metadata = dict(sorted(metadata.items()))
    return labels


def mapped_fields(records: list[Facts]) -> dict[str, str]:
    """Takes the records nearest the root first. The first question stands, and the last answer."""
    if not (stating := [facts for facts in records if facts.mapped]):
        return {}
    outermost_last = stating[::-1]
    found = {name: value for facts in outermost_last for name, value in (facts.mapped or {}).items()}
    for name, order in (("user_input", lambda facts: -facts.start), ("final_output", attrgetter("end"))):
        for facts in sorted(outermost_last, key=order):
            found |= {name: facts.mapped[name]} if facts.mapped and name in facts.mapped else {}
    return found


def session_of(records: list[Facts]) -> str | None:
    """Takes the records nearest the root first. A stated session beats a guessed one at any depth."""
    guessed = None
    for facts in records:
        if facts.session_id and not facts.session_is_guessed:
            return facts.session_id
        guessed = guessed or facts.session_id
    return guessed


def _around(tree: Tree, agents: Agents, calls: list[Call]) -> list[Node]:
    """The roots, and the spans down to the agent's. With no agent, those above the first model call."""
    if agents.entry and agents.entry.facts.kind is Kind.AGENT:
        # The sender's own root is the first span below one that only carries the run.
        below = [] if agents.entry.facts.is_a_step else agents.entry.children[:1]
        below = [node for node in below if not _is_a_call_or_a_tool(node)]
        return [*tree.roots[:1], *agents.entry.path_from_top(), *below]
    first = agents.entry or (calls[0].node if calls else None)
    path = first.path_from_top() if first else []
    return [*tree.roots[:1], *path[:1], *(node for node in path[1:] if not _is_a_call_or_a_tool(node))]


def _is_a_call_or_a_tool(node: Node) -> bool:
    return node.facts.kind in (Kind.CHAT, Kind.EMBEDDING, Kind.TOOL)
