"""The ways in which a run says that Spanfold could not read it fully."""

from collections.abc import Iterable
from typing import Literal, NamedTuple, get_args

Doubt = Literal["no_price", "no_tokens", "unpriced_charge", "unpriced_tier", "unread_usage"]


class Meaning(NamedTuple):
    cost: Literal["too_low", "either_way"] | None
    """How the doubt may have made the cost wrong."""
    words: str


DOUBTS: dict[Doubt, Meaning] = {
    "no_price": Meaning(
        "too_low", "A model has no price, so the cost leaves its calls out. Add one with --prices-file."
    ),
    "no_tokens": Meaning(
        "too_low", "A model call did not report all its tokens, so the cost leaves those out."
    ),
    "unpriced_charge": Meaning(
        "too_low",
        "A model call has a charge that could not be priced, such as a hosted tool's or a share of audio.",
    ),
    "unpriced_tier": Meaning(
        "either_way",
        "A model call ran in a tier, speed or region with no known price, so the standard rate was used.",
    ),
    "unread_usage": Meaning(
        "either_way",
        "A model call's usage has a count that Spanfold does not know, so its cost may be higher or lower.",
    ),
}
EITHER_WAY = tuple(code for code, meaning in DOUBTS.items() if meaning.cost == "either_way")


def in_words(doubt: Doubt) -> str:
    return DOUBTS[doubt].words


def cost_is_partial(doubts: Iterable[Doubt]) -> bool:
    return any(DOUBTS[code].cost for code in doubts)


def cost_is_uncertain(doubts: Iterable[Doubt]) -> bool:
    """Whether a partial cost may also be too high, and so is no lower bound."""
    return any(code in EITHER_WAY for code in doubts)


def known_doubts(codes: Iterable[object]) -> tuple[Doubt, ...]:
    """Those of `codes` that are doubts, each once and always in the same order."""
    given = list(codes)
    return tuple(code for code in get_args(Doubt) if code in given) if given else ()
