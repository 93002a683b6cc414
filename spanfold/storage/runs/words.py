"""Asks a word index for the rows that may hold a substring."""

import re
from typing import Any

# What the index takes for a word: ASCII letters and digits, and everything outside ASCII.
_WORD = re.compile(r"[0-9a-z\x80-\U0010ffff]+")
_MAX_WORDS = 16
# A shorter part is in so many words that looking it up costs more than it saves.
_MIN_PART_CHARS = 3


def is_one_word(text: str) -> bool:
    """Then the index alone has the answer."""
    return _WORD.fullmatch(text) is not None


def has_the_words(column: str, phrase: str, name: str) -> tuple[str, dict[str, Any]]:
    """A condition for the phrase's words in any order, and its values, whose names begin with `name`."""
    conditions, whole = [], set()
    values: dict[str, Any] = {}
    for word in _WORD.finditer(phrase):
        if word.start() > 0 and word.end() < len(phrase):
            whole.add(word[0])
        elif len(word[0]) >= _MIN_PART_CHARS or word[0] == phrase:
            # A word at either end may be part of a longer one.
            conditions.append(f"{column} LIKE {{{name}_{word.start()}:String}}")
            values[f"{name}_{word.start()}"] = f"%{word[0]}%"
    if whole:
        conditions.append(f"hasAllTokens({column}, {{{name}_words:Array(String)}})")
        values[f"{name}_words"] = sorted(whole, key=len)[-_MAX_WORDS:]
    return " AND ".join(conditions) or "true", values
