"""Reading runs: one, a page of them, or their sessions."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import asdict, replace
from uuid import UUID

from spanfold.errors import ConflictError, NotFoundError, TooLargeError
from spanfold.mapping.detail.content import (
    add_content,
    calls_of,
    calls_with_content,
    records_for_step,
    span_with_content,
    tools_offered,
)
from spanfold.mapping.detail.library import Library
from spanfold.mapping.detail.outline import call_id, outline, shown_id, steps
from spanfold.mapping.fold.calls import Call
from spanfold.mapping.fold.family import Family, join_families
from spanfold.mapping.fold.run import FoldedRun, fold
from spanfold.mapping.fold.tree import Node
from spanfold.mapping.remarks import annotations
from spanfold.model.evaluation import Annotation
from spanfold.model.filters import RunFilters
from spanfold.model.query import RunPage, RunQuery, SessionQuery, SortedPaging
from spanfold.model.record import RunRow, StoredContent, StoredFacts, TraceKey
from spanfold.model.steps import StepContent
from spanfold.model.totals import Session, SessionSummary
from spanfold.model.trace import RunSummary, RunTrace, SpanDetail
from spanfold.services.catalog import Catalog
from spanfold.services.compat import Compatibility, judge
from spanfold.services.skills import delivery_sites, name_versions
from spanfold.services.verdicts import breakdown
from spanfold.storage.records import RecordStore
from spanfold.storage.run_filters import Selection
from spanfold.storage.run_totals import RunTotalsStore
from spanfold.storage.runs import RunStore
from spanfold.storage.whole_records import WholeRecords

# `decimalai traces list` shows only the first eight.
_FIRST_DIGITS = re.compile(r"[0-9a-f]{8,31}")


class Runs:
    def __init__(
        self,
        records: RecordStore,
        runs: RunStore,
        totals: RunTotalsStore,
        compat: Compatibility,
        catalog: Catalog,
    ) -> None:
        self._records = records
        self._runs = runs
        self._totals = totals
        self._compat = compat
        self._catalog = catalog

    def select(self, workspace: str, filters: RunFilters) -> Selection:
        return Selection(workspace, filters, self._compat.filter_for(workspace, filters))

    def page(self, workspace: str, query: RunQuery) -> RunPage:
        compat = self._compat.filter_for(workspace, query)
        page = self._runs.page(workspace, query, compat)
        yardsticks = {yardstick.agent_name: yardstick for yardstick in compat.yardsticks} if compat else {}
        for run in page.traces:
            name_versions(run, self._catalog.of(workspace))
            if yardstick := yardsticks.get(run.agent_name):
                run.compat = judge(run, yardstick)
        return page

    def find(self, workspace: str, trace_id: str) -> FoldedRun:
        """The run from its own records, without regard to its children."""
        key = self._key(workspace, trace_id)
        return _folded(key, self._records.facts(key))

    def find_all(self, workspace: str, trace_ids: list[str]) -> tuple[list[FoldedRun], list[str]]:
        """Takes whole ids. Returns the runs, and the ids that name none."""
        keys = {trace_id: _parse_key(workspace, trace_id) for trace_id in trace_ids}
        folded = self._fold_each(list(dict.fromkeys(filter(None, keys.values()))))
        found = {key: run for key, run in folded.items() if not run.row.deleted}
        return list(found.values()), [trace_id for trace_id, key in keys.items() if key not in found]

    def by_first_digits(self, workspace: str, text: str, limit: int) -> list[RunSummary]:
        """The runs whose id begins so, if that is 8 or more of an id's digits."""
        if not re.fullmatch(r"[0-9a-f]{8,32}", digits := text.replace("-", "").lower()):
            return []
        rows = self._rows(self._records.starting_with(workspace, digits, limit))
        families = join_families({key: row for key, row in rows.items() if not row.deleted}, self._rows)
        return [families[key].row.summary for key, row in rows.items() if not row.deleted]

    def ids(self, workspace: str, filters: RunFilters, at_most: int) -> list[str]:
        trace_ids = self._runs.ids(self.select(workspace, filters), at_most + 1)
        if len(trace_ids) > at_most:
            raise TooLargeError(f"that is over the limit of {at_most:,} runs; name them a thousand at a time")
        return trace_ids

    def detail(self, workspace: str, trace_id: str, include_content: bool = True) -> RunTrace:
        key = self._key(workspace, trace_id)
        facts, content = self._read(key) if include_content else (self._records.facts(key), None)
        run = _folded(key, facts)
        return self._trace(run, join_families({key: run.row}, self._rows)[key], content)

    def whole(
        self, keys: list[TraceKey], records: WholeRecords
    ) -> Iterator[tuple[RunTrace, list[Annotation]]]:
        """Many details for far fewer reads, with no limit on content. One that is gone is left out."""
        runs = {key: run for key, run in self._fold_each(keys).items() if not run.row.deleted}
        families = join_families({key: run.row for key, run in runs.items()}, self._rows)
        contents: dict[bytes, dict[int, StoredContent]] = defaultdict(dict)
        waiting = {key.trace_id: run for key, run in runs.items()}
        for piece in records.of_traces(runs):
            for record, *_ in piece:
                contents[record.trace_id][record.record_id] = StoredContent(
                    record.is_log, record.origin, record.payload
                )
            for trace_id, run in list(waiting.items()):
                needed = [node.facts for node in run.tree.nodes] + run.logs + run.remarks
                if all(facts.record_id in contents[trace_id] for facts in needed):
                    content = contents.pop(waiting.pop(trace_id).key.trace_id)
                    yield self._trace(run, families[run.key], content), annotations(run, content)

    def span(self, workspace: str, trace_id: str, span_id: str) -> SpanDetail:
        run = self.find(workspace, trace_id)
        node = _node(run, span_id)
        calls = calls_of(run, node.facts.span_id)
        library = self._library(run, node, calls)
        return SpanDetail(span_with_content(run, node, library), calls_with_content(run, calls, library))

    def step(
        self, workspace: str, trace_id: str, span_id: str | None, llm_call_id: str | None
    ) -> StepContent:
        """A span, a model call or both, with their content."""
        run = self.find(workspace, trace_id)
        node = _node(run, span_id) if span_id else None
        calls = [call for call in run.calls if call_id(call) == llm_call_id][:1]
        if not calls and (llm_call_id or not node):
            raise NotFoundError("no such model call in this trace")
        library = self._library(run, node, calls)
        return StepContent(
            span_with_content(run, node, library) if node else None,
            next(iter(calls_with_content(run, calls, library)), None),
            tools_offered(calls[0], library) if calls else [],
        )

    def sessions(self, workspace: str, query: SessionQuery) -> tuple[list[SessionSummary], int]:
        """A page of them, each with the totals of all its runs; and how many there are."""
        session_ids, total = self._totals.session_ids(self.select(workspace, query), query)
        return self._totals.sessions(Selection(workspace, RunFilters()), session_ids), total

    def session(self, workspace: str, session_id: str, query: SortedPaging) -> Session:
        found = self._totals.sessions(Selection(workspace, RunFilters()), [session_id])
        if not found or not session_id:
            raise NotFoundError("no such session")
        page = self.page(workspace, RunQuery.of(**dict(query), session_id=session_id))
        return Session(
            **asdict(found[0]),
            traces=page.traces,
            limit=page.limit,
            offset=page.offset,
            next_cursor=page.next_cursor,
        )

    def _trace(self, run: FoldedRun, family: Family, content: dict[int, StoredContent] | None) -> RunTrace:
        trace, setup = (
            outline(replace(run, row=family.row), family.children),
            self._catalog.of(run.key.workspace),
        )
        for summary in (trace, *trace.children):
            name_versions(summary, setup)
        if trace.eval_verdict:
            trace.eval_breakdown = breakdown(
                trace, trace.eval_scores, self._compat.of(run.key.workspace, [trace])[0]
            )
        if content is not None:
            add_content(trace, run, content)
            trace.skills_delivered_sites = list(delivery_sites(trace, setup))
        return trace

    def _read(self, key: TraceKey) -> tuple[list[StoredFacts], dict[int, StoredContent]]:
        try:
            return self._records.read(key)
        except TooLargeError as error:
            advice = "read the run with include_content=false, and its spans one at a time"
            raise TooLargeError(f"{error}: {advice}") from None

    def _library(self, run: FoldedRun, node: Node | None, calls: list[Call]) -> Library:
        return Library(self._records.read(run.key, records_for_step(run, node, calls))[1])

    def _fold_each(self, keys: list[TraceKey]) -> dict[TraceKey, FoldedRun]:
        stored = self._records.facts_of(keys)
        return {key: run for key in keys if (run := fold(key, stored.get(key, [])))}

    def _rows(self, keys: list[TraceKey]) -> dict[TraceKey, RunRow]:
        return {key: run.row for key, run in self._fold_each(keys).items()}

    def _key(self, workspace: str, trace_id: str) -> TraceKey:
        if key := _parse_key(workspace, trace_id):
            return key
        if not _FIRST_DIGITS.fullmatch(digits := trace_id.replace("-", "").lower()):
            raise NotFoundError("no such trace: an id is a UUID, its 32 hex digits, or at least the first 8")
        found = self._records.starting_with(workspace, digits)
        if len(found) > 1:
            raise ConflictError("more than one trace's id begins so: give more of it")
        if not found:
            raise NotFoundError("no such trace")
        return found[0]


def _parse_key(workspace: str, trace_id: str) -> TraceKey | None:
    try:
        return TraceKey(workspace, UUID(trace_id).bytes)
    except ValueError:
        return None


def _node(run: FoldedRun, span_id: str) -> Node:
    for node in steps(run):
        if shown_id(node.facts) in (span_id, span_id.lower()):
            return node
    raise NotFoundError("no such span in this trace")


def _folded(key: TraceKey, facts: list[StoredFacts]) -> FoldedRun:
    if not (run := fold(key, facts)) or run.row.deleted:
        raise NotFoundError("no such trace")
    return run
