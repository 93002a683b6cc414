"""What a run's row holds of its steps, for sums across runs. Each field is a column."""

from collections.abc import Sequence
from typing import NamedTuple


class CallRow(NamedTuple):
    agent_name: str | None
    model_name: str | None
    provider: str | None
    operation: str
    """Empty for usage that an agent's span reported with no call below it."""
    finish_reason: str | None
    status: str
    duration_ms: int | None
    first_token_ms: int | None
    cost_usd: float | None
    pricing: int
    rates: str
    """Picodollars a token of input, cache read, cache write and output, with spaces between."""
    input_tokens: int | None
    output_tokens: int | None
    cache_read_tokens: int | None
    cache_creation_tokens: int | None
    reasoning_tokens: int | None


# For `CallRow.pricing`. A call that failed before it used anything lacks nothing, and a rough price may
# be too high as well as too low.
PRICED, PARTLY_PRICED, UNPRICED, ROUGHLY_PRICED = range(4)


class ToolRow(NamedTuple):
    agent_name: str
    tool_name: str
    status: str
    duration_ms: int


class NestedAgentRow(NamedTuple):
    """All that one other agent did within the run."""

    agent_name: str
    status: str
    duration_ms: int
    cost_usd: float | None


class FailureRow(NamedTuple):
    """The run's failures of one kind."""

    group_id: int
    times: int
    step_type: str
    step: str
    exception_type: str
    pattern: str
    example: str


class ScoreRow(NamedTuple):
    name: str
    value: float | None
    passed: bool | None
    call: int
    """The place of the call that was scored, from 1, or else 0."""
    tool: int
    label: str


class StepRows(NamedTuple):
    calls: Sequence[CallRow] = ()
    tools: Sequence[ToolRow] = ()
    nested: Sequence[NestedAgentRow] = ()
    failures: Sequence[FailureRow] = ()
    scores: Sequence[ScoreRow] = ()


_FIELDS = (CallRow._fields, ToolRow._fields, NestedAgentRow._fields, FailureRow._fields, ScoreRow._fields)
STEP_COLUMNS = dict(zip(StepRows._fields, _FIELDS, strict=True))
