"""Whether a difference is more than chance would give. Each score is in standard errors."""

from math import sqrt
from statistics import NormalDist

from spanfold.storage.runs.tallies import Matched, Moments

_CHANCE = 0.01
ONE_SIDED = -NormalDist().inv_cdf(_CHANCE)
"""The bar for a question that asks about one direction only, as a gate's condition does."""
# A mix whose effect is well inside the error of the change itself is not worth telling.
_LEAST_VARIANCE_OF_A_MIX = 0.05


def stands_out(score: float, looked_at: int = 1) -> bool:
    """Among many differences some are large by chance, so the bar rises with their number."""
    return abs(score) > -NormalDist().inv_cdf(_CHANCE / 2 / max(looked_at, 1))


def of_counts(before: int, after: int) -> float:
    return (after - before) / sqrt(after + before)


def of_shares(part: tuple[int, int], whole: tuple[int, int]) -> float:
    before, after = (Moments(size, own, own) for own, size in zip(part, whole, strict=True))
    return of_means(before, after)


def of_means(before: Moments, after: Moments) -> float:
    both = Moments(before.size + after.size, before.total + after.total, before.squares + after.squares)
    pooled = _variance(both) * (1 / before.size + 1 / after.size)
    apart = _variance(before) / before.size + _variance(after) / after.size
    change = after.mean - before.mean
    return _in_errors(change, _cautious(pooled, apart, change, min(before.size, after.size)), both.mean)


def of_a_change(matched: Matched) -> float:
    return _in_errors(matched.change, variance_of(matched), matched.before)


def variance_of(matched: Matched) -> float:
    """Of its change."""
    if not matched.groups:
        return 0
    pooled, apart = (each / matched.weight**2 for each in (matched.pooled, matched.apart))
    return _cautious(pooled, apart, matched.change, min(matched.runs_before, matched.runs_after))


def of_an_excess(own: Matched, others: Matched, scale: float) -> float:
    """Whether these runs changed by more than `scale` times what the others did."""
    variance = variance_of(own) + scale**2 * variance_of(others)
    return _in_errors(own.change - scale * others.change, variance, own.before)


def of_a_mix(finer: Matched, coarser: Matched) -> float:
    """Whether finer groups give another change. For that they must both differ and have changed in size."""
    if not coarser.spread:
        return 0
    # The two changes come from the same runs, so this much of their errors is the same error.
    shared = coarser.pooled / coarser.weight / coarser.spread * finer.spread / finer.weight
    variance = max(finer.pooled / finer.weight**2 - shared, 0) + max(variance_of(coarser) - shared, 0)
    least = _LEAST_VARIANCE_OF_A_MIX * variance_of(coarser)
    return _in_errors(coarser.change - finer.change, max(variance, least), coarser.before)


def _cautious(pooled: float, apart: float, change: float, fewest: int) -> float:
    """The larger of two estimates of a variance, so that neither few runs nor one outlier can pass.

    A few runs may agree by chance, so the smaller side is taken to have one run like those of the other.
    """
    return max(pooled, apart + (change / fewest) ** 2)


def _variance(moments: Moments) -> float:
    return max(moments.squares / moments.size - moments.mean**2, 0)


def _in_errors(change: float, variance: float, scale: float) -> float:
    # What is left of rounding is no change.
    return change / sqrt(variance) if variance > 0 and abs(change) > abs(scale) * 1e-9 else 0
