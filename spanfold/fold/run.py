"""The fold itself: stored facts in, one run out. The list and the detail both come from here."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from operator import itemgetter
from uuid import UUID

from more_itertools import map_reduce

from spanfold.fold.calls import Call
from spanfold.fold.ending import last_arrival
from spanfold.fold.scores import Scored, add_verdict, current_scores, evaluated, on_its_scale, review_marks
from spanfold.fold.sightings import sighting_of
from spanfold.fold.step_rows import step_rows
from spanfold.fold.stored import (
    LOG_ORDER,
    WEIGHT_OF_A_DELETED_RUN,
    distinct_records,
    first_arrivals,
    version_of,
)
from spanfold.fold.structure import Structure, structure_of
from spanfold.fold.summary import distinct, summary_of
from spanfold.fold.tree import Tree
from spanfold.mapping.attribute_names import REMARK_EVENTS
from spanfold.mapping.facts import NO_ROLE, REVISION, Facts, Kind
from spanfold.model.marks import OWN_NAME
from spanfold.model.record import RunRow, StoredFacts, TraceKey
from spanfold.model.scales import ScalesOf
from spanfold.model.trace import SpanType

Homes = dict[TraceKey, frozenset[int] | None]
"""Where a run's records are stored, and which of those there are its own. None means all."""
_SPAN_TYPES: dict[Kind, SpanType] = {
    Kind.CHAT: "llm",
    Kind.EMBEDDING: "llm",
    Kind.TOOL: "tool",
    Kind.AGENT: "agent",
}


@dataclass
class FoldedRun:
    key: TraceKey
    row: RunRow
    structure: Structure
    scores: list[Scored]
    stored: Sequence[StoredFacts]
    """What it was folded from, but for its guests."""
    homes: Homes

    @property
    def tree(self) -> Tree:
        return self.structure.tree

    @property
    def calls(self) -> list[Call]:
        return self.structure.calls

    @property
    def logs(self) -> list[Facts]:
        return self.structure.logs

    @property
    def remarks(self) -> list[Facts]:
        """Scores, decisions, annotations and uploaded files, oldest first."""
        return self.structure.remarks

    @property
    def posted(self) -> Facts | None:
        """The span that carries the run, if it was posted."""
        return self.structure.posted

    @property
    def can_lend(self) -> bool:
        """Only a trace that is a run by itself can be another run's guest."""
        return len(self.homes) == 1 and not self.row.group_id

    @cached_property
    def stored_by_id(self) -> dict[int, list[StoredFacts]]:
        return map_reduce(self.stored, itemgetter(0))

    def arrival_of(self, facts: Facts) -> int:
        return min(row[2] for row in self.stored_by_id[facts.record_id])

    def homes_of(self, record_ids: set[int]) -> dict[TraceKey, Collection[int]]:
        """Where these of its records may be stored."""
        return {key: record_ids if own is None else own & record_ids for key, own in self.homes.items()}

    def record_ids(self) -> set[int]:
        """The ids of the records that its detail reads."""
        return {
            facts.record_id
            for facts in (*(node.facts for node in self.tree.nodes), *self.logs, *self.remarks)
            if facts.record_id
        }


def fold(
    key: TraceKey, stored: Sequence[StoredFacts], guests: Sequence[Facts] = (), lent: Collection[int] = ()
) -> FoldedRun | None:
    """`stored` may hold a record more than once. None if it holds only notes.

    `guests` are records of other traces that count here, and `lent` are ids of records that count elsewhere.
    """
    spans, logs, notes = distinct_records(stored)
    if not (records := spans + logs):
        return None
    for facts in (each for each in records if each.record_id in lent) if lent else ():
        _leave_only_its_place(facts)
    if guests:
        logs = sorted([*logs, *guests], key=LOG_ORDER)
    tombstone = next((log for log in logs if log.deleted), None)
    run = structure_of([], [tombstone]) if tombstone else structure_of(spans, logs)
    arrivals = first_arrivals(stored, notes)
    summary = summary_of(key.trace_id, run, arrivals[0])
    scores = current_scores([node.facts for node in run.tree.nodes if node.facts.scores], run.remarks)
    if scores or run.remarks or run.posted:
        add_verdict(summary, scores, run.remarks, run.posted)
    row = RunRow(
        workspace=key.workspace,
        summary=summary,
        child_outcomes=run.agents.children,
        version=REVISION << 40 | WEIGHT_OF_A_DELETED_RUN if tombstone else version_of(stored, notes),
        stale_created_us=arrivals[1:],
        child_ids=sorted({note.child for note in notes if note.child}),
        # A deleted run names its parents too, since they have to be folded again without it.
        parent_ids=sorted({named for facts in records if facts.labels and (named := parent_named(facts))}),
        record_count=len(records) + len(guests),
        deleted=bool(tombstone),
        sighting=sighting_of(key.trace_id, summary, run),
        sources={} if tombstone else _sources_of(records),
        unpriced_models=distinct(call.model_name for call in run.calls if "no_price" in call.doubts),
        record_ids=[facts.record_id for facts in guests if facts.record_id],
        steps=step_rows(summary, run.tree, run.agents, run.calls, run.totals, scores),
        evaluated=evaluated(scores) if scores else (),
        review_marks=review_marks(run.remarks) if run.remarks else (),
        last_arrival_us=0 if summary.complete else last_arrival(stored, run.records),
    )
    return FoldedRun(key, row, run, scores, stored, homes={key: None})


def with_scales(run: FoldedRun, scales_of: ScalesOf) -> FoldedRun:
    """Judges the run's scores by its workspace's definitions, the fold's one input beside records."""
    if not run.scores or not (scales := scales_of(run.key.workspace)):
        return run
    run.scores = [on_its_scale(each, scales.get(each.score.name)) for each in run.scores]
    add_verdict(run.row.summary, run.scores, run.remarks, run.posted)
    rows = [
        row._replace(passed=each.score.passed)
        for row, each in zip(run.row.steps.scores, run.scores, strict=True)
    ]
    run.row = run.row._replace(steps=run.row.steps._replace(scores=rows), evaluated=evaluated(run.scores))
    return run


def _leave_only_its_place(facts: Facts) -> None:
    """A step that counts in another run stays in this one's tree, with no usage and no part in the run."""
    if facts.name not in REMARK_EVENTS:
        facts.span_type = facts.span_type or _SPAN_TYPES.get(facts.kind)
        facts.kind, facts.call, facts.tool_name, facts.role = Kind.OTHER, None, None, NO_ROLE


def parent_named(facts: Facts) -> bytes | None:
    """The id of the trace that a record names as its run's parent."""
    try:
        return (
            UUID(facts.labels.parent_trace_id).bytes
            if facts.labels and facts.labels.parent_trace_id
            else None
        )
    except ValueError:
        return None


def _sources_of(records: list[Facts]) -> dict[tuple[str, str], int]:
    """A score or an annotation that Spanfold wrote down does not make it one of the run's services."""
    sources = Counter([(facts.service or "", facts.scope) for facts in records])
    del sources[OWN_NAME, OWN_NAME]
    return sources
