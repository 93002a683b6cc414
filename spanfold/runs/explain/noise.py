"""Whether a difference is more than chance would give. Each score is in standard errors."""

from math import inf, sqrt
from statistics import NormalDist

from spanfold.storage.runs.sides import Moments, Pair

_CHANCE = 0.01


def stands_out(score: float, looked_at: int = 1) -> bool:
    """Among many differences some are large by chance, so the bar rises with their number."""
    return abs(score) > -NormalDist().inv_cdf(_CHANCE / 2 / looked_at)


def of_counts(before: int, after: int) -> float:
    return (after - before) / sqrt(after + before)


def of_means(before: Moments, after: Moments) -> float:
    """Takes the larger of two estimates of the error, so that neither few runs nor one outlier can pass."""
    both = Moments(before.size + after.size, before.total + after.total, before.squares + after.squares)
    pooled = _variance(both) * (1 / before.size + 1 / after.size)
    apart = _variance(before) / before.size + _variance(after) / after.size
    return _in_errors(after.mean - before.mean, max(pooled, apart), both.mean)


def of_a_segment(part: Pair, whole: Pair) -> float:
    """Whether the change in the mean would be another without these runs."""
    excess, error_of_the_rest = [], 0.0
    for own, every in zip(part, whole, strict=True):
        rest = every.without(own)
        total = own.total - own.size * rest.mean
        squares = own.squares - 2 * rest.mean * own.total + own.size * rest.mean**2
        excess.append(Moments(every.size, total, squares))
        error_of_the_rest += (own.size / every.size) ** 2 * _variance(rest) / rest.size if rest.size else inf
    score, change = of_means(*excess), excess[1].mean - excess[0].mean
    return change / sqrt((change / score) ** 2 + error_of_the_rest) if score else 0


def of_a_share(part: Pair, whole: Pair) -> float:
    """Whether these runs' share of the total has changed. A rise in all runs alike leaves it as it was."""
    if not all(every.total for every in whole):
        return of_a_segment(part, whole)
    shares = [own.total / every.total for own, every in zip(part, whole, strict=True)]
    mean = sum(shares) / 2
    variance = sum(
        max(
            (1 - share) ** 2 * own.squares + share**2 * every.without(own).squares
            for share in (own_share, mean)
        )
        / every.total**2
        for own, every, own_share in zip(part, whole, shares, strict=True)
    )
    return _in_errors(shares[1] - shares[0], variance, 1)


def _variance(moments: Moments) -> float:
    return max(moments.squares / moments.size - moments.mean**2, 0)


def _in_errors(change: float, variance: float, scale: float) -> float:
    # What is left of rounding is no change.
    return change / sqrt(variance) if variance and abs(change) > abs(scale) * 1e-9 else 0
