"""Sessions: the runs of one conversation."""

from dataclasses import asdict

from spanfold.errors import NotFoundError
from spanfold.model.filters import RunFilters
from spanfold.model.query import RunQuery, SessionQuery, SortedPaging
from spanfold.model.totals import Session, SessionSummary
from spanfold.runs.reading import Runs
from spanfold.storage.runs.filters import Selection
from spanfold.storage.runs.totals import TotalsStore


class Sessions:
    def __init__(self, runs: Runs, totals: TotalsStore) -> None:
        self._runs = runs
        self._totals = totals

    def page(self, workspace: str, query: SessionQuery) -> tuple[list[SessionSummary], int]:
        """A page of them, each with the totals of all its runs; and how many there are."""
        session_ids, total = self._totals.session_ids(self._runs.select(workspace, query), query)
        return self._totals.sessions(Selection(workspace, RunFilters()), session_ids), total

    def get(self, workspace: str, session_id: str, query: SortedPaging) -> Session:
        found = self._totals.sessions(Selection(workspace, RunFilters()), [session_id])
        if not found or not session_id:
            raise NotFoundError("no such session")
        page = self._runs.page(workspace, RunQuery.given(**dict(query), session_id=session_id))
        return Session(
            **asdict(found[0]),
            traces=page.traces,
            limit=page.limit,
            offset=page.offset,
            next_cursor=page.next_cursor,
        )
