"""The spans of a trace as a forest, whatever is missing, repeated or circular."""

from collections.abc import Iterator
from operator import attrgetter

from spanfold.mapping.facts import Facts, Kind

_CHECKS = ("guardrail", "judge")


class Node:
    __slots__ = ("agent", "children", "depth", "facts", "is_aside", "is_inner_part", "parent", "top")

    def __init__(self, facts: Facts) -> None:
        self.facts = facts
        self.parent: Node | None = None
        self.children: list[Node] = []
        self.depth = -1
        self.top = self
        self.is_aside = False
        """Below a tool, a guardrail or a judge, and so no part of the run's own conversation."""
        self.is_inner_part = False
        """It tells of a part of the step above it, and is no step of its own. Set by `roles`."""
        self.agent: str | None = None
        """The agent that was acting. Set by `agents`."""

    def path_from_top(self) -> list["Node"]:
        path = []
        node: Node | None = self
        while node:
            path.append(node)
            node = node.parent
        return path[::-1]


class Tree:
    def __init__(self, spans: list[Facts]) -> None:
        latest = {span.span_id: span for span in spans}
        if len(latest) < len(spans):
            # Of two versions of one span, the one that ended later comes last, and so is kept.
            latest = {span.span_id: span for span in sorted(spans, key=version_order)}
        self.by_id = {span.span_id: Node(span) for span in sorted(latest.values(), key=start_order)}
        self.nodes = list(self.by_id.values())
        """The spans in start order."""
        self.tops: list[Node] = []
        """The spans with no parent here: roots, and those whose parent has not arrived."""
        self.downward: list[Node] = []
        """The spans, each after its parent."""
        self._link()
        self.roots = [top for top in self.tops if top.facts.parent_id in (b"", top.facts.span_id)]
        self.entries = self.roots or [top for top in self.tops if top.facts.is_an_entry]
        """The roots. Until one arrives, the spans at which the trace entered the application."""

    def take_apart(self) -> None:
        """Breaks the tree's cycles, so that it is freed without the collector. It is unusable afterwards."""
        for node in self.nodes:
            del node.parent, node.top

    def nearest_the_root(self) -> list[Node]:
        """Sorts the spans by depth. Those below a missing parent come last, since their depth is unknown."""
        if len(self.roots) == len(self.tops):
            return sorted(self.nodes, key=attrgetter("depth"))
        roots = set(self.roots)
        return sorted(self.nodes, key=lambda node: (node.top not in roots, node.depth))

    def _link(self) -> None:
        for node in self.nodes:
            if parent := self.by_id.get(node.facts.parent_id):
                node.parent = parent
                parent.children.append(node)
        for node in self.nodes:
            if node.parent is None:
                self._add_top(node)
        if len(self.downward) < len(self.nodes):
            for node in self.nodes:
                if node.depth < 0:
                    self._add_top(_cut_cycle(node))

    def _add_top(self, top: Node) -> None:
        self.tops.append(top)
        top.depth, top.is_aside = 0, top.facts.role.is_aside
        reached = [top]
        for node in reached:
            facts = node.facts
            holds_asides = node.is_aside or facts.kind is Kind.TOOL or facts.span_type in _CHECKS
            for child in node.children:
                child.depth, child.top = node.depth + 1, top
                child.is_aside = holds_asides or child.facts.role.is_aside
            reached += node.children
        self.downward += reached


def start_order(facts: Facts) -> tuple[int, int, bytes]:
    # The longer span first: with a coarse clock, a parent ties with its child.
    return facts.start, -facts.duration, facts.span_id


def version_order(facts: Facts) -> tuple[int, int]:
    return facts.start + facts.duration, facts.record_id


def _cut_cycle(below: Node) -> Node:
    """Detach the earliest span of the cycle above `below` from its parent, and return it."""
    passed = list(_ancestors_until_repeat(below))
    cycle = passed[passed.index(passed[-1].parent or below) :]
    earliest = min(cycle, key=lambda node: start_order(node.facts))
    if earliest.parent:
        earliest.parent.children.remove(earliest)
        earliest.parent = None
    return earliest


def _ancestors_until_repeat(start: Node) -> Iterator[Node]:
    seen = set()
    node: Node | None = start
    while node and node not in seen:
        seen.add(node)
        yield node
        node = node.parent


def milliseconds(nanoseconds: int) -> int:
    return (nanoseconds + 500_000) // 1_000_000


def duration_of(facts: Facts) -> int:
    """Milliseconds. An exported span states them, since its times have lost their nanoseconds."""
    stated = facts.stated_duration_ms
    return milliseconds(facts.duration) if stated is None else stated
