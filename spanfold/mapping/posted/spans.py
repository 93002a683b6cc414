"""Makes one span for a posted run, one for each of its spans and one for each of its model calls.

Each holds its part as JSON, which `dialects.posted` reads. Only what takes sight of the other parts
is settled here.
"""

from collections.abc import Iterator
from datetime import datetime
from itertools import count
from typing import Any

from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status
from xxhash import xxh3_64_digest

from spanfold.mapping import attribute_names as names
from spanfold.mapping.content.json_values import to_text
from spanfold.mapping.posted.roles import Roles
from spanfold.mapping.scalars import as_number, first_of
from spanfold.model.posted import PostedCall, PostedRun, PostedSpan, Timed
from spanfold.model.record import to_micros
from spanfold.otlp.values import write_attributes

SCOPE = "spanfold.posted"

_LAST_NANOSECOND = 2**64 - 1
_ROOT = 1

_Times = tuple[int, int]


def run_spans(trace_id: bytes, run: PostedRun, posted: dict[str, Any], now: int) -> list[Span]:
    """`run` is `posted`, validated. `now` dates a run that has no time at all."""
    maker = SpanMaker(trace_id, run, posted, now, digest_of(posted))
    return [maker.root(), *maker.steps(posted)]


def digest_of(posted: dict[str, Any]) -> bytes:
    """Tells the spans of one posting from those of another under the same id."""
    return xxh3_64_digest(to_text(posted).encode())


class SpanMaker:
    def __init__(
        self, trace_id: bytes, run: PostedRun, outline: dict[str, Any], now: int, digest: bytes
    ) -> None:
        """`run` is `outline`, validated. Its steps need no more than `step_outline` leaves of them."""
        self._trace_id, self._run, self._digest = trace_id, run, digest
        self._roles, self._own_fields = Roles(run), _run_fields(outline)
        self._times = run_times(run, outline, now)
        # The number and the start of each span that others may name as their parent.
        self._parents: dict[object, tuple[int, int]] = {}
        steps = zip(run.spans or (), outline.get("spans") or (), strict=True)
        for number, (step, fields) in enumerate(steps, _ROOT + 1):
            if step.id is not None:
                self._parents.setdefault(step.id, (number, self._times_of(step, fields, self._times[0])[0]))

    def root(self) -> Span:
        return self._span(
            _ROOT, "run", f"invoke_agent {self._run.agent_name}", self._own_fields, self._times, {}
        )

    def steps(self, posted: dict[str, Any]) -> Iterator[Span]:
        """Goes once through the spans and the calls of the run with its content."""
        numbers = count(_ROOT + 1)
        for step, fields in zip(self._run.spans or (), posted.get("spans") or (), strict=True):
            yield self._step(next(numbers), step, fields)
        for call, fields in zip(self._run.llm_calls or (), posted.get("llm_calls") or (), strict=True):
            yield self._call(next(numbers), call, fields)

    def _step(self, number: int, step: PostedSpan, fields: dict[str, Any]) -> Span:
        acts_as = {names.POSTED_ACTS_AS: self._roles.acts_as(step, fields)}
        times = self._times_of(step, fields, self._times[0])
        span = self._span(number, "span", step.name or "", fields, times, acts_as)
        span.parent_span_id = self._parent(step.parent_span_id)[0]
        return span

    def _call(self, number: int, call: PostedCall, fields: dict[str, Any]) -> Span:
        (parent_id, parent_start), agent = self._parent(call.span_id), fields.get("agent_name")
        # LangChain gives the graph's node, and the OpenAI Agents SDK the run's agent even after a handoff.
        is_named = isinstance(agent, str) and agent != self._run.agent_name and not self._roles.is_langchain
        extra = {
            names.POSTED_ACTS_AS: agent if is_named else None,
            names.POSTED_CACHE_ON_TOP: self._roles.cache_is_on_top(call, fields) or None,
        }
        name, times = f"chat {call.model_name or ''}".strip(), self._times_of(call, fields, parent_start)
        span = self._span(number, "call", name, fields, times, extra)
        span.parent_span_id = parent_id
        return span

    def _span(
        self, number: int, part: str, name: str, fields: dict[str, Any], times: _Times, extra: dict[str, Any]
    ) -> Span:
        own = {
            names.POSTED_PART: part,
            names.POSTED_DIGEST: self._digest.hex(),
            names.POSTED_JSON: to_text(fields),
        }
        span = Span(
            trace_id=self._trace_id,
            span_id=self._span_id(number),
            name=name,
            start_time_unix_nano=times[0],
            end_time_unix_nano=times[1],
            attributes=write_attributes(own | extra),
        )
        if fields.get("status") == "error":
            span.status.code = Status.STATUS_CODE_ERROR
            span.status.message = to_text(fields.get("error_message") or "")
        return span

    def _span_id(self, number: int) -> bytes:
        # Parts that begin at the same time sort by id, and so keep the order in which they were posted.
        return number.to_bytes(3) + self._digest[:5]

    def _parent(self, posted_id: object) -> tuple[bytes, int]:
        number, start = self._parents.get(posted_id, (_ROOT, self._times[0]))
        return self._span_id(number), start

    def _times_of(self, part: Timed, fields: dict[str, Any], default_start: int) -> _Times:
        return _times(part, fields, default_start) or self._times


def _run_fields(posted: dict[str, Any]) -> dict[str, Any]:
    fields = {
        key: value
        for key, value in posted.items()
        if key not in ("spans", "llm_calls", "children", "annotations")
    }
    whole, preview = fields.get("final_output"), fields.get("final_output_preview")
    # The SDK's rule: a preview that is not the start of the answer is a redaction of it.
    if (
        isinstance(whole, str)
        and isinstance(preview, str)
        and not whole.strip().startswith(preview.strip(" \n.…"))
    ):
        del fields["final_output"]
    return fields


def run_times(run: PostedRun, posted: dict[str, Any], now: int) -> _Times:
    """Its start and end in nanoseconds. What it does not state comes from its steps."""
    steps: list[Timed] = [*(run.spans or ()), *(run.llm_calls or ())]
    fields = [*(posted.get("spans") or ()), *(posted.get("llm_calls") or ())]
    known = [time for part in zip(steps, fields, strict=True) for time in _times(*part, None) or ()]
    start, end = _times(run, posted, min(known, default=now)) or (now, now)
    if _nanoseconds(run.started_at) is None and _latency(posted) is None:
        start = min([start, *known])
    if _nanoseconds(run.ended_at) is None and _latency(posted) is None:
        end = max([end, *known])
    return start, end


def _times(part: Timed, fields: dict[str, Any], default_start: int | None) -> _Times | None:
    start, end, latency = _nanoseconds(part.started_at), _nanoseconds(part.ended_at), _latency(fields) or 0
    if start is None:
        start = default_start if end is None else max(end - latency, 1)
    return None if start is None else (start, end or min(start + latency, _LAST_NANOSECOND))


def _latency(fields: dict[str, Any]) -> int | None:
    milliseconds = as_number(first_of(fields, "latency_ms", "duration_ms"))
    return round(milliseconds * 10**6) if milliseconds is not None and 0 <= milliseconds < 10**12 else None


def _nanoseconds(moment: datetime | None) -> int | None:
    """None for a time up to 1970, which is how several languages write one that was never set."""
    micros = to_micros(moment) if moment else 0
    return min(micros * 1000, _LAST_NANOSECOND) if micros > 0 else None
