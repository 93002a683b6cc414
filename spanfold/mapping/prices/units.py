"""Finds what a call is charged for beyond plain tokens: audio, images, long cache writes, hosted tools.

No two emitters name these counts alike, so a name is known by the words in it. The units are genai-prices'.
"""

import re
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from ahocorasick_rs import BytesAhoCorasick, Implementation

from spanfold.mapping.reading import Reading
from spanfold.mapping.scalars import as_count, as_label, as_list, dig, first_of
from spanfold.mapping.source import Source

MODALITIES = ("audio", "image", "video")
UNKNOWN_CHARGE = "unknown"
"""A hosted tool that the tables have no unit for."""

# A record with any such count has one of these in it. Most have none, and are not looked at further.
_find_hints = BytesAhoCorasick(
    [
        b"udio",
        b"UDIO",
        b"mage",
        b"MAGE",
        b"ideo",
        b"IDEO",
        b"earch",
        b"1h",
        b"itation",
        b"interpreter",
        b"xecution",
    ],
    implementation=Implementation.DFA,
).find_matches_as_indexes
_IS_USAGE = re.compile(r"(?:^|[._])(?:usage|token_count)[._]")
_USAGE_OBJECTS = {"usage", "usageMetadata", "usage_metadata", "token_usage"}
_WORDS = re.compile(r"\d+[a-z]\b|\d+[a-z](?=[A-Z_])|[A-Z]?[a-z]+|[A-Z]+")
_BY_WORDS = (
    ({"1h"}, "cache_write_1h_tokens"),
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
_SINGULAR = {"searches": "search", "executions": "execution", "cached": "cache", "document": "image"}
_HOSTED_CALLS = ("server_tool_use", "server_tool_call")
_PLAIN_PARTS = ("text", "tool_call")
_MAX_DEPTH = 9


def find_units(source: Source, reading: Reading) -> dict[str, int]:
    if reading.units is not None:
        return reading.units
    units: dict[str, int] = {}
    counts = [(name, source.attributes[name]) for name in filter(_counts_a_unit, source.attributes)]
    # A short reply is quicker to look through than a payload with the whole conversation in it.
    is_plain = not counts and not reading.response and _is_plain(reading.output)
    if is_plain or not _find_hints(source.payload):
        return {}
    hosted: dict[object, str] = {}
    for item in _objects_in(reading.response or reading.output):
        counts += [pair for key in _USAGE_OBJECTS & item.keys() for pair in _flattened(item[key], "")]
        if unit := _hosted_tool(item):
            hosted[as_label(item.get("id")) or id(item)] = unit
        if queries := as_list(first_of(item, "webSearchQueries", "web_search_queries")):
            counts.append(("web_searches", len(queries)))
    for name, value in counts:
        if (unit := _unit_named(name[-100:])) and (count := as_count(value)) is not None:
            units.setdefault(unit, count)
    return dict(Counter(hosted.values())) | units


@lru_cache(maxsize=4096)
def _counts_a_unit(attribute: str) -> bool:
    return _IS_USAGE.search(attribute) is not None and _unit_named(attribute[-100:]) is not None


def _is_plain(output: Any) -> bool:
    """One message with only text, and requests for the agent's own tools."""
    if type(output) is not list or len(output) != 1 or type(parts := dig(output, 0, "parts")) is not list:
        return output is None
    return all(
        type(part) is dict and part.get("type") in _PLAIN_PARTS and "builtin" not in part for part in parts
    )


@lru_cache(maxsize=2048)
def _unit_named(name: str) -> str | None:
    words = {_SINGULAR.get(word.lower(), word.lower()) for word in _WORDS.findall(name)}
    if not words.isdisjoint({"cost", "price", "seconds", "duration"}):
        return None
    if unit := next((unit for needed, unit in _BY_WORDS if needed <= words), None):
        return unit
    modality = next((each for each in (*MODALITIES, "text") if each in words), None)
    if not modality or not words.isdisjoint({"tool", "write", "creation", "reasoning"}):
        return None
    if "cache" in words:
        return f"cache_{modality}_read_tokens"
    if not words.isdisjoint({"output", "completion", "candidates", "response"}):
        return f"output_{modality}_tokens"
    return None if words.isdisjoint({"input", "prompt"}) else f"input_{modality}_tokens"


def _hosted_tool(item: dict[str, Any]) -> str | None:
    """The unit of an item that tells of a tool which the provider ran itself."""
    kind = as_label(item.get("type")) or ""
    if kind in _HOSTED_CALLS or (kind == "tool_call" and item.get("builtin")):
        return _unit_named((as_label(item.get("name")) or "")[:100])
    # Opening a page that a search found is no further search.
    is_charged = kind.endswith("_call") and dig(item, "action", "type") in (None, "search")
    return _unit_named(kind[:100]) if is_charged and item.get("status") != "failed" else None


def _objects_in(value: Any, depth: int = 0) -> Iterator[dict[str, Any]]:
    """A tool's arguments and results are the user's data, and say nothing about the call."""
    if isinstance(value, dict):
        yield value
        value = [item for key, item in value.items() if key not in ("arguments", "args", "input", "result")]
    for item in value if isinstance(value, list) and depth < _MAX_DEPTH else ():
        if isinstance(item, dict | list):
            yield from _objects_in(item, depth + 1)


def _flattened(value: Any, name: str) -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict) and len(name) < 100:
        for key, item in value.items():
            yield from _flattened(item, f"{name}.{key}")
    elif isinstance(value, list):
        # Gemini lists its counts by modality, and Bedrock its cache writes by their time to live.
        for item in value:
            if isinstance(item, dict) and (kind := as_label(first_of(item, "modality", "ttl"))):
                yield f"{name}.{kind}", first_of(item, "tokenCount", "token_count", "inputTokens")
    else:
        yield name, value
