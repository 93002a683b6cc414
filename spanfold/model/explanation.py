"""What made the difference between two sets of runs."""

from dataclasses import dataclass
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, model_validator

from spanfold.model.breakdown import InAZone
from spanfold.model.filters import Since, Text, Until
from spanfold.model.groupings import SCORE, Grouping, Unit
from spanfold.model.schema import documented

MEASURES = ("cost", "error_rate", "failure_rate", "latency", "pass_rate")
PASS_RATE = "pass_rate."


def _a_measure(name: str) -> str:
    if name not in MEASURES and not (name.startswith((SCORE, PASS_RATE)) and name.partition(".")[2]):
        raise ValueError(f"choose from {', '.join(MEASURES)}, pass_rate.NAME and score.NAME")
    return name


Explained = Annotated[Text, AfterValidator(_a_measure)]
Factor = Literal[
    "runs", "traffic_mix", "calls_per_run", "prompt_length", "answer_length", "cache_hits", "model_mix",
    "prices",
]  # fmt: skip


class ExplainQuery(InAZone):
    measure: Explained = "cost"
    """`failure_rate` counts degraded runs too. `latency` is the mean duration.

    `pass_rate` is of the runs' outcomes, `pass_rate.NAME` of one score's, and `score.NAME` is its mean value.
    """
    field: Text | None = None
    """Compare two values of this field, such as `release`. Without it, give two periods."""
    before: Text | None = None
    """Leave out both values for the latest two. Releases are then two of one agent."""
    after: Text | None = None
    before_from: Since | None = None
    before_to: Until | None = None
    """By default, just before `after_from`."""
    after_from: Since | None = None
    after_to: Until | None = None

    @model_validator(mode="after")
    def _has_two_sides(self) -> Self:
        has_times = self.before_from or self.before_to or self.after_from or self.after_to
        if self.field:
            is_half_given = bool(self.before) != bool(self.after)
            if has_times or is_half_given or (self.before and self.before == self.after):
                raise ValueError("with field, give two different values as before and after, and no periods")
            Grouping.read(self.field)
        elif self.before or self.after or not self.after_from:
            raise ValueError("give field with before and after, or after_from to compare two periods")
        elif self.before_to and self.before_to >= self.after_from:
            raise ValueError("the periods overlap: before_to must be earlier than after_from")
        return self


@documented
@dataclass(slots=True, kw_only=True)
class SideSummary:
    label: str
    run_count: int
    value: float
    """Dollars, a share of the runs, or milliseconds."""
    per_run: float
    partly_priced_count: int
    """For cost, its runs with a call whose cost is not known in full. Its figures leave that part out."""
    link: str


@documented
@dataclass(slots=True, kw_only=True)
class LikeForLike:
    """The measure for a run, had both sides had the same mix of this field's values."""

    field: str
    before: float
    after: float
    change: float


@documented
@dataclass(slots=True, kw_only=True)
class Group:
    """The runs with one value of the field whose mix matters."""

    value: str | None
    before_share: float
    """Of the side's runs."""
    after_share: float
    before: float | None
    """The measure for one of its runs. Null if it had none."""
    after: float | None
    link: str


@documented
@dataclass(slots=True, kw_only=True)
class CostPart:
    factor: Factor
    description: str
    change: float
    """In dollars. The parts sum to the whole change."""
    before: float | None
    """The factor itself, such as input tokens a call."""
    after: float | None


@documented
@dataclass(slots=True, kw_only=True)
class Cause:
    of: Unit
    """Whether it is about some of the runs, or about some calls or tool steps."""
    field: str
    value: str | None
    share: float
    """How much of the change it accounts for, and negative if it went the other way. Causes may overlap."""
    before: float | None
    """Its own cost, rate or mean duration. Null if it had no runs or steps."""
    after: float | None
    before_count: int
    after_count: int
    description: str
    link: str
    """Its runs on the `after` side, or on the other if it has none there."""


@documented
@dataclass(slots=True, kw_only=True)
class Explanation:
    measure: Explained
    summary: str
    before: SideSummary
    after: SideSummary
    change: float
    is_total: bool
    """True for the cost of two periods, which is that of all their runs. Anything else is for a run."""
    within_noise: bool
    """True if chance alone gives such a difference more than once in a hundred times, like for like too."""
    like_for_like: LikeForLike | None
    """Null where no field's mix matters."""
    groups: list[Group]
    """Those of `like_for_like` that changed the most."""
    parts: list[CostPart]
    """For cost only."""
    causes: list[Cause]
    """Those that stand out from noise, the largest first."""
    notice: str | None
