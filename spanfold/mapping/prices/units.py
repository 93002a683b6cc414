"""Finds what a call is charged for beyond plain tokens: what its usage counts, and the tools in its reply.

The units are genai-prices'.
"""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from ahocorasick_rs import BytesAhoCorasick, Implementation

from spanfold.mapping.reading import Reading
from spanfold.mapping.scalars import as_dict, as_label, as_list, dig, first_of
from spanfold.mapping.source import Source
from spanfold.mapping.usage_keys import key_named

# A record with a hosted tool has one of these in it. Most have none, and are not looked at further.
_find_hints = BytesAhoCorasick(
    [b"earch", b"interpreter", b"xecution", b"mage_gen"], implementation=Implementation.DFA
).find_matches_as_indexes
_HOSTED_CALLS = ("server_tool_use", "server_tool_call")
_PLAIN_PARTS = ("text", "tool_call")
_MAX_DEPTH = 10


def find_units(source: Source, reading: Reading) -> dict[str, int]:
    if reading.units is not None:
        return reading.units
    # A short reply is quicker to look through than a payload with the whole conversation in it.
    if (not reading.response and _is_plain(reading.output)) or not _find_hints(source.payload):
        return reading.counted_units
    hosted: dict[object, str] = {}
    searches = {}
    for item in _objects_in([reading.response, reading.output if _lacks_the_reply(reading) else None]):
        if unit := _hosted_tool(item):
            hosted[as_label(item.get("id")) or id(item)] = unit
        if queries := as_list(first_of(item, "webSearchQueries", "web_search_queries")):
            searches = {"web_searches": len(queries)}
    return dict(Counter(hosted.values())) | searches | reading.counted_units


def _lacks_the_reply(reading: Reading) -> bool:
    return not reading.response or as_dict(reading.response).keys() == {"usage"}


def _is_plain(output: Any) -> bool:
    """One message with only text, and requests for the agent's own tools."""
    if type(output) is not list or len(output) != 1 or type(parts := dig(output, 0, "parts")) is not list:
        return output is None
    return all(
        type(part) is dict and part.get("type") in _PLAIN_PARTS and "builtin" not in part for part in parts
    )


def _hosted_tool(item: dict[str, Any]) -> str | None:
    """The unit of an item that tells of a tool which the provider ran itself."""
    kind = as_label(item.get("type")) or ""
    if kind in _HOSTED_CALLS or (kind == "tool_call" and item.get("builtin")):
        return key_named(as_label(item.get("name")) or "").unit
    # Opening a page that a search found is no further search.
    is_charged = kind.endswith("_call") and dig(item, "action", "type") in (None, "search")
    return key_named(kind).unit if is_charged and item.get("status") != "failed" else None


def _objects_in(value: Any, depth: int = 0) -> Iterator[dict[str, Any]]:
    """A tool's arguments and results are the user's data, and say nothing about the call."""
    if isinstance(value, dict):
        yield value
        value = [item for key, item in value.items() if key not in ("arguments", "args", "input", "result")]
    for item in value if isinstance(value, list) and depth < _MAX_DEPTH else ():
        if isinstance(item, dict | list):
            yield from _objects_in(item, depth + 1)
