"""Sums over many runs: of a filter, a session or an agent."""

from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from spanfold.model.manifest import ManifestSummary
from spanfold.model.schema import documented
from spanfold.model.trace import RunSummary


@documented
@dataclass(slots=True, kw_only=True)
class RunTotals:
    trace_count: int
    error_count: int
    degraded_count: int
    llm_call_count: int
    input_tokens: int | None
    output_tokens: int | None
    total_tokens: int | None
    cost_usd: float | None
    cost_partial: bool
    cost_uncertain: bool = False
    """True when a partial cost may also be too high, and so is no lower bound."""


@documented
@dataclass(slots=True, kw_only=True)
class RunStats(RunTotals):
    total_traces: int
    """The same as `trace_count`."""
    success_count: int
    error_rate: float | None
    avg_duration_ms: float | None
    p50_duration_ms: float | None
    p95_duration_ms: float | None


@dataclass(slots=True)
class Interval:
    """The runs that started in one stretch of time."""

    runs: int = 0
    errors: int = 0
    cost_usd: float = 0


@documented
@dataclass(slots=True)
class Estimate:
    """With its 95% interval."""

    value: float
    low: float
    high: float


@documented
@dataclass(slots=True, kw_only=True)
class Cohort(RunTotals):
    """The runs of one prompt version, or of one arm."""

    label: str
    """Such as `v3`, `fallback` or `held_out`."""
    prompt_version: int | None = None
    passed_count: int
    failed_count: int
    avg_total_tokens: float | None
    """Among the runs that reported tokens."""
    avg_cost_usd: float | None
    """Among the runs whose whole cost is known."""
    p50_duration_ms: float
    p95_duration_ms: float
    error_rate: Estimate | None = None
    pass_rate: Estimate | None = None
    """Among the runs whose scores pass or fail."""
    error_rate_change: Estimate | None = None
    """Against the cohort before it. An interval that holds 0 shows no difference."""
    pass_rate_change: Estimate | None = None


@documented
@dataclass(slots=True, kw_only=True)
class EvalStats:
    total_evaluated: int
    total_unevaluated: int
    pass_rate: float | None
    """Of the runs whose scores pass or fail, those that pass."""
    verdict_breakdown: dict[str, int]
    avg_quality: float | None


@documented
@dataclass(slots=True, kw_only=True)
class SessionSummary(RunTotals):
    session_id: str
    agent_names: list[str]
    started_at: datetime
    ended_at: datetime
    last_trace_at: datetime
    """When its newest run arrived."""


@documented
@dataclass(slots=True, kw_only=True)
class Session(SessionSummary):
    traces: list[RunSummary]
    """One page of its runs, in start order."""
    limit: int
    offset: int
    next_cursor: str | None


@documented
@dataclass(slots=True, kw_only=True)
class AgentSummary:
    agent_name: str
    trace_count: int = 0
    trial_count: int = 0
    """Its trials, which the other counts leave out."""
    last_trace_at: datetime | None = None
    unevaluated_count: int = 0
    is_subagent: bool = False
    """True when every one of its runs has a parent run."""
    child_agents: list[str]
    latest_manifest: ManifestSummary | None = None


class AgentFigures(NamedTuple):
    agent_name: str
    runs: int = 0
    nested_runs: int = 0
    """Those of them in which it worked for another agent. There, its cost is that of its own calls."""
    error_rate: float | None = None
    cost_usd: float | None = None
    p95_duration_ms: float | None = None
    last_started_at: datetime | None = None
    cost_partial: bool = False
    cost_uncertain: bool = False
