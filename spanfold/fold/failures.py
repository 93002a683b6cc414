"""A run's failures, each where it began, and of which kind it is."""

import re
from collections import defaultdict
from collections.abc import Iterator
from heapq import nlargest

from xxhash import xxh3_64_intdigest

from spanfold.fold.calls import Call
from spanfold.fold.tree import Node, Tree
from spanfold.mapping.facts import Facts, Kind
from spanfold.model.step_rows import FailureRow

_MESSAGE_CHARS = 300
_TRACEBACK = "Traceback (most recent call last)"
_TYPE_FIRST = re.compile(r"(?:[\w.]+\.)?(\w*(?:Error|Exception|Exceeded|Timeout))(?:: ?|$)")
_WORD = re.compile(r"\w+(?:(?:[.@+-]|(?<=\d)[,:](?=\d))\w+)*")
# Any word with a digit, an email address, hex digits that happen to be all letters, or a prefixed random id.
_IS_AN_ID = re.compile(r"[\d@]|^[a-f]{8,}$|^[a-z]+[_-](?=.*[A-Z].*[A-Z].*[A-Z])[A-Za-z]{10,}$").search
# A step is compared with this many of the latest failures below it.
_COMPARED = 16


def failure_rows(tree: Tree, calls: list[Call]) -> list[FailureRow]:
    found: dict[tuple[str, ...], FailureRow] = {}
    for step_type, step, facts, error in _origins(tree, calls):
        exception_type, message = _split(facts.error_type, error)
        kind = step_type, step, exception_type, without_ids(message)
        earlier = found.get(kind)
        group_id = xxh3_64_intdigest("\0".join(kind).encode(errors="replace"))
        found[kind] = FailureRow(group_id, earlier.times + 1 if earlier else 1, *kind, message)
    return list(found.values())


def without_ids(text: str) -> str:
    return _WORD.sub(lambda word: "#" if _IS_AN_ID(word[0]) else word[0], text)


def _origins(tree: Tree, calls: list[Call]) -> Iterator[tuple[str, str, Facts, str]]:
    """Yields each failure's type and name of step, its record and its message."""
    # All the spans of a failed model call are one failure, and so are the requests below them.
    of_a_call: set[Node | None] = set()
    for call in calls:
        if call.error is not None:
            of_a_call.update(call.spans)
            typed = next((facts for facts in call.records if facts.error_type), call.lead)
            yield "llm", call.facts.request_model or call.model_name or "", typed, call.error
    for node in tree.downward:
        if node.parent in of_a_call and node.facts.kind is Kind.OTHER:
            of_a_call.add(node)
    below: dict[Node | None, list[Node]] = defaultdict(list)
    for node in reversed(tree.downward):
        facts, failed = node.facts, nlargest(_COMPARED, below.pop(node, ()), key=lambda each: each.facts.end)
        if facts.error is None or node.is_inner_part:
            below[node.parent] += failed
            continue
        if node not in of_a_call and not any(_passes_up(node, each) for each in failed):
            is_an_agent = facts.kind is Kind.AGENT
            name = facts.tool_name or (is_an_agent and node.agent) or without_ids(facts.name)
            yield (
                "tool" if facts.tool_name else "agent" if is_an_agent else facts.span_type or "other",
                name,
                facts,
                facts.error,
            )
        below[node.parent].append(node)


def _passes_up(node: Node, failed: Node) -> bool:
    """An exception may be wrapped in other words on its way. But then nothing more is tried after it."""
    outer, inner = (_split(each.facts.error_type, each.facts.error or "")[1] for each in (node, failed))
    if not (outer or node.facts.error_type) or (
        inner and (inner in (node.facts.error or "") or (outer and outer in inner))
    ):
        return True
    went_on = any(
        each is not failed and each.facts.start >= failed.facts.end > failed.facts.start
        for each in node.children
    )
    return not went_on and (failed.parent is node or node.facts.is_stated)


def _split(stated_type: str | None, error: str) -> tuple[str, str]:
    """The exception's type without its module, and one line that says the rest."""
    lines = [line for line in error.splitlines() if line.strip()] or [""]
    if lines[0].startswith(_TRACEBACK):
        lines = [line for line in lines if not line[0].isspace()][-1:]
    line, exception_type = lines[0].strip(), (stated_type or "").rpartition(".")[2]
    if named := _TYPE_FIRST.match(line):
        exception_type = exception_type or named[1]
        line = line[named.end() :] if named[1] == exception_type else line
    return exception_type, "" if line == stated_type else line[:_MESSAGE_CHARS]
