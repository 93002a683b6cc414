"""Two releases, or two passes over a dataset, side by side."""

from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from spanfold.evaluation.datasets.shapes import MAX_DATASET_ROWS
from spanfold.evaluation.releases.conditions import WORSE_ROWS, Condition, a_condition
from spanfold.model.explanation import LikeForLike
from spanfold.model.filters import AnyOf, RunFilters, Text
from spanfold.model.schema import documented

GateResult = Literal["passed", "failed", "too_few_runs"]
RowChange = Literal["worse", "missing", "undecided", "changed", "better", "new", "same"]
"""In the order in which the rows are given."""


class ComparisonQuery(RunFilters):
    before: Annotated[Text, Field(min_length=1)]
    after: Annotated[Text, Field(min_length=1)]
    dataset: Text | None = None
    """With its id or name, `before` and `after` are passes over it. Without, they are releases."""
    fail_if: AnyOf[Annotated[Text, AfterValidator(a_condition)]] = Field(default=[])
    """Such as `error_rate>5%`, or for a change `cost_per_run>+10%`."""
    min_runs: int | None = Field(default=None, ge=1, le=10**9)
    """On each side. By default 20, and for the later pass all the rows of the dataset."""
    limit: int = Field(default=100, ge=0, le=MAX_DATASET_ROWS)
    offset: int = Field(default=0, ge=0, le=10**9)

    @model_validator(mode="after")
    def _can_be_answered(self) -> Self:
        if self.before == self.after:
            raise ValueError("before and after are the same")
        if not self.dataset and any(Condition.read(each).measure == WORSE_ROWS for each in self.fail_if):
            raise ValueError(f"{WORSE_ROWS} is for two passes over a dataset")
        return self


@documented
@dataclass(slots=True, kw_only=True)
class Side:
    label: str
    run_count: int
    measures: dict[str, float | None]
    """By the names that `fail_if` takes. A cost that is not wholly known is null."""
    counts: dict[str, int]
    """How many runs or scores each measure rests on."""
    link: str


@dataclass(slots=True, kw_only=True)
class RowRun:
    trace_id: str
    status: str
    eval_outcome: str | None
    eval_score: float | None
    scores: dict[str, float | None]
    cost_usd: float | None
    duration_ms: int
    output_preview: str


@documented
@dataclass(slots=True, kw_only=True)
class ComparedRow:
    id: str
    change: RowChange
    reasons: list[str]
    before: RowRun | None
    """The pass's latest run for the row."""
    after: RowRun | None
    input_preview: str | None = None
    expected_preview: str | None = None


@documented
@dataclass(slots=True)
class ConditionResult:
    condition: str
    result: GateResult
    detail: str
    like_for_like: LikeForLike | None = None
    """For a change between two releases. Null where no field's mix matters."""


@documented
@dataclass(slots=True, kw_only=True)
class Comparison:
    result: GateResult
    """`too_few_runs` stands for all that cannot be decided, and is never a pass."""
    summary: str
    notices: list[str]
    """What the figures alone would hide: a change in the mix of traffic, or scores that are missing."""
    conditions: list[ConditionResult]
    before: Side
    after: Side
    row_counts: dict[RowChange, int]
    rows: list[ComparedRow]
    """For passes: what got worse first."""


@dataclass(slots=True)
class Pass:
    name: str
    run_count: int
    last_run_at: datetime
