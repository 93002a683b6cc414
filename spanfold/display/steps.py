"""A run's spans and model calls as one tree, for showing."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple
from urllib.parse import quote

from spanfold.model.message import ToolDefinition
from spanfold.model.trace import LlmCallRecord, RunTrace, TraceSpan


@dataclass(slots=True, eq=False)
class Step:
    """A span, a model call, or a span and the one call that it stands for."""

    span: TraceSpan | None
    call: LlmCallRecord | None
    started_at: datetime
    ended_at: datetime
    depth: int = 0
    is_last: bool = False
    """Among its parent's children."""
    children: list["Step"] = field(default_factory=list)

    @property
    def name(self) -> str:
        span, call = self.span, self.call
        return (
            (span and (span.tool_name or span.name))
            or (call and call.model_name)
            or ("model call" if call else "unnamed")
        )

    @property
    def kind(self) -> str:
        return self.span.span_type if self.span and not self.call else "llm"

    @property
    def failed(self) -> bool:
        return any(part and part.status == "error" for part in (self.span, self.call))

    @property
    def error(self) -> str | None:
        return (self.span and self.span.error_message) or (self.call and self.call.error_message) or None

    @property
    def duration_ms(self) -> int | None:
        return self.span.duration_ms if self.span else self.call.latency_ms if self.call else None


class StepContent(NamedTuple):
    span: TraceSpan | None
    call: LlmCallRecord | None
    tools: list[ToolDefinition]
    """Those that the model could choose from, if the sender recorded them."""


def step_link(span_id: str | None, call_id: str | None) -> str:
    """Gives the query that opens this step on its run's page."""
    ids = (("span", span_id), ("call", call_id))
    return "?" + "&".join(f"{name}={quote(value, safe='')}" for name, value in ids if value)


def run_steps(run: RunTrace) -> Iterator[Step]:
    """Each step after its parent, and siblings in start order."""
    # Not by recursion: a run may be thousands of levels deep.
    stack = _in_reverse(_tops(run), 0)
    while stack:
        step = stack.pop()
        yield step
        stack += _in_reverse(step.children, step.depth + 1)


def _tops(run: RunTrace) -> list[Step]:
    steps = [Step(span, None, span.started_at, span.ended_at) for span in run.spans]
    by_id = {step.span.id: step for step in reversed(steps) if step.span}
    tops: list[Step] = []
    for step, span in zip(steps, run.spans, strict=True):
        parent = by_id.get(span.parent_span_id or "")
        (parent.children if parent and parent is not step else tops).append(step)
    calls = defaultdict(list)
    for call in run.llm_calls:
        calls[by_id.get(call.span_id or "")].append(call)
    root = tops[0] if len(tops) == 1 and tops[0].span and tops[0].span.span_type != "tool" else None
    for owner, own_calls in calls.items():
        if (
            owner
            and owner.span
            and len(own_calls) == 1
            and (owner.span.span_type == "llm" or owner.span.id == own_calls[0].id)
        ):
            owner.call = own_calls[0]
        else:
            parent = owner or root
            (parent.children if parent else tops).extend(
                Step(None, call, call.started_at, call.ended_at) for call in own_calls
            )
    return tops


def _in_reverse(siblings: list[Step], depth: int) -> list[Step]:
    siblings.sort(key=lambda step: step.started_at)
    for step in siblings:
        step.depth, step.is_last = depth, step is siblings[-1]
    return siblings[::-1]
