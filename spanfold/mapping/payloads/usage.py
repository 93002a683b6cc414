"""Token counts from any provider's usage object, with the input and the output whole."""

from functools import lru_cache
from typing import Any

from spanfold.mapping.scalars import as_count, as_dict, first_of
from spanfold.mapping.usage_keys import entries_of, parts_in

# Keys are compared in lower case and without underscores, which covers each SDK's spelling.
_NAMES = {
    "input": ("prompttokens", "inputtokens", "prompttokencount", "inputtokencount", "promptevalcount"),
    "output": ("completiontokens", "outputtokens", "candidatestokencount", "outputtokencount", "evalcount"),
    "total": ("totaltokens", "totaltokencount"),
}
# Anthropic and Bedrock use these names, and leave what they count out of the input.
_CACHE_APART = {"cachereadinputtokens", "cachecreationinputtokens", "cachewriteinputtokens"}


def read_usage(usage: Any, includes_cache: bool = False) -> dict[str, int]:
    """`includes_cache` is for an emitter that has added the cache in, but kept Anthropic's names."""
    flat = {_plain(key): value for key, value in as_dict(usage).items() if value is not None}
    counts = {
        name: count for name, keys in _NAMES.items() if (count := as_count(first_of(flat, *keys))) is not None
    }
    if "input" not in counts and "output" not in counts:
        return {}
    counts |= parts_in(entries_of(usage))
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
