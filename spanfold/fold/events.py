"""Makes steps of the log events that coding agents send in place of spans, or beside them.

An event joins the span of its step. If that step has no span, the event stands for one.
"""

from bisect import bisect_right, insort
from dataclasses import dataclass, field

from msgspec.structs import replace

from spanfold.fold.grouping import differ
from spanfold.fold.tree import start_order, version_order
from spanfold.mapping.facts import CallFacts, Facts, Kind

# An event's times and its span's are taken at slightly different moments.
_SLACK = 10**9
# Bounds each search, so that a run of thousands of steps folds in linear time.
_CANDIDATES = 32
_NOTHING = CallFacts()


@dataclass(slots=True, eq=False)
class _Step:
    facts: Facts
    is_span: bool
    told: set[tuple[str, bool]] = field(default_factory=set)
    """The sorts of event that it has. A step has one of each."""


def add_steps(spans: list[Facts], logs: list[Facts]) -> tuple[list[Facts], list[Facts]]:
    """The spans, with those that events stand for. And the other logs, each naming its step's span."""
    steps = _Steps(spans)
    # First those that give a step its times, and of those the successes, which are what a span ends with.
    events = sorted(
        (log for log in logs if log.role.step),
        key=lambda log: (
            log.kind is not Kind.AGENT,
            not log.duration,
            log.error is not None,
            log.log_position,
        ),
    )
    standing = {event.record_id for event in events if steps.add(event)}
    return steps.spans(), [log for log in logs if log.record_id not in standing]


class _Steps:
    def __init__(self, spans: list[Facts]) -> None:
        self._by_span = {span.span_id: _Step(span, True) for span in sorted(spans, key=version_order)}
        self._by_id: dict[tuple[Kind, str], _Step] = {}
        self._by_kind: dict[Kind, list[_Step]] = {Kind.AGENT: [], Kind.CHAT: [], Kind.TOOL: []}
        for step in sorted(self._by_span.values(), key=_start):
            self._index(step)

    def add(self, event: Facts) -> bool:
        """True if the event is no longer a log of the run: it stands for a span, or is a guest of no step."""
        kind = event.role.step or Kind.OTHER
        if step := self._agent_for(event) if kind is Kind.AGENT else self._step_for(event, kind):
            _join(step, event)
            if event.role.step_id:
                self._by_id.setdefault((kind, event.role.step_id), step)
            return False
        if not event.is_a_guest:
            self._stand_for_a_span(event, kind)
        return True

    def spans(self) -> list[Facts]:
        steps = list(self._by_span.values())
        if agent := next(iter(self._by_kind[Kind.AGENT]), None):
            for step in steps:
                # Each call is a trace of its own where runs are split by time.
                is_loose = not step.is_span or step.facts.role.splits == "by_time"
                is_a_prompt = step.facts.kind is Kind.AGENT and not _is_subagent(step.facts)
                if is_loose and not step.facts.parent_id and not is_a_prompt:
                    step.facts.parent_id = agent.facts.span_id
            if not agent.is_span:
                _extend(agent.facts, max(step.facts.end for step in steps))
        return [step.facts for step in steps]

    def _agent_for(self, event: Facts) -> _Step | None:
        if (found := self._around(event, Kind.AGENT)) or _is_subagent(event):
            return found
        known = [step for step in self._by_kind[Kind.AGENT] if _sort_of(event) not in step.told]
        # The agent's own span may be lost, when its process ends too soon.
        roots = [step for step in self._by_span.values() if step.is_span and not step.facts.parent_id]
        return next(iter(known or ([] if event.role.splits else sorted(roots, key=_start))), None)

    def _step_for(self, event: Facts, kind: Kind) -> _Step | None:
        if found := self._by_id.get((kind, event.role.step_id or "")):
            return found
        # An event about a failed attempt may come from inside a call that went on to succeed.
        if kind is Kind.CHAT and (found := self._around(event, kind)):
            return found
        listed = self._by_kind.get(kind, [])
        place = bisect_right(listed, event.start, key=lambda step: step.facts.start)
        before = [step for step in listed[max(place - _CANDIDATES, 0) : place] if _may_be_of(event, step)]
        after = [step for step in listed[place : place + _CANDIDATES] if _may_be_of(event, step)]
        if event.duration:
            overlapping = [step for step in before + after if _overlap(step.facts, event)]
            return min(overlapping, key=lambda step: abs(step.facts.start - event.start), default=None)
        same_size = [
            step for step in before if _input_of(event) and _input_of(step.facts) == _input_of(event)
        ]
        soon = [step for step in after if step.facts.start < event.start + _SLACK]
        return next(iter(same_size[-1:] or before[-1:] or soon), None)

    def _around(self, event: Facts, kind: Kind) -> _Step | None:
        """The nearest span of that kind around the event, unless a tool stands between them."""
        step = self._by_span.get(event.span_id)
        for _ in range(_CANDIDATES):
            if not step or step.facts.kind in (kind, Kind.TOOL, Kind.AGENT):
                break
            step = self._by_span.get(step.facts.parent_id)
        return step if step and step.facts.kind is kind else None

    def _stand_for_a_span(self, event: Facts, kind: Kind) -> None:
        # The prompt's event names the agent's span, which is the last to arrive.
        takes_the_id = kind is Kind.AGENT and any(event.span_id) and event.span_id not in self._by_span
        span_id = event.span_id if takes_the_id else event.record_id.to_bytes(8)
        facts = replace(event, span_id=span_id, kind=kind, log_position=None)
        self._by_span[span_id] = step = _Step(facts, False, {_sort_of(event)})
        self._index(step)

    def _index(self, step: _Step) -> None:
        # No prompt's event is about a subagent.
        if (kind := step.facts.kind) in self._by_kind and not _is_subagent(step.facts):
            insort(self._by_kind[kind], step, key=_start)
            if step.facts.role.step_id:
                self._by_id.setdefault((kind, step.facts.role.step_id), step)


def _join(step: _Step, event: Facts) -> None:
    facts, is_repeated = step.facts, _sort_of(event) in step.told
    step.told.add(_sort_of(event))
    event.span_id = facts.span_id
    if is_repeated:
        event.error = None
    if facts.error is None or len(event.error or "") > len(facts.error):
        facts.error = event.error
    if event.kind is Kind.AGENT:
        facts.question = facts.question or event.question
    if _is_subagent(event):
        facts.agent_name = event.agent_name or facts.agent_name
    facts.role = replace(
        facts.role,
        step_id=facts.role.step_id or event.role.step_id,
        asked_by=event.role.asked_by or facts.role.asked_by,
        is_aside=facts.role.is_aside or event.role.is_aside,
        ends_with_last_call=facts.role.ends_with_last_call or event.role.ends_with_last_call,
    )
    if not step.is_span and _input_of(event):
        _extend(facts, event.end)


def _may_be_of(event: Facts, step: _Step) -> bool:
    facts = step.facts
    if _sort_of(event) in step.told or differ(event.role.step_id, facts.role.step_id):
        return False
    if facts.kind is Kind.TOOL:
        return event.tool_name == facts.tool_name
    has_outcome = event.answer or _input_of(event)
    if (has_outcome and facts.error is not None) or differ(_input_of(event), _input_of(facts)):
        return False
    # One of the two may have the model's date, or a cloud's prefix.
    first, second = ((each.call or _NOTHING).request_model or "" for each in (event, facts))
    return first in second or second in first


def _is_subagent(facts: Facts) -> bool:
    return facts.kind is Kind.AGENT and facts.role.is_aside


def _sort_of(event: Facts) -> tuple[str, bool]:
    return event.name, _input_of(event) is not None


def _input_of(facts: Facts) -> int | None:
    return facts.call.usage.input if facts.call and facts.call.usage else None


def _overlap(first: Facts, second: Facts) -> bool:
    return first.start <= second.end and second.start <= first.end


def _extend(facts: Facts, end: int) -> None:
    facts.duration = max(facts.duration, end - facts.start)


def _start(step: _Step) -> tuple[int, int, bytes]:
    return start_order(step.facts)
