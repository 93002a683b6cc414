"""How much of one prompt the next one begins with, and how much it could."""

from collections import Counter
from typing import NamedTuple

from spanfold.insights.savings.bills import Bill
from spanfold.insights.story import Part
from spanfold.insights.text_diff import common_ends, segments

_INSTRUCTIONS = ("tools", "system")
# A system message of at most this length may be nothing but the time or the user's name.
_SHORT_CHARS = 500


class Overlap(NamedTuple):
    shared: float
    """The tokens that both prompts begin with."""
    reusable: float
    """The tokens that they would begin with, if what differs came last."""
    parts: tuple[Part, Part] | None = None
    is_estimate: bool = False


def overlap_of(earlier: Bill, later: Bill, is_one_conversation: bool) -> Overlap:
    shared, reusable, parts = 0, 0, None
    for own, other in zip(earlier.call.prompt, later.call.prompt, strict=False):
        if own.text == other.text:
            reusable += len(own.text)
            continue
        start, end = common_ends(own.text, other.text)
        if not parts:
            shared, parts = reusable + start, (own, other)
        is_an_instruction = own.role == other.role and own.role in _INSTRUCTIONS
        same, longest = (
            max(start + end, _in_any_order(own.text, other.text)),
            max(len(own.text), len(other.text)),
        )
        if 2 * same >= longest:
            reusable += same
        elif not (is_an_instruction and longest <= _SHORT_CHARS):
            break
        if not (is_an_instruction or is_one_conversation):
            break
    shared = shared if parts else reusable
    # Within a conversation, what was not recorded of a prompt is sent again too.
    has_grown = later.chars > earlier.chars or later.tokens == earlier.tokens or bool(parts)
    is_nearly_all = is_one_conversation and has_grown and reusable >= 0.9 * earlier.chars
    scale = earlier.tokens / max(earlier.chars, 1) if is_nearly_all else earlier.tokens_a_char
    shared_tokens, reusable_tokens = (
        min(chars * scale + 0.5, later.tokens) for chars in (shared, max(shared, reusable))
    )
    return Overlap(shared_tokens, reusable_tokens, parts)


def _in_any_order(first: str, second: str) -> int:
    shared = Counter(segments(first + "\n")) & Counter(segments(second + "\n"))
    return min(sum(len(text) * times for text, times in shared.items()), len(first))
