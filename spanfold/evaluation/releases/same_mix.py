"""Two releases' measures, had both served the same mix of traffic."""

from collections.abc import Iterable
from functools import cache
from math import hypot, sqrt
from typing import NamedTuple

from spanfold.display.units import measure_in_words
from spanfold.model.explanation import LikeForLike
from spanfold.model.groupings import Grouping
from spanfold.runs.explain import noise
from spanfold.runs.explain.mix import Traffic, find_mix, traffic_fields
from spanfold.storage.runs.sides import Sides

_RANKS = {"p50_duration_ms": 0.5, "p95_duration_ms": 0.95}


class AtTheSameMix(NamedTuple):
    figures: LikeForLike
    fields: list[str]
    noise: tuple[float, float]
    """How far below and above its figure the true change may be."""

    def in_words(self, measure: str) -> str:
        before, after = (
            measure_in_words(measure, each) for each in (self.figures.before, self.figures.after)
        )
        return f"like for like by {' and '.join(self.fields)}, from {before} to {after}"


def at_the_same_mix(sides: Sides, measures: Iterable[str]) -> dict[str, AtTheSameMix]:
    """For those of the measures on which some field's mix bears."""
    fields = traffic_fields(sides, Grouping("runs", "release"))

    @cache
    def traffic_of(mean: str) -> Traffic:
        whole = sides.whole(mean)
        return find_mix(sides, mean, whole, fields if all(whole.sizes) else [])

    found = {}
    for measure in measures:
        if not (traffic := traffic_of("latency" if measure in _RANKS else measure)).mix:
            continue
        if measure in _RANKS:
            (low, before, high), (lower, after, higher) = sides.durations(
                _RANKS[measure], noise.ONE_SIDED, traffic.whole, traffic.mix
            )
            reach = hypot(high - before, after - lower), hypot(before - low, higher - after)
        else:
            before, after = traffic.matched.before, traffic.matched.after
            reach = (error := noise.ONE_SIDED * sqrt(noise.variance_of(traffic.matched))), error
        names = [each.field for each in traffic.mix]
        found[measure] = AtTheSameMix(traffic.at_the_same_mix(before, after), names, reach)
    return found
