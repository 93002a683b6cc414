"""What fails: the failed steps of all runs, in groups."""

from typing import Any

from spanfold.model.failures import FailureGroup, FailureGroups, FailureQuery, Occurrence
from spanfold.model.filters import list_link
from spanfold.model.record import from_micros
from spanfold.runs.reading import Runs
from spanfold.runs.remapping import Remapping
from spanfold.storage.runs.failures import FailureStore


class Failures:
    def __init__(self, runs: Runs, store: FailureStore, remapping: Remapping) -> None:
        self._runs = runs
        self._store = store
        self._remapping = remapping

    def groups(self, workspace: str, query: FailureQuery) -> FailureGroups:
        rows, total, failure_count, calendar = self._store.groups(self._runs.select(workspace, query), query)
        parameters = query.parameters()
        return FailureGroups(
            groups=[_group(row, parameters) for row in rows],
            total=total,
            failure_count=failure_count,
            interval=calendar.interval,
            notice=self._remapping.notice,
        )


def _group(row: dict[str, Any], parameters: dict[str, Any]) -> FailureGroup:
    own = {"error_group": row["group_id"].to_bytes(8, "little").hex()}
    first, last = (
        Occurrence(from_micros(at), release or None, str(run_id))
        for at, release, run_id, *_ in (row["first"], row["last"])
    )
    return FailureGroup(
        id=own["error_group"],
        step_type=row["the_step_type"],
        step=row["the_step"],
        exception_type=row["the_exception_type"] or None,
        message=row["the_pattern"] or None,
        example=row["last"][3] or None,
        count=row["times"],
        run_count=row["runs"],
        user_count=row["users"],
        first_seen=first,
        last_seen=last,
        trend=row["trend"],
        filter=own,
        link=list_link(parameters | own),
    )
