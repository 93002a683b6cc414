"""Records that arrived apart from their run: a call that a second tracer saw, or a score of a response id.

A run's row has a key for each call. Rows that share a key are candidates, and `copies_for` decides.
"""

from collections.abc import Container
from typing import TYPE_CHECKING, NamedTuple

from msgspec.structs import replace
from xxhash import xxh32_intdigest

from spanfold.fold.calls import Call
from spanfold.fold.grouping import differ, models_of
from spanfold.fold.tree import start_order
from spanfold.mapping.facts import Facts

if TYPE_CHECKING:
    from spanfold.fold.run import FoldedRun

# Two tracers of one call take their times a moment apart, and perhaps in two processes.
_SLACK = 10**9


class Match(NamedTuple):
    records: list[Facts]
    """As they are to be copied to the run."""
    distance: int
    """Of several runs that match, the nearest in time is taken."""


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


def copies_for(host: "FoldedRun", stray: "FoldedRun") -> list[Match]:
    matches = []
    for remark in stray.stray_scores:
        for call in host.calls:
            if call.facts.response_id == _response_of(remark):
                matches.append(
                    Match(
                        [as_copy(remark, call.lead.span_id, stray.key.trace_id)],
                        abs(remark.start - call.lead.end),
                    )
                )
    if lone := stray.lone_call:
        for call in host.calls:
            # Of two lone calls, the inner one joins the outer.
            if _are_one(call, lone) and not (
                host.lone_call and start_order(lone.lead) < start_order(call.lead)
            ):
                copies = [as_copy(facts, call.lead.span_id, stray.key.trace_id) for facts in lone.records]
                matches.append(Match(copies, abs(lone.lead.start - call.lead.start)))
    return matches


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
        return True
    is_alike = first.service == second.service and bool(models_of(call.facts) & models_of(lone.facts))
    if usages[0] and usages[1]:
        return is_alike and usages[0].input == usages[1].input and not differ(call.question, lone.question)
    return is_alike and call.question is not None and call.question == lone.question


def _response_of(remark: Facts) -> str | None:
    return remark.call.response_id if remark.call else None


def _key(text: str) -> int:
    return xxh32_intdigest(text.encode(errors="replace"))
