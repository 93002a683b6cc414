"""An amount on two sides: as it is, and with the same mix of groups on both. In SQL and back."""

from collections.abc import Sequence
from operator import sub
from typing import Any, NamedTuple, Self

# A group counts for at most this many times what its runs can tell. Otherwise one with many runs on one side
# and a single run on the other would let that run decide.
_MOST_WEIGHT = 4


class Moments(NamedTuple):
    """Of an amount, over some runs or steps."""

    size: int = 0
    total: float = 0
    squares: float = 0
    """The sum of each run's amount squared. For steps it is an upper bound of that."""

    @property
    def mean(self) -> float:
        return self.total / self.size if self.size else 0

    def without(self, part: "Moments") -> "Moments":
        return Moments(self.size - part.size, self.total - part.total, max(self.squares - part.squares, 0))


Pair = tuple[Moments, Moments]
"""Before and after."""


class Matched(NamedTuple):
    """Sums over the groups that have runs on both sides. A group's weight is the mean of its two shares."""

    groups: int = 0
    runs_before: int = 0
    runs_after: int = 0
    weight: float = 0
    sum_before: float = 0
    """Of each group's weight times its mean."""
    sum_after: float = 0
    steps_before: float = 0
    """The same for the number of steps a run."""
    steps_after: float = 0
    spread: float = 0
    """Of each group's weight times the variance among its runs."""
    pooled: float = 0
    """The variance of `sum_after - sum_before`, if a group's runs vary alike on both sides."""
    apart: float = 0
    """The same, with each side's own variance."""

    @property
    def before(self) -> float:
        return self.sum_before / self.weight if self.weight else 0

    @property
    def after(self) -> float:
        return self.sum_after / self.weight if self.weight else 0

    @property
    def change(self) -> float:
        return self.after - self.before

    def without(self, part: "Matched") -> "Matched":
        return Matched(*map(sub, self, part))


class Tally(NamedTuple):
    raw: Pair
    matched: Matched

    @classmethod
    def read(cls, row: Sequence[Any]) -> Self:
        """Takes the columns of `tally_of_groups`."""
        return cls((Moments(*row[:3]), Moments(*row[3:6])), Matched(*row[6:]))

    @property
    def sizes(self) -> tuple[int, int]:
        return self.raw[0].size, self.raw[1].size


def sums_of_a_group(run_amount: str) -> str:
    """Needs `is_after` and `amount`. `run_amount` is that of the whole run, of which a row may be a step."""
    return ", ".join(
        f"countIf({side}) AS size{place}, sumIf(amount, {side}) AS total{place}, "
        f"sumIf(amount * {run_amount}, {side}) AS squares{place}"
        for place, side in enumerate(("NOT is_after", "is_after"))
    )


def weight_of_a_group(sizes: tuple[int, int]) -> str:
    """Needs the group's runs as `runs0` and `runs1`. `sizes` are those of the two sides."""
    before, after = (1 / max(size, 1) for size in sizes)
    return (
        f"least((runs0 * {before} + runs1 * {after}) / 2, "
        f"runs0 * runs1 / greatest(runs0 + runs1, 1) * {_MOST_WEIGHT * (before + after)})"
    )


def tally_of_groups(weight: str) -> tuple[str, str]:
    """Aliases, and the columns of a `Tally`. They need `sums_of_a_group`, `runs0` and `runs1`."""
    aliases = (
        f"{weight} AS weight, weight > 0 AS is_shared, "
        "weight / greatest(runs0, 1) AS each0, weight / greatest(runs1, 1) AS each1, "
        f"{_deviations('squares0 + squares1', 'total0 + total1', 'runs0 + runs1')} "
        "/ greatest(runs0 + runs1 - 1, 1) AS variance"
    )
    apart = (f"each{at} * each{at} * {_deviations(f'squares{at}', f'total{at}', f'runs{at}')}" for at in "01")
    matched = {
        "groups": "is_shared",
        "runs_before": "runs0 * is_shared",
        "runs_after": "runs1 * is_shared",
        "weight": "weight",
        "sum_before": "each0 * total0",
        "sum_after": "each1 * total1",
        "steps_before": "each0 * size0",
        "steps_after": "each1 * size1",
        "spread": "weight * variance",
        "pooled": "weight * variance * (each0 + each1)",
        "apart": " + ".join(apart),
    }
    raw = (f"sum({name}{at}) AS all_{name}{at}" for at in "01" for name in Moments._fields)
    return aliases, ", ".join(
        [*raw, *(f"sum({matched[name]}) AS matched_{name}" for name in Matched._fields)]
    )


def _deviations(squares: str, total: str, size: str) -> str:
    return f"greatest({squares} - ({total}) * ({total}) / greatest({size}, 1), 0)"
