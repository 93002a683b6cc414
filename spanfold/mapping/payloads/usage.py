"""Token counts from any provider's usage object, with the input and the output whole."""

from functools import lru_cache
from typing import Any

from spanfold.mapping.scalars import as_count, as_dict, first_of

# Keys are compared in lower case and without underscores, which covers each SDK's spelling.
_NAMES = {
    "input": ("prompttokens", "inputtokens", "prompttokencount", "inputtokencount", "promptevalcount"),
    "output": ("completiontokens", "outputtokens", "candidatestokencount", "outputtokencount", "evalcount"),
    "cache_read": (
        "prompttokensdetails.cachedtokens", "inputtokensdetails.cachedtokens", "inputtokendetails.cacheread",
        "cachereadinputtokens", "cachedcontenttokencount", "cachedcontenttokens", "cachedinputtokens",
        "cachereadtokens", "cachedtokens", "promptcachehittokens",
    ),
    "cache_write": (
        "prompttokensdetails.cachewritetokens", "inputtokensdetails.cachewritetokens",
        "inputtokendetails.cachecreation", "cachecreationinputtokens", "cachewriteinputtokens",
        "cachewritetokens", "cachecreationtokens",
    ),
    "reasoning": (
        "completiontokensdetails.reasoningtokens", "outputtokensdetails.reasoningtokens",
        "outputtokendetails.reasoning", "thoughtstokencount", "thoughtstokens", "reasoningtokens",
    ),
    "total": ("totaltokens", "totaltokencount"),
}  # fmt: skip
# Anthropic and Bedrock use these names, and leave what they count out of the input.
_CACHE_APART = {"cachereadinputtokens", "cachecreationinputtokens", "cachewriteinputtokens"}


def read_usage(usage: Any, includes_cache: bool = False) -> dict[str, int]:
    """`includes_cache` is for an emitter that has added the cache in, but kept Anthropic's names."""
    flat: dict[str, Any] = {}
    for key, value in as_dict(usage).items():
        if type(value) is dict:
            flat |= {f"{_plain(key)}.{_plain(inner)}": count for inner, count in value.items()}
        elif value is not None:
            flat[_plain(key)] = value
    counts = {
        name: count for name, keys in _NAMES.items() if (count := as_count(first_of(flat, *keys))) is not None
    }
    if "input" not in counts and "output" not in counts:
        return {}
    is_apart = "inputtokens" in flat and not includes_cache and not _CACHE_APART.isdisjoint(flat)
    if is_apart and counts.get("input", 0) + counts.get("output", 0) != counts.get("total"):
        counts["input"] = sum(counts.get(name, 0) for name in ("input", "cache_read", "cache_write"))
    if "prompttokencount" in flat:
        # Gemini bills both of these, and counts them apart.
        counts["input"] = counts.get("input", 0) + (as_count(flat.get("tooluseprompttokencount")) or 0)
        counts["output"] = counts.get("output", 0) + counts.get("reasoning", 0)
    return counts


@lru_cache(maxsize=512)
def _plain(key: str) -> str:
    return key.replace("_", "").lower()
