"""Finds the credentials that have a shape of their own: those in `formats.toml`, and a URL's password."""

import re
import tomllib
from collections.abc import Iterator
from pathlib import Path

from ahocorasick_rs import AhoCorasick, Implementation

from spanfold.mapping.redaction.plausibility import is_placeholder

FORMATS = tomllib.loads(Path(__file__).with_name("formats.toml").read_text(encoding="utf-8"))

_RESTS = {start: re.compile(each["rest"], re.ASCII) for each in FORMATS.values() for start in each["starts"]}
STARTS = list(_RESTS)
_find_starts = AhoCorasick(STARTS, implementation=Implementation.DFA).find_matches_as_indexes
# A key does not begin inside a word or inside base64, unless what stands before it is an escape.
_BOUNDARY = re.compile(
    r"(?![A-Za-z0-9])|(?<![\w+/-])|(?<=\\[nrt])|(?<=%[0-9A-Fa-f]{2})|(?<=\\u00[0-9A-Fa-f]{2})|(?<=\s[+-])"
    r"|(?<=^[+-])|(?<=/)(?=[A-Za-z0-9]{2,10}[_.-]|eyJ)",
    re.ASCII,
)
# A password may hold a bare @ or /, but digits before a / are a port.
URL_PASSWORD = re.compile(
    r""":\\*/\\*/[\w.%+@-]{0,100}:(?!\d*[/?#]|\$?\{)([^\s"'`<>\\@]{1,2000}+(?:@[^\s"'`<>\\@,.:?]{1,100}+(?=@))*)@[\w\[/$({]""",
    re.ASCII,
)


def find_formats(text: str) -> Iterator[tuple[int, int]]:
    """The start and the end of each."""
    covered = 0
    for index, start, end in _find_starts(text, overlapping=True):
        if start < covered or not _BOUNDARY.match(text, start):
            continue
        if (rest := _RESTS[STARTS[index]].match(text, end)) and not _is_filler(rest[0]):
            covered = rest.end()
            yield rest.span(1) if rest.lastindex else (start, covered)
    if "@" in text:
        yield from (found.span(1) for found in URL_PASSWORD.finditer(text) if not is_placeholder(found[1]))


def _is_filler(rest: str) -> bool:
    """Manuals write a key as its prefix and a row of x."""
    return not rest.strip("xX.-_") and bool(rest)
