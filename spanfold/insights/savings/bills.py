"""What each stretch of a call's prompt cost, and which stretches a saving has claimed."""

from dataclasses import dataclass, field
from typing import NamedTuple

from spanfold.insights.story import ModelCall, Part, Story
from spanfold.mapping.facts import Rates, Usage
from spanfold.model.insights import SavingKind

# Where a call has more tokens than this for each letter, the rest are of something that was not recorded.
_DENSEST_ASCII, _DENSEST_OTHER = 0.5, 1.5


@dataclass(eq=False)
class Bill:
    """A prompt's first tokens were read from the cache, the next written to it, and the rest neither."""

    story: Story
    call: ModelCall
    usage: Usage
    rates: Rates
    like: "Bill | None" = None
    """For a call that was not read, a later one whose prompt begins with this one's."""
    _claimed: list[tuple[float, float]] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.tokens, self.read = self.usage.input or 0, self.usage.cache_read or 0
        self.cached = self.read + (self.usage.cache_write or 0)
        """The cache held the prompt up to here after the call."""
        self.would_be_cached = self.cached
        """This is the same, once the advice so far is followed."""
        self.chars = sum(len(part.text) for part in self.call.prompt)
        densest = _DENSEST_ASCII if all(part.text.isascii() for part in self.call.prompt) else _DENSEST_OTHER
        self.tokens_a_char = min(self.tokens / max(self.chars, 1), densest)
        # A cost that the sender states may be lower than the tables'.
        self.discount = min((self.call.picodollars or 0) / max(self.rates.price_of(self.usage), 1), 1)

    def places(self) -> list[tuple[Part, float, float]]:
        """Gives each part with its first and last token. Only the whole is counted, so it estimates."""
        source, at, found = self.like or self, 0.0, []
        for part in source.call.prompt:
            found.append((part, at, at := at + len(part.text) * source.tokens_a_char))
        return [each for each in found if not self.like or each[2] <= self.tokens * 1.05]

    def claim(self, start: float, end: float, new_rate: int = 0) -> float:
        """Gives the picodollars that the tokens which were still free would have cost less at that rate."""
        tiers = (
            (0, self.read, self.rates.cache_read),
            (self.read, self.cached, self.rates.cache_write),
            (self.cached, self.tokens, self.rates.input),
        )
        saved = sum(
            self.free(max(start, low), min(end, high)) * (rate - new_rate) for low, high, rate in tiers
        )
        self._claimed.append((start, end))
        return saved * self.discount

    def free(self, start: float, end: float) -> float:
        """Gives how many of these tokens no saving has claimed."""
        count = 0.0
        for low, high in sorted(self._claimed):
            count += max(min(low, end) - start, 0)
            start = max(start, high)
        return count + max(end - start, 0)


class Claim(NamedTuple):
    kind: SavingKind
    subject: str
    """An agent's claims of one kind and subject make one saving."""
    bill: Bill
    picodollars: float
    """It is negative for what following the advice would add."""
    note: str = ""
    parts: tuple[Part, Part] | None = None
    """These are the first parts that differ from the call before."""
    is_estimate: bool = False
