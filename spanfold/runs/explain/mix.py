"""Tells a change in the mix of traffic from a change within its groups."""

from dataclasses import dataclass

from spanfold.model.explanation import LikeForLike
from spanfold.model.groupings import METADATA, SCORE, Grouping
from spanfold.runs.explain import noise
from spanfold.storage.runs.sides import MANY_VALUES, Segments, Sides
from spanfold.storage.runs.tallies import Matched, Tally

# These are settled before a run begins. A release, a prompt version or a tool is not traffic: holding it
# still would hide the very change that is asked about.
_OF_TRAFFIC = ("agent_name", "user_id", "environment", "source_type", "service_name", "tag")
MODEL = Grouping("runs", "model_name")
_LEAST_COVERAGE, _LEAST_EFFECT = 0.1, 0.1
_MOST_OF_A_SIDE = 0.5
_MAX_FIELDS = 3


@dataclass
class Traffic:
    """One measure on two sides, and the fields whose mix bears on it."""

    whole: Tally
    fields: dict[Grouping, Segments]
    """Every field of traffic, with no other held still."""
    mix: list[Grouping]
    """The one that matters most comes first."""
    matched: Matched
    """With the same mix on both sides. If none matters, it is the runs as they are."""

    @property
    def like_for_like(self) -> LikeForLike | None:
        return self.at_the_same_mix(self.matched.before, self.matched.after) if self.mix else None

    def at_the_same_mix(self, before: float, after: float) -> LikeForLike:
        return LikeForLike(
            field=self.mix[0].field,
            before=round(before, 12),
            after=round(after, 12),
            change=round(after - before, 12),
        )


def traffic_fields(sides: Sides, compared: Grouping | None) -> list[Grouping]:
    fields = [
        *(Grouping("runs", METADATA + key) for key in sides.metadata_keys()),
        *(Grouping("runs", SCORE + name) for name in sides.describing_scores()),
        *sides.varying([*(Grouping("runs", name) for name in _OF_TRAFFIC), MODEL]),
    ]
    return [each for each in fields if each != compared]


def find_mix(sides: Sides, measure: str, whole: Tally, candidates: list[Grouping]) -> Traffic:
    """Takes the field whose mix matters most, and then any other that still matters beside it."""
    # The price of a dearer model is a change in cost, and no accident of traffic.
    candidates = [each for each in candidates if each != MODEL or not measure.startswith("cost")]
    fields = {each: sides.segments(measure, each, whole) for each in candidates}
    found = Traffic(whole, fields, [], whole.matched)
    left = [each for each in fields.values() if _matters(measure, each, found)]
    while left:
        best = _simplest_of_the_strongest(left, found.matched)
        found.mix.append(best.grouping)
        found.matched = best.whole.matched
        others = (
            sides.segments(measure, each.grouping, whole, found.mix)
            for each in left
            if each is not best and each.values <= MANY_VALUES and len(found.mix) < _MAX_FIELDS
        )
        left = [each for each in others if _matters(measure, each, found)]
    return found


def is_on_both_sides(segments: Segments, whole: Tally) -> bool:
    """Not so for a field such as the day or the commit, whose values give way to new ones."""
    matched = segments.whole.matched
    less, more = sorted((matched.runs_before / whole.sizes[0], matched.runs_after / whole.sizes[1]))
    # A large new customer may leave the old ones a small share, however much worse they have become.
    return less >= _LEAST_COVERAGE or more >= _MOST_OF_A_SIDE


def _matters(measure: str, segments: Segments, so_far: Traffic) -> bool:
    finer, coarser = segments.whole.matched, so_far.matched
    if not is_on_both_sides(segments, so_far.whole):
        return False
    # A field such as an error code says how the run ended, and so is the rate by another name.
    if measure.partition(".")[0].endswith("_rate") and not finer.spread:
        return False
    # A new model may take the easy questions. What is left to the old one is then not like what it had.
    if segments.grouping == MODEL and (
        sum(bool(name and each.matched.groups) for name, each in segments.largest.items()) < 2
    ):
        return False
    is_large = abs(coarser.change - finer.change) >= _LEAST_EFFECT * max(
        abs(coarser.change), abs(finer.change)
    )
    return is_large and noise.stands_out(noise.of_a_mix(finer, coarser), len(so_far.fields))


def _simplest_of_the_strongest(fields: list[Segments], so_far: Matched) -> Segments:
    """A customer's users tell the same story as the customer, which is then the one to name."""

    def effect(segments: Segments) -> float:
        return abs(segments.whole.matched.change - so_far.change)

    strongest = max(fields, key=effect)
    as_good = (
        each
        for each in fields
        if effect(each) >= (1 - _LEAST_EFFECT) * effect(strongest)
        or (
            each.values < strongest.values
            and not noise.stands_out(noise.of_a_mix(strongest.whole.matched, each.whole.matched))
        )
    )
    return min(as_good, key=lambda each: (each.values, each.grouping == MODEL, -effect(each)))
