"""Records that arrived apart from their run: a call that a second tracer saw, or a score of a response id.

A run's row has a key for each call. Rows that share a key are candidates, and `copies_for` decides.
"""

from bisect import bisect_left
from collections.abc import Container, Iterable, Iterator
from operator import itemgetter
from typing import TYPE_CHECKING, NamedTuple

from more_itertools import map_reduce
from msgspec.structs import replace
from xxhash import xxh32_intdigest

from spanfold.fold.calls import Call
from spanfold.fold.grouping import differ, models_of
from spanfold.fold.tree import Tree, start_order
from spanfold.mapping.facts import Facts

if TYPE_CHECKING:
    from spanfold.fold.run import FoldedRun

# Two tracers of one call take their times a moment apart, and perhaps in two processes.
_SLACK = 10**9
# Of the calls that share a key, so many on either side in time are compared.
_NEAR_CALLS = 16
_DAY_MS = 86_400_000


class Match(NamedTuple):
    records: list[Facts]
    """As they are to be copied to the run."""
    distance: int
    """Of several runs that match, the nearest in time is taken."""


def may_be_twins(tree: Tree, calls: list[Call]) -> bool:
    """For a trace with no agent or tool: whether its calls are one tracer's, and no parent is to come."""
    is_whole = tree.roots or (tree.tops and all(_is_below_a_run_id(top.facts) for top in tree.tops))
    return bool(is_whole) and len({call.lead.scope for call in calls}) == 1


def call_keys(calls: list[Call], is_lone: bool) -> list[int]:
    """A lone call has every key that it can, and others only their best."""
    keys = []
    for call in calls:
        facts, usage = call.facts, call.facts.usage
        if facts.response_id:
            keys.append(_key(facts.response_id))
        if usage and (is_lone or not facts.response_id):
            keys.append(_key(f"{usage.input} {usage.output}"))
        if call.question and (is_lone or not (facts.response_id or usage)):
            keys.append(_key(call.question))
        if call.error is not None and not usage:
            keys.append(_key(f"failed {facts.request_model}"))
    return keys


def score_keys(strays: list[Facts]) -> list[int]:
    return [_key(_response_of(remark) or "") for remark in strays]


def stray_scores(remarks: list[Facts], calls: list[Call], moved: Container[int]) -> list[Facts]:
    own = {None, *(call.facts.response_id for call in calls)}
    return [
        remark
        for remark in remarks
        if remark.scores and _response_of(remark) not in own and remark.record_id not in moved
    ]


def tracer_key(call: Call) -> int:
    """For `RunRow.seeks`. One tracer never reports a call twice."""
    return _key(call.lead.scope) | 2


def copies_for(host: "FoldedRun", strays: Iterable["FoldedRun"]) -> Iterator[tuple["FoldedRun", Match]]:
    """Takes all of a run's strays together, so that its calls are indexed once."""
    keyed = ((key, call) for call in host.calls for key in call_keys([call], True))
    by_key, standing = map_reduce(keyed, itemgetter(0), itemgetter(1)), _standing(host)
    by_response = map_reduce(host.calls, lambda call: call.facts.response_id)
    for stray in strays:
        for remark in stray.stray_scores:
            for call in by_response.get(_response_of(remark), ()):
                copy = as_copy(remark, call.lead.span_id, stray.key.trace_id)
                yield stray, Match([copy], abs(remark.start - call.lead.end))
        yield from ((stray, match) for match in _twins(by_key, standing, stray))


def as_copy(facts: Facts, span_id: bytes, origin: bytes) -> Facts:
    """A copy is a log record of the step that it tells of, so it adds no span. It says nothing of the run."""
    return replace(
        facts,
        span_id=span_id,
        parent_id=b"",
        log_position=facts.log_position or (0, facts.start, 0),
        session_id=None,
        labels=None,
        role=replace(facts.role, splits=None, begins=None, is_tentative=False),
        copied_from=origin,
    )


def _twins(by_key: dict[int, list[Call]], standing: int, stray: "FoldedRun") -> Iterator[Match]:
    """A call goes to the trace that shows more. Between two alike, the inner call joins the outer."""
    if not stray.lone_calls or (ahead := standing - _standing(stray)) < 0:
        return
    for lone in stray.lone_calls:
        near = {
            id(call): call for key in call_keys([lone], True) for call in _around(by_key.get(key, []), lone)
        }
        for call in near.values():
            if _are_one(call, lone) and (ahead or start_order(call.lead) < start_order(lone.lead)):
                copies = [as_copy(facts, call.lead.span_id, stray.key.trace_id) for facts in lone.records]
                yield Match(copies, abs(lone.lead.start - call.lead.start))


def _standing(run: "FoldedRun") -> int:
    """Calls that have moved away still count, or the order of arrival would decide."""
    moved = sum(node.facts.span_type == "llm" and not node.facts.call for node in run.tree.nodes)
    return min(len(run.calls) + moved, 2) if run.lone_calls else 3


def _around(calls: list[Call], lone: Call) -> list[Call]:
    place = bisect_left(calls, lone.lead.start, key=lambda call: call.lead.start)
    return calls[max(place - _NEAR_CALLS, 0) : place + _NEAR_CALLS]


def _is_below_a_run_id(facts: Facts) -> bool:
    """LangSmith makes its run the current span, which it never sends. That id is half of a recent UUIDv7."""
    made_ms = int.from_bytes(facts.parent_id[:6])
    return facts.parent_id[6:7].hex().startswith("7") and abs(facts.start // 10**6 - made_ms) < _DAY_MS


def _are_one(call: Call, lone: Call) -> bool:
    first, second = call.lead, lone.lead
    is_within = first.start - _SLACK <= second.start and second.end <= first.end + _SLACK
    is_around = second.start - _SLACK <= first.start and first.end <= second.end + _SLACK
    if (
        not (is_within or is_around)
        or first.kind is not second.kind
        or (call.error is None) != (lone.error is None)
    ):
        return False
    if {facts.scope for facts in call.records} & {facts.scope for facts in lone.records}:
        return False
    ids, usages = (call.facts.response_id, lone.facts.response_id), (call.facts.usage, lone.facts.usage)
    sizes = [usage and usage.output for usage in usages]
    if differ(*ids) or differ(*sizes):
        return False
    if all(ids):
        # Some servers reuse ids. Two tracers may count the input, or find the question, differently.
        inputs = [usage and usage.input for usage in usages]
        return not (differ(*inputs) and differ(call.question, lone.question))
    is_alike = first.service == second.service and bool(models_of(call.facts) & models_of(lone.facts))
    if usages[0] and usages[1]:
        return is_alike and usages[0].input == usages[1].input and not differ(call.question, lone.question)
    if call.question is not None and lone.question is not None:
        return is_alike and call.question == lone.question
    # Of a refused call, a tracer that keeps no messages has only its model and its time.
    return is_alike and lone.error is not None and first.start <= second.start and second.end <= first.end


def _response_of(remark: Facts) -> str | None:
    return remark.call.response_id if remark.call else None


def _key(text: str) -> int:
    return xxh32_intdigest(text.encode(errors="replace"))
