"""Finds the spans and log records that tell of the same model call."""

from collections import defaultdict

from spanfold.fold.tree import Node, Tree, start_order
from spanfold.mapping.facts import CallFacts, Facts, Kind

_CHAT, _EMBEDDING = Kind.CHAT, Kind.EMBEDDING
_NOTHING = CallFacts()
# Some SDKs round a start time down to the millisecond.
_CLOCK_SLACK = 1_000_000
# Bounds the search for a twin, so that a run of many identical parallel calls folds in linear time.
_TWIN_CANDIDATES = 32


class Group:
    """The records of one call."""

    __slots__ = (
        "input_tokens",
        "is_in_a_wrappers_cost",
        "lead",
        "logs",
        "response_id",
        "scopes",
        "spans",
        "wrappers",
    )

    def __init__(self, lead: Facts, node: Node | None = None) -> None:
        call = lead.call or _NOTHING
        self.lead = lead
        """The span that gives the call its times; for a call with no span, its first log record."""
        self.spans = [node] if node else []
        self.logs: list[Facts] = []
        self.wrappers: list[Node] = []
        """Model spans around this call and others too. They may give it content, but not their usage."""
        self.is_in_a_wrappers_cost = False
        """A span states one cost for this call and later ones, and the last of them bears it."""
        self.response_id = call.response_id
        self.input_tokens = call.usage.input if call.usage else None
        self.scopes = {lead.scope}

    def absorb(self, other: "Group") -> None:
        self.spans += other.spans
        self.wrappers += other.wrappers
        self.scopes |= other.scopes
        self.response_id = self.response_id or other.response_id
        if self.input_tokens is None:
            self.input_tokens = other.input_tokens


def group_calls(tree: Tree, logs: list[Facts]) -> list[Group]:
    """`logs` are in log order."""
    nodes = [node for node in tree.nodes if node.facts.kind is _CHAT or node.facts.kind is _EMBEDDING]
    groups = [Group(node.facts, node) for node in nodes]
    if len(groups) > 1 and not all(node.facts.is_stated for node in nodes):
        # Most runs need none of the three, and these checks cost a fraction of the joins.
        if any(node.children for node in nodes):
            groups = _join_nested(tree, groups)
        response_ids = [group.response_id for group in groups if group.response_id]
        if len(set(response_ids)) < len(response_ids):
            groups = _join_same_response(groups)
        if len({node.facts.scope for node in nodes}) > 1:
            groups = _join_twins(groups)
    if false_calls := [
        node for node in tree.nodes if node.facts.role.is_tentative and node.facts.kind is Kind.OTHER
    ]:
        _add_false_calls(groups, false_calls)
    return _attach_logs(tree, groups, logs) if logs else groups


def _add_false_calls(groups: list[Group], false_calls: list[Node]) -> None:
    """A span that turned out to be no call may still have the reply of the call inside it."""
    group_of = {node: group for group in groups for node in group.spans}
    for span in false_calls:
        if inside := [group_of[child] for child in span.children if child in group_of]:
            inside[-1].wrappers.append(span)


def _join_nested(tree: Tree, groups: list[Group]) -> list[Group]:
    """A model span inside another is the same call, unless a tool or an agent stands between them."""
    group_of = {group.spans[0]: group for group in groups}
    merged: set[Group] = set()
    inside: dict[Node, list[Group]] = {}
    for node in reversed(tree.downward):
        below = inside.pop(node, [])
        if outer := group_of.get(node):
            inner = [group for group in below if _is_part_of(group, outer)]
            below = [_wrap(outer, inner, merged) if inner else outer]
        if below and node.parent and node.facts.kind is not Kind.TOOL and node.facts.kind is not Kind.AGENT:
            # Extending the longer list keeps a deep chain linear.
            shorter, longer = sorted((inside.get(node.parent, []), below), key=len)
            longer += shorter
            inside[node.parent] = longer
    return [group for group in groups if group not in merged]


def _is_part_of(inner: Group, outer: Group) -> bool:
    """A stream that is left open keeps its span current, and so becomes the parent of the next call."""
    if inner.lead.kind is not outer.lead.kind or _are_of_one_loop(inner, outer):
        return False
    sizes = outer.input_tokens, inner.input_tokens
    if None in sizes:
        return True
    same_size, began_inside = sizes[0] == sizes[1], inner.lead.start <= outer.lead.end
    if outer.response_id and inner.response_id:
        # A framework may make up an id of its own for the call that it wraps.
        return outer.response_id == inner.response_id or (same_size and began_inside)
    return same_size or began_inside


def _wrap(outer: Group, inner: list[Group], merged: set[Group]) -> Group:
    """Merge a model span into the calls inside it, and return the one that it now belongs to."""
    # Two instrumentors may both report the call from inside a framework's span.
    calls = _join_twins(_join_same_response(inner)) if len(inner) > 1 else inner
    merged.update({outer, *inner}.difference(calls))
    last = max(calls, key=lambda group: (group.lead.end, group.lead.span_id))
    if len(calls) == 1 and not last.wrappers:
        last.absorb(outer)
        last.lead = outer.lead
    else:
        # Retries, or a loop of calls. What the outer span returned is the last one's.
        last.wrappers += outer.spans
        if (outer.lead.call or _NOTHING).stated_cost and outer.input_tokens != last.input_tokens:
            for group in calls:
                group.is_in_a_wrappers_cost = (
                    group is not last and not (group.lead.call or _NOTHING).stated_cost
                )
    return last


def _join_same_response(groups: list[Group]) -> list[Group]:
    latest: dict[str, Group] = {}
    kept = []
    for group in sorted(groups, key=_start):
        response_id = group.response_id
        earlier = latest.get(response_id) if response_id else None
        if earlier and not _id_was_reused(earlier, group):
            earlier.absorb(group)
            continue
        kept.append(group)
        if response_id:
            latest[response_id] = group
    return kept


def _id_was_reused(earlier: Group, later: Group) -> bool:
    """Ollama draws its ids from a thousand, and mock servers have just one."""
    first, second = earlier.lead, later.lead
    one_library = first.scope == second.scope
    if _are_of_one_loop(earlier, later):
        return True
    if one_library and differ(first.question, second.question):
        return True
    if second.start < first.end:
        return one_library and differ(earlier.input_tokens, later.input_tokens)
    # A cache in the application answers free of charge, with a copy of the first reply and its id.
    if ((first.call or _NOTHING).stated_cost == 0) != ((second.call or _NOTHING).stated_cost == 0):
        return True
    usages = (first.call or _NOTHING).usage, (second.call or _NOTHING).usage
    return differ(earlier.input_tokens, later.input_tokens) or (
        one_library and (differ(*usages) or differ(first.answer, second.answer))
    )


def _are_of_one_loop(first: Group, second: Group) -> bool:
    """Spans with a running total may share their id and their usage, and are two calls all the same."""
    return first.lead.role.is_running_total and second.lead.role.is_running_total


def differ(first: object, second: object) -> bool:
    return first is not None and second is not None and first != second


def _join_twins(groups: list[Group]) -> list[Group]:
    """Joins two libraries' spans of one model, one within the other, where no response id shows it."""
    kept: list[Group] = []
    for group in sorted(groups, key=_start):
        twin = next((other for other in kept[-_TWIN_CANDIDATES:] if _are_twins(other, group)), None)
        if twin:
            twin.absorb(group)
            if group.lead.start >= twin.lead.end:
                twin.lead = group.lead
        else:
            kept.append(group)
    return kept


def _are_twins(outer: Group, inner: Group) -> bool:
    first, second = outer.lead, inner.lead
    follows_at_once = (first.call or _NOTHING).ends_early and first.parent_id == second.parent_id
    if (second.end > first.end + _CLOCK_SLACK and not follows_at_once) or first.kind is not second.kind:
        return False
    if (first.error is None) != (second.error is None) or (outer.response_id and inner.response_id):
        return False
    if not outer.scopes.isdisjoint(inner.scopes):
        return False
    sizes = outer.input_tokens, inner.input_tokens
    if None not in sizes:
        return sizes[0] == sizes[1]
    # A call that a tool makes while the model's span is still open is a call of its own.
    return bool(models_of(first.call or _NOTHING) & models_of(second.call or _NOTHING)) and not _is_below(
        inner.spans[0], outer.spans[0]
    )


def _attach_logs(tree: Tree, groups: list[Group], logs: list[Facts]) -> list[Group]:
    by_span: dict[bytes, Group] = {}
    by_response: dict[str, list[Group]] = defaultdict(list)
    for group in groups:
        by_span |= {node.facts.span_id: group for node in group.spans + group.wrappers}
        by_response[group.response_id or ""].append(group)
    loose = []
    for log in logs:
        call = log.call or _NOTHING
        named = by_span.get(log.span_id)
        if named and not (
            call.usage and call.response_id and named.response_id not in (None, call.response_id)
        ):
            named.logs.append(log)
        elif call.response_id and call.response_id in by_response:
            same_id = by_response[call.response_id][-_TWIN_CANDIDATES:]
            min(same_id, key=lambda group: abs(group.lead.end - log.start)).logs.append(log)
        elif log.kind in (_CHAT, _EMBEDDING) and (call.usage or log.error is not None):
            loose.append(log)
    return groups + _calls_known_from_logs(tree, groups, loose)


def _calls_known_from_logs(tree: Tree, groups: list[Group], logs: list[Facts]) -> list[Group]:
    """A details event whose span has not come, or that never had one, is the only record of its call."""
    unlogged: dict[tuple[Node | None, int | None], list[Group]] = defaultdict(list)
    for group in reversed(groups):
        if not any(log.kind is not Kind.OTHER for log in group.logs):
            unlogged[group.spans[0].parent, group.input_tokens].append(group)
    found: dict[object, Group] = {}
    for log in logs:
        call = log.call or _NOTHING
        # After a stream, some emitters log under the parent of the call's span.
        parent = tree.by_id.get(log.span_id)
        siblings = unlogged.get((parent, call.usage.input if call.usage else None)) if parent else None
        if siblings and not (call.response_id and siblings[-1].response_id):
            siblings.pop().logs.append(log)
        else:
            found.setdefault(call.response_id or log.record_id, Group(log)).logs.append(log)
    return list(found.values())


def _start(group: Group) -> tuple[int, int, bytes]:
    return start_order(group.lead)


def models_of(call: CallFacts) -> set[str]:
    return {name.rpartition("/")[2] for name in (call.request_model, call.response_model) if name}


def _is_below(node: Node, ancestor: Node) -> bool:
    above: Node | None = node
    for _ in range(min(node.depth - ancestor.depth, _TWIN_CANDIDATES)):
        above = above.parent if above else None
    return above is ancestor
