"""An explanation in sentences."""

from collections.abc import Iterator

from spanfold.display.explained import amount_in_words
from spanfold.display.units import counted, dollars, percent
from spanfold.model.explanation import Explanation
from spanfold.model.groupings import METADATA, SCORE
from spanfold.runs.explain import noise
from spanfold.runs.explain.mix import Traffic

_NAMES = {
    "cost": "the cost of a run",
    "error_rate": "the error rate",
    "failure_rate": "the share of failed or degraded runs",
    "latency": "the mean duration",
    "pass_rate": "the pass rate",
    "score": "the mean",
}
_NOUNS = {"agent_name": "agent", "user_id": "user", "model_name": "model", "tool_name": "tool"}
_OF_TRAFFIC = ("runs", "traffic_mix")
# If the share of partly priced runs moves by this much, a model with no price would pass for a cheap one.
_TELLING_SHARE = 0.02


def noun(field: str) -> str:
    return _NOUNS.get(field) or field.removeprefix(METADATA).removeprefix(SCORE).replace("_", " ")


def subject(field: str, value: str | None) -> str:
    return f"{noun(field)} {value}" if value else f"no {noun(field)}"


def summary(found: Explanation, traffic: Traffic, lengths_differ: bool) -> str:
    sentences = _sentences(found, traffic, lengths_differ)
    return " ".join(f"{each[0].upper()}{each[1:]}." for each in sentences)


def _sentences(found: Explanation, traffic: Traffic, lengths_differ: bool) -> Iterator[str]:
    def went(before: float, after: float) -> str:
        return (
            f"went from {amount_in_words(found.measure, before)} to {amount_in_words(found.measure, after)}"
        )

    measure, _, score = found.measure.partition(".")
    name, matched = _NAMES[measure] + (score and f" of {score}"), traffic.matched
    runs_changed = noise.stands_out(noise.of_a_change(matched))
    a_run = f"{name} {went(matched.before, matched.after)}{'' if runs_changed else ', which is within noise'}"
    in_all = (
        f"{went(found.before.value, found.after.value)}, "
        f"over {found.before.run_count:,} and {counted(found.after.run_count, 'runs')}"
    )
    if unsure := [side for side in (found.before, found.after) if side.partly_priced_count]:
        runs = (
            f"{each.partly_priced_count:,} of {counted(each.run_count, 'runs')} of {each.label}"
            for each in unsure
        )
        yield f"the cost is not known in full for {' and '.join(runs)}, so the figures lack that part"
    if found.like_for_like:
        yield f"like for like by {' and '.join(noun(each.field) for each in traffic.mix)}, {a_run}"
        moved = max(found.groups, key=lambda each: abs(each.after_share - each.before_share), default=None)
        yield "the mix changed" + (
            f": {subject(found.like_for_like.field, moved.value)} went from {percent(moved.before_share)} "
            f"to {percent(moved.after_share)} of the runs"
            if moved
            else ""
        )
        yield f"in all, {'cost' if found.is_total else name} {in_all}"
    elif found.is_total and lengths_differ:
        yield a_run
        yield f"the periods differ in length, and their cost {in_all}"
    else:
        yield f"{'cost' if found.is_total else name} {in_all}"
        if found.within_noise:
            yield "that is within noise"
        elif found.is_total:
            yield a_run
    shares = [side.partly_priced_count / side.run_count for side in (found.before, found.after)]
    if abs(shares[1] - shares[0]) >= _TELLING_SHARE:
        yield "calls with no price count as free, which may be all of the change or hide it"
        return
    if not found.within_noise:
        leads_with_a_run = runs_changed and (bool(found.like_for_like) or lengths_differ)
        yield from _largest_part(found, runs_changed, matched.change if leads_with_a_run else None)
    if found.causes:
        yield f"what stands out most is {found.causes[0].description}"
    elif runs_changed and not found.within_noise:
        yield "no agent, tool, model, user, prompt version or metadata value stands out"


def _largest_part(found: Explanation, runs_changed: bool, led_with: float | None) -> Iterator[str]:
    """Of the change that the summary led with. If runs are as they were, only the traffic can be to blame."""
    parts = [
        part
        for part in found.parts
        if (led_with is None if part.factor in _OF_TRAFFIC else runs_changed)
        and part.change * (led_with or found.change) > 0
    ]
    if parts:
        which = "part" if led_with is None else "part within the runs"
        amount = f"{dollars(abs(parts[0].change))}{'' if found.is_total else ' a run'}"
        yield f"the largest {which}, {amount}, is from {parts[0].description}"
