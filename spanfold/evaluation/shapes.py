"""Scores and decisions, as the API takes and gives them."""

from dataclasses import dataclass
from typing import Annotated, Any, Self

from pydantic import Field, FiniteFloat, model_validator

from spanfold.model.evaluation import Decision, Score, Verdict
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
    score: FiniteFloat | None = None
    """From 0 to 1, unless its name has a definition with another range."""
    passed: bool | None = None
    """By default, whether a score from 0 to 1 is at least 0.5."""
    label: Name | None = None
    reason: str | None = None
    category: Name | None = None
    eval_version: Name | int | None = None
    span_id: Name | None = None
    """The step that was evaluated, if not the whole run."""
    metadata: dict[str, Any] | None = None
    source: Name | None = None
    """The SDK sends it. The request's `source` is the one that is stored."""


class NewScores(Body):
    source: Name = "custom"
    """A score replaces the earlier one of the same source and name."""
    scores: list[NewScore] = Field(min_length=1, max_length=1000)
    metadata: dict[str, Any] | None = None
    """Its `source_label` is shown for the source."""


class NewFeedback(Body):
    name: Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]{1,50}$")] | None = None
    """It is stored as the score `feedback.NAME`, or without a name as `feedback`."""
    score: Annotated[float, Field(ge=-1e6, le=1e6)] | None = None
    """Such as 1 and 0 for thumbs up and down, or a number of stars."""
    label: Annotated[str, Field(min_length=1, max_length=100)] | None = None
    comment: Annotated[str, Field(min_length=1, max_length=2000)] | None = None

    @model_validator(mode="after")
    def _says_something(self) -> Self:
        if self.score is None and not (self.label or self.comment):
            raise ValueError("give a score, a label or a comment")
        return self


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
