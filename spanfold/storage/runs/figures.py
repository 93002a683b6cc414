"""The figures of a breakdown's row, in SQL and back."""

from math import isnan
from typing import Any

from spanfold.model.breakdown import Figures
from spanfold.model.doubts import EITHER_WAY
from spanfold.model.groupings import Unit
from spanfold.model.step_rows import PRICED, ROUGHLY_PRICED, UNPRICED

_TOKENS = ("input_tokens", "output_tokens", "cache_read_tokens", "cache_creation_tokens", "reasoning_tokens")
# This function is exact. Its time and memory grow with the number of different values in each group.
_QUANTILES = "quantilesExactWeightedInterpolated{}(0.5, 0.95)"
# Keeping eight significant bits leaves few different values, and lowers each by less than 0.8%. Unlike a
# sample, it bounds the error of the smallest group too, and gives the same answer each time.
_ROUNDED = "toFloat32(toBFloat16({}))"
_PICODOLLARS = "sum(toInt128(round({} * 1e12)))"
COST_UNCERTAIN = f"toBool(max(hasAny(doubts, {list(EITHER_WAY)})))"
_SUMS: dict[Unit, dict[str, str]] = {
    "runs": {
        "count": "count()",
        "error_count": "countIf(status = 'error')",
        "degraded_count": "countIf(status = 'degraded')",
        "llm_call_count": "sum(llm_call_count)",
        **{name: f"sum({name})" for name in _TOKENS},
        "picodollars": _PICODOLLARS.format("cost_usd"),
        "cost_partial": "max(cost_partial)",
        "cost_uncertain": COST_UNCERTAIN,
        "unpriced_call_count": "sum(unpriced_calls)",
    },
    "calls": {
        "count": "countIf(step_operation != '')",
        "error_count": "countIf(step_status = 'error')",
        "llm_call_count": "countIf(step_operation != '')",
        **{name: f"sum(step_{name})" for name in _TOKENS},
        "picodollars": _PICODOLLARS.format("step_cost_usd"),
        "cost_partial": f"toBool(max(step_pricing) != {PRICED})",
        "cost_uncertain": f"toBool(max(step_pricing = {ROUGHLY_PRICED}))",
        "unpriced_call_count": f"countIf(step_pricing = {UNPRICED} AND step_operation != '')",
    },
    "tools": {
        "count": "count()",
        "error_count": "countIf(step_status = 'error')",
    },
}
_FIRST_TOKENS = "arrayMap(assumeNotNull, arrayFilter(isNotNull, calls.first_token_ms))"
SUMMED_OF_A_RUN = (
    "status", "llm_call_count", *_TOKENS, "cost_usd", "cost_partial", "doubts", "unpriced_calls",
    "duration_ms", f"{_FIRST_TOKENS} AS first_tokens",
)  # fmt: skip
COSTS: dict[Unit, dict[str, str]] = {
    "runs": {"cost": "cost_usd"},
    "calls": {"cost": "step_cost_usd"},
    "tools": {},
}
RANKS = {
    "error_rate": "{error_count} / {count}",
    # This sum of floats is exact up to $9,000, and quicker than the 128-bit sum that gives the figure.
    "cost_usd": "sum(round(ifNull({cost}, 0) * 1e12))",
    "total_tokens": "ifNull({input_tokens}, 0) + ifNull({output_tokens}, 0)",
    **{
        f"{name}_{of}": f"{{{of}}}[{place}]"
        for place, name in enumerate(("p50", "p95"), 1)
        for of in ("duration_ms", "first_token_ms")
    },
}


def sums_of(unit: Unit, is_approximate: bool) -> dict[str, str]:
    """Returns SQL for each figure by its name. Only the percentiles are ever approximate."""
    value = (_ROUNDED if is_approximate else "{}").format

    def quantiles(column: str) -> str:
        return f"{_QUANTILES.format('')}({value(column)}, 1)"

    if unit != "runs":
        times = ("duration_ms", "first_token_ms") if unit == "calls" else ("duration_ms",)
        return _SUMS[unit] | {name: quantiles(f"step_{name}") for name in times}
    lists = f"arrayMap(each -> {value('each')}, first_tokens), arrayMap(each -> 1, first_tokens)"
    first_tokens = f"{_QUANTILES.format('Array')}({lists})"
    return _SUMS[unit] | {"duration_ms": quantiles("duration_ms"), "first_token_ms": first_tokens}


def as_figures(row: dict[str, Any]) -> Figures:
    sums = {name.removeprefix("sum_"): value for name, value in row.items() if name.startswith("sum_")}
    picodollars, tokens = sums.pop("picodollars", None), [sums.get(name) for name in _TOKENS[:2]]
    for name in ("duration_ms", "first_token_ms"):
        for rank, value in zip(("p50", "p95"), sums.pop(name, ()), strict=False):
            sums[f"{rank}_{name}"] = None if isnan(value) else round(value, 3)
    return Figures(
        **sums,
        error_rate=sums["error_count"] / sums["count"] if sums["count"] else None,
        total_tokens=None if tokens == [None, None] else sum(filter(None, tokens)),
        cost_usd=None if picodollars is None else picodollars / 10**12,
    )
