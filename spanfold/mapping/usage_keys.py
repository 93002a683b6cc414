"""What a key of a call's usage counts. No two emitters spell these alike, so a key is known by its words."""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any, NamedTuple

from spanfold.mapping.scalars import as_count, as_label, first_of

MODALITIES = ("audio", "image", "video")
PARTS = ("cache_read", "cache_write", "reasoning")
"""The counts that are parts of the input or of the output."""
WHOLE, PLAIN, UNREAD = "whole", "plain", "unread"
UNKNOWN_CHARGE = "unknown"
"""The unit of a hosted tool that the price tables have no unit for."""

_WORDS = re.compile(r"\d+[mhd](?![a-z])|[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_SYNONYMS = {
    "searches": "search", "executions": "execution", "gen": "generation", "document": "image",
    "cached": "cache", "hit": "read", "hits": "read", "reads": "read",
    "creation": "write", "created": "write", "writes": "write", "written": "write",
    "thinking": "reasoning", "thoughts": "reasoning", "thought": "reasoning",
    "prompt": "input", "in": "input",
    "completion": "output", "candidates": "output", "response": "output", "generated": "output",
    "out": "output",
}  # fmt: skip
# LangChain puts the tier that served a call in the names of its counts.
_TIERS = frozenset({"flex", "priority"})
# These words say nothing about what is counted.
_FILLERS = _TIERS | {
    "input", "output", "total", "token", "tokens", "count", "num", "details", "detail", "usage", "raw",
    "metadata", "modality", "unspecified", "content", "ephemeral", "ttl", "eval", "billed", "units",
}  # fmt: skip
# A key with one of these words holds a time, an amount of money, a limit or an estimate.
_NO_COUNT = frozenset(
    {
        "cost", "price", "usd", "credits", "time", "latency", "duration", "ms", "per", "ratio", "rate", "max",
        "limit", "budget", "remaining", "estimated", "context", "version",
    }
)  # fmt: skip
# These are free of charge, or are charged as the plain tokens that they are a part of.
_WITHIN_THE_PRICE = (
    {"text", "characters", "requests", "request", "steps", "turns"},
    {"accepted", "rejected", "prediction"},
    {"cache", "no", "non", "miss", "uncached", "fresh"},
    {"server", "tool", "use", "calls", "requests", "web", "fetch", "text", *MODALITIES},
    {"server", "tool", "use", "requests", "search"},
)
_CHARGES = (
    ({"web", "search"}, "web_searches"),
    ({"search", "queries"}, "web_searches"),
    ({"file", "search"}, "storage_searches"),
    ({"storage", "search"}, "storage_searches"),
    ({"x", "search"}, "social_searches"),
    ({"code", "execution"}, "code_executions"),
    ({"code", "interpreter"}, "code_executions"),
    ({"image", "generation"}, UNKNOWN_CHARGE),
    ({"citation", "tokens"}, "output_citation_tokens"),
)
_MAX_CHARS = 100


class Key(NamedTuple):
    counts: str | None = None
    """One of `PARTS`; WHOLE for the input, output or total; PLAIN if it changes no price; or UNREAD."""
    unit: str | None = None
    """What has a rate of its own, in the terms of genai-prices."""
    tier: str | None = None


def key_named(name: str) -> Key:
    return _key_named(name[-_MAX_CHARS:])


def entries_of(usage: Any, name: str = "") -> Iterator[tuple[str, Any]]:
    """Each value of a usage object, under its path."""
    if isinstance(usage, dict) and len(name) < _MAX_CHARS:
        for key, item in usage.items():
            if isinstance(item, dict | list):
                yield from entries_of(item, f"{name}.{key}")
            elif item is not None:
                yield f"{name}.{key}", item
    elif isinstance(usage, list):
        # Gemini lists its counts by modality, Bedrock its cache writes by their time to live, and Anthropic
        # its passes by type. Anthropic's totals include only the passes of the type `message`.
        for item in (each for each in usage if isinstance(each, dict)):
            kind = as_label(first_of(item, "modality", "ttl", "type"))
            if kind and kind != "message":
                count = first_of(item, "tokenCount", "token_count", "inputTokens", "input_tokens")
                yield f"{name}.{kind}", count


def parts_in(entries: Iterable[tuple[str, Any]]) -> dict[str, int]:
    """Emitters often send several spellings of one count, so only writes of different lifetimes add up."""
    parts: dict[str, int] = {}
    lifetimes: dict[str, int] = {}
    for name, value in entries:
        key = key_named(name)
        if key.counts in PARTS and (count := as_count(value)) is not None:
            found, place = (lifetimes, key.unit) if key.unit else (parts, key.counts)
            found[place] = max(found.get(place, 0), count)
    if lifetimes:
        parts["cache_write"] = max(parts.get("cache_write", 0), sum(lifetimes.values()))
    return parts


@lru_cache(maxsize=4096)
def _key_named(name: str) -> Key:
    words = {_SYNONYMS.get(word, word) for word in map(str.lower, _WORDS.findall(name))}
    return Key(*_meaning_of(words), min(words & _TIERS, default=None))


def _meaning_of(words: set[str]) -> tuple[str | None, str | None]:
    side = "output" if "output" in words else "input" if "input" in words else None
    # A context's size is a limit, but a context cache is a cache.
    words -= {"context"} if "cache" in words else set()
    telling = words - _FILLERS
    # Some models are billed by the second, the picture or the search, and not by the token.
    is_timed = words & {"audio", "video"} and words & {"duration", "seconds", "ms"}
    if (is_timed or words >= {"search", "units"} or words >= {"output", "images"}) and "cost" not in words:
        return UNREAD, None
    if not telling:
        return WHOLE, None
    # Genkit also counts the files that a call had, which its tokens cover.
    if words & _NO_COUNT or (side and words & {"images", "videos", "files"}):
        return PLAIN, None
    if unit := next((unit for needed, unit in _CHARGES if needed <= words), None):
        return None, unit
    lifetimes = {word for word in telling if word[0].isdigit()}
    if lifetimes and telling - lifetimes <= {"cache", "write"}:
        return "cache_write", f"cache_write_{min(lifetimes)}_tokens"
    if telling in ({"cache"}, {"cache", "read"}):
        return "cache_read", None
    if telling == {"cache", "write"}:
        return "cache_write", None
    if telling == {"reasoning"}:
        return "reasoning", None
    for modality in telling & {*MODALITIES, "text"}:
        if telling - {modality} in ({"cache"}, {"cache", "read"}):
            return None, f"cache_{modality}_read_tokens"
        if telling == {modality} and (side or modality != "text"):
            return (None, f"{side}_{modality}_tokens") if side else (UNREAD, None)
    return PLAIN if any(telling <= group for group in _WITHIN_THE_PRICE) else UNREAD, None
