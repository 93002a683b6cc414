"""Patterns with `*` for any text, and `{}` for the text that is taken. RE2 runs them in linear time."""

import re
from collections.abc import Sequence

import re2

_WILDCARDS = {"*": ".*", "{}": "(.+)"}


class Pattern:
    def __init__(self, alternatives: Sequence[str]) -> None:
        self.alternatives = alternatives
        self._plain = {each for each in alternatives if "*" not in each and "{}" not in each}
        self._wild = [_compiled(each) for each in alternatives if each not in self._plain]

    def take(self, text: str) -> str | None:
        """Gives what stands at `{}`, or else the whole text. It is None if the text does not match."""
        if text in self._plain:
            return text
        for pattern in self._wild:
            if found := pattern.fullmatch(text.encode(errors="replace")):
                return found[1].decode() if pattern.groups else text
        return None

    def matches(self, value: object) -> bool:
        return (text := as_text(value)) is not None and self.take(text) is not None


def as_text(value: object) -> str | None:
    """Numbers and flags are compared as TOML writes them."""
    return value if isinstance(value, str) else str(value).lower() if isinstance(value, int | float) else None


def _compiled(pattern: str) -> re2._Regexp:
    parts = (_WILDCARDS.get(part) or re2.escape(part) for part in re.split(r"(\*|\{\})", pattern))
    return re2.compile(("(?s)" + "".join(parts)).encode())
