"""Splits a change in cost among its factors.

The factors multiply, so what each adds depends on which have changed before it. Each gets its mean over every
such order, the Shapley value. That favours none, and the parts sum to the change.
"""

from collections.abc import Sequence
from itertools import product
from math import comb, fsum, inf
from typing import NamedTuple

from more_itertools import map_reduce

from spanfold.model.explanation import CostPart, Factor
from spanfold.storage.runs.sides import Spending

_WORDS: dict[Factor, tuple[str, str]] = {
    "runs": ("fewer runs", "more runs"),
    "traffic_mix": ("a cheaper mix of traffic", "a dearer mix of traffic"),
    "calls_per_run": ("fewer calls a run", "more calls a run"),
    "prompt_length": ("shorter prompts", "longer prompts"),
    "answer_length": ("shorter answers", "longer answers"),
    "cache_hits": ("more cache hits", "fewer cache hits"),
    "model_mix": ("a cheaper mix of models", "a dearer mix of models"),
    "prices": ("lower prices and charges", "higher prices and charges"),
}
# For a model whose cost is stated and whose rates are unknown. Most sellers charge about this.
_OUTPUT_TO_INPUT = 4


class _Model(NamedTuple):
    """One model on one side. Tokens are for a call, and prices in dollars."""

    calls: int
    input: float
    output: float
    paid_share: float
    """Of the input's full price, what is left to pay after the cache."""
    input_price: float | None
    output_price: float | None
    charges: float


class _Band(NamedTuple):
    """Some groups of the traffic. Each list has the two sides."""

    shares: list[float]
    calls_per_run: list[float]
    calls: list[int]
    models: list[list[_Model]]


def cost_parts(runs: dict[int, tuple[int, int]], spending: list[Spending], is_total: bool) -> list[CostPart]:
    """Takes each band's runs. With one band there is no mix of traffic, and for a run no number of runs."""
    sizes = [sum(each[side] for each in runs.values()) for side in (0, 1)]
    by_band = map_reduce((each for each in spending if each.band in runs), lambda each: each.band)
    bands = [_band(own, runs[band], sizes) for band, own in by_band.items()]
    left_out = {"runs": not is_total, "traffic_mix": len(runs) < 2}
    factors = [factor for factor in _WORDS if not left_out.get(factor)]
    costs = {}
    for sides in product((0, 1), repeat=len(factors)):
        side = dict.fromkeys(_WORDS, 0) | dict(zip(factors, sides, strict=True))
        costs[sides] = fsum(_cost(band, side) for band in bands) * (sizes[side["runs"]] if is_total else 1)
    levels = _levels(by_band, runs, sizes)
    parts = []
    for place, factor in enumerate(factors):
        change = fsum(
            (costs[(*sides[:place], 1, *sides[place + 1 :])] - cost)
            / (len(factors) * comb(len(factors) - 1, sum(sides)))
            for sides, cost in costs.items()
            if not sides[place]
        )
        before, after = levels.get(factor, (None, None))
        change = round(change, 12) + 0.0
        description = _WORDS[factor][change > 0] if change else factor.replace("_", " ")
        parts.append(
            CostPart(factor=factor, description=description, change=change, before=before, after=after)
        )
    return sorted(parts, key=lambda part: -abs(part.change))


def _band(spending: list[Spending], runs: tuple[int, int], sizes: list[int]) -> _Band:
    """Like a model, a band that one side lacks is there as it is on the other, and counts as mix alone."""
    models = [_both_sides(own) for own in map_reduce(spending, lambda each: each.model).values()]
    calls = [sum(model[side].calls for model in models) for side in (0, 1)]
    shown = [side if runs[side] else 1 - side for side in (0, 1)]
    shares = [own / size for own, size in zip(runs, sizes, strict=True)]
    return _Band(shares, [calls[side] / runs[side] for side in shown], calls, models)


def _cost(band: _Band, side: dict[Factor, int]) -> float:
    """What it adds to the mean cost of a run, with each factor as it was on the given side."""
    mix = side["model_mix"] if band.calls[side["model_mix"]] else 1 - side["model_mix"]
    a_call = 0.0
    for model in band.models:
        priced = model[side["prices"]]
        prompt = (
            model[side["prompt_length"]].input
            * (priced.input_price or 0)
            * model[side["cache_hits"]].paid_share
        )
        answer = model[side["answer_length"]].output * (priced.output_price or 0)
        a_call += model[mix].calls / band.calls[mix] * (prompt + answer + priced.charges)
    return band.shares[side["traffic_mix"]] * band.calls_per_run[side["calls_per_run"]] * a_call


def _both_sides(spending: list[Spending]) -> list[_Model]:
    """What one side does not show is taken from the other, so that a new model counts as mix alone."""
    before, after = (_model([each for each in spending if each.is_after == side]) for side in (False, True))
    return [
        own._replace(
            input_price=other.input_price if own.input_price is None else own.input_price,
            output_price=other.output_price if own.output_price is None else own.output_price,
        )
        if own.calls
        else other._replace(calls=0)
        for own, other in ((before, after), (after, before))
    ]


def _model(spending: list[Spending]) -> _Model:
    full = paid = answers = 0.0
    for each in spending:
        if each.rates:
            fresh, read, written, output = (int(rate) / 10**12 for rate in each.rates.split())
        else:
            fresh = read = written = each.cost / (each.input + _OUTPUT_TO_INPUT * each.output or inf)
            output = _OUTPUT_TO_INPUT * fresh
        full += each.input * fresh
        paid += (
            (each.input - each.cache_read - each.cache_write) * fresh
            + each.cache_read * read
            + each.cache_write * written
        )
        answers += each.output * output
    calls, sent, produced, cost = (
        sum(getattr(each, name) for each in spending) for name in ("calls", "input", "output", "cost")
    )
    paid = paid if full else 0
    return _Model(
        calls,
        sent / (calls or 1),
        produced / (calls or 1),
        paid / full if full else 1,
        full / sent if sent else None,
        answers / produced if produced else None,
        (cost - paid - answers) / (calls or 1),
    )


def _levels(
    by_band: dict[int, list[Spending]], runs: dict[int, tuple[int, int]], sizes: list[int]
) -> dict[Factor, Sequence[float | None]]:
    """At the same mix on both sides, or prompts would seem to grow where only the traffic has moved."""
    weights = {band: own[0] / sizes[0] + own[1] / sizes[1] for band, own in runs.items() if all(own)}

    def summed(name: str) -> list[float]:
        return [
            fsum(
                getattr(each, name) * weight / runs[band][side]
                for band, weight in weights.items()
                for each in by_band.get(band, ())
                if each.is_after == side
            )
            for side in (0, 1)
        ]

    def ratios(above: Sequence[float], below: Sequence[float]) -> list[float | None]:
        return [
            round(first / second, 9) if second else None for first, second in zip(above, below, strict=True)
        ]

    return {
        "runs": sizes,
        "calls_per_run": ratios(summed("calls"), [fsum(weights.values())] * 2),
        "prompt_length": ratios(summed("input"), summed("calls")),
        "answer_length": ratios(summed("output"), summed("calls")),
        "cache_hits": ratios(summed("cache_read"), summed("input")),
    }
