"""A model's rates: the operator's own prices first, then the tables that ship in genai-prices."""

import re
from collections.abc import Mapping
from decimal import Decimal
from fnmatch import fnmatchcase
from functools import lru_cache

from genai_prices.data_units import unit_data
from genai_prices.types import ModelPrice, TieredPrices

from spanfold.mapping.facts import Rates
from spanfold.mapping.prices.sellers import find_sale, most_exact_first
from spanfold.mapping.prices.terms import STANDARD, Terms, at_own_prices, table_on
from spanfold.model.record import from_micros

_NANOS_A_MINUTE = 60 * 10**9
_UNITS_BY_PRICE = {unit.get("price_key", name): name for name, unit in unit_data.items()}
_FOR_MEDIA = re.compile("tts|audio|speech|live|realtime|image|video|omni")
# What a cache write for 12 hours costs, as a multiple of the input rate. The tables only mention it in notes.
_LONG_WRITE_FACTORS = {"gpt-6.1-terra": 2.5, "gpt-6.2-astra": 2, "gpt-6.2-sol": 2, "gpt-6.3-astra": 2}

_Tiers = tuple[tuple[int, Rates], ...]
"""Rates by the input size above which they apply, largest first."""


class Price:
    """A model's price with one seller at one time."""

    def __init__(
        self, table: ModelPrice | None, is_certain: bool, model_id: str | None = None, has_terms: bool = True
    ) -> None:
        """A model that only the operator prices has no `model_id`."""
        self.has_terms = has_terms
        """False if these are the standard rates, for want of those of the call's tier, speed or region."""
        self.long_write_factor = _LONG_WRITE_FACTORS.get(model_id or "")
        self.table = table
        self.is_certain = is_certain
        stated = [key for key, value in vars(table).items() if value is not None] if table else []
        self.units = frozenset(_UNITS_BY_PRICE[key] for key in stated if key in _UNITS_BY_PRICE) - {
            "requests"
        }
        self.has_modalities = any(re.search("(audio|image|video)_tokens", unit) for unit in self.units)
        self.is_for_media = model_id is None or _FOR_MEDIA.search(model_id) is not None
        self._tiers = _tiers(table) if table else ()

    def rates_at(self, input_tokens: int) -> Rates | None:
        for threshold, rates in self._tiers:
            if input_tokens > threshold:
                return rates
        return None


class PriceBook:
    def __init__(self, own_prices: Mapping[str, Mapping[str, Decimal | None]] | None = None) -> None:
        """`own_prices` gives dollars for a million tokens by model name, in which `*` matches any text."""
        own = {
            name.lower(): {count: price for count, price in prices.items() if price is not None}
            for name, prices in (own_prices or {}).items()
        }
        self._own = sorted(own.items(), key=lambda entry: ("*" in entry[0], -len(entry[0])))
        self._cached = lru_cache(maxsize=4096)(self._find)

    def find(
        self,
        provider: str | None,
        address: str | None,
        models: tuple[str | None, str | None],
        terms: tuple[str | None, ...],
        time: int,
    ) -> Price:
        """The price at `time` of the first of `models` that has one. `terms` are the fields of `Terms`."""
        return self._cached(provider, address, models, terms, time // _NANOS_A_MINUTE)

    def _find(
        self,
        provider: str | None,
        address: str | None,
        models: tuple[str | None, ...],
        terms: tuple[str | None, ...],
        minute: int,
    ) -> Price:
        names = [model.lower() for model in models if model]
        own = next(
            (
                prices
                for pattern, prices in self._own
                if any(fnmatchcase(name, pattern.replace("[", "[[]")) for name in names)
            ),
            None,
        )
        sales = [find_sale(provider, address, name) for name in most_exact_first(names)]
        sale = next((sale for sale in sales if sale.model), None)
        if not sale or not sale.model:
            if own:
                return Price(at_own_prices(own, None, None), True, has_terms=Terms(*terms) == STANDARD)
            return Price(None, any(sale.is_certain for sale in sales))
        when = from_micros(minute * 60_000_000)
        table, has_terms = table_on(Terms(*terms), sale.model, sale.is_sellers_own, when)
        if own:
            table = at_own_prices(own, table, sale.model.get_prices(when))
        return Price(table, sale.is_certain or bool(own), sale.model.id, has_terms)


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
