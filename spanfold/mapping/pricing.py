"""A model's rates: the operator's own prices first, then the tables that ship in genai-prices."""

from collections.abc import Mapping
from decimal import Decimal
from fnmatch import fnmatchcase
from functools import lru_cache

from genai_prices.data import providers as _catalogue
from genai_prices.data_snapshot import find_provider_by_id
from genai_prices.types import ModelInfo, ModelPrice, Provider, TieredPrices

from spanfold.mapping.facts import Rates
from spanfold.mapping.vocabulary import provider_name
from spanfold.model.record import from_micros

# Their SDKs are the usual clients for other vendors' models too, and report their own name for those.
_CLIENT_LIBRARIES = (None, "openai", "anthropic")
_NANOS_A_MINUTE = 60 * 10**9

_Tiers = tuple[tuple[int, Rates], ...]
"""Rates by the input size above which they apply, largest first."""


class PriceBook:
    def __init__(self, own_prices: Mapping[str, Mapping[str, Decimal | None]] | None = None) -> None:
        """`own_prices` gives dollars for a million tokens by model name, in which `*` matches any text."""
        own = {
            name.lower(): _tiers(ModelPrice(**{f"{count}_mtok": price for count, price in prices.items()}))
            for name, prices in (own_prices or {}).items()
        }
        self._own = sorted(own.items(), key=lambda entry: ("*" in entry[0], -len(entry[0])))
        self._cached_tiers = lru_cache(maxsize=4096)(self._find_tiers)

    def rates(
        self,
        provider: str | None,
        models: tuple[str | None, str | None],
        service_tier: str | None,
        time: int,
        input_tokens: int,
    ) -> Rates | None:
        """The rates in force at `time` for the first of `models` that has a price."""
        for threshold, rates in self._cached_tiers(provider, models, service_tier, time // _NANOS_A_MINUTE):
            if input_tokens > threshold:
                return rates
        return None

    def _find_tiers(
        self, provider: str | None, models: tuple[str | None, ...], service_tier: str | None, minute: int
    ) -> _Tiers:
        names = [model.lower() for model in models if model]
        for pattern, tiers in self._own:
            if any(fnmatchcase(name, pattern.replace("[", "[[]")) for name in names):
                return tiers
        for name in names:
            if model := _find_model(provider, name):
                context = {"service_tier": service_tier} if service_tier else None
                return _tiers(model.get_prices(from_micros(minute * 60_000_000), context))
        return ()


@lru_cache(maxsize=1024)
def likely_provider(model: str) -> str | None:
    vendor = _vendor_of(model.lower())
    return provider_name(vendor.id) if vendor else None


@lru_cache(maxsize=1024)
def _find_model(provider: str | None, name: str) -> ModelInfo | None:
    # Routers and Gemini's own SDK put a path before the name: openai/gpt-4o, models/gemini-2.5-pro.
    for spelling in (name, name.rpartition("/")[2]):
        sellers = [find_provider_by_id(_catalogue, provider) if provider else None]
        if provider in _CLIENT_LIBRARIES:
            sellers.append(_vendor_of(spelling))
        for seller in sellers:
            if seller and (model := seller.find_model(spelling, all_providers=_catalogue)):
                return model
    return None


def _vendor_of(name: str) -> Provider | None:
    # Bedrock's ids put the maker before the model, as in us.anthropic.claude-sonnet-4-5-20250929-v1:0.
    if any(maker in name for maker in ("anthropic.claude", "amazon.nova", "amazon.titan", "meta.llama")):
        return find_provider_by_id(_catalogue, "aws")
    return next(
        (seller for seller in _catalogue if seller.model_match and seller.model_match.is_match(name)), None
    )


def _tiers(price: ModelPrice) -> _Tiers:
    stated = [value for value in vars(price).values() if value is not None]
    if stated and price.input_mtok is None and price.output_mtok is None and price.requests_kcount is None:
        return ()  # Sold by the second or the page, which tokens cannot price.
    starts = {tier.start for value in stated if isinstance(value, TieredPrices) for tier in value.tiers}
    return tuple((start, _rates_above(price, start)) for start in sorted(starts | {-1}, reverse=True))


def _rates_above(price: ModelPrice, threshold: int) -> Rates:
    def rate(value: Decimal | TieredPrices | None, otherwise: int = 0, per: int = 10**6) -> int:
        if isinstance(value, TieredPrices):
            value = next(
                (tier.price for tier in reversed(value.tiers) if tier.start <= threshold), value.base
            )
        return otherwise if value is None else round(value * 10**12 / per)

    fresh, output = rate(price.input_mtok), rate(price.output_mtok)
    return Rates(
        input=fresh,
        output=output,
        cache_read=rate(price.cache_read_mtok, fresh),
        cache_write=rate(price.cache_write_mtok, fresh),
        reasoning=rate(price.output_reasoning_mtok, output),
        request=rate(price.requests_kcount, per=1000),
    )
