"""Compares the two sides that a query names."""

from datetime import UTC, datetime, timedelta
from itertools import islice
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

from spanfold.errors import InvalidError
from spanfold.model.explanation import ExplainQuery, Explanation, Group, SideSummary
from spanfold.model.filters import RunFilters, list_link
from spanfold.model.groupings import SCORE, Clause, Grouping
from spanfold.runs.explain import noise
from spanfold.runs.explain.causes import Causes
from spanfold.runs.explain.cost_parts import cost_parts
from spanfold.runs.explain.links import link_to
from spanfold.runs.explain.mix import Traffic, find_mix, traffic_fields
from spanfold.runs.explain.words import noun, summary
from spanfold.runs.reading import Runs
from spanfold.runs.remapping import Remapping
from spanfold.storage.engine.database import Database
from spanfold.storage.runs.latest_pair import LatestPair, latest_pair
from spanfold.storage.runs.sides import Sides

_MICROSECOND = timedelta(microseconds=1)
# February and March still count as equally long.
_ABOUT_AS_LONG = 0.88
_MAX_GROUPS = 10


class _Side(NamedTuple):
    label: str
    parameters: dict[str, Any]
    """Those of the list for its runs."""
    length: timedelta = timedelta()


class Explainer:
    def __init__(self, database: Database, runs: Runs, remapping: Remapping) -> None:
        self._database = database
        self._runs = runs
        self._remapping = remapping

    def latest_pair(self, workspace: str, filters: RunFilters, field: str) -> LatestPair | None:
        """The two values to compare by default: the latest among the runs that match."""
        selection = self._runs.select(workspace, filters.only_filters().without_trials())
        return latest_pair(self._database, selection, Grouping.read(field))

    def explain(self, workspace: str, query: ExplainQuery) -> Explanation:
        asked = query
        if query.field and not query.before:
            query = self._with_the_latest_pair(workspace, query, query.field)
        measure, compared = query.measure, Grouping.read(query.field) if query.field else None
        # Two releases are seldom out for equally long, so their totals say nothing.
        is_total, both = measure == "cost" and not compared, _sides(query)
        shorter, longer = sorted(side.length for side in both)
        lengths_differ = is_total and shorter < longer * _ABOUT_AS_LONG
        parameters = [side.parameters for side in both]
        own = [RunFilters.given(**each | {"search": [], "text": []}) for each in parameters]
        with Sides.open(self._database, self._runs.select(workspace, query), own) as sides:
            whole = sides.whole(measure)
            for name, side, size in zip(("before", "after"), both, whole.sizes, strict=True):
                if not size:
                    scored = " and has such a score" if measure.startswith(("pass_rate", SCORE)) else ""
                    raise InvalidError(
                        f"there is nothing to compare: no run matches {side.label}{scored}", "query", name
                    )
            traffic = find_mix(sides, measure, whole, traffic_fields(sides, compared))
            scores = [
                noise.of_a_change(whole.matched),
                *([noise.of_counts(*whole.sizes)] if is_total else []),
            ]
            is_real = any(noise.stands_out(score, len(scores)) for score in scores)
            parts = cost_parts(*sides.spending(whole, traffic.mix), is_total) if measure == "cost" else []
            partly_priced = sides.partly_priced() if measure == "cost" else [0, 0]
            causes = Causes(
                sides=sides,
                measure=measure,
                traffic=traffic,
                is_total=is_total,
                counts_compare=is_total and not lengths_differ,
                is_real=is_real,
                parameters=parameters,
            ).find(compared, parts)
        chosen = "" if query["agent_name"] == asked["agent_name"] else f" of {query['agent_name'][0]}"
        before, after = (
            SideSummary(
                label=side.label + chosen,
                run_count=moments.size,
                value=round(moments.total if is_total else moments.mean, 12),
                per_run=round(moments.mean, 12),
                partly_priced_count=count,
                link=list_link(side.parameters),
            )
            for side, moments, count in zip(both, whole.raw, partly_priced, strict=True)
        )
        found = Explanation(
            measure=measure,
            summary="",
            before=before,
            after=after,
            change=round(after.value - before.value, 12),
            is_total=is_total,
            within_noise=not (is_real and before.value != after.value)
            and not (traffic.mix and noise.stands_out(noise.of_a_change(traffic.matched))),
            like_for_like=traffic.like_for_like,
            groups=_groups(traffic, parameters),
            parts=parts,
            causes=causes,
            notice=self._remapping.notice,
        )
        found.summary = summary(found, traffic, lengths_differ)
        return found

    def _with_the_latest_pair(self, workspace: str, query: ExplainQuery, field: str) -> ExplainQuery:
        if not (pair := self.latest_pair(workspace, query, field)):
            raise InvalidError(
                f"there is nothing to compare: no agent has runs with more than one {noun(field)}",
                "query",
                "field",
            )
        agents = [pair.agent_name] if pair.agent_name else query["agent_name"]
        return query.model_copy(update={"before": pair.before, "after": pair.after, "agent_name": agents})


def _groups(traffic: Traffic, parameters: list[dict[str, Any]]) -> list[Group]:
    if not traffic.mix:
        return []
    segments, sizes = traffic.fields[traffic.mix[0]], traffic.whole.sizes
    return [
        Group(
            value=value or None,
            before_share=round(before.size / sizes[0], 6),
            after_share=round(after.size / sizes[1], 6),
            before=round(before.mean, 12) if before.size else None,
            after=round(after.mean, 12) if after.size else None,
            link=link_to(parameters, segments.grouping, value, (before, after)),
        )
        for value, ((before, after), _) in islice(segments.largest.items(), _MAX_GROUPS)
    ]


def _sides(query: ExplainQuery) -> list[_Side]:
    parameters = query.parameters()
    if query.field:
        grouping = Grouping.read(query.field)
        clauses = [(value, str(Clause(grouping, value or ""))) for value in (query.before, query.after)]
        return [
            _Side(f"{query.field} {value}", parameters | {"where": [*query.where, clause]})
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


def _period(query: ExplainQuery, first: datetime, last: datetime | None) -> _Side:
    first, last = max(first, query.since or first), min(filter(None, (last, query.until)), default=None)
    zone = ZoneInfo(query.timezone)
    label = " to ".join(
        f"{each.astimezone(zone):%Y-%m-%d %H:%M}" if each else "now" for each in (first, last)
    )
    times = {"started_at_from": first.isoformat(), "started_at_to": last and last.isoformat()}
    return _Side(label, query.parameters() | times, (last or datetime.now(UTC)) - first)
