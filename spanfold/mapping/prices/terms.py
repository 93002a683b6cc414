"""The terms on which a call was sold, and how they and the operator's prices change a table of rates."""

import re
from collections.abc import Callable, Mapping
from datetime import datetime
from decimal import Decimal
from functools import lru_cache
from typing import NamedTuple

from genai_prices.types import ModelInfo, ModelPrice, Tier, TieredPrices

_STANDARD = re.compile(
    r"|default|standard(?:_only)?|auto|normal|on_demand|global|not_available|(?:\w+_)?unspecified|none|null"
)
# The tables lack Anthropic's published premium for keeping inference in one region.
_REGIONS = {"us": Decimal("1.1")}


class Terms(NamedTuple):
    """None stands for the standard."""

    tier: str | None = None
    speed: str | None = None
    region: str | None = None


STANDARD = Terms()


@lru_cache(maxsize=256)
def terms_of(tier: str | None, speed: str | None, region: str | None) -> Terms:
    # An enum's repr ends in its member, and Vertex AI calls its flex tier ON_DEMAND_FLEX.
    names = ((each or "").rpartition(".")[2].lower() for each in (tier, speed, region))
    return Terms(*(None if _STANDARD.fullmatch(name) else name.removeprefix("on_demand_") for name in names))


def table_on(terms: Terms, model: ModelInfo, has_variants: bool, when: datetime) -> tuple[ModelPrice, bool]:
    """The model's rates on those terms, and whether each of the terms had a price."""
    stated = {"processing" if terms.tier == "batch" else "service_tier": terms.tier, "speed": terms.speed}
    context = {key: value for key, value in stated.items() if value}
    priced = {
        key
        for variant in (model.price_variants if has_variants else None) or ()
        if variant.when.items() <= context.items()
        and (not variant.constraint or variant.constraint.active(when))
        for key in variant.when
    }
    table = model.get_prices(when, context if has_variants else None)
    if premium := _REGIONS.get(terms.region or ""):
        table = _with_token_rates(table, lambda _, rate: rate * premium)
    return table, priced == context.keys() and bool(premium or not terms.region)


def at_own_prices(
    own: Mapping[str, Decimal], table: ModelPrice | None, standard: ModelPrice | None
) -> ModelPrice:
    """`table` with the operator's prices, where each rate keeps its ratio to the nearest one that is stated.

    `standard` is the shipped table on standard terms, which is what the operator's prices replace.
    """
    stated = {f"{count}_mtok": price for count, price in own.items()}
    if table is None or standard is None or not _base(standard.input_mtok):
        return ModelPrice(**stated)

    def rescaled(key: str, rate: Decimal) -> Decimal:
        nearest = next(
            (count for count in ("cache_read", "cache_write") if count in own and _is_a_kind_of(key, count)),
            "output" if key.startswith("output") else "input",
        )
        shipped = _base(getattr(standard, f"{nearest}_mtok"))
        return rate * own[nearest] / shipped if shipped else own[nearest]

    return ModelPrice(**stated | vars(_with_token_rates(table, rescaled)))


def _is_a_kind_of(key: str, count: str) -> bool:
    return set(count.split("_")) <= set(key.split("_"))


def _base(rate: Decimal | TieredPrices | None) -> Decimal | None:
    return rate.base if isinstance(rate, TieredPrices) else rate


def _with_token_rates(table: ModelPrice, change: Callable[[str, Decimal], Decimal]) -> ModelPrice:
    rates = {key: rate for key, rate in vars(table).items() if rate is not None and not key.startswith("_")}
    for key, rate in rates.items():
        if key.endswith("_mtok") and isinstance(rate, TieredPrices):
            tiers = [Tier(tier.start, change(key, tier.price)) for tier in rate.tiers]
            rates[key] = TieredPrices(change(key, rate.base), tiers)
        elif key.endswith("_mtok"):
            rates[key] = change(key, rate)
    return ModelPrice(**rates)
