"""What a prompt cache would have saved: had it been on, unbroken, or kept longer."""

from collections.abc import Iterator
from typing import NamedTuple

from more_itertools import map_reduce

from spanfold.display.units import duration
from spanfold.insights.savings.bills import Bill, Claim
from spanfold.insights.savings.caches import CacheRules
from spanfold.insights.savings.overlap import Overlap, overlap_of
from spanfold.model.insights import SavingKind

# Several conversations may take turns in one run.
_LOOK_BACK = 3
# A smaller miss than this is within the error of the estimate.
_LEAST_TOKENS, _LEAST_SHARE = 256, 0.1


class _Source(NamedTuple):
    """An earlier call whose prompt a later one could have read from the cache."""

    bill: Bill
    overlap: Overlap
    idle_seconds: float
    is_one_conversation: bool


class Caching:
    """It takes the calls of one agent to one model, in the order of their start."""

    def __init__(self, bills: list[Bill], rules: CacheRules) -> None:
        self._bills, self._rules = bills, rules
        self.is_in_use = any(bill.cached for bill in bills)
        self._model = bills[0].call.model_name

    def claims(self) -> Iterator[Claim]:
        has_expired = False
        for bill, sources in self._with_sources():
            for claim in self._claims_on(bill, sources):
                has_expired |= claim.kind == "cache_expired"
                yield claim
        if has_expired and (factor := self._rules.longer_write_factor):
            for bill in self._bills:
                dearer = (bill.rates.input * factor - bill.rates.cache_write) * bill.discount
                yield Claim("cache_expired", self._model, bill, -bill.free(bill.read, bill.cached) * dearer)

    def _with_sources(self) -> Iterator[tuple[Bill, list[_Source]]]:
        last_of_session: dict[str | None, Bill] = {}
        first_of_last_run = None
        for story, own in map_reduce(self._bills, lambda bill: bill.story).items():
            seen = None
            for place, bill in enumerate(own):
                earlier = own[max(place - _LOOK_BACK, 0) : place]
                if not place and story.run.session_id in last_of_session:
                    earlier = [last_of_session[story.run.session_id]]
                sources = [
                    _Source(each, overlap, bill.call.start - each.call.start, True)
                    for each in reversed(earlier)
                    if _could_gain(each, bill) and (overlap := _overlap(each, bill, seen))
                ]
                seen = next((each.overlap for each in sources if not each.overlap.is_estimate), seen)
                if (
                    not place
                    and first_of_last_run
                    and bill.call.prompt
                    and _could_gain(first_of_last_run, bill)
                ):
                    idle = float("inf") if story.idle_seconds is None else story.idle_seconds
                    sources.append(
                        _Source(first_of_last_run, overlap_of(first_of_last_run, bill, False), idle, False)
                    )
                yield bill, sources
            first_of_last_run = own[0] if own[0].call.prompt else first_of_last_run
            if story.run.session_id:
                last_of_session[story.run.session_id] = own[-1]

    def _claims_on(self, bill: Bill, sources: list[_Source]) -> Iterator[Claim]:
        rules = self._rules
        warm = [each for each in sources if each.idle_seconds <= rules.seconds]
        if best := max(warm, key=lambda each: each.overlap.reusable, default=None):
            shared = max(rules.cached_of(each.overlap.shared) for each in warm)
            reusable = rules.cached_of(best.overlap.reusable)
            if self.is_in_use and not rules.is_automatic and reusable - shared >= _LEAST_TOKENS:
                # A cache that is asked for is read up to a marker, so a break also loses what precedes it.
                shared = 0
            # An automatic cache that is in use still misses now and then, and no advice can help that.
            if not (self.is_in_use and (rules.is_automatic or shared - bill.read < rules.least_tokens)):
                yield from self._gain("cache_not_used", bill, best, bill.read, shared)
            yield from self._gain("broken_prefix", bill, best, max(bill.read, shared), reusable)
        elif sources and not (self.is_in_use or rules.is_automatic):
            # With the cache on, a call that finds it cold pays for writing what the runs share.
            shared = rules.cached_of(max(each.overlap.shared for each in sources))
            yield Claim("cache_not_used", self._model, bill, -_write(bill, shared))
        for source in sources:
            is_late = rules.seconds < source.idle_seconds <= rules.longer_seconds
            if is_late and source.is_one_conversation and (self.is_in_use or rules.is_automatic):
                end = rules.cached_of(source.overlap.shared)
                end = end if rules.is_automatic else min(end, source.bill.cached)
                yield from self._gain("cache_expired", bill, source, bill.read, end)

    def _gain(self, kind: SavingKind, bill: Bill, source: _Source, start: int, end: int) -> Iterator[Claim]:
        """These tokens would have been read from the cache."""
        if (tokens := bill.free(start, end)) < max(_LEAST_TOKENS, _LEAST_SHARE * end):
            return
        saved = bill.claim(start, end, bill.rates.cache_read) - _write(source.bill, end)
        bill.would_be_cached = max(bill.would_be_cached, end)
        note, overlap, subject = (
            f"{tokens:,.0f} tokens were not read from the cache",
            source.overlap,
            self._model,
        )
        if kind == "cache_expired":
            note += f", {duration(source.idle_seconds * 1000)} after the call before"
        if kind == "broken_prefix" and overlap.parts:
            subject = overlap.parts[1].role
            note += "" if source.is_one_conversation else ", as the prompt differs from one run to the next"
        yield Claim(kind, subject, bill, saved, note, overlap.parts, overlap.is_estimate)


def _could_gain(earlier: Bill, later: Bill) -> bool:
    """Calls that run side by side cannot read each other's prompts."""
    return earlier.call.end <= later.call.start + 0.05 and later.read < 0.9 * min(
        earlier.tokens, later.tokens
    )


def _overlap(earlier: Bill, later: Bill, seen: Overlap | None) -> Overlap | None:
    """Of two calls that were not read, it is taken to be as the run's last two that were."""
    if earlier.call.prompt and later.call.prompt:
        return overlap_of(earlier, later, True)
    if not (seen and (earlier.call.is_skipped or later.call.is_skipped) and earlier.tokens <= later.tokens):
        return None
    if seen.parts and seen.reusable - seen.shared >= _LEAST_TOKENS:
        return Overlap(seen.shared, earlier.tokens, seen.parts, True)
    return None if seen.parts else Overlap(earlier.tokens, earlier.tokens, None, True)


def _write(bill: Bill, end: int) -> float:
    """Gives what it would add to write this call's prompt up to there. That is paid once."""
    tokens = bill.free(bill.would_be_cached, min(end, bill.tokens))
    bill.would_be_cached = max(bill.would_be_cached, end)
    return tokens * max(bill.rates.cache_write - bill.rates.input, 0) * bill.discount
