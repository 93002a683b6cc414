"""The `search` filter: a substring in any letter case, found through the word index where it can be."""

import re
from collections.abc import Iterator, Sequence
from itertools import islice, pairwise
from typing import Any

from clickhouse_connect.driver import Client
from more_itertools import chunked, mark_ends

from spanfold.model.search import search_form
from spanfold.storage.runs.rows import timestamp
from spanfold.storage.runs.words import has_the_words, is_one_word

# As in the table's `words` index.
_TEXT = (
    r"if(empty(search_text), lower(concat(agent_name, '\0', user_input, '\0', final_output)), search_text)"
)
_PIECES = f"splitByChar(' ', {_TEXT})"
# Each space with the two bytes on either side. The index `gaps` has this very expression.
_SPACES = (
    "arrayMap((before, after) -> concat(right(before, 2), char(greatest(32, is_deleted)), left(after, 2)), "
    f"arrayPopBack({_PIECES}), arrayPopFront({_PIECES}))"
)
_MAX_SPACES = 16
_BYTES = [bytes([number]) for number in range(256)]
_MAX_LISTED_MATCHES = 1500
# Checking a run's text takes about a millisecond, unless its neighbours are checked too.
_CANDIDATES_AT_ONCE, _MAX_CANDIDATES = 300, 6000
_ROW = "toUnixTimestamp64Micro(created_at), id, version"
_HAS_PHRASE = f"position({_TEXT}, {{phrase:String}}) > 0"
_IS_LISTED = (
    "created_at IN {match_times:Array(DateTime64(6, 'UTC'))} "
    "AND (id, version) IN {match_rows:Array(Tuple(UUID, UInt64))}"
)


def with_search(
    client: Client, searches: list[str], condition: str, values: dict[str, Any]
) -> tuple[str, dict[str, Any]]:
    text, *others = dict.fromkeys(map(search_form, searches))
    if others:
        # LIKE lets the index serve each of them. Its own marks are escaped.
        patterns = {
            f"search{index}": re.sub(r"[%_\\]", r"\\\g<0>", each)
            for index, each in enumerate([text, *others])
        }
        either = " OR ".join(f"{_TEXT} LIKE {{{name}:String}}" for name in patterns)
        return f"{condition} AND ({either})", values | {name: f"%{each}%" for name, each in patterns.items()}
    if is_one_word(text):
        return f"{condition} AND {_TEXT} LIKE {{word:String}}", values | {"word": f"%{text}%"}
    may_hold, asked = _candidates(text, condition, values)
    # A phrase must be checked against the text. That is done once, so that the queries to follow read none.
    has_phrase = f"{may_hold} AND {_HAS_PHRASE}"
    asked["phrase"] = text
    found = f"SELECT {_ROW} FROM runs WHERE {has_phrase} LIMIT {_MAX_LISTED_MATCHES}"
    matches = client.query(found, asked).result_rows
    return (has_phrase, asked) if len(matches) == _MAX_LISTED_MATCHES else _only(matches, condition, values)


def lone_phrase(searches: list[str]) -> str | None:
    """In search form. None for a word, and for several searches."""
    forms = set(map(search_form, searches))
    return text if len(forms) == 1 and not is_one_word(text := forms.pop()) else None


def first_matches(
    client: Client, phrase: str, order_by: str, wanted: int, condition: str, values: dict[str, Any]
) -> Iterator[tuple[str, dict[str, Any], bool]]:
    """Conditions for ever more of a phrase's first matches, each with its values and whether it has all.

    It gives up when there are too many runs to check or to list.
    """
    may_hold, asked = _candidates(phrase, condition, values)
    first = f"SELECT {_ROW} FROM runs WHERE {may_hold} {order_by} LIMIT {_MAX_CANDIDATES}"
    candidates = client.query(first, asked).result_rows
    check = f"SELECT {_ROW} FROM runs PREWHERE {_IS_LISTED} WHERE {condition} AND {_HAS_PHRASE}"
    matches: list[Sequence[Any]] = []
    if not candidates:
        yield "false", values, True
    for _, is_last, some in mark_ends(chunked(candidates, _CANDIDATES_AT_ONCE)):
        matches += client.query(check, values | _listing(some) | {"phrase": phrase}).result_rows
        if len(matches) > _MAX_LISTED_MATCHES:
            return
        is_all = is_last and len(candidates) < _MAX_CANDIDATES
        if is_all or len(matches) >= wanted:
            yield *_only(matches, condition, values), is_all


def _only(
    rows: Sequence[Sequence[Any]], condition: str, values: dict[str, Any]
) -> tuple[str, dict[str, Any]]:
    return (f"{condition} AND {_IS_LISTED}", values | _listing(rows)) if rows else ("false", values)


def _listing(rows: Sequence[Sequence[Any]]) -> dict[str, Any]:
    """The values for `_IS_LISTED`."""
    return {
        "match_times": [timestamp(row[0]) for row in rows],
        "match_rows": [tuple(row[1:]) for row in rows],
    }


def _candidates(phrase: str, condition: str, values: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    words, word_values = has_the_words(_TEXT, phrase, "search")
    spaces, space_values = _has_the_spaces(phrase)
    return f"{condition} AND {spaces} AND {words}", values | word_values | space_values


def _has_the_spaces(phrase: str) -> tuple[str, dict[str, Any]]:
    """A condition for the phrase's spaces with the bytes around them, and its values."""
    pieces = phrase.encode(errors="replace").split(b" ")
    conditions, values = [], {}
    for place, (before, after) in enumerate(islice(pairwise(pieces), _MAX_SPACES)):
        # The text may go on beyond the phrase's ends, so a short piece there leaves part of its space open.
        open_before = 2 - len(before[-2:]) if place == 0 else 0
        open_after = 2 - len(after[:2]) if place == len(pieces) - 2 else 0
        space, name = before[-2:] + b" " + after[:2], f"space{place}"
        if open_before + open_after <= 1:
            longer = [byte + space if open_before else space + byte for byte in _BYTES]
            values[name] = [space, *longer] if open_before or open_after else [space]
            conditions.append(f"hasAnyTokens({_SPACES}, {{{name}:Array(String)}})")
    return " AND ".join(conditions) or "true", values
