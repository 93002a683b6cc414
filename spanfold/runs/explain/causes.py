"""Finds the agents, tools, models, users and so on that account for a change."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from math import sqrt
from statistics import fmean
from typing import Any, NamedTuple

from more_itertools import unique_everseen

from spanfold.display.explained import amount_in_words
from spanfold.display.units import percent
from spanfold.model.explanation import Cause, CostPart, Explained
from spanfold.model.groupings import SCORE, Grouping
from spanfold.runs.explain import noise, outliers
from spanfold.runs.explain.links import link_to
from spanfold.runs.explain.mix import MODEL, Traffic, is_on_both_sides
from spanfold.runs.explain.outliers import Outlier
from spanfold.runs.explain.words import subject
from spanfold.storage.runs.sides import MANY_VALUES, Segments, Sides

_OF_THE_CODE = [Grouping("runs", "prompt_version"), Grouping("runs", "release")]
_OF_CALLS = (Grouping("calls", "model_name"), Grouping("calls", "agent_name"))
_SMALLEST_SHARE, _MAX_CAUSES = 0.1, 10
_ABOUT_AS_MUCH = 0.8


class _Found(NamedTuple):
    segments: Segments
    value: str
    share: float
    score: float
    is_own_change: bool
    """False if it is only more or less common than it was."""
    note: str = ""

    @property
    def name(self) -> tuple[str, str]:
        """An agent, its calls and a service that is named after it are one cause."""
        field = self.segments.grouping.field
        return "agent_name" if field == "service_name" else field, self.value


@dataclass(kw_only=True)
class Causes:
    sides: Sides
    measure: Explained
    traffic: Traffic
    is_total: bool
    counts_compare: bool
    """Whether more runs are a cause. They are for the totals of two periods that are equally long."""
    is_real: bool
    """Whether the change of all the runs, as they are, is beyond noise."""
    parameters: list[dict[str, Any]]
    """Those of the list for each side."""

    def find(self, compared: Grouping | None, parts: list[CostPart]) -> list[Cause]:
        fields = self._fields(compared)
        found = [
            *self._by_cache_hits(fields, parts),
            *(each for segments in fields for each in self._in(segments, len(fields))),
        ]
        # An agent's runs come before its calls, which then say nothing new.
        found = list(unique_everseen(found, lambda each: each.name))
        ranked = [*self._ranked(found), *self._successors(fields, found)]
        return [*map(self._cause, islice(unique_everseen(ranked, lambda each: each.name), _MAX_CAUSES))]

    def _fields(self, compared: Grouping | None) -> list[Segments]:
        """All at the same mix, so that no value is blamed for the traffic that it happens to serve."""
        whole, mix = self.traffic.whole, self.traffic.mix
        known = {name: each for name, each in self.traffic.fields.items() if name != MODEL}
        # A tool costs nothing itself, but its results make the prompts after it longer.
        tools = Grouping("runs" if self.measure == "cost" else "tools", "tool_name")
        of_steps = [*_OF_CALLS, tools]
        if self.measure.startswith(("pass_rate", SCORE)):
            # A score is the whole run's, so no step has a share of it.
            of_steps = [*self.sides.varying([MODEL]), Grouping("runs", "tool_name")]
        return [
            known[each]
            if each in known and (mix in ([], [each]) or known[each].values > MANY_VALUES)
            else self.sides.segments(self.measure, each, whole, mix)
            for each in (*known, *self.sides.varying(_OF_THE_CODE), *of_steps)
            if not compared or each.field != compared.field
        ]

    def _in(self, segments: Segments, fields: int) -> Iterator[_Found]:
        # Each field gets the same part of the chance, so a million users do not raise the bar for an agent.
        looked_at = fields * segments.values
        is_of_runs = segments.grouping.unit == "runs"
        for value, amount, score in (
            outliers.among_runs(segments, looked_at)
            if is_of_runs
            else outliers.among_steps(segments, self.traffic.matched, looked_at)
        ):
            if share := self._share_of_a_change(amount):
                yield _Found(segments, value, share, score, True)
        if is_of_runs and self.is_real and (change := self._change()):
            for value, amount, score in self._more_or_less_common(segments, looked_at):
                if amount / change >= _SMALLEST_SHARE:
                    yield _Found(segments, value, amount / change, score, False)

    def _more_or_less_common(self, segments: Segments, looked_at: int) -> Iterator[Outlier]:
        whole = self.traffic.whole
        if (
            self.counts_compare
            and segments.grouping in self.traffic.fields
            and is_on_both_sides(segments, whole)
        ):
            yield from outliers.by_their_number(segments, whole, looked_at)
        for each in outliers.by_their_share(segments, whole, looked_at):
            # The mix is told apart, so only a value that has come or gone is news beside it.
            if not (self.traffic.mix and all(segments.largest[each.value].sizes)):
                yield each

    def _by_cache_hits(self, fields: list[Segments], parts: list[CostPart]) -> Iterator[_Found]:
        """A loss of hits is plain in their rate, where the spread of costs or another cause may hide it."""
        matched = self.traffic.matched
        least = _SMALLEST_SHARE / 2 * max(abs(matched.change), sqrt(noise.variance_of(matched)))
        least *= fmean(self.traffic.whole.sizes) if self.is_total else 1
        if not any(part.factor == "cache_hits" and abs(part.change) > least for part in parts):
            return
        if not all((whole := self.sides.whole("cache_hits")).sizes):
            return
        for costs in fields:
            amounts = {
                value: own.change * own.weight / costs.whole.matched.weight
                for value, (_, own) in costs.largest.items()
                if own.groups and costs.grouping.unit == "runs"
            }
            if not any(map(self._share_of_a_change, amounts.values())):
                continue
            mix = self.traffic.mix if costs.values <= MANY_VALUES else []
            hits = self.sides.segments("cache_hits", costs.grouping, whole, mix)
            for value, gain, score in outliers.among_runs(hits, len(fields) * hits.values):
                if amounts.get(value, 0) * gain < 0 and (share := self._share_of_a_change(amounts[value])):
                    before, after = (percent(each.mean) for each in hits.largest[value].raw)
                    yield _Found(costs, value, share, score, True, f", with cache hits {before} → {after}")

    def _successors(self, fields: list[Segments], found: list[_Found]) -> Iterator[_Found]:
        """One has all the later runs, so it is a lead only where no smaller cause accounts for the change."""
        matched = self.traffic.matched
        is_explained = any(each.is_own_change and each.share >= _ABOUT_AS_MUCH for each in found)
        if is_explained or not noise.stands_out(noise.of_a_change(matched)):
            return
        for segments in fields:
            if segments.grouping.unit == "runs" and (
                value := outliers.successor(segments, self.traffic.whole)
            ):
                yield _Found(segments, value, self._share_of_a_change(matched.change), 0, False)

    def _change(self) -> float:
        """Of all the runs as they are, in the unit of an outlier's amount."""
        before, after = self.traffic.whole.raw
        if self.counts_compare:
            return (after.total - before.total) / fmean(self.traffic.whole.sizes)
        return after.mean - before.mean

    def _share_of_a_change(self, amount: float) -> float:
        """For a change within some runs. It is 0 if that is too small a part of the whole to name."""
        matched = self.traffic.matched
        if not amount or abs(amount) < _SMALLEST_SHARE * abs(matched.change):
            return 0
        if self._leads_with_totals and self.is_real and amount * self._change() > 0:
            return amount / self._change()
        if noise.stands_out(noise.of_a_change(matched)):
            return amount / matched.change
        # A share of what may be chance means little, so it is kept from 0 to 1.
        return abs(amount) / max(abs(amount), abs(matched.change))

    @property
    def _leads_with_totals(self) -> bool:
        return self.counts_compare and not self.traffic.mix

    def _ranked(self, found: list[_Found]) -> Iterator[_Found]:
        """Of causes that account for about as much, the one that stands out more is closer to the root."""

        def tier(each: _Found) -> tuple[bool, bool]:
            return each.share > 0, each.is_own_change or self._leads_with_totals

        left = list(found)
        while left:
            best_tier = max(map(tier, left))
            first = [each for each in left if tier(each) == best_tier]
            # A share over the whole only says that something else went the other way.
            least = _ABOUT_AS_MUCH * min(max(abs(each.share) for each in first), 1)
            best = max(
                (each for each in first if abs(each.share) >= least),
                key=lambda each: (each.is_own_change, each.score),
            )
            left.remove(best)
            yield best

    def _cause(self, found: _Found) -> Cause:
        grouping = found.segments.grouping
        part, is_cost = found.segments.largest[found.value].raw, self.measure == "cost"
        # The cost of some calls is told as what they add to a run.
        sizes = (
            self.traffic.whole.sizes if is_cost and grouping.unit != "runs" else [own.size for own in part]
        )
        means = [own.total / size if own.size else None for own, size in zip(part, sizes, strict=True)]
        before, after = [own.total if own.size else None for own in part] if self.is_total else means
        # A total would hide a change in the runs themselves, if their number changed too.
        tells_totals = self.counts_compare and not found.is_own_change
        change = " → ".join(
            amount_in_words(self.measure, each) for each in ((before, after) if tells_totals else means)
        )
        change += " a run" if is_cost and not tells_totals else ""
        counts = (
            f"{part[0].size:,} → {part[1].size:,} {'steps' if grouping.unit == 'tools' else grouping.unit}"
        )
        return Cause(
            of=grouping.unit,
            field=grouping.field,
            value=found.value or None,
            share=round(found.share, 4),
            before=before,
            after=after,
            before_count=part[0].size,
            after_count=part[1].size,
            description=f"{subject(grouping.field, found.value)}: {change} ({counts}){found.note}",
            link=link_to(self.parameters, grouping, found.value, part),
        )
