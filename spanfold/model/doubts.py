"""The ways in which a run says that Spanfold could not read it fully."""

from collections.abc import Iterable
from typing import Literal, NamedTuple, get_args

Doubt = Literal[
    "no_price", "no_tokens", "unpriced_charge", "unpriced_tier", "unread_usage", "totals_differ",
    "unclear_cache", "no_cache_count", "no_model", "no_model_call", "no_tool_steps", "unread_attributes",
    "several_calls", "several_turns", "only_fetched",
]  # fmt: skip
SUGGEST = "`spanfold mappings suggest` drafts a mapping that reads them."


class Meaning(NamedTuple):
    cost: Literal["too_low", "either_way"] | None
    """How the doubt may have made the cost wrong."""
    words: str


DOUBTS: dict[Doubt, Meaning] = {
    "no_price": Meaning(
        "too_low", "A model has no price, so the cost leaves its calls out. Add one with --prices-file."
    ),
    "no_tokens": Meaning(
        "too_low",
        "A model call has no count of some of its tokens, so the cost leaves those out. If the sender has "
        "them under its own names, add a mapping. If it streams, ask the provider to include usage.",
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
    "totals_differ": Meaning(
        "either_way",
        "The token counts do not add up to the total that the sender states, so some tokens or calls are "
        "missing. Have it send its cached and reasoning tokens, and a span for each call.",
    ),
    "unclear_cache": Meaning(
        "either_way",
        "The cached tokens were added to the input, as Anthropic counts them. Confirm that in a mapping with "
        "`uncached_input_tokens`, or use `input_tokens` if the sender has added them already.",
    ),
    "no_cache_count": Meaning(
        None,
        "A long prompt has no count of cached tokens, so the cost may be too high. Have the sender set "
        "`gen_ai.usage.cache_read.input_tokens`, even when it is 0.",
    ),
    "no_model": Meaning(
        None,
        "A model call does not name its model, so it has no price. Name it in the sender or in a mapping.",
    ),
    "no_model_call": Meaning(
        None,
        "An agent ran tools, but no model call was seen, so the run has no tokens or cost. Instrument the "
        "model's client too, or map the spans that are its calls.",
    ),
    "no_tool_steps": Meaning(
        None,
        "A model asked for tools and no tool step was seen, so a tool's failure would not show. Give each "
        "tool a span, or map the spans that it has.",
    ),
    "unread_attributes": Meaning(
        None, f"Some attributes look like a model, token counts or a tool, and were not read. {SUGGEST}"
    ),
    "several_calls": Meaning(
        None,
        "One span's events tell of several model calls, which are added up as one. Give each call a span.",
    ),
    "several_turns": Meaning(
        None,
        "The trace seems to hold several turns of a conversation, and the question and answer are the first "
        "one's. Start a trace for each turn, or mark its start in a mapping with `starts_turn`.",
    ),
    "only_fetched": Meaning(
        None,
        "A response was fetched, and the request that made it was not found. If an earlier run has that "
        "request, its tokens count there too.",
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
