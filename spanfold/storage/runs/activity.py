"""Tells, for many workspaces in one query, whether a range of time still holds the same runs."""

from collections import defaultdict
from collections.abc import Collection
from typing import NamedTuple

from more_itertools import chunked

from spanfold.storage.engine.database import PARAMETER_CHARS, Database

# This many names of the greatest length fit into one query parameter.
WORKSPACES_A_QUERY = PARAMETER_CHARS // 70
# Each row of a run bears the time of its fold, so a new or replaced row changes the count or this sum.
# Merges and deletes change them too.
FINGERPRINT = "count(), sum(folded_us)"


class Window(NamedTuple):
    """The runs of a workspace that ended from `first_us` to `last_us`, both included."""

    workspace: str
    first_us: int
    last_us: int


class ActivityStore:
    def __init__(self, database: Database) -> None:
        self._database = database

    def fingerprints(self, windows: Collection[Window]) -> dict[Window, tuple[int, ...]]:
        """A fingerprint changes with any row of the workspace, and when the window slides past a row."""
        found: dict[Window, tuple[int, ...]] = {}
        for some in chunked(windows, WORKSPACES_A_QUERY):
            edges = {-(2**63), *(edge for each in some for edge in (each.first_us, each.last_us + 1))}
            with self._database.apart() as client:
                rows = client.query(
                    f"SELECT workspace, roundDown(ended_us, {{edges:Array(Int64)}}) AS edge, {FINGERPRINT} "
                    "FROM runs WHERE workspace IN {workspaces:Array(String)} GROUP BY workspace, edge",
                    {"edges": sorted(edges), "workspaces": [each.workspace for each in some]},
                ).result_rows
            buckets = defaultdict(list)
            for workspace, *bucket in rows:
                buckets[workspace].append(bucket)
            found |= {each: _fingerprint(each, buckets[each.workspace]) for each in some}
        return found


def _fingerprint(window: Window, buckets: list[list[int]]) -> tuple[int, ...]:
    return (
        sum(count for _, count, _ in buckets),
        # ClickHouse's sums wrap around, so only this remainder is the same however the rows are bucketed.
        sum(written for _, _, written in buckets) % 2**64,
        sum(count for edge, count, _ in buckets if edge < window.first_us),
        sum(count for edge, count, _ in buckets if edge > window.last_us),
    )
