"""Compares the two sides that a query names."""

from datetime import UTC, datetime, timedelta
from typing import Any
from zoneinfo import ZoneInfo

from spanfold.display.units import counted, dollars
from spanfold.errors import InvalidError
from spanfold.model.explanation import ExplainQuery, Explanation, SideSummary
from spanfold.model.filters import RunFilters, list_link
from spanfold.model.groupings import Clause, Grouping
from spanfold.runs.explain import noise
from spanfold.runs.explain.causes import amount_in_words, find_causes
from spanfold.runs.explain.cost_parts import cost_parts
from spanfold.runs.reading import Runs
from spanfold.runs.remapping import Remapping
from spanfold.storage.engine.database import Database
from spanfold.storage.runs.sides import Sides

_MICROSECOND = timedelta(microseconds=1)
_NAMES = {
    "cost": "Cost",
    "error_rate": "The error rate",
    "failure_rate": "The share of failed or degraded runs",
    "latency": "The mean duration",
}


class Explainer:
    def __init__(self, database: Database, runs: Runs, remapping: Remapping) -> None:
        self._database = database
        self._runs = runs
        self._remapping = remapping

    def explain(self, workspace: str, query: ExplainQuery) -> Explanation:
        measure, (labels, parameters) = query.measure, zip(*_sides(query), strict=True)
        own = [RunFilters.given(**each | {"search": [], "text": []}) for each in parameters]
        with Sides.open(self._database, self._runs.select(workspace, query), own) as sides:
            whole = sides.whole(measure)
            for name, label, moments in zip(("before", "after"), labels, whole, strict=True):
                if not moments.size:
                    raise InvalidError(f"there is nothing to compare: no run matches {label}", "query", name)
            causes = find_causes(sides, query, whole, list(parameters))
            parts = cost_parts(sides.spending(), (whole[0].size, whole[1].size)) if measure == "cost" else []
        before, after = (
            SideSummary(
                label=label,
                run_count=moments.size,
                value=round(moments.total if measure == "cost" else moments.mean, 12),
                per_run=round(moments.mean, 12),
                link=list_link(each),
            )
            for label, moments, each in zip(labels, whole, parameters, strict=True)
        )
        scores = [
            noise.of_means(*whole),
            *([noise.of_counts(whole[0].size, whole[1].size)] if measure == "cost" else []),
        ]
        found = Explanation(
            measure=measure,
            summary="",
            before=before,
            after=after,
            change=round(after.value - before.value, 12),
            within_noise=before.value == after.value
            or not any(noise.stands_out(score, len(scores)) for score in scores),
            parts=parts,
            causes=causes,
            notice=self._remapping.notice,
        )
        found.summary = _summary(found)
        return found


def _sides(query: ExplainQuery) -> list[tuple[str, dict[str, Any]]]:
    """Each side's label, and the list's parameters for its runs."""
    parameters = query.parameters()
    if query.field:
        grouping = Grouping.read(query.field)
        clauses = [(value, str(Clause(grouping, value or ""))) for value in (query.before, query.after)]
        return [
            (f"{query.field} {value}", parameters | {"where": [*query.where, clause]})
            for value, clause in clauses
        ]
    assert query.after_from, "the query has checked this"
    try:
        turn = query.after_from.astimezone(UTC)
        # By default the two are equally long, or a total would differ by their lengths alone.
        length = (query.after_to + _MICROSECOND if query.after_to else datetime.now(UTC)) - turn
        before_to = query.before_to.astimezone(UTC) if query.before_to else turn - _MICROSECOND
        periods = (
            (query.before_from or before_to + _MICROSECOND - length, before_to),
            (turn, query.after_to),
        )
        return [_period(query, *each) for each in periods]
    except OverflowError:
        raise InvalidError("the periods reach past the calendar's end", "query", "after_from") from None


def _period(query: ExplainQuery, first: datetime, last: datetime | None) -> tuple[str, dict[str, Any]]:
    first, last = max(first, query.since or first), min(filter(None, (last, query.until)), default=None)
    zone = ZoneInfo(query.timezone)
    label = " to ".join(
        f"{each.astimezone(zone):%Y-%m-%d %H:%M}" if each else "now" for each in (first, last)
    )
    return label, query.parameters() | {
        "started_at_from": first.isoformat(),
        "started_at_to": last and last.isoformat(),
    }


def _summary(found: Explanation) -> str:
    before, after = (amount_in_words(found.measure, side.value) for side in (found.before, found.after))
    runs = f"{found.before.run_count:,} and {counted(found.after.run_count, 'runs')}"
    sentences = [f"{_NAMES[found.measure]} went from {before} to {after}, over {runs}."]
    if found.within_noise:
        sentences.append("That is within noise.")
    elif found.parts:
        part = max(found.parts, key=lambda each: each.change / found.change)
        sentences.append(f"The largest part, {dollars(abs(part.change))}, is from {part.description}.")
    if found.causes:
        sentences.append(f"What stands out most is {found.causes[0].description}.")
    elif not found.within_noise:
        sentences.append("No agent, tool, model, user, prompt version or metadata value stands out.")
    return " ".join(sentences)
