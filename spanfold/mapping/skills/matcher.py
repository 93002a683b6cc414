"""Finds known skills in a text, in one pass however many there are."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import NamedTuple

from ahocorasick_rs import AhoCorasick, Implementation
from xxhash import xxh3_128_intdigest

from spanfold.mapping.facts import SkillRef
from spanfold.model.skill import SkillText

# As in the decimalai SDK: a body is there when 60% of its lines of over ten characters are.
_MIN_LINE_CHARS = 11
_PERCENT_OF_LINES = 60
_CACHED_TEXTS = 2048

_WORD = r"(?=([\w-]+))"
# What must come before a name and after it. The first three are the SDK's; the rest are the usual menus.
_ANYWHERE = [
    (re.compile(rf"#\s+{_WORD}"), re.compile(r"(?![\w-])")),
    (re.compile(rf"#\s+(?:active\s+)?skill:\s*{_WORD}"), re.compile(r"(?![\w-])")),
    (re.compile(rf"\[{_WORD}"), re.compile(r"\]")),
]
_IN_A_MENU = [
    (re.compile(rf"\n[ \t]*\|[ \t*`]*{_WORD}"), re.compile(r"[ \t*`]*\|")),
    (re.compile(rf"\n[ \t]*[-*] [*`]*{_WORD}"), re.compile(r"[*`]*:")),
    (re.compile(rf"<name>\s*{_WORD}"), re.compile(r"\s*</name>")),
]
# File readers number the lines.
_LINE_NUMBER = re.compile(r"\n *\d+[\t→]")
_MORE = re.compile(r"\w[.,]?\w")


class Found(NamedTuple):
    names: tuple[str, ...]
    bodies: tuple[SkillRef, ...]
    """With a hash only where one version is there whole."""


class SkillMatcher:
    def __init__(self, texts: Sequence[SkillText]) -> None:
        self._texts = texts
        self._line_counts: list[int] = []
        users: dict[str, list[int]] = defaultdict(list)
        self._by_first_word: dict[str, set[str]] = defaultdict(set)
        for index, text in enumerate(texts):
            lines = [
                line for line in map(str.strip, text.body.lower().split("\n")) if len(line) >= _MIN_LINE_CHARS
            ]
            self._line_counts.append(len(lines))
            for line in lines:
                users[line].append(index)
            self._by_first_word[re.split(r"[^\w-]", text.name.lower())[0]].add(text.name)
        # Most lines are in every version of their skill, so those with the same users are counted together.
        groups: dict[tuple[int, ...], int] = {}
        self._group_of_line = [groups.setdefault(tuple(each), len(groups)) for each in users.values()]
        self._users_of_group = list(groups)
        # A full automaton would take a kilobyte for each character of each skill.
        self._lines = AhoCorasick(
            list(users), store_patterns=False, implementation=Implementation.ContiguousNFA
        )
        self._cache: dict[int, Found] = {}

    def __bool__(self) -> bool:
        return bool(self._texts)

    def find(self, text: str) -> Found:
        """Every call of an agent repeats its instructions, so most texts have been seen."""
        key = xxh3_128_intdigest(text.encode())
        if (found := self._cache.get(key)) is None:
            if len(self._cache) >= _CACHED_TEXTS:
                self._cache.clear()
            lowered = text.lower()
            found = Found(tuple(sorted(set(self._names(lowered)))), tuple(self._bodies(text, lowered)))
            self._cache[key] = found
        return found

    def _names(self, lowered: str) -> Iterator[str]:
        lowered = "\n" + lowered
        for before, after in _ANYWHERE + (_IN_A_MENU if "skill" in lowered else []):
            for place in before.finditer(lowered):
                for name in self._by_first_word.get(place[1], ()):
                    spelling = name.lower()
                    if lowered.startswith(spelling, place.end()) and after.match(
                        lowered, place.end() + len(spelling)
                    ):
                        yield name

    def _bodies(self, text: str, lowered: str) -> Iterator[SkillRef]:
        present = {line for line, _, _ in self._lines.find_matches_as_indexes(lowered, overlapping=True)}
        counts: dict[int, int] = defaultdict(int)
        for group, lines in Counter(map(self._group_of_line.__getitem__, present)).items():
            for user in self._users_of_group[group]:
                counts[user] += lines
        candidates: dict[str, list[SkillText]] = {}
        for index, count in sorted(counts.items()):
            if count * 100 >= self._line_counts[index] * _PERCENT_OF_LINES:
                versions = candidates.setdefault(self._texts[index].name, [])
                if count == self._line_counts[index]:
                    versions.append(self._texts[index])
        forms = (str, cache(_without_layout))
        for name, versions in candidates.items():
            hashes = (_version_in(text, versions, form) for form in forms if versions)
            yield SkillRef(name, next(filter(None, hashes), None))


def _version_in(text: str, versions: list[SkillText], form: Callable[[str], str]) -> str | None:
    text = form(text)
    # A later version may only add to an earlier one, so the longest is tried first.
    for version in sorted(versions, key=lambda version: -len(version.body)):
        body = form(version.body)
        # A limit of $50 is not there if the text says $500.
        if (start := text.find(body)) >= 0 and not _MORE.match(text, start + len(body) - 1):
            return version.content_hash
    return None


def _without_layout(text: str) -> str:
    return " ".join(_LINE_NUMBER.sub("\n", text).split())


NO_SKILLS = SkillMatcher(())
