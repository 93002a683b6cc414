"""The `search` filter: a substring in any letter case, found through the word index where it can be."""

import re
from itertools import islice, pairwise
from typing import Any

from clickhouse_connect.driver import Client

from spanfold.model.search import search_form
from spanfold.storage.runs.rows import timestamp
from spanfold.storage.runs.words import has_the_words, is_one_word

# As in the table's `words` index.
_TEXT = (
    r"if(empty(search_text), lower(concat(agent_name, '\0', user_input, '\0', final_output)), search_text)"
)
_PIECES = f"splitByChar(' ', {_TEXT})"
# As in its `gaps` index.
_GAPS = (
    "arrayMap((before, after) -> concat(right(before, 2), char(greatest(32, is_deleted)), left(after, 2)), "
    f"arrayPopBack({_PIECES}), arrayPopFront({_PIECES}))"
)
_MAX_GAPS = 16
_BYTES = [bytes([number]) for number in range(256)]
_FEW_CANDIDATES = 400
_MAX_LISTED_MATCHES = 1500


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
    may_hold, values = _candidates(text, condition, values)
    # A phrase must be checked against the text. That is done once, so that the queries to follow read none.
    has_phrase = f"{may_hold} AND position({_TEXT}, {{phrase:String}}) > 0"
    values["phrase"] = text
    matches = client.query(
        f"SELECT toUnixTimestamp64Micro(created_at), id, version FROM runs WHERE {has_phrase} "
        f"LIMIT {_MAX_LISTED_MATCHES}",
        values,
    ).result_rows
    if len(matches) == _MAX_LISTED_MATCHES:
        return has_phrase, values
    if not matches:
        return "false", values
    values["match_times"] = [timestamp(match[0]) for match in matches]
    values["match_rows"] = [tuple(match[1:]) for match in matches]
    return (
        f"{condition} AND created_at IN {{match_times:Array(DateTime64(6, 'UTC'))}} "
        "AND (id, version) IN {match_rows:Array(Tuple(UUID, UInt64))}",
        values,
    )


def is_a_rare_phrase(client: Client, searches: list[str], condition: str, values: dict[str, Any]) -> bool:
    """Whether the indexes leave so few runs that all of them are soon checked."""
    text, *others = dict.fromkeys(map(search_form, searches))
    if others or is_one_word(text):
        return False
    may_hold, values = _candidates(text, condition, values)
    count = f"SELECT count() FROM (SELECT 1 FROM runs WHERE {may_hold} LIMIT {_FEW_CANDIDATES})"
    return bool(client.query(count, values).result_rows[0][0] < _FEW_CANDIDATES)


def _candidates(phrase: str, condition: str, values: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    words, word_values = has_the_words(_TEXT, phrase, "search")
    gaps, gap_values = _has_the_gaps(phrase)
    return f"{condition} AND {gaps} AND {words}", values | word_values | gap_values


def _has_the_gaps(phrase: str) -> tuple[str, dict[str, Any]]:
    """A condition for the phrase's spaces with the bytes around them, and its values."""
    pieces = phrase.encode(errors="replace").split(b" ")
    conditions, values = [], {}
    for place, (before, after) in enumerate(islice(pairwise(pieces), _MAX_GAPS)):
        # The text may go on beyond the phrase's ends, so a short piece there leaves part of its gap open.
        open_before = 2 - len(before[-2:]) if place == 0 else 0
        open_after = 2 - len(after[:2]) if place == len(pieces) - 2 else 0
        gap, name = before[-2:] + b" " + after[:2], f"gap{place}"
        if open_before + open_after <= 1:
            longer = [byte + gap if open_before else gap + byte for byte in _BYTES]
            values[name] = [gap, *longer] if open_before or open_after else [gap]
            conditions.append(f"hasAnyTokens({_GAPS}, {{{name}:Array(String)}})")
    return " AND ".join(conditions) or "true", values
