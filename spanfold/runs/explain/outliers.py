"""Picks the values of one field that changed unlike its other values."""

from collections.abc import Iterator
from math import copysign, sqrt
from operator import sub
from statistics import fmean
from typing import NamedTuple

from spanfold.runs.explain import noise
from spanfold.storage.runs.sides import Segments
from spanfold.storage.runs.tallies import Matched, Tally

# With many runs any two groups differ. One is named only if this much of its change is not the others' too.
_LEAST_EXCESS = 0.2
# Below this score, the others are taken not to have changed.
_STILL = 2
# The others' few errors say little of their proportion, so no more than this score is asked of it.
_LIKELY = 1


class Outlier(NamedTuple):
    value: str
    amount: float
    """What it adds to the mean of all runs."""
    score: float


def among_runs(segments: Segments, looked_at: int) -> list[Outlier]:
    """Each that is found is set aside, so that a large cause does not hide a smaller one."""
    everyone = others = segments.whole.matched
    left = {
        value: own.matched
        for value, own in segments.largest.items()
        if noise.stands_out(noise.of_a_change(own.matched), looked_at)
    }
    found: list[Outlier] = []
    while left and others.groups:
        scores = {
            value: _unlike(own, others.without(own), looked_at)
            # The last one left can only be told from those before it, which changed in their own ways.
            if others.groups > own.groups
            else abs(noise.of_a_change(own)) * bool(found)
            for value, own in left.items()
        }
        if not scores[value := max(scores, key=scores.__getitem__)]:
            break
        own = left.pop(value)
        found.append(Outlier(value, own.change * own.weight / everyone.weight, scores[value]))
        others = others.without(own)
    return found


def among_steps(segments: Segments, runs: Matched, looked_at: int) -> Iterator[Outlier]:
    """`runs` are all the runs, at the mix that the steps were tallied by."""
    frame = {name: getattr(runs, name) for name in ("groups", "runs_before", "runs_after", "weight")}
    for value, tally in segments.largest.items():
        own = tally.matched._replace(**frame)
        others = segments.whole.matched.without(tally.matched)._replace(**frame)
        net, others = _as_if_none_had_moved(own, others)
        if net.change * own.change <= 0 or not noise.stands_out(score := noise.of_a_change(net), looked_at):
            continue
        if segments.values > 1:
            # Steps of one run are not independent, which can double the variance of their difference.
            score = _unlike(net, others, looked_at, doubt=sqrt(2))
        # With one model or agent, it is no news that the change is all that one's.
        if score and (segments.values > 1 or segments.grouping.unit == "tools"):
            yield Outlier(value, net.change, abs(score))


def by_their_share(segments: Segments, whole: Tally, looked_at: int) -> Iterator[Outlier]:
    """Values that became more or less common, and whose runs are unlike the rest."""
    for value, own in segments.largest.items():
        shift = own.sizes[1] / whole.sizes[1] - own.sizes[0] / whole.sizes[0]
        side = int(shift > 0)
        rest = whole.raw[side].without(own.raw[side])
        if shift and rest.size:
            scores = noise.of_shares(own.sizes, whole.sizes), noise.of_means(rest, own.raw[side])
            if noise.stands_out(score := min(map(abs, scores)), looked_at):
                yield Outlier(value, shift * (own.raw[side].mean - rest.mean), score)


def by_their_number(segments: Segments, whole: Tally, looked_at: int) -> Iterator[Outlier]:
    """Values whose runs grew or fell in number more than the others' did. That changes a total."""
    for value, own in segments.largest.items():
        (before, after), (others_before, others_after) = own.sizes, map(sub, whole.sizes, own.sizes)
        # Growth that all values share, and runs that the others lost, are not its own doing.
        gains = (
            after - before,
            after - before * others_after / max(others_before, 1),
            whole.sizes[1] - whole.sizes[0],
        )
        score = min(abs(noise.of_shares(own.sizes, whole.sizes)), abs(noise.of_counts(before, after)))
        if min(gains) * max(gains) > 0 and noise.stands_out(score, looked_at):
            a_run = fmean(each.mean for each in own.raw if each.size)
            yield Outlier(value, min(gains, key=abs) * a_run / fmean(whole.sizes), score)


def successor(segments: Segments, whole: Tally) -> str | None:
    """The value that has taken the place of all the others, as a new prompt version does."""
    return next(
        (
            value
            for value, own in segments.largest.items()
            if value and own.sizes[1] == whole.sizes[1] and own.sizes[0] < whole.sizes[0] / 2
        ),
        None,
    )


def _unlike(own: Matched, others: Matched, looked_at: int, doubt: float = 1) -> float:
    """How far a change stands out from that of the others, or 0 if it does not.

    A change that hits everyone may add the same to each, or multiply each alike. It must exceed both.
    """
    sign = copysign(1, own.change)
    # Each level gets its error added, or a rate that happened to be 0 would make the ratio endless.
    level, others_level = (abs(each.before) + sqrt(noise.variance_of(each)) for each in (own, others))
    scales = 1, level / others_level if others_level else 1
    if any(sign * scale * others.change > (1 - _LEAST_EXCESS) * abs(own.change) for scale in scales):
        return 0
    score = abs(noise.of_a_change(own))
    in_amount, in_proportion = (sign * noise.of_an_excess(own, others, scale) for scale in scales)
    # Its own change has passed the bar for many values. If the others were still, a lower one will do.
    if sign * noise.of_a_change(others) < _STILL:
        return score if in_amount > noise.ONE_SIDED and in_proportion > _LIKELY else 0
    excess = min(in_amount, in_proportion)
    return min(score, excess / doubt) if noise.stands_out(excess / doubt, looked_at) else 0


def _as_if_none_had_moved(own: Matched, others: Matched) -> tuple[Matched, Matched]:
    """Steps that only went from one model or tool to another count for what that move changed."""
    gained, lost = own.steps_after - own.steps_before, others.steps_before - others.steps_after
    if gained * lost <= 0:
        return own, others
    usual = [
        total / steps
        for total, steps in ((others.sum_before, others.steps_before), (others.sum_after, others.steps_after))
        # What is left of rounding is no step.
        if steps > 1e-9
    ]
    if not usual:
        return own, others
    name, a_step = ("sum_after", usual[-1]) if gained > 0 else ("sum_before", usual[0])
    moved = min(abs(gained), abs(lost)) * a_step
    return (
        own._replace(**{name: getattr(own, name) - moved}),
        others._replace(**{name: getattr(others, name) + moved}),
    )
