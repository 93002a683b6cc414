"""Finds the agents, tools, models, users and so on that account for a change."""

from itertools import islice
from typing import Any

from spanfold.display.units import dollars, duration, percent
from spanfold.model.explanation import Cause, Explained, ExplainQuery
from spanfold.model.filters import list_link
from spanfold.model.groupings import METADATA, Grouping
from spanfold.runs.breakdowns import narrowed
from spanfold.runs.explain import noise
from spanfold.storage.runs.sides import Pair, Segments, Sides

_OF_RUNS = ("agent_name", "user_id", "prompt_version", "environment", "release")
_OF_CALLS = (Grouping("calls", "model_name"), Grouping("calls", "agent_name"))
_SMALLEST_SHARE, _MAX_CAUSES = 0.1, 10
_NOUNS = {"agent_name": "agent", "user_id": "user", "model_name": "model", "tool_name": "tool"}


def find_causes(
    sides: Sides, query: ExplainQuery, whole: Pair, parameters: list[dict[str, Any]]
) -> list[Cause]:
    """`parameters` are those of the list for each side."""
    groupings = [
        Grouping("runs", name) for name in (*_OF_RUNS, *(METADATA + key for key in sides.metadata_keys()))
    ]
    # A tool costs nothing itself, but its results make the prompts after it longer.
    groupings += [*_OF_CALLS, Grouping("runs" if query.measure == "cost" else "tools", "tool_name")]
    compared = Grouping.read(query.field) if query.field else None
    fields = [sides.segments(query.measure, each, whole) for each in groupings if each != compared]
    looked_at = sum(each.values for each in fields)
    causes = []
    for segments in fields:
        for value, part in segments.largest.items():
            share, score = _weigh(query.measure, segments, part, whole)
            # A score against the change is of runs that only took part in it less than the others did.
            if share >= _SMALLEST_SHARE and score > 0 and noise.stands_out(score, looked_at):
                link = list_link(narrowed(parameters[part[1].size > 0], segments.grouping, value))
                causes.append((score, _cause(query.measure, segments.grouping, value, part, share, link)))
    # A share far over the whole is of a value that only took another's place, as a release does. Of causes
    # that account for about as much, the one that stands out more is the closer to the root.
    causes.sort(key=lambda each: (-round(min(each[1].share, 1 / each[1].share), 1), -each[0]))
    of_runs = {cause.value for _, cause in causes if (cause.of, cause.field) == ("runs", "agent_name")}
    distinct = (
        cause
        for _, cause in causes
        if (cause.of, cause.field) != ("calls", "agent_name") or cause.value not in of_runs
    )
    return list(islice(distinct, _MAX_CAUSES))


def amount_in_words(measure: Explained, amount: float | None) -> str:
    if amount is None:
        return "none"
    return str(
        dollars(amount)
        if measure == "cost"
        else duration(amount)
        if measure == "latency"
        else percent(amount)
    )


def _weigh(measure: Explained, segments: Segments, part: Pair, runs: Pair) -> tuple[float, float]:
    """Its share of the change, and how far it stands out in the change's direction."""
    if segments.grouping.unit == "runs":
        whole = runs
        score = (noise.of_a_share if measure == "cost" else noise.of_a_segment)(part, runs)
        # More runs that are like all the others change no mean.
        usual = runs[0].mean
        amounts = [
            own.total if measure == "cost" else (own.total - own.size * usual) / every.size
            for own, every in zip(part, runs, strict=True)
        ]
    else:
        whole = segments.whole if measure.endswith("_rate") else runs
        by_run = [own._replace(size=every.size) for own, every in zip(part, runs, strict=True)]
        # With one model or agent, it is no news that the change is all that one's.
        score = noise.of_means(*by_run) if segments.values > 1 or segments.grouping.unit == "tools" else 0
        amounts = [own.total if measure == "cost" else own.mean for own in by_run]
    change = whole[1].total - whole[0].total if measure == "cost" else whole[1].mean - whole[0].mean
    return ((amounts[1] - amounts[0]) / change, score if change > 0 else -score) if change else (0, 0)


def _cause(measure: Explained, grouping: Grouping, value: str, part: Pair, share: float, link: str) -> Cause:
    before, after = ((own.total if measure == "cost" else own.mean) if own.size else None for own in part)
    noun = _NOUNS.get(grouping.field) or grouping.field.removeprefix(METADATA).replace("_", " ")
    subject = f"{noun} {value}" if value else f"no {noun}"
    counts = f"{part[0].size:,} → {part[1].size:,} {'steps' if grouping.unit == 'tools' else grouping.unit}"
    return Cause(
        of=grouping.unit,
        field=grouping.field,
        value=value or None,
        share=round(share, 4),
        before=before,
        after=after,
        before_count=part[0].size,
        after_count=part[1].size,
        description=(
            f"{subject}: {amount_in_words(measure, before)} → {amount_in_words(measure, after)} ({counts})"
        ),
        link=link,
    )
