"""Reading runs: one, a step of one, or a page of them."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from uuid import UUID

from spanfold.catalog.run_skills import RunSkills
from spanfold.display.steps import StepContent
from spanfold.errors import ConflictError, NotFoundError, TooLargeError
from spanfold.fold.calls import Call
from spanfold.fold.decision import breakdown
from spanfold.fold.detail.content import (
    calls_of,
    calls_with_content,
    fill_call,
    records_for_step,
    span_with_content,
    tools_offered,
)
from spanfold.fold.detail.library import Library
from spanfold.fold.detail.outline import call_id, outline, outline_call, steps
from spanfold.fold.detail.uploads import records_of_files
from spanfold.fold.family import Family, join_families
from spanfold.fold.members import FactSource, fold_runs
from spanfold.fold.run import FoldedRun, with_scales
from spanfold.fold.tree import Node
from spanfold.manifests.compatibility import Compatibility, judge
from spanfold.manifests.contract import Term, own_calls, terms
from spanfold.manifests.shapes import Manifest
from spanfold.mapping.rules.mappings import MappingsOf
from spanfold.model.filters import RunFilters
from spanfold.model.query import RunPage, RunQuery, Sort
from spanfold.model.record import RunRow, StoredContent, StoredRecord, TraceKey
from spanfold.model.scales import ScalesOf
from spanfold.model.trace import LlmCallRecord, RunSummary, RunTrace, SpanDetail
from spanfold.storage.engine.database import Database
from spanfold.storage.records.content import ContentReader
from spanfold.storage.records.table import RecordStore
from spanfold.storage.records.whole import WholeRecords
from spanfold.storage.runs.filters import Selection
from spanfold.storage.runs.table import RunStore

# `decimalai traces list` shows only the first eight.
_FIRST_DIGITS = re.compile(r"[0-9a-f]{8,31}")
_SHORT_RUN_RECORDS = 40


class Runs:
    def __init__(
        self,
        database: Database,
        compat: Compatibility,
        skills: RunSkills,
        scales_of: ScalesOf,
        mappings_of: MappingsOf,
    ) -> None:
        self.mappings_of = mappings_of
        self._database = database
        self._records, self._runs = RecordStore(database), RunStore(database)
        self._compat = compat
        self._skills = skills
        self._scales_of = scales_of

    def select(self, workspace: str, filters: RunFilters) -> Selection:
        return Selection(workspace, filters, self._compat.filter_for(workspace, filters))

    def page(self, workspace: str, query: RunQuery) -> RunPage:
        compat = self._compat.filter_for(workspace, query)
        page = self._runs.page(workspace, query, compat)
        yardsticks = {yardstick.agent_name: yardstick for yardstick in compat.yardsticks} if compat else {}
        self._skills.name_versions(workspace, page.traces)
        for run in page.traces:
            if yardstick := yardsticks.get(run.agent_name):
                run.compat = judge(run, yardstick)
        return page

    def find(self, workspace: str, trace_id: str, source: FactSource | None = None) -> FoldedRun:
        """The run from its own records, without regard to its children."""
        key = self._key(workspace, trace_id)
        return _existing(self._fold_each([key], source).get(key))

    def find_all(self, workspace: str, trace_ids: list[str]) -> tuple[list[FoldedRun], list[str]]:
        """Takes whole ids. Returns the runs, and the ids that name none."""
        keys = {trace_id: parse_key(workspace, trace_id) for trace_id in trace_ids}
        folded = self._fold_each(list(dict.fromkeys(filter(None, keys.values()))))
        found = {key: run for key, run in folded.items() if not run.row.deleted}
        return list(found.values()), [trace_id for trace_id, key in keys.items() if key not in found]

    def find_each(self, workspace: str, trace_ids: list[str]) -> list[FoldedRun]:
        """As `find` for each, but those with whole ids are read together, and come first."""
        runs, others = self.find_all(workspace, trace_ids)
        return runs + [self.find(workspace, each) for each in others]

    def by_first_digits(self, workspace: str, text: str, limit: int) -> list[RunSummary]:
        """The runs whose id begins so, if that is 8 or more of an id's digits."""
        if not re.fullmatch(r"[0-9a-f]{8,32}", digits := text.replace("-", "").lower()):
            return []
        rows = self._rows(self._records.starting_with(workspace, digits, limit))
        families = join_families({key: row for key, row in rows.items() if not row.deleted}, self._rows)
        return [families[key].row.summary for key, row in rows.items() if not row.deleted]

    def summaries(
        self, workspace: str, filters: RunFilters, sort: Sort = "-started_at"
    ) -> Iterator[RunSummary]:
        """Every run that matches, a page at a time."""
        query = RunQuery(**dict(filters), limit=100, sort=sort)
        while True:
            yield from (page := self.page(workspace, query)).traces
            if not page.next_cursor:
                return
            query = query.model_copy(update={"cursor": page.next_cursor})

    def ids(self, workspace: str, filters: RunFilters, at_most: int) -> list[str]:
        trace_ids = self._runs.ids(self.select(workspace, filters), at_most + 1)
        if len(trace_ids) > at_most:
            raise TooLargeError(f"that is over the limit of {at_most:,} runs; name them a thousand at a time")
        return trace_ids

    def outline(self, workspace: str, trace_id: str) -> RunTrace:
        """All but its messages, attributes and events."""
        return self.outlines([self.find(workspace, trace_id)])[0]

    def outlines(self, runs: list[FoldedRun]) -> list[RunTrace]:
        families = join_families({run.key: run.row for run in runs}, self._rows)
        return [self._trace(run, families[run.key]) for run in runs]

    def existing(self, keys: list[TraceKey]) -> list[FoldedRun]:
        return [run for run in self._fold_each(keys).values() if not run.row.deleted]

    def span(self, workspace: str, trace_id: str, span_id: str) -> SpanDetail:
        run = self.find(workspace, trace_id)
        node = _node(run, span_id)
        calls = calls_of(run, node.facts.span_id)
        library = self._library(run, records_for_step(run, node, calls))
        return SpanDetail(span_with_content(run, node, library), calls_with_content(run, calls, library))

    def step(
        self, workspace: str, trace_id: str, span_id: str | None, llm_call_id: str | None
    ) -> StepContent:
        """A span, a model call or both, with their content."""
        run = self.find(workspace, trace_id)
        node = _node(run, span_id) if span_id else None
        calls = [call for call in run.calls if call_id(call) == llm_call_id][:1]
        if node and not llm_call_id:
            calls = _the_call_of(run, node)
        if not calls and (llm_call_id or not node):
            raise NotFoundError("no such model call in this trace")
        library = self._library(run, records_for_step(run, node, calls))
        return StepContent(
            span_with_content(run, node, library) if node else None,
            next(iter(calls_with_content(run, calls, library)), None),
            tools_offered(calls[0], library) if calls else [],
        )

    def call_alone(self, run: FoldedRun, call: Call) -> LlmCallRecord:
        """With its messages, but without what came of its tools."""
        library = self._library(run, {facts.record_id for facts in call.records})
        return fill_call(outline_call(call, run), call.records, library).record

    def contract(self, workspace: str, run: RunTrace) -> tuple[Manifest | None, list[Term]]:
        """The manifest under which the run was made, and what the run used against what that declares."""
        first = next((call for call in own_calls(run) if call.operation == "chat"), None)
        call = self.step(workspace, run.id, None, first.id).call if first else None
        declared = self._compat.standing(workspace, run).source
        return declared, terms(run, declared, (call and call.rendered_input) or [])

    def _trace(self, run: FoldedRun, family: Family) -> RunTrace:
        trace = outline(replace(run, row=family.row), family.children)
        self._skills.name_versions(run.key.workspace, [trace, *trace.children])
        if trace.eval_verdict:
            trace.eval_breakdown = breakdown(
                trace, trace.eval_scores, self._compat.of(run.key.workspace, [trace])[0]
            )
        return trace

    def content(self, run: FoldedRun, record_ids: Collection[int]) -> dict[int, StoredContent]:
        return ContentReader(self._database).read(run.homes_of(set(record_ids)))

    def records_of(self, runs: list[FoldedRun]) -> Iterator[list[tuple[TraceKey, StoredRecord]]]:
        """The records as stored, in pieces. Each comes with its run's key, and a guest's with both runs'."""
        owners = defaultdict(list)
        for run in runs:
            for home, record_ids in run.homes.items():
                for record_id in [None] if record_ids is None else record_ids:
                    owners[home, record_id].append(run.key)
        for piece in WholeRecords(self._database).of_traces({home for home, _ in owners}):
            yield [
                (key, each)
                for each in piece
                for record_id in (None, each.record.record_id)
                for key in owners.get((each.key, record_id), ())
            ]

    def libraries(self, wanted: list[tuple[FoldedRun, set[int]]]) -> Iterator[tuple[FoldedRun, Library]]:
        """The given records of each run. Short runs are read together. One that is gone is left out."""
        short = {run.key: (run, ids) for run, ids in wanted if run.row.record_count <= _SHORT_RUN_RECORDS}
        contents: dict[TraceKey, dict[int, StoredContent]] = {key: {} for key in short}
        for piece in self.records_of([run for run, _ in short.values()]):
            for key, (record, *_) in piece:
                if record.record_id in short[key][1]:
                    contents[key][record.record_id] = StoredContent(
                        record.is_log, record.origin, record.payload
                    )
        for run, ids in wanted:
            content = contents.pop(run.key, {})
            is_whole = ids <= content.keys() and not any(remark.media_id for remark in run.remarks)
            with suppress(NotFoundError):
                yield run, self.library(run, content) if is_whole else self._library(run, ids)

    def library(self, run: FoldedRun, content: Mapping[int, StoredContent]) -> Library:
        return Library(content, run.remarks, self.mappings_of(run.key.workspace))

    def _library(self, run: FoldedRun, record_ids: Collection[int]) -> Library:
        if len(content := self.content(run, record_ids)) < len(record_ids):
            raise NotFoundError("the trace was deleted while it was being read")
        if files := records_of_files(run.remarks, content):
            content |= self.content(run, files)
        return self.library(run, content)

    def _fold_each(self, keys: list[TraceKey], source: FactSource | None = None) -> dict[TraceKey, FoldedRun]:
        folded = fold_runs(keys, source or self._records)
        return {key: with_scales(run, self._scales_of) for key, run in folded.items()}

    def _rows(self, keys: list[TraceKey]) -> dict[TraceKey, RunRow]:
        return {key: run.row for key, run in self._fold_each(keys).items()}

    def _key(self, workspace: str, trace_id: str) -> TraceKey:
        if key := parse_key(workspace, trace_id):
            return key
        if not _FIRST_DIGITS.fullmatch(digits := trace_id.replace("-", "").lower()):
            raise NotFoundError("no such trace: an id is a UUID, its 32 hex digits, or at least the first 8")
        found = self._records.starting_with(workspace, digits)
        if len(found) > 1:
            raise ConflictError("more than one trace's id begins so: give more of it")
        if not found:
            raise NotFoundError("no such trace")
        return found[0]


def parse_key(workspace: str, trace_id: str) -> TraceKey | None:
    try:
        return TraceKey(workspace, UUID(trace_id).bytes)
    except ValueError:
        return None


def _node(run: FoldedRun, span_id: str) -> Node:
    for node in steps(run):
        if node.facts.shown_id in (span_id, span_id.lower()):
            return node
    raise NotFoundError("no such span in this trace")


def _the_call_of(run: FoldedRun, node: Node) -> list[Call]:
    """The call that the span tells of, if it is one call's."""
    own = [call for call in run.calls if node in call.spans or node in call.wrappers]
    calls = own or (calls_of(run, node.facts.span_id) if node.facts.span_type == "llm" else [])
    return calls if len(calls) == 1 else []


def _existing(run: FoldedRun | None) -> FoldedRun:
    if not run or run.row.deleted:
        raise NotFoundError("no such trace")
    return run
