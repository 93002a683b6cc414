"""Prices one record of a model call."""

import re
from typing import Any

from genai_prices import Usage as Counts
from genai_prices.types import ModelPrice

from spanfold.mapping.content.messages import read_messages
from spanfold.mapping.facts import CallFacts, Usage
from spanfold.mapping.prices.book import Price, PriceBook
from spanfold.mapping.prices.terms import STANDARD, Terms, terms_of
from spanfold.mapping.prices.units import find_units
from spanfold.mapping.reading import Reading
from spanfold.mapping.scalars import as_cost, as_label
from spanfold.mapping.source import Source
from spanfold.mapping.usage_keys import MODALITIES, UNKNOWN_CHARGE
from spanfold.model.doubts import known_doubts

# These are charged on top of the tokens, so without a rate of their own they are missing from the cost.
_OWN_RATES = {
    "web_searches": "web_searches_kcount",
    "storage_searches": "storage_searches_kcount",
    "social_searches": "social_searches_kcount",
    "code_executions": "code_executions_kcount",
}
# The plain rate of a cache write is that of the provider's shortest lifetime.
_AT_PLAIN_RATES = re.compile(r".*_text_|cache_write_(?:5|30)m_").match
_OUTPUT_TYPES = {"speech": "audio", "audio": "audio", "image": "image", "text": "text", "json": "text"}


def add_price(call: CallFacts, source: Source, reading: Reading, time: int, prices: PriceBook) -> None:
    if reading.stated_cost is not None:
        call.stated_cost = round(reading.stated_cost * 10**12)
        # Only an exported call brings doubts about a cost that is stated.
        call.doubts = known_doubts(reading.doubts if reading.posted else ())
    if cost := as_cost(reading.senders_cost):
        call.senders_cost = round(cost * 10**12)
    if not (call.response_model or call.request_model):
        return
    address = as_label(reading.address)
    terms, call.terms_weight = _terms_of(reading, address)
    price = prices.find(call.provider, address, (call.response_model, call.request_model), terms, time)
    call.seller_is_certain = price.is_certain
    call.rates = price.rates_at((call.usage and call.usage.input) or 0)
    if call.rates and call.stated_cost is None:
        if reading.doubts or not price.has_terms:
            call.doubts = known_doubts((*reading.doubts, None if price.has_terms else "unpriced_tier"))
        if call.usage:
            units = find_units(source, reading)
            if price.has_modalities or any(units[unit] for unit in units if not _AT_PLAIN_RATES(unit)):
                _add_surcharge(call, call.usage, price, dict(units), reading)


def _terms_of(reading: Reading, address: str | None) -> tuple[Terms, int]:
    """With their weight. Several tracers may tell of one call, and few of them see how it was served."""
    is_batch = reading.is_batch or (address and "/batches" in address)
    served = "batch" if is_batch else as_label(reading.service_tier)
    if not (served or reading.asked_tier or reading.speed or reading.region):
        return STANDARD, 0
    terms = terms_of(
        served or as_label(reading.asked_tier), as_label(reading.speed), as_label(reading.region)
    )
    if terms.speed or terms.region or (served and terms.tier):
        return terms, 3
    return terms, 2 if served else 1 if terms.tier else 0


def modalities_of(reading: Reading) -> dict[str, list[str]]:
    """For `input` and `output`, what the messages were made of. Empty where they were not recorded."""
    if reading.modalities is not None:
        return reading.modalities
    found = {}
    for side, messages in (("input", reading.input), ("output", reading.output)):
        turns = read_messages(messages, "user")
        kinds = {media.modality for turn in turns for media in turn.media}
        found[side] = sorted(kinds | {"text" for turn in turns if turn.content or turn.tool_calls})
    if not found["output"] and (stated := _OUTPUT_TYPES.get(as_label(reading.output_type) or "")):
        found["output"] = [stated]
    return found


def _add_surcharge(
    call: CallFacts, usage: Usage, price: Price, units: dict[str, int], reading: Reading
) -> None:
    """What genai-prices charges for all the units, less what the fold will charge for the plain tokens."""
    assert price.table
    assert call.rates
    is_whole = not units.pop(UNKNOWN_CHARGE, 0)
    is_whole &= not any(
        units.get(unit) and getattr(price.table, key) is None for unit, key in _OWN_RATES.items()
    )
    is_itemised = bool(units)
    long_writes = units.pop("cache_write_12h_tokens", 0) if price.long_write_factor else 0
    is_whole &= not any(
        count and unit.startswith("cache_write") and not (_AT_PLAIN_RATES(unit) or unit in price.units)
        for unit, count in units.items()
    )
    is_whole &= _split_by_modality(usage, price, units, reading)
    is_whole &= _split_the_cache(usage, price.table, units)
    if not (long_writes or any(units.values())):
        call.has_unpriced_part = not is_whole
        return
    counts: dict[str, Any] = {
        "input_tokens": usage.input or 0,
        "output_tokens": usage.output or 0,
        "cache_read_tokens": usage.cache_read or 0,
        "cache_write_tokens": usage.cache_write or 0,
        "output_reasoning_tokens": usage.reasoning or 0,
    }
    # Only those with a rate, so that the library asks for no overlap that does not matter.
    counts |= {unit: count for unit, count in units.items() if unit in price.units}
    try:
        total = price.table.calc_price(Counts(**dict.fromkeys(price.units, 0) | counts))["total_price"]
    except ValueError:
        # A part is larger than its whole.
        call.has_unpriced_part = True
        return
    if is_itemised or is_whole:
        call.surcharge = round(total * 10**12) - call.rates.price_of(usage)
        long_rate = round(call.rates.input * (price.long_write_factor or 0))
        call.surcharge += long_writes * (long_rate - call.rates.cache_write)
    call.has_unpriced_part = not is_whole


def _split_by_modality(usage: Usage, price: Price, units: dict[str, int], reading: Reading) -> bool:
    """Fills in what the counts leave out from what the messages hold. False if the split stays unknown."""
    is_known, seen = True, None
    for side, tokens in (("input", usage.input), ("output", usage.output)):
        priced = [each for each in MODALITIES if f"{side}_{each}_tokens" in price.units]
        if not tokens or any(f"{side}_{each}_tokens" in units for each in (*MODALITIES, "text")):
            # A model that is made for sound or pictures has them in its plain rate.
            unrated = [
                each for each in MODALITIES if units.get(f"output_{each}_tokens") and each not in priced
            ]
            is_known &= not (side == "output" and unrated and not price.is_for_media)
        elif priced:
            seen = seen or modalities_of(reading)
            kinds = seen.get(side, [])
            if side == "output" and len(kinds) == 1 and kinds[0] in priced:
                units[f"output_{kinds[0]}_tokens"] = tokens - (usage.reasoning or 0)
            elif not set(kinds).isdisjoint(priced) or (side == "output" and not kinds):
                is_known = False
    return is_known


def _split_the_cache(usage: Usage, table: ModelPrice, units: dict[str, int]) -> bool:
    """Cached audio has a rate of its own.

    Where its share is unknown, this takes the cheapest, and is False.
    """
    left = (usage.cache_read or 0) - sum(
        units.get(f"cache_{each}_read_tokens", 0) for each in (*MODALITIES, "text")
    )
    is_known = True
    for modality in MODALITIES:
        sent, cached = units.get(f"input_{modality}_tokens", 0), f"cache_{modality}_read_tokens"
        if (
            left > 0
            and sent
            and cached not in units
            and getattr(table, f"cache_{modality}_read_mtok") is not None
        ):
            units[cached] = min(left, sent)
            left, is_known = left - units[cached], False
    return is_known
