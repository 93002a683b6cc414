"""Masks credentials in text, whether they are known by their shape or by a label."""

import re

from ahocorasick_rs import BytesAhoCorasick, Implementation

from spanfold.mapping.attribute_names import DATADOGS_CONTENT
from spanfold.mapping.redaction.formats import STARTS, URL_PASSWORD, find_formats
from spanfold.mapping.redaction.labels import HINTS, PACKED_HINTS, find_labelled

MASK = "[REDACTED]"

# JSON may write a letter, an underscore or a hyphen as an escape, which would hide a hint.
_ESCAPES = ("\\u004", "\\u005", "\\u006", "\\u007", "\\u002d", "\\u002D")
_find_hints = BytesAhoCorasick(
    # Datadog's content is always read, since MessagePack can hold a secret in more ways than the hints know.
    [*(hint.encode() for hint in (*STARTS, *HINTS, *_ESCAPES, DATADOGS_CONTENT)), *PACKED_HINTS],
    implementation=Implementation.DFA,
).find_matches_as_indexes
_AT = ord("@")
_STRETCH_BYTES, _LONGEST_HINT = 8192, max(len(hint.encode()) for hint in (*STARTS, *HINTS))
# As `sk-` is in `help-desk-`. The letters before it are no escape, and no tag and length of protobuf's.
_INSIDE_A_WORD = re.compile(rb"(?<=[^%0][ac-y][a-z])[A-Za-z0-9]")
_URL_PASSWORD = re.compile(URL_PASSWORD.pattern.encode())


def may_hold_credentials(data: bytes) -> bool:
    """Far cheaper than parsing a record, and false for most."""
    # A long record is looked at a stretch at a time, since the first hint settles it.
    if len(data) > _STRETCH_BYTES or _find_hints(data):
        for offset in range(0, len(data), _STRETCH_BYTES):
            hints = _find_hints(data[offset : offset + _STRETCH_BYTES + _LONGEST_HINT], overlapping=True)
            if any(
                index >= len(STARTS) or not _INSIDE_A_WORD.match(data, offset + at) for index, at, _ in hints
            ):
                return True
    return _AT in data and _URL_PASSWORD.search(data) is not None


def find_credentials(text: str) -> list[tuple[int, int]]:
    """The start and the end of each, in order. Those that overlap are joined."""
    found: list[tuple[int, int]] = []
    for start, end in sorted([*find_formats(text), *find_labelled(text)]):
        if found and start <= found[-1][1]:
            found[-1] = (found[-1][0], max(end, found[-1][1]))
        else:
            found.append((start, end))
    return found


def without_credentials(text: str) -> str:
    kept, position = [], 0
    for start, end in find_credentials(text):
        kept.append(text[position:start])
        position = end
    return MASK.join([*kept, text[position:]])
