"""Reads what a record says of a call's price, beyond its plain tokens and wherever the emitter put it.

That is every key of its usage, the tier and speed that served it, and a bill that came with the reply. A
count that is not understood becomes a doubt.
"""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from spanfold.mapping.attribute_names import USAGE
from spanfold.mapping.content.json_values import decode_json, unquoted
from spanfold.mapping.payloads import add_counts
from spanfold.mapping.payloads.bills import bill_in
from spanfold.mapping.payloads.usage import read_usage
from spanfold.mapping.reading import Reading
from spanfold.mapping.scalars import as_count, as_dict, as_label, as_number, dig, first_of
from spanfold.mapping.source import Source
from spanfold.mapping.usage_keys import PLAIN, UNREAD, entries_of, key_named, parts_in

_Entries = list[tuple[str, Any]]
_Usages = list[tuple[str, dict[str, Any]]]
"""Usage objects, each with the name that it was sent under."""

_USAGE_OBJECTS = frozenset({"usage", "usageMetadata", "usage_metadata", "token_usage", "tokenUsage"})
# The model's own words are under these keys, and say nothing about the call.
_CONTENT = frozenset(
    {
        "choices", "candidates", "content", "output", "parts", "blocks", "data", "tools", "tool_calls",
        "additional_kwargs", "instructions", "text", "metadata",
    }
)  # fmt: skip
_MAX_DEPTH = 7
_TIER_KEYS = ("service_tier", "serviceTier", "traffic_type", "trafficType")
_TERMS = (*_TIER_KEYS, "speed", "inference_geo")
# An application may have a service tier of its own, so only the namespaces of model calls count.
_OF_A_CALL = r"(?:gen_ai|llm|ai|openai|anthropic|gcp|aws|langsmith\.metadata)\.(?:\w+\.)*"
_ATTRIBUTES = re.compile(
    rf"(?:{_OF_A_CALL})?(?P<term>{'|'.join(_TERMS)})"
    rf"|{_OF_A_CALL}(?P<batch>batch[._]id)"
    r"|.*(?P<settings>invocation_param(?:eter)?s|model[._](?:parameters|settings)|request_data)"
    r"|(?:.*[._])?(?:usage|token_count|tokenUsage)(?P<usage>[._].*|)"
)
_ALREADY_READ = frozenset(name for spellings in USAGE.values() for name in spellings)
_IS_THE_MODELS = re.compile(r"(?:gen_ai|llm|ai)\.|.*[tT]oken").match


def read_billing(source: Source, reading: Reading) -> None:
    """Completes a call's reading. What a dialect has set already stands."""
    flat: _Entries = []
    usages: _Usages = []
    asked = as_dict(reading.request)
    for name in filter(_what_it_holds, source.attributes):
        holds, key = _what_it_holds(name) or ("", "")
        value = source.attributes[name]
        if holds == "usage" and isinstance(decoded := decode_json(value), dict):
            usages.append((name, {key: decoded} if key.endswith("token_details") else decoded))
        elif holds == "usage" and key and (_IS_THE_MODELS(name) or key_named(key).counts != UNREAD):
            flat.append((key, value))
        elif holds == "term" and ".request." in name:
            asked = asked | {key: value}
        elif holds == "term":
            _read_terms({key: unquoted(value)}, reading)
        elif holds == "batch":
            reading.is_batch = True
        elif holds == "settings" and any(word in str(value) for word in ("ier", "speed", "_geo")):
            asked = asked | as_dict(decode_json(value))
    for holder in _holders_in(reading.response) if reading.response else ():
        usages += _read_holder(holder, reading)
    if flat:
        _read_entries(flat, {}, reading)
    if reading.stated_cost is None and usages and _is_from_langchains_cache(usages):
        reading.stated_cost = 0
    for _, usage in usages:
        _read_usage_object(usage, reading)
    if asked:
        _read_request(asked | as_dict(first_of(asked, "config", "extra_body")), reading)
    # The Anthropic SDK's own span shows that fast mode was allowed, and not whether it served the call.
    if not reading.speed and "fast-mode" in str(source.attributes.get("anthropic.beta")):
        reading.doubts += ("unpriced_tier",)


@lru_cache(maxsize=8192)
def _what_it_holds(attribute: str) -> tuple[str, str] | None:
    found = None if attribute in _ALREADY_READ else _ATTRIBUTES.fullmatch(attribute[:200])
    return (found.lastgroup, found[found.lastgroup]) if found and found.lastgroup else None


def _holders_in(value: Any, depth: int = 0) -> Iterator[dict[str, Any]]:
    """The objects around a reply's content, where providers and frameworks put what they know of the call."""
    if isinstance(value, dict):
        yield value
        value = [item for key, item in value.items() if key not in _CONTENT and key not in _USAGE_OBJECTS]
    # Only the last chunks of a stream have its usage.
    for item in value[-50:] if isinstance(value, list) and depth < _MAX_DEPTH else ():
        if item and isinstance(item, dict | list):
            yield from _holders_in(item, depth + 1)


def _read_holder(holder: dict[str, Any], reading: Reading) -> _Usages:
    """Returns the usage objects that it has."""
    if not holder.keys().isdisjoint(_TIER_KEYS):
        reading.service_tier = reading.service_tier or _tier_in(holder)
    # The reply inside one of OpenAI's batch results names the default tier.
    if holder.get("object") == "batch" or ("custom_id" in holder and "response" in holder):
        reading.is_batch = True
    if reading.stated_cost is None and "gateway" in holder:
        reading.stated_cost = bill_in(as_dict(holder["gateway"]))
    if tools := holder.get("tool_usage"):
        _read_entries([*entries_of(tools)], {}, reading)
    return [(key, usage) for key in sorted(_USAGE_OBJECTS & holder.keys()) if (usage := as_dict(holder[key]))]


def _is_from_langchains_cache(usages: _Usages) -> bool:
    """LangChain zeroes the cost of such a reply, and leaves the first reply's counts and bill beside it."""
    return any(
        name.endswith(("usage_metadata", "usage_details")) and as_number(usage.get("total_cost")) == 0
        for name, usage in usages
    )


def _read_usage_object(usage: dict[str, Any], reading: Reading) -> None:
    entries = [*entries_of(usage)]
    # Other things have a usage too, such as a context window, or JSON that a model was asked to write.
    if all(key_named(name).counts in (PLAIN, UNREAD) for name, _ in entries):
        return
    _read_terms(usage, reading)
    _read_entries(entries, usage, reading)
    if reading.stated_cost is None:
        reading.stated_cost = bill_in(usage)


def _read_entries(entries: _Entries, usage: dict[str, Any], reading: Reading) -> None:
    for name, value in entries:
        key = key_named(name)
        if key.unit and (count := as_count(value)) is not None:
            reading.counted_units.setdefault(key.unit, count)
        elif key.counts == UNREAD and as_number(value):
            reading.doubts += ("unread_usage",)
        reading.service_tier = reading.service_tier or key.tier
    missing = {name: count for name, count in parts_in(entries).items() if not reading.counts.get(name)}
    if reading.counts and any(missing.values()):
        add_counts(reading, read_usage(usage) or missing)
        if any(count and not reading.counts.get(name) for name, count in missing.items()):
            reading.doubts += ("unread_usage",)


def _read_terms(fields: dict[str, Any], reading: Reading) -> None:
    reading.service_tier = reading.service_tier or _tier_in(fields)
    # A speech model's speed is a number, and changes no price.
    if as_number(speed := fields.get("speed")) is None:
        reading.speed = reading.speed or speed
    reading.region = reading.region or fields.get("inference_geo")


def _read_request(fields: dict[str, Any], reading: Reading) -> None:
    """A provider may serve a call in another tier than was asked for, so the reply's tier comes first."""
    reading.asked_tier = reading.asked_tier or _tier_in(fields)
    _read_terms({name: fields.get(name) for name in ("speed", "inference_geo")}, reading)


def _tier_in(fields: dict[str, Any]) -> str | None:
    tier = first_of(fields, *_TIER_KEYS)
    # Bedrock wraps the name in an object.
    return as_label(dig(tier, "type") or tier)
