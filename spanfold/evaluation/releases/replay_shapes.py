"""Replays, as the SDK asks for them."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal

from pydantic import Field

from spanfold.model.evaluation import Fraction, Verdict
from spanfold.model.schema import Body, Name, documented

TaskStatus = Literal["pending", "completed", "failed", "skipped"]


class NewBatch(Body):
    trace_ids: list[Name] = Field(min_length=1, max_length=1000)
    source_manifest_id: Name | None = None
    target_manifest_id: Name | None = None


class Submission(Body):
    status: Literal["completed", "failed", "skipped"] = "completed"
    replayed_trace_id: Name | None = None
    eval_score: Fraction | None = None
    eval_verdict: Verdict | None = None
    """By default it follows from `eval_score`, or else from the replayed run."""


class ReplayLink(Body):
    original_trace_id: Name
    replayed_trace_id: Name


@documented
@dataclass(slots=True, kw_only=True)
class ReplayTask:
    """It holds only ids, so a run that is deleted leaves nothing here."""

    id: str
    task_id: str
    batch_id: str
    original_trace_id: str
    status: TaskStatus = "pending"
    replayed_trace_id: str | None = None
    eval_score: float | None = None
    eval_verdict: Verdict | None = None
    reason: str | None = None
    task_input: dict[str, str | None] | None = None
    """The original run's `user_input` and `agent_name`, for as long as that run is stored."""
    replayability: Literal["replayable", "no_input"] | None = None


@documented
@dataclass(slots=True, kw_only=True)
class ReplayBatch:
    id: str
    batch_id: str
    agent_name: str
    source_manifest_id: str | None
    target_manifest_id: str | None
    created_at: datetime
    status: Literal["pending", "running", "completed"] = "pending"
    total_tasks: int = 0
    completed_tasks: int = 0
    """Those that are no longer pending."""
    passed_tasks: int = 0
    tasks: list[ReplayTask] | None = None


@dataclass(slots=True, kw_only=True)
class StalePrompt:
    trace_id: str
    user_input: str
    original_output: str
    verdict: str
    agent_name: str
    manifest_id: str | None
    session_id: str | None
    created_at: datetime
    replay_context: dict[str, Any]


@dataclass(slots=True, kw_only=True)
class StaleTurn:
    turn_index: int
    trace_id: str
    user_input: str
    original_output: str
    verdict: str
    is_trigger: bool


@dataclass(slots=True, kw_only=True)
class StaleSession:
    session_id: str | None
    agent_name: str
    verdict: str
    turns: list[StaleTurn]
    total_turns: int
    trigger_count: int
