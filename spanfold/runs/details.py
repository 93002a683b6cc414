"""A run with all its content, as JSON. A large one comes in pieces, and is never held whole."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

from spanfold.catalog.run_skills import RunSkills
from spanfold.errors import NotFoundError, TooLargeError
from spanfold.fold.detail import batches
from spanfold.fold.detail.annotations import annotations
from spanfold.fold.detail.batches import as_json
from spanfold.fold.detail.content import add_content, records_of_spans, session_metadata
from spanfold.fold.detail.deliveries import first_sites
from spanfold.fold.detail.tool_calls import CallContent, executions, join_tool_calls
from spanfold.fold.run import FoldedRun
from spanfold.ingest.helpers import Helpers
from spanfold.mapping.attribute_names import ANNOTATION_EVENT
from spanfold.model.record import StoredContent, TraceKey
from spanfold.model.skill import DeliverySite
from spanfold.model.trace import RunTrace
from spanfold.runs import batching
from spanfold.runs.batching import Batching
from spanfold.runs.reading import Runs
from spanfold.storage.engine.database import Database
from spanfold.storage.records.content import ContentReader

_STREAMED_FIELDS = ("spans", "llm_calls", "skills_delivered_sites")


class Details:
    def __init__(self, database: Database, runs: Runs, skills: RunSkills, helpers: Helpers) -> None:
        self._database = database
        self._runs = runs
        self._skills = skills
        self._helpers = helpers

    def of(self, workspace: str, trace_id: str) -> bytes | Iterator[bytes]:
        reader = ContentReader(self._database, batching.BATCH_BYTES)
        run = self._runs.find(workspace, trace_id, reader)
        (trace,) = self._runs.outlines([run])
        try:
            content = reader.read(run.homes, batching.BATCH_BYTES)
        except TooLargeError:
            return self._pieces(trace, run, self._batching(run, reader.sizes(run.homes), reader), {})
        if not run.record_ids() <= content.keys():
            raise NotFoundError("no such trace")
        return as_json(self._filled(trace, run, content))

    def lines(self, keys: list[TraceKey]) -> Iterator[bytes]:
        """A line for each run, with its annotations, in pieces. A run that is gone is left out."""
        runs, reader = self._runs.existing(keys), ContentReader(self._database)
        sizes = reader.sizes({home for run in runs for home in run.homes})
        small: dict[TraceKey, tuple[RunTrace, FoldedRun]] = {}
        held = 0
        for trace, run in zip(self._runs.outlines(runs), runs, strict=True):
            size = sum(sizes.get(record_id, 0) for record_id in run.record_ids())
            if held + size > batching.BATCH_BYTES:
                yield from self._small_lines(small)
                small, held = {}, 0
            if size <= batching.BATCH_BYTES:
                small[run.key], held = (trace, run), held + size
                continue
            notes = [each.record_id for each in run.remarks if each.name == ANNOTATION_EVENT]
            more = {"annotations": annotations(run, self._runs.content(run, notes))}
            yield from self._pieces(trace, run, self._batching(run, sizes, reader), more)
            yield b"\n"
        yield from self._small_lines(small)

    def _batching(self, run: FoldedRun, sizes: Mapping[int, int], reader: ContentReader) -> Batching:
        return Batching(run, sizes, reader, self._helpers, self._runs.mappings_of(run.key.workspace))

    def _small_lines(self, runs: Mapping[TraceKey, tuple[RunTrace, FoldedRun]]) -> Iterator[bytes]:
        contents: dict[TraceKey, dict[int, StoredContent]] = {key: {} for key in runs}
        for piece in self._runs.records_of([run for _, run in runs.values()]):
            for key, (record, *_) in piece:
                contents[key][record.record_id] = StoredContent(record.is_log, record.origin, record.payload)
        for key, (trace, run) in runs.items():
            if run.record_ids() <= (content := contents.pop(key)).keys():
                fields = _fields(self._filled(trace, run, content))
                yield as_json(fields | {"annotations": annotations(run, content)}) + b"\n"

    def _filled(self, trace: RunTrace, run: FoldedRun, content: Mapping[int, StoredContent]) -> RunTrace:
        add_content(trace, run, self._runs.library(run, content))
        bodies = self._skills.delivered_bodies(run.key.workspace, trace)
        trace.skills_delivered_sites = list(first_sites(bodies, trace.llm_calls))
        return trace

    def _pieces(
        self, trace: RunTrace, run: FoldedRun, each: Batching, more: dict[str, Any]
    ) -> Iterator[bytes]:
        if run.posted:
            trace.session_metadata = session_metadata(
                run, self._runs.library(run, self._runs.content(run, [run.posted.record_id]))
            )
        head = {name: value for name, value in _fields(trace).items() if name not in _STREAMED_FIELDS}
        yield as_json(head | more)[:-1] + b',"spans":['
        spans = zip(trace.spans, records_of_spans(run), strict=True)
        yield from _with_commas(each.map(batches.spans_as_json, spans))
        yield b'],"llm_calls":['
        calls, sites = self._calls_with_tools(trace, run, each)
        steps = ((filled.record, call.records) for filled, call in zip(calls, run.calls, strict=True))
        yield from _with_commas(each.map(batches.calls_as_json, steps))
        yield b'],"skills_delivered_sites":' + as_json(sites) + b"}"

    def _calls_with_tools(
        self, trace: RunTrace, run: FoldedRun, each: Batching
    ) -> tuple[list[CallContent], list[DeliverySite]]:
        """A call's tools are known only from the steps after it, so the calls are read once before."""
        bodies = list(self._skills.delivered_bodies(run.key.workspace, trace))
        calls: list[CallContent] = []
        sites: dict[str, DeliverySite] = {}
        steps = zip(trace.llm_calls, (call.records for call in run.calls), strict=True)
        for filled, found in each.map(partial(batches.calls_without_history, bodies), steps):
            calls += filled
            sites = {site.skill: site for site in found} | sites
        tools = executions(run)
        contents = each.map(batches.tool_contents, ((None, records) for records in tools.values()))
        by_tool = dict(zip(tools, (content for batch in contents for content in batch), strict=True))
        join_tool_calls(list(zip(calls, run.calls, strict=True)), by_tool)
        return calls, [sites.pop(name) for name, _ in bodies if name in sites]


def _fields(trace: RunTrace) -> dict[str, Any]:
    return {name: getattr(trace, name) for name in trace.__dataclass_fields__}


def _with_commas(pieces: Iterator[bytes]) -> Iterator[bytes]:
    for number, piece in enumerate(pieces):
        yield from (b",", piece) if number else (piece,)
