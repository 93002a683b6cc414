"""Where two texts differ, in time that their length bounds."""

import re
from collections.abc import Iterator
from difflib import SequenceMatcher
from itertools import takewhile

from more_itertools import ilen

from spanfold.model.insights import Piece

_WORDS = re.compile(r"\w+|\s+|.", re.DOTALL)
_LINES = re.compile(r"[^\n.,]*[\n.,]|[^\n.,]+")
# Matching takes time with the square of the number of tokens.
_MAX_TOKENS = 600
_MAX_PIECE_CHARS, _MAX_PIECES, _AROUND = 2000, 100, 120


def common_start(first: str, second: str) -> int:
    """Halving compares whole slices, which is far quicker than a letter at a time."""
    low, high = 0, min(len(first), len(second))
    while low < high:
        middle = (low + high + 1) // 2
        low, high = (middle, high) if first[low:middle] == second[low:middle] else (low, middle - 1)
    return low


def common_ends(first: str, second: str) -> tuple[int, int]:
    start = common_start(first, second)
    return start, common_start(first[start:][::-1], second[start:][::-1])


def segments(text: str) -> list[str]:
    """Gives the text's lines, sentences and clauses."""
    return _LINES.findall(text)


def marked(first: str, second: str, around: int = _AROUND) -> list[Piece]:
    """Long stretches are shortened, with `[…]` in their middle."""
    if first == second:
        return [Piece("both", _shortened(first, 2 * around))]
    start, end = common_ends(first, second)
    # A difference begins and ends with a whole word.
    start -= ilen(takewhile(str.isalnum, first[:start][:-41:-1]))
    end -= ilen(takewhile(str.isalnum, first[len(first) - end :][:40]))
    middles = first[start : len(first) - end], second[start : len(second) - end]
    pieces = [Piece("both", first[:start]), *_matched(*middles), Piece("both", first[len(first) - end :])]
    shown = [
        Piece(piece.side, _shortened(piece.text, 2 * around if piece.side == "both" else _MAX_PIECE_CHARS))
        for piece in pieces
        if piece.text
    ]
    return shown if len(shown) <= _MAX_PIECES else [*shown[:_MAX_PIECES], Piece("both", "[…]")]


def _matched(first: str, second: str) -> Iterator[Piece]:
    for split in (_WORDS.findall, segments):
        if (
            max(len(first), len(second)) < 200_000
            and max(map(len, tokens := [split(first), split(second)])) <= _MAX_TOKENS
        ):
            break
    else:
        tokens = [[first], [second]]
    (own, other), at = tokens, (0, 0)
    for left, right, size in SequenceMatcher(None, own, other, autojunk=False).get_matching_blocks():
        same = "".join(own[left : left + size])
        # A space or a short word between two changes would only make them harder to read.
        if len(same.strip()) > 3 or not size:
            yield Piece("first", "".join(own[at[0] : left]))
            yield Piece("second", "".join(other[at[1] : right]))
            yield Piece("both", same)
            at = left + size, right + size


def _shortened(text: str, most: int) -> str:
    return text if len(text) <= most + 10 else f"{text[: most // 2]}[…]{text[-most // 2 :]}"
