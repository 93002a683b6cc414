"""A tool that is called again and again to no effect."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

from more_itertools import all_equal, map_reduce

from spanfold.insights.problems.results import acts, is_an_error
from spanfold.insights.story import ToolUse
from spanfold.mapping.content.json_values import decode_json
from spanfold.mapping.inference.meanings import plainly

_MAX_CHARS = 20_000
_NUMBER = re.compile(r"(?<![\d.])\d{1,18}(?!\d)")
# Times and random ids differ in every call, whatever it does.
_PASSING = re.compile(
    r"(?P<label>(?:request_?id|nonce|elapsed|took|latency|timestamp|checked_at|wall time|chunk id)\w{0,5}"
    r""""?: ?)(?:"[^"]{0,60}"|[\w.-]{1,60})""",
    re.IGNORECASE,
)
_ATTEMPTS = re.compile(r"attempt|retr(?:y|ies)|(?<![a-z])tr(?:y|ies)(?![a-z])|nonce")
_RETRIES = re.compile(
    rf"{_ATTEMPTS.pattern}|(?<![a-z])(?:n|i|round|poll|turn)(?![a-z])|iteration|counter|seq|timestamp"
)
_DONE = re.compile(r"\W*(?:ok|done|success|created|updated|deleted|saved|sent)\W*", re.IGNORECASE)
_IN_A_DATE = re.compile(r"\d[-/:T]$")
_PAGES = re.compile(r"page|offset|cursor|step|skip|count")
_IDS = re.compile(r"(?<![a-z])(?:ids?|number|no|index|line|key|sku|order)(?![a-z])")
_Slot = tuple[str, int]
"""A number in a tool's arguments: the name that it stands under, and its place there."""


def longest_loop(uses: list[ToolUse]) -> list[ToolUse]:
    """Gives the most uses that had the same arguments and result, with nothing new learnt in between."""
    keys: dict[ToolUse, object] = {}
    recorded = (use for use in uses if use.arguments is not None)
    for alike in map_reduce(recorded, lambda use: (use.name, _NUMBER.sub("0", _arguments(use)))).values():
        keys |= _without_counters(alike)
    streaks: dict[object, list[ToolUse]] = {}
    growing: set[object] = set()
    longest: list[ToolUse] = []
    for use, key in ((use, keys[use]) for use in uses if use in keys):
        if key not in streaks:
            # Something new has happened, so the earlier repeats may have had their use.
            streaks |= {each: streaks[each][-1:] for each in growing}
            growing.clear()
        streak = streaks.setdefault(key, [])
        streak.append(use)
        if len(streak) > 1:
            growing.add(key)
            longest = max(longest, streak, key=len)
    return longest


def _without_counters(alike: list[ToolUse]) -> Iterator[tuple[ToolUse, object]]:
    """The uses' arguments differ in nothing but numbers."""
    numbers = [dict(_numbers_in(decode_json(_arguments(use)), "")) for use in alike] if alike[1:] else [{}]
    has_results = all(use.result is not None or use.error is not None for use in alike)
    counters = {
        slot
        for slot in numbers[0]
        if _is_a_counter(slot[0], [own.get(slot, 0) for own in numbers], has_results)
        and (_ATTEMPTS.search(slot[0]) or not _has_acted(alike[0]))
    }
    for use, own in zip(alike, numbers, strict=True):
        echoes = {str(own.get(slot)) for slot in counters}
        outcome = _lasting(use.result if use.error is None else use.error)
        rest = tuple(number for slot, number in own.items() if slot not in counters)
        yield use, (id(alike), rest, _without(echoes, outcome))


def _has_acted(use: ToolUse) -> bool:
    """For such a use, a page, a step or a time is what it acts on."""
    if use.error is not None or is_an_error(use.result or ""):
        return False
    return acts(use.name) or bool(_DONE.fullmatch((use.result or "")[:100]))


def _arguments(use: ToolUse) -> str:
    text = use.arguments or ""
    return text if len(text) <= _MAX_CHARS and _has_acted(use) else _lasting(text)


def _is_a_counter(name: str, values: list[int], has_results: bool) -> bool:
    """Only equal results can show that the next page, or the next of anything, brought nothing."""
    if all_equal(values) or _RETRIES.search(name):
        return not all_equal(values)
    steps = Counter(later - earlier for earlier, later in pairwise(values))
    counts_up = len(steps) == 1 and min(steps) > 0 and values[0] <= min(steps) and not _IDS.search(name)
    return has_results and bool(_PAGES.search(name) or counts_up)


def _numbers_in(value: Any, name: str, depth: int = 0) -> Iterator[tuple[_Slot, int]]:
    if isinstance(value, dict) and depth < 5:
        for key, inner in value.items():
            yield from _numbers_in(inner, f"{name} {plainly(key[:100])}", depth + 1)
        return
    text = str(value)
    for place, found in enumerate(_NUMBER.finditer(text)):
        # In text, the word before a number says what it is, as in "attempt 3".
        before = text[max(found.start() - 12, 0) : found.start()].lower()
        what = "number" if _IN_A_DATE.search(before) else _NUMBER.sub("", before).strip()[-8:]
        yield (f"{name} {what}", place), int(found[0])


def _without(echoes: set[str], text: str) -> str:
    """A result may repeat the counter, as a field or after a word."""
    if not echoes:
        return text

    def blank(found: re.Match[str]) -> str:
        before = text[max(found.start() - 14, 0) : found.start()].lower()
        return "" if found[0] in echoes and (_RETRIES.search(before) or _PAGES.search(before)) else found[0]

    return _NUMBER.sub(blank, text)


def _lasting(text: str | None) -> str:
    if text and len(text) > _MAX_CHARS:
        return f"long {hash(text):x}".translate(str.maketrans("0123456789", "ghijklmnop"))
    return _PASSING.sub(r"\g<label>0", text or "")
