"""Scores, verdicts and annotations."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from math import fsum
from typing import Annotated, Any, Literal, Self

from more_itertools import map_reduce
from pydantic import ConfigDict, Field, TypeAdapter, model_validator

from spanfold.model.schema import Body, Moment, Name, documented

Outcome = Literal["pass", "fail", "review"]
Decision = Literal["keep", "repair", "replay", "drop"]
"""From the best to the worst."""
Verdict = Literal[Outcome, Decision]
Fraction = Annotated[float, Field(ge=0, le=1)]
PASSING_TROUBLE = "the call will be tried again"
"""An evaluator's problem that has these words needs nobody's help."""


_MAX_IN_BRIEF = 50
_Said = tuple[str, float | None, bool | None, str | None]


def scores_in_brief(scores: Iterable[_Said]) -> dict[str, str]:
    """Takes each score's name, its value, whether it passed and its label."""
    by_name = sorted(map_reduce(scores, lambda score: score[0]).items())[:_MAX_IN_BRIEF]
    return {name: _in_brief(own) for name, own in by_name}


def _in_brief(of_one_name: list[_Said]) -> str:
    if labels := {label for *_, label in of_one_name if label}:
        return ", ".join(sorted(labels)[:5])
    values = [value for _, value, *_ in of_one_name if value is not None]
    outcomes = {passed for _, _, passed, _ in of_one_name} - {None}
    if outcomes and all(value in (None, passed) for _, value, passed, _ in of_one_name):
        return "fail" if False in outcomes else "pass"
    return f"{fsum(value / len(values) for value in values):.4g}" if values else "undecided"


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
    merit: float | None = None
    """How good it is, from 0 to 1, by its name's definition. `eval_score` is the mean of these."""
    in_verdict: bool = True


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
        content = [name for name in NewAnnotation.model_fields if name != "skill_name"]
        if all((value := getattr(self, name)) is False or value in (None, "", []) for name in content):
            raise ValueError(f"give at least one of {', '.join(content)}")
        return self


class Annotation(NewAnnotation):
    # It is read from records, which another Spanfold may have written.
    model_config = ConfigDict(extra="ignore")

    id: str
    trace_id: str
    created_at: Moment
    author: str | None = None
    """The name of the key that made it."""
    author_key_id: str | None = None
    updated_at: Moment | None = None


class DeletedAnnotation(Body):
    """Stands in the store for an annotation that was taken back."""

    deleted_id: str


read_annotation = TypeAdapter[Annotation | DeletedAnnotation](Annotation | DeletedAnnotation).validate_json
