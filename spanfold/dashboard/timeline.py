"""A run's steps as the rows of its Timeline and Tree."""

from datetime import datetime, timedelta
from typing import NamedTuple

from spanfold.display.steps import Step, run_steps, step_link
from spanfold.display.units import cost, count, duration
from spanfold.model.trace import RunTrace

_MILLISECOND = timedelta(milliseconds=1)


class Row(NamedTuple):
    link: str
    ids: tuple[str | None, str | None]
    """Its span's and its call's."""
    ended_at: datetime
    name: str
    kind: str
    level: int
    has_children: bool
    failed: bool
    error: str | None
    facts: str
    took: str | None
    bar: str
    """Where it begins and how long it is, in per cent of the run."""


def rows(run: RunTrace) -> list[Row]:
    whole = max(run.ended_at - run.started_at, _MILLISECOND)
    return [_row(step, run, whole) for step in run_steps(run)]


def _row(step: Step, run: RunTrace, whole: timedelta) -> Row:
    span, call = step.span, step.call
    start, end = (
        min(max((time - run.started_at) / whole, 0), 1) for time in (step.started_at, step.ended_at)
    )
    tokens = call and call.total_tokens is not None and f"{count(call.total_tokens)} tokens"
    return Row(
        step_link(*(ids := (span.id if span else None, call.id if call else None))),
        ids,
        step.ended_at,
        step.name,
        step.kind,
        step.depth + 1,
        bool(step.children),
        step.failed,
        step.error,
        " · ".join(filter(None, (tokens or None, cost(call)))) if call else "",
        duration(step.duration_ms),
        f"{start * 100:.2f} {max(end - start, 0) * 100:.2f}",
    )
