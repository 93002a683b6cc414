"""The fold itself: stored facts in, one run out. The list and the detail both come from here."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from uuid import UUID

from spanfold.fold.calls import Call
from spanfold.fold.ending import last_arrival
from spanfold.fold.scores import Scored, add_verdict, current_scores, evaluated, on_its_scale, review_marks
from spanfold.fold.step_rows import step_rows
from spanfold.fold.stored import WEIGHT_OF_A_DELETED_RUN, distinct_records, first_arrivals, weight_of
from spanfold.fold.strays import call_keys, may_be_twins, score_keys, stray_scores, tracer_key
from spanfold.fold.structure import Structure, structure_of
from spanfold.fold.summary import distinct, summary_of
from spanfold.fold.tree import Tree
from spanfold.mapping.attribute_names import REMARK_EVENTS
from spanfold.mapping.facts import NO_ROLE, REVISION, Facts, Kind
from spanfold.model.record import SEEKS_A_CALL_TO_SCORE, RunRow, StoredFacts, TraceKey
from spanfold.model.scales import ScalesOf

Homes = dict[TraceKey, frozenset[int] | None]
"""Where a run's records are stored, and which of those there are its own. None means all."""


@dataclass(slots=True)
class FoldedRun:
    key: TraceKey
    row: RunRow
    tree: Tree
    calls: list[Call]
    logs: list[Facts]
    remarks: list[Facts]
    """Scores, decisions, annotations and uploaded files, oldest first."""
    scores: list[Scored]
    posted: Facts | None
    """The span that carries the run, if it was posted."""
    lone_calls: list[Call]
    """Its calls, if it has no other step. A second tracer of another run's calls makes such a trace."""
    stray_scores: list[Facts]
    """Scores of a response that is none of its calls'."""
    homes: Homes

    def record_ids(self) -> set[int]:
        """Of the records that its detail reads."""
        return {
            facts.record_id
            for facts in (*(node.facts for node in self.tree.nodes), *self.logs, *self.remarks)
        }


def fold(key: TraceKey, stored: Sequence[StoredFacts]) -> FoldedRun | None:
    """`stored` may hold a record more than once. None if only its children have told of the trace."""
    spans, logs, notes = distinct_records(stored)
    if not (records := spans + logs):
        return None
    moved = _leave_out_moved_calls(records, notes) if notes else set()
    tombstone = next((log for log in logs if log.deleted), None)
    run = structure_of([], [tombstone]) if tombstone else structure_of(spans, logs)
    arrivals = first_arrivals(stored, notes)
    summary = summary_of(key.trace_id, run, arrivals[0])
    scores = current_scores([node.facts for node in run.tree.nodes if node.facts.scores], run.remarks)
    if scores or run.remarks or run.posted:
        add_verdict(summary, scores, run.remarks, run.posted)
    steps = step_rows(summary, run.tree, run.cast, run.calls, run.totals, scores)
    is_lone = _has_only_calls(run) and may_be_twins(run.tree, run.calls)
    strays = stray_scores(run.remarks, run.calls, moved) if run.remarks else []
    row = RunRow(
        workspace=key.workspace,
        summary=summary,
        child_outcomes=run.cast.children,
        version=REVISION << 40 | (WEIGHT_OF_A_DELETED_RUN if tombstone else weight_of(stored)),
        stale_created_us=arrivals[1:],
        child_ids=sorted({note.child for note in notes if note.child}),
        # A deleted run names its parents too, since they have to be folded again without it.
        parent_ids=sorted({named for facts in records if facts.labels and (named := parent_named(facts))}),
        record_count=len(records),
        deleted=bool(tombstone),
        call_keys=call_keys(run.calls, is_lone) + (score_keys(strays) if strays else []),
        seeks=SEEKS_A_CALL_TO_SCORE if strays else tracer_key(run.calls[0]) if is_lone else 0,
        joined_ids=sorted({log.copied_from for log in logs if log.copied_from}),
        sources={} if tombstone else _sources_of(records),
        unpriced_models=distinct(call.model_name for call in run.calls if "no_price" in call.doubts),
        record_ids=[facts.record_id for facts in run.records if facts.copied_from is not None],
        steps=steps,
        evaluated=evaluated(scores) if scores else (),
        review_marks=review_marks(run.remarks) if run.remarks else (),
        last_arrival_us=0 if summary.complete else last_arrival(stored, run.records),
    )
    return FoldedRun(
        key=key,
        row=row,
        tree=run.tree,
        calls=run.calls,
        logs=run.logs,
        remarks=run.remarks,
        scores=scores,
        posted=run.posted,
        lone_calls=run.calls if is_lone else [],
        stray_scores=strays,
        homes={key: None},
    )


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


def _has_only_calls(run: Structure) -> bool:
    return not (
        run.cast.outermost or run.posted or any(node.facts.tool_name is not None for node in run.tree.nodes)
    )


def _sources_of(records: list[Facts]) -> Counter[tuple[str, str]]:
    """How many records came from each service and scope."""
    return Counter([(facts.service or "", facts.scope) for facts in records if facts.copied_from is None])


def _leave_out_moved_calls(records: list[Facts], notes: list[Facts]) -> set[int]:
    """A call that was copied to its real run counts there. Returns the ids of all that was copied."""
    moved = {
        each for note in notes if note.link and note.link.kind == "copied" for each in note.link.record_ids
    }
    for facts in records:
        if facts.record_id in moved and facts.name not in REMARK_EVENTS:
            facts.span_type = "llm" if facts.kind is not Kind.OTHER else facts.span_type
            facts.kind, facts.call, facts.role = Kind.OTHER, None, NO_ROLE
    return moved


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
