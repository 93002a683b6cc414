"""Which two values of a field to compare, when nobody has said."""

from typing import NamedTuple

from spanfold.model.filters import RunFilters
from spanfold.model.groupings import Grouping
from spanfold.storage.engine.database import Database
from spanfold.storage.runs.filters import Selection, reading, without_searches
from spanfold.storage.runs.groupings import key_of

_TIMES = ("started_at_from", "started_at_to", "ended_at_from", "ended_at_to")
_OF_AN_AGENT = ("release", "prompt_version", "manifest_id")
_MAX_AGENTS = 1000


class LatestPair(NamedTuple):
    before: str
    after: str
    agent_name: str | None
    """None if these are the latest two of every agent, so that there is no need to choose one."""


def latest_pair(database: Database, selection: Selection, grouping: Grouping) -> LatestPair | None:
    """Agents may number their versions apart, so those are two of the agent whose latest is the newest."""
    times = RunFilters.given(**{name: selection.filters[name] for name in _TIMES}, include_non_runs=True)
    # Two releases may both run all through a range of time, so their order comes from all time.
    ever = selection._replace(filters=selection.filters.only_filters().but(**dict.fromkeys(_TIMES, ())))
    agent = "agent_name" if grouping.field in _OF_AN_AGENT else "''"
    with reading(database, ever) as (client, condition, values):
        in_range = without_searches(Selection(selection.workspace, times), values)[0]
        rows = client.query(
            "SELECT agent, arrayMap(each -> each.2, arrayReverseSort(groupArray((first, value)))), "
            "sum(size) FROM ("
            f"SELECT {agent} AS agent, {key_of(grouping, values)} AS value, min(started_us) AS first, "
            "count() AS size "
            f"FROM runs FINAL WHERE {condition} AND value != '' GROUP BY agent, value "
            f"HAVING countIf({in_range}) > 0 ORDER BY first DESC, value DESC LIMIT 2 BY agent"
            f") GROUP BY agent ORDER BY count() DESC, max(first) DESC, agent LIMIT {_MAX_AGENTS}",
            values,
        ).result_rows
    if not rows or len(rows[0][1]) < 2:
        return None
    after, before = latest = rows[0][1]
    sizes = {name: size for name, own, size in rows if own == latest}
    return LatestPair(before, after, max(sizes, key=sizes.__getitem__) if len(sizes) < len(rows) else None)
