"""Finds known skills in a text, in one pass however many there are."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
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
        self._users = list(users.values())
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
        whole: dict[str, list[int]] = {}
        for index, count in sorted(Counter(user for line in present for user in self._users[line]).items()):
            if count * 100 >= self._line_counts[index] * _PERCENT_OF_LINES:
                versions = whole.setdefault(self._texts[index].name, [])
                if count == self._line_counts[index]:
                    versions.append(index)
        for name, versions in whole.items():
            # A later version may only add to an earlier one, or differ from it in a short line.
            best = max(
                (self._texts[index] for index in reversed(versions)),
                key=lambda version: (version.body in text, len(version.body)),
                default=None,
            )
            yield SkillRef(name, best.content_hash if best else None)


NO_SKILLS = SkillMatcher(())
