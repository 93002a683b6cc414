"""The conditions of `--fail-if`, such as `error_rate>5%` and `cost_per_run>+10%`."""

import operator
import re
from typing import NamedTuple, Self

RATES = ("error_rate", "failure_rate", "pass_rate")
AMOUNTS = ("cost_per_run", "tokens_per_run", "p50_duration_ms", "p95_duration_ms")
SCORE, WORSE_ROWS = "score.", "worse_rows"
_FORM = re.compile(r"\s*(.+?)\s*(<=|>=|<|>)\s*([+-]?)\s*\$?(\d{1,12}(?:\.\d*)?|\.\d+)\s*(%?)\s*", re.ASCII)
_HOLDS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


class Condition(NamedTuple):
    measure: str
    comparison: str
    bound: float
    is_change: bool
    """A bound with a sign is on the change from before."""
    is_relative: bool

    @classmethod
    def read(cls, text: str) -> Self:
        if not (parts := _FORM.fullmatch(text)):
            raise ValueError(
                "write it as a measure, < or >, and a number, such as error_rate>5% or cost_per_run>+10%"
            )
        measure, comparison, sign, number, percent = parts.groups()
        if measure not in (*RATES, *AMOUNTS, WORSE_ROWS) and not measure.startswith(SCORE):
            raise ValueError(
                f"choose a measure from {', '.join((*RATES, *AMOUNTS, WORSE_ROWS))} and score.NAME"
            )
        if (measure == WORSE_ROWS and (sign or percent)) or (measure in AMOUNTS and percent and not sign):
            raise ValueError(
                f"{measure} takes a plain number"
                + ("" if measure == WORSE_ROWS else ", or a change such as +10%")
            )
        bound = float(sign + number) / (100 if percent else 1)
        if measure in RATES and abs(bound) > 1:
            raise ValueError("a rate is from 0 to 1, or has a % after it")
        return cls(measure, comparison, bound, bool(sign), bool(percent) and measure in AMOUNTS)

    def holds(self, before: float, after: float) -> bool:
        bound = before * self.bound if self.is_relative else self.bound
        # What is left of rounding must not decide a case that is exactly on the bound.
        return bool(
            _HOLDS[self.comparison](round((after - before if self.is_change else after) - bound, 12), 0)
        )

    def surely_holds(self, before: float, after: float, noise: tuple[float, float]) -> bool:
        """Even at the far end of the noise, which reaches that far below and above the change."""
        # A relative bound grows with `before`, and so has a part of its error.
        stretch = 1 + max(self.bound, 0) / 2 if self.is_relative else 1
        return all(self.holds(before, after + reach * stretch) for reach in (-noise[0], noise[1]))

    @property
    def rests_on_scores(self) -> bool:
        return self.measure in (WORSE_ROWS, "pass_rate") or self.measure.startswith(SCORE)


def a_condition(text: str) -> str:
    Condition.read(text)
    return text
