"""Names a topic by the words that tell it from the others."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise
from math import log

from spanfold.insights.problems.wording import FILLERS

_WORDS_A_NAME, _MAX_LETTERS, _FULL_LETTERS = 3, 30, 7
_HIRAGANA = re.compile("[\u3040-\u309f]")


def terms_in(words: list[str]) -> set[str]:
    """A script without spaces has a word for each letter, so there two letters make a term.

    Hiragana mostly spell grammar, so they name nothing.
    """
    pairs = (
        first + second
        for first, second in pairwise(words)
        if len(first + second) == 2 and min(first, second) > "\u0e00" and not _HIRAGANA.search(first + second)
    )
    return {
        word for word in words if 1 < len(word) <= _MAX_LETTERS and "0" not in word and word not in FILLERS
    } | {*pairs}


def names_for(topics: list[list[set[str]]], may_use: Callable[[str], bool]) -> Iterator[str]:
    """Takes the terms of each topic's questions. No two names are the same."""
    own = [Counter(term for terms in questions for term in terms) for questions in topics]
    everywhere, total, taken = sum(own, Counter[str]()), sum(map(len, topics)), set()
    for number, (counts, questions) in enumerate(zip(own, topics, strict=True), 1):
        scores = {
            term: _how_telling(
                term, count / len(questions), (everywhere[term] - count + 1) / (total - len(questions) + 10)
            )
            for term, count in counts.items()
            if may_use(term)
        }
        best = sorted(scores, key=lambda term: (-scores[term], term))
        name = (
            ", ".join(_unlike(term for term in best if scores[term] > max(scores[best[0]] / 4, 0))) or "topic"
        )
        taken.add(name := f"{name} {number}" if name in taken or name == "topic" else name)
        yield name


def _how_telling(term: str, share: float, elsewhere: float) -> float:
    """A short word is most often grammar, whatever the language."""
    return share * log(share / elsewhere) * min(len(term.encode(errors="replace")), _FULL_LETTERS)


def _unlike(terms: Iterable[str]) -> list[str]:
    chosen: list[str] = []
    for term in terms:
        if len(chosen) < _WORDS_A_NAME and all(term[:5] != each[:5] for each in chosen):
            chosen.append(term)
    return chosen
