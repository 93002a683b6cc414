"""Scores, verdicts and annotations."""

from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from spanfold.model.schema import Body, Moment, Name, documented

Outcome = Literal["pass", "fail", "review"]
Decision = Literal["keep", "repair", "replay", "drop"]
"""From the best to the worst."""
Verdict = Literal[Outcome, Decision]
Fraction = Annotated[float, Field(ge=0, le=1)]

MAX_BATCH_DECISIONS = 1000
MAX_MANIFEST_DECISIONS = 50_000


@documented
@dataclass(slots=True, kw_only=True)
class Score:
    name: str
    score: float | None
    passed: bool | None
    """Null when nothing says, as for a failed evaluator or a score on an unknown scale."""
    label: str | None
    reason: str | None
    category: str | None
    source: str
    source_label: str | None
    eval_version: str | None
    metadata: Any
    span_id: str | None
    """The step that was evaluated. Null for the whole run."""
    created_at: datetime


@documented
@dataclass(slots=True)
class SourceGroup:
    source: str
    source_label: str
    source_avg: float | None
    scores: list[Score]


@documented
@dataclass(slots=True, kw_only=True)
class Breakdown:
    """A run's scores by source, and the decision that they lead to."""

    trace_id: str
    eval_verdict: Verdict | None
    quality_avg: float | None
    compat_avg: float | None
    decision: Decision
    """What the decision route would record now."""
    decision_reasons: list[str]
    source_groups: list[SourceGroup]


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


class NewAnnotation(Body):
    label: Literal["thumbs_up", "thumbs_down", "needs_correction"] | None = None
    rating: int | None = Field(None, ge=1, le=5)
    correctness: Literal["correct", "partial", "incorrect"] | None = None
    error_categories: list[Name] | None = None
    corrected_output: str | None = None
    tags: list[Name] | None = None
    notes: str | None = None
    score: Fraction | None = None
    flagged_for_review: bool = False
    add_to_dataset: bool = False
    skill_name: Name | None = None
    """Set when it is about one skill's part in the run."""

    @model_validator(mode="after")
    def _says_something(self) -> Self:
        content = [name for name, field in NewAnnotation.model_fields.items() if field.default is None]
        content.remove("skill_name")
        if all(getattr(self, name) in (None, "", []) for name in content):
            raise ValueError(f"give at least one of {', '.join(content)}")
        return self


class Annotation(NewAnnotation):
    id: str
    trace_id: str
    created_at: Moment
