"""Takes the template out of questions, so that what is left is what each user said."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import NamedTuple

from more_itertools import map_reduce
from xxhash import xxh32_intdigest

from spanfold.insights.problems.wording import WORD

_GRAM = 3
_SOME, _MOST, _NEARLY_ALL = 1, 2, 3
# A word sequence is of that level if this share of an agent's questions has it.
_SHARES = {_NEARLY_ALL: 0.9, _MOST: 0.6, _SOME: 0.1}
# Many people begin a question alike, so what only some questions share must be this long to be a template.
_LONG_WORDS = 8
_FEWEST_TEXTS, _FEWEST_LEFT, _MAX_WORDS = 5, 3, 60
_DIGITS = re.compile(r"\d+")
_ESCAPES = re.compile(r"\\[nt]")

Template = Mapping[int, int]
"""The level of each shared word sequence, by its hash."""


class Question(NamedTuple):
    words: list[str]
    text: str
    """It is the stretch of the input that has those words."""


def template_of(texts: Sequence[str], agents: Sequence[str]) -> Template:
    levels: dict[int, int] = {}
    for own in map_reduce(
        zip(agents, texts, strict=True), lambda pair: pair[0], lambda pair: pair[1]
    ).values():
        # A question that is asked often is no template.
        different = {tuple(_words(text)) for text in own}
        counts = Counter(gram for words in different for gram in set(_grams(words)))
        for gram, count in counts.items():
            if count >= max(_FEWEST_TEXTS, _SHARES[_SOME] * len(different)):
                level = next(level for level, share in _SHARES.items() if count >= share * len(different))
                levels[_hashed(gram)] = max(level, levels.get(_hashed(gram), 0))
    return levels


def without(template: Template, text: str) -> Question:
    """If too little would be left, the shared words were the question itself, and they stay."""
    words = _words(text)
    levels = [0] * len(words)
    for place, gram in enumerate(_grams(words) if template else ()):
        if level := template.get(_hashed(gram)):
            for covered in range(max(place - _GRAM + 1, 0), min(place + 1, len(words))):
                levels[covered] = max(levels[covered], level)
    shared: set[int] = set()
    for is_shared, group in groupby(range(len(words)), lambda place: levels[place] > 0):
        places = [*group]
        if is_shared and sum(_length(words[place]) for place in places) >= _LONG_WORDS:
            # Beside a template that most questions have, what only some share is how users begin or end.
            is_beside = sum(levels[place] == _SOME for place in places) < _LONG_WORDS
            shared.update(place for place in places if not is_beside)
    for least, dropped, fewest in (
        (_MOST, shared, _FEWEST_LEFT),
        (_MOST, (), _FEWEST_LEFT),
        (_NEARLY_ALL, (), 1),
    ):
        kept = [place for place, level in enumerate(levels) if level < least and place not in dropped]
        if sum(words[place] != "0" for place in kept) >= fewest:
            break
    else:
        kept = [*range(len(words))]
    kept = kept if len(kept) <= _MAX_WORDS else kept[: _MAX_WORDS // 2] + kept[-_MAX_WORDS // 2 :]
    return Question(
        [words[place] for place in kept], text if len(kept) == len(words) else _stretch(text, kept)
    )


def _words(text: str) -> list[str]:
    return WORD.findall(_DIGITS.sub("0", _ESCAPES.sub("  ", text)).casefold())


def _length(word: str) -> float:
    """In a script without spaces, it takes two or three letters to say one word."""
    return 0.4 if len(word) == 1 and word > "\u0e00" else 1


def _grams(words: Sequence[str]) -> list[tuple[str, ...]]:
    """The text's two ends count as words, so that even one word before each question is found."""
    padded = [""] * (_GRAM - 1) + [*words] + [""] * (_GRAM - 1)
    return [*zip(*(padded[start:] for start in range(_GRAM)), strict=False)]


def _hashed(gram: tuple[str, ...]) -> int:
    return xxh32_intdigest(" ".join(gram).encode(errors="replace"))


def _stretch(text: str, kept: list[int]) -> str:
    """Gives the longest unbroken stretch of the kept words, with the marks that end its sentence."""
    spans = [found.span() for found in WORD.finditer(_ESCAPES.sub("  ", text))]
    stretches = (
        [place for _, place in group] for _, group in groupby(enumerate(kept), lambda pair: pair[1] - pair[0])
    )
    longest = max(stretches, key=len)
    if longest[-1] >= len(spans):
        return text
    start, end = spans[longest[0]][0], spans[longest[-1]][1]
    return text[start : end + (text[end : end + 1] in ("?", ".", "!", "？", "。"))]
