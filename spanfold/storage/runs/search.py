"""The `search` filter: a substring in any letter case, found through the word index where it can be."""

import re
from typing import Any

from clickhouse_connect.driver import Client

from spanfold.model.search import search_form
from spanfold.storage.runs.rows import timestamp
from spanfold.storage.runs.words import has_the_words, is_one_word

# As in the table's `words` index.
_TEXT = (
    r"if(empty(search_text), lower(concat(agent_name, '\0', user_input, '\0', final_output)), search_text)"
)
_MAX_CANDIDATES = 20_000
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
    words, word_values = has_the_words(_TEXT, text, "search")
    has_words, values = f"{condition} AND {words}", values | word_values
    # A phrase must be checked against the text. That is done once, so that the queries to follow read none.
    has_phrase = f"{condition} AND position({_TEXT}, {{phrase:String}}) > 0"
    values["phrase"] = text
    candidates = f"SELECT created_at FROM runs WHERE {has_words}"
    count = f"SELECT count() FROM ({candidates} LIMIT {_MAX_CANDIDATES})"
    if client.query(count, values).result_rows[0][0] < _MAX_CANDIDATES:
        # Only a condition on the table's key keeps ClickHouse from reading the other rows' text.
        has_phrase += f" AND created_at IN ({candidates})"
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
