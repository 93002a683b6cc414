"""Scores and decisions, as the API takes and gives them."""

from dataclasses import dataclass
from typing import Any, Self

from pydantic import Field, model_validator

from spanfold.model.evaluation import Decision, Fraction, Score, Verdict
from spanfold.model.schema import Body, Name, documented

MAX_BATCH_DECISIONS = 1000
MAX_MANIFEST_DECISIONS = 50_000


@documented
@dataclass(slots=True, kw_only=True)
class ScoreSheet:
    trace_id: str
    eval_verdict: Verdict | None
    quality_avg: float | None
    compat_avg: float | None
    quality_scores: list[Score]
    compatibility_scores: list[Score]


@documented
@dataclass(slots=True, kw_only=True)
class Decided:
    trace_id: str
    verdict: Decision
    quality_avg: float | None
    compat_avg: float | None
    decision_reasons: list[str]


class NewScore(Body):
    name: Name
    score: Fraction | None = None
    passed: bool | None = None
    """By default, whether the score is at least 0.5."""
    label: Name | None = None
    reason: str | None = None
    category: Name | None = None
    eval_version: Name | int | None = None
    span_id: Name | None = None
    """The step that was evaluated, if not the whole run."""
    metadata: dict[str, Any] | None = None


class NewScores(Body):
    source: Name = "custom"
    """A score replaces the earlier one of the same source and name."""
    scores: list[NewScore] = Field(min_length=1, max_length=1000)
    metadata: dict[str, Any] | None = None
    """Its `source_label` is shown for the source."""


class RunsToDecide(Body):
    trace_ids: list[Name] | None = Field(None, max_length=MAX_BATCH_DECISIONS)
    manifest_id: Name | None = None

    @model_validator(mode="after")
    def _names_runs_one_way(self) -> Self:
        if bool(self.trace_ids) == bool(self.manifest_id):
            raise ValueError("give either trace_ids or manifest_id")
        return self


@dataclass
class BatchDecisions:
    decisions: list[Decided]
    total: int
    verdict_counts: dict[str, int]
    not_found: list[str]
