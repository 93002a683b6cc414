"""Makes one span for a posted run, one for each of its spans and one for each of its model calls.

Each holds its part as JSON, which `dialects.posted` reads. Only what takes sight of the other parts
is settled here.
"""

from datetime import datetime
from typing import Any

from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status
from xxhash import xxh3_64_digest

from spanfold.mapping import attribute_names as names
from spanfold.mapping.content.json_values import to_text
from spanfold.mapping.posted.roles import Roles
from spanfold.mapping.scalars import as_number, first_of
from spanfold.model.posted import PostedRun, Timed
from spanfold.model.record import to_micros
from spanfold.otlp.values import write_attributes

SCOPE = "spanfold.posted"

_LAST_NANOSECOND = 2**64 - 1

_Times = tuple[int, int]


def run_spans(trace_id: bytes, run: PostedRun, posted: dict[str, Any], now: int) -> list[Span]:
    """`run` is `posted`, validated. `now` dates a run that has no time at all."""
    roles, digest = Roles(run), xxh3_64_digest(to_text(posted).encode())
    steps = list(zip(run.spans or [], posted.get("spans") or [], strict=True))
    calls = list(zip(run.llm_calls or [], posted.get("llm_calls") or [], strict=True))
    run_times = _run_times(run, posted, [_times(*part, None) for part in [*steps, *calls]], now)
    spans: list[Span] = []

    def add(part: str, name: str, fields: dict[str, Any], times: _Times, extra: dict[str, Any]) -> Span:
        own = {names.POSTED_PART: part, names.POSTED_DIGEST: digest.hex(), names.POSTED_JSON: to_text(fields)}
        span = Span(
            trace_id=trace_id,
            # Parts that begin at the same time sort by id, and so keep the order in which they were posted.
            span_id=(len(spans) + 1).to_bytes(3) + digest[:5],
            name=name,
            start_time_unix_nano=times[0],
            end_time_unix_nano=times[1],
            attributes=write_attributes(own | extra),
        )
        if fields.get("status") == "error":
            span.status.code = Status.STATUS_CODE_ERROR
            span.status.message = to_text(fields.get("error_message") or "")
        spans.append(span)
        return span

    root = add("run", f"invoke_agent {run.agent_name}", _run_fields(posted), run_times, {})
    by_id: dict[object, Span] = {}
    for step, fields in steps:
        acts_as = {names.POSTED_ACTS_AS: roles.acts_as(step, fields)}
        span = add("span", step.name or "", fields, _times(step, fields, run_times[0]) or run_times, acts_as)
        if step.id is not None:
            by_id.setdefault(step.id, span)
    for (step, _), span in zip(steps, spans[1:], strict=True):
        span.parent_span_id = by_id.get(step.parent_span_id, root).span_id
    for call, fields in calls:
        parent, agent = by_id.get(call.span_id, root), fields.get("agent_name")
        # LangChain gives the graph's node, and the OpenAI Agents SDK the run's agent even after a handoff.
        is_named = isinstance(agent, str) and agent != run.agent_name and not roles.is_langchain
        extra = {
            names.POSTED_ACTS_AS: agent if is_named else None,
            names.POSTED_CACHE_ON_TOP: roles.cache_is_on_top(call, fields) or None,
        }
        times = _times(call, fields, parent.start_time_unix_nano) or run_times
        add(
            "call", f"chat {call.model_name or ''}".strip(), fields, times, extra
        ).parent_span_id = parent.span_id
    return spans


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


def _run_times(run: Timed, posted: dict[str, Any], parts: list[_Times | None], now: int) -> _Times:
    known = [time for times in parts if times for time in times]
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
