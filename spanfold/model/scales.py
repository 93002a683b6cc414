"""What the scores of one name mean."""

from collections.abc import Callable, Mapping
from math import inf
from typing import Literal, Self

from pydantic import Field, FiniteFloat, model_validator

from spanfold.model.schema import Body, Name

FEEDBACK_SOURCE = "spanfold.feedback"


class Scale(Body):
    min: FiniteFloat = 0
    max: FiniteFloat = 1
    direction: Literal["higher", "lower"] = "higher"
    """Which is better."""
    threshold: FiniteFloat | None = None
    """The worst value that passes. By default the middle of another range or direction than the usual, and
    else as the score's sender says."""
    passing_labels: list[Name] = Field(default=[], max_length=100)
    failing_labels: list[Name] = Field(default=[], max_length=100)
    in_verdict: bool = True
    """False keeps these scores out of `eval_score`, the verdict and decisions."""

    @model_validator(mode="after")
    def _is_in_order(self) -> Self:
        if not 0 < self.max - self.min < inf:
            raise ValueError("max must be more than min")
        if self.threshold is not None and not self.min <= self.threshold <= self.max:
            raise ValueError("the threshold must be between min and max")
        return self

    @property
    def reads_values(self) -> bool:
        """False if it says nothing of values that would not hold without it."""
        return (self.min, self.max, self.direction, self.threshold) != (0, 1, "higher", None)

    def read(
        self, value: float | None, label: str | None, passed: bool | None
    ) -> tuple[bool | None, float | None]:
        """Whether the score passes, and how good it is from 0 to 1. The sender's word counts last."""
        for labels, passes in ((self.failing_labels, False), (self.passing_labels, True)):
            if label and label.strip().casefold() in map(str.casefold, labels):
                return passes, float(passes)
        if value is None or not self.reads_values:
            return passed, usual_merit(value, passed)
        if not self.min <= value <= self.max:
            return None, None
        mark = self.min + (self.max - self.min) / 2 if self.threshold is None else self.threshold
        share = (value - self.min) / (self.max - self.min)
        return (value >= mark, share) if self.direction == "higher" else (value <= mark, 1 - share)


def usual_merit(value: float | None, passed: bool | None) -> float | None:
    """A score with no value from 0 to 1 counts as 1, 0 or not at all."""
    if value is not None and 0 <= value <= 1:
        return value
    return None if passed is None else float(passed)


class NamedScale(Scale):
    name: str


ScalesOf = Callable[[str], Mapping[str, Scale]]
"""A workspace's, by the score's name."""
