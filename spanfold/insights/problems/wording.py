"""What an answer's and a question's words show: that the agent gave up, or that the user asks again."""

import re
import tomllib
from pathlib import Path

_WORDING = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
LANGUAGES = tuple(_WORDING)
_GIVES_UP, _GOES_WELL, _INSISTS = (
    re.compile("|".join(pattern for own in _WORDING.values() for pattern in own[name]))
    for name in ("gives_up", "goes_well", "insists")
)
FILLERS = frozenset(word for own in _WORDING.values() for word in own["fillers"].split())
# Scripts without spaces have a word for each letter.
WORD = re.compile(
    r"[\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff]|(?:[^\W_\u3040-\u9fff]|[\u0300-\u036f\u0900-\u0dff])+"
)
_TERM = re.compile(rf"{WORD.pattern}|[+*/#<>=%^$€£]|(?<= )-(?= ?\d)")
_SENTENCE = re.compile(r"[^.!?\n。！？]+")
_QUOTED = re.compile(r'"[^"\n]*"|“[^”\n]*”|`[^`]*`')
# An agent says at the start or at the end that it gives up. In between, it is telling of something else.
_ENDS_CHARS = 300
_FEWEST_WORDS = 3
_ONLY_AGREES = {
    "yes", "no", "sure", "thanks", "thank", "go", "ahead", "on", "continue", "proceed", "next", "more",
    "that", "all", "good", "with", "and",
}  # fmt: skip


def giving_up(answer: str) -> str | None:
    """Gives the sentence that says so."""
    ends = answer if len(answer) < 2 * _ENDS_CHARS else f"{answer[:_ENDS_CHARS]}\n{answer[-_ENDS_CHARS:]}"
    for sentence in _SENTENCE.findall(_QUOTED.sub("", ends)):
        if _GIVES_UP.search(plain := _plain(sentence).strip()) and not _GOES_WELL.search(plain):
            return str(sentence.strip())
    return None


def asks_the_same(earlier: str, later: str) -> bool:
    """Any other word, sign or order may make it another question, unless the user says otherwise."""
    words, repeated = _TERM.findall(_plain(earlier)), _TERM.findall(_INSISTS.sub(" ", _plain(later)))
    first, second = set(words) - FILLERS, set(repeated) - FILLERS
    if len(words) < _FEWEST_WORDS or first <= _ONLY_AGREES or words[0] == "next" or "another" in first:
        return False
    is_equal = [word for word in words if word in first] == [word for word in repeated if word in second]
    has_its_numbers = not any(map(str.isdecimal, second - first)) or not any(map(str.isdecimal, first))
    insists = _INSISTS.search(_plain(later)) and not _INSISTS.search(_plain(earlier))
    return is_equal or bool(insists and has_its_numbers and 2 * len(first & second) >= len(first))


def _plain(text: str) -> str:
    return text.lower().replace("’", "'")
