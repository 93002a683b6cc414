"""Divides the records of a session among the runs that it holds, one for each prompt."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, field

from xxhash import xxh3_128_digest

from spanfold.fold.tree import Tree, start_order
from spanfold.mapping.attribute_names import REMARK_EVENTS
from spanfold.mapping.facts import Facts, Kind, Link

_CALLS = (Kind.CHAT, Kind.EMBEDDING)
_MAX_AROUND = 8


@dataclass(slots=True, eq=False)
class Part:
    own_id: bytes
    """A hash of the session and of the record with which the part begins."""
    first: Facts | None
    """The record with which it begins. None for the rest of a trace, which is below no prompt."""
    records: list[Facts] = field(default_factory=list)
    is_the_trace: bool = False
    """It goes by the trace's id."""
    is_followed: bool = False
    """The session has gone on to another prompt, so this one is over."""
    around: Sequence[Facts] = ()
    """On a turn, the spans that it shares with the others. They are records of the rest."""

    @property
    def link(self) -> Link | None:
        return self.first.link if self.first else None

    @property
    def last_call_start(self) -> int:
        return max((facts.start for facts in self.records if facts.kind in _CALLS), default=0)


def split(session_id: bytes, records: list[Facts], links: list[Facts]) -> list[Part]:
    """`links` are the session's gaps, and the marks after which it continues in a trace."""
    ways = {facts.role.splits for facts in records + links}
    way = _by_turn if "by_turn" in ways else _by_span if "by_span" in ways else _by_time
    # The mapping that made a trace a session may have been removed.
    return way(session_id, records, links) if any(ways) else []


def _part(session_id: bytes, first: Facts) -> Part:
    if first.link and first.link.kind == "gap":
        return Part(first.link.run_id, first)
    # The id is not made from the record's bytes, since an export may add to those.
    about = (first.start, first.span_id, first.name)
    return Part(xxh3_128_digest(session_id + repr(about).encode()), first)


def _rest(session_id: bytes, gaps: list[Facts]) -> Part:
    """A deleted id stays so. Each time that the rest is deleted, it needs a new one."""
    return Part(xxh3_128_digest(session_id + sum(not gap.span_id for gap in gaps).to_bytes(8)), None)


def _by_turn(session_id: bytes, records: list[Facts], gaps: list[Facts]) -> list[Part]:
    """A turn is all below its first span. If that holds no model call, it is also what follows in time."""
    tree = Tree([facts for facts in records if facts.log_position is None])
    part_of = {gap.span_id: _part(session_id, gap) for gap in gaps if gap.span_id}
    turns, around = [*part_of.values()], {}
    for node in tree.downward:
        facts = node.facts
        if part := part_of.get(facts.span_id) or part_of.get(facts.parent_id):
            part_of[facts.span_id] = part
        elif facts.role.begins:
            turns.append(part_of.setdefault(facts.span_id, _part(session_id, facts)))
            above = node.parent
            while above and above.facts.span_id not in around:
                around[above.facts.span_id], above = above.facts, above.parent
    if len(turns) == 1 and not gaps:
        return [Part(turns[0].own_id, turns[0].first, records, is_the_trace=True)]
    firsts = sorted(
        ((turn.first, turn) for turn in turns if turn.first), key=lambda pair: start_order(pair[0])
    )
    closed = {part_of.get(facts.span_id) for facts in records if facts.kind in _CALLS}
    rest = _rest(session_id, gaps)

    def by_time(facts: Facts) -> Part:
        if facts.name in REMARK_EVENTS and firsts:
            # What is said about the whole trace was said while the trace was one run.
            return firsts[0][1]
        if facts.span_id in around or not (
            place := bisect_right(firsts, facts.start, key=lambda pair: pair[0].start)
        ):
            return rest
        first, turn = firsts[place - 1]
        return rest if (first.link or turn in closed) and facts.start > first.end else turn

    for node in tree.downward:
        inherited = None if node.facts.parent_id in around else part_of.get(node.facts.parent_id)
        part_of.setdefault(node.facts.span_id, inherited or by_time(node.facts))
    for facts in records:
        (part_of.get(facts.span_id) or by_time(facts)).records.append(facts)
    shared = sorted(around.values(), key=start_order)[:_MAX_AROUND]
    for place, (_, turn) in enumerate(firsts, 1):
        turn.around, turn.is_followed = (
            shared,
            place < len(firsts) or turn in closed or bool(tree.entries and around),
        )
    rest.is_the_trace = True
    return [*(turn for _, turn in firsts), rest]


def _by_time(session_id: bytes, records: list[Facts], links: list[Facts]) -> list[Part]:
    is_sure = any(facts.role.begins == "surely" for facts in records + links)

    def begins(facts: Facts) -> bool:
        return (
            facts.link is not None
            or facts.role.begins == "surely"
            or (not is_sure and facts.role.begins is not None)
        )

    def order(facts: Facts) -> tuple[int, bool, int, bytes, str]:
        # A prompt's span opens a moment before the prompt's event.
        is_around = facts.kind is Kind.AGENT and not begins(facts)
        return (
            facts.end if is_around else facts.start,
            not begins(facts),
            -facts.duration,
            facts.span_id,
            facts.name,
        )

    parts: dict[bytes, Part] = {}
    current = None
    for facts in sorted(records + links, key=order):
        if not current or begins(facts):
            part = _part(session_id, facts)
            if current:
                current.is_followed = True
            current = parts.setdefault(part.own_id, part)
        if not facts.link:
            current.records.append(facts)
    return list(parts.values())


def _by_span(session_id: bytes, records: list[Facts], gaps: list[Facts]) -> list[Part]:
    rest = _rest(session_id, gaps)
    beginnings = {gap.span_id: _part(session_id, gap) for gap in gaps if gap.span_id}
    # A prompt's span is sent when it ends, so one that was deleted while it ran is known only by its time.
    cut_short = [gap for gap in gaps if not gap.span_id and gap.start]
    part_of = dict(beginnings)
    for node in Tree([facts for facts in records if facts.log_position is None]).downward:
        facts = node.facts
        # A prompt inside another is a subagent's.
        if part := part_of.get(facts.parent_id):
            part_of[facts.span_id] = part
        elif facts.role.begins and facts.span_id not in beginnings:
            gap = next((gap for gap in cut_short if facts.start <= gap.start <= facts.end), None)
            part = Part(_part(session_id, gap or facts).own_id, facts)
            part_of[facts.span_id] = beginnings[facts.span_id] = part
    unended = {(part := _part(session_id, gap)).own_id: part for gap in cut_short}
    # Their spans may hang below one that was deleted already.
    broken = [
        (part.first, part) for part in beginnings.values() if part.first and unended.pop(part.own_id, None)
    ]
    rest = next(iter(unended.values()), rest)
    prompts = sorted(beginnings.values(), key=lambda part: start_order(part.first) if part.first else ())
    for facts in records:
        # What is said about the whole trace was said while the trace was one run.
        default = prompts[0] if prompts and facts.name in REMARK_EVENTS else rest
        default = next((part for first, part in broken if first.start <= facts.start <= first.end), default)
        part_of.get(facts.span_id, default).records.append(facts)
    if len(prompts) == 1 and not gaps and (first := prompts[0].first):
        is_followed = any(facts.kind in _CALLS and facts.start > first.end for facts in rest.records)
        if not is_followed:
            return [Part(prompts[0].own_id, first, records, is_the_trace=True)]
    rest.is_the_trace = True
    return [*prompts, rest]
