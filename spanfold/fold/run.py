"""The fold itself: stored facts in, one run out. The list and the detail both come from here."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from uuid import UUID

from spanfold.fold.agents import find_cast
from spanfold.fold.calls import Call, find_calls
from spanfold.fold.ending import ending_of, last_arrival
from spanfold.fold.events import add_steps
from spanfold.fold.experiments import find_experiment
from spanfold.fold.labels import merged_labels, session_of
from spanfold.fold.loops import complete_loops
from spanfold.fold.outcome import final_output_of, first_set, status_of, user_input_of
from spanfold.fold.posted import add_stated, is_step
from spanfold.fold.replays import drop_replayed_tools
from spanfold.fold.roles import settle_roles
from spanfold.fold.scores import Scored, add_verdict, current_scores, evaluated, on_its_scale, review_marks
from spanfold.fold.skills import add_skills
from spanfold.fold.step_rows import step_rows
from spanfold.fold.stored import WEIGHT_OF_A_DELETED_RUN, distinct_records, first_arrivals, weight_of
from spanfold.fold.strays import call_keys, may_be_twins, score_keys, stray_scores, tracer_key
from spanfold.fold.totals import sum_usage, token_fields
from spanfold.fold.tree import Tree, milliseconds
from spanfold.mapping.attribute_names import REMARK_EVENTS
from spanfold.mapping.facts import NO_ROLE, REVISION, Facts, Kind, Labels
from spanfold.model.doubts import cost_is_partial
from spanfold.model.record import SEEKS_A_CALL_TO_SCORE, RunRow, StoredFacts, TraceKey, from_micros
from spanfold.model.scales import ScalesOf
from spanfold.model.trace import PREVIEW_CHARS, RunSummary
from spanfold.stages import Staged, result_of

# From 2000 to 2200. A time outside is a broken clock, and would swamp the run's duration.
_PLAUSIBLE_TIMES = range(946_684_800 * 10**9, 7_258_118_400 * 10**9)
_CHAT = Kind.CHAT
_CALLS = (Kind.CHAT, Kind.EMBEDDING)
# A label becomes the run's field of the same name, unless the fold has more to go by.
_COPIED_LABELS = (RunSummary.__dataclass_fields__.keys() & Labels.__struct_fields__) - {
    "agent_name",
    "prompt",
    "source_type",
    "tags",
    "metadata",
}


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
    return result_of(folding(key, stored))


def folding(key: TraceKey, stored: Sequence[StoredFacts]) -> Staged[FoldedRun | None]:
    spans, logs, notes = distinct_records(stored)
    if not spans and not logs:
        return None
    yield
    record_count = len(records := spans + logs)
    # A deleted run names its parents too, since they have to be folded again without it.
    parents = sorted({named for facts in records if facts.labels and (named := parent_named(facts))})
    sources, has_roles = _survey(records)
    joined = sorted({log.copied_from for log in logs if log.copied_from}) if logs else []
    moved = _leave_out_moved_calls(records, notes) if notes else set()
    if tombstone := next((log for log in logs if log.deleted), None):
        spans, logs, sources = [], [tombstone], {}
    remarks = [log for log in logs if log.name in REMARK_EVENTS]
    if remarks:
        logs = [log for log in logs if log.name not in REMARK_EVENTS]
    if has_roles and any(log.role.step for log in logs):
        spans, logs = add_steps(spans, logs)
    settle_roles(tree := Tree(spans), has_roles)
    posted = next((top.facts for top in tree.roots if top.facts.posted and not is_step(top)), None)
    by_depth = tree.nearest_the_root()
    yield
    cast = find_cast(tree, by_depth)
    yield
    calls = (
        find_calls(tree, logs)
        if logs or any(node.facts.call or node.facts.kind in _CALLS for node in by_depth)
        else []
    )
    drop_replayed_tools(tree, calls)
    if has_roles:
        complete_loops(tree, calls)
    yield
    totals = sum_usage(tree, calls)
    yield
    status, error_message = status_of(tree, cast, calls)
    ending = ending_of(tree, cast, calls, logs, has_roles)
    chats = [call for call in calls if call.lead.kind is _CHAT]
    chats = [call for call in chats if not (call.node and call.node.is_aside)] or chats
    user_input = user_input_of(tree, cast, chats)
    final_output = final_output_of(tree, cast, chats, status)
    records = [node.facts for node in by_depth] + logs
    labels = merged_labels(records, tree, cast, calls)
    start, end = _time_range([posted] if posted else records[: len(by_depth)] or logs or remarks)
    tools = [node.facts.tool_name for node in tree.nodes if node.facts.tool_name is not None]
    arrivals = first_arrivals(stored, notes)
    yield
    hex_id = key.trace_id.hex()
    summary = RunSummary(
        id=f"{hex_id[:8]}-{hex_id[8:12]}-{hex_id[12:16]}-{hex_id[16:20]}-{hex_id[20:]}",
        agent_name=cast.name
        if spans
        else first_set(logs, "agent_name") or first_set(logs, "service") or cast.name,
        status=status,
        complete=ending.complete,
        agent_ended=ending.agent_ended,
        is_run=bool(calls or tools or cast.outermost or totals.usage.input or totals.usage.output),
        session_id=session_of(records),
        started_at=from_micros(start // 1000),
        ended_at=from_micros(end // 1000),
        created_at=from_micros(arrivals[0]),
        duration_ms=milliseconds(end - start),
        user_input=user_input,
        final_output=final_output,
        user_input_preview=user_input and user_input[:PREVIEW_CHARS],
        final_output_preview=final_output and final_output[:PREVIEW_CHARS],
        error_message=error_message,
        cost_partial=bool(totals.doubts) and cost_is_partial(totals.doubts),
        doubts=list(totals.doubts),
        span_count=sum(map(is_step, tree.nodes)) if posted else len(tree.nodes),
        llm_call_count=len(calls),
        model_names=_distinct(call.model_name for call in calls),
        tool_names=_distinct(tools + [name for call in calls for name in call.facts.tool_names]),
        child_agents=_distinct(name for name, _ in cast.children),
        prompt=cast.prompt,
        source_type=labels.source_type or "production",
        tags=list(labels.tags or ()),
        metadata=labels.metadata or {},
        **{name: getattr(labels, name) for name in _COPIED_LABELS},
        **token_fields(totals.usage, totals.cost),
    )
    if labels.experiment_id or labels.routing_id:
        summary.experiment = find_experiment(by_depth, logs, cast.name)
    if posted:
        add_stated(summary, posted, chats)
    if with_skills := [facts for facts in records if facts.skills]:
        add_skills(
            summary, sorted(with_skills, key=lambda facts: (facts.start, facts.span_id, facts.record_id))
        )
    scores = current_scores([node.facts for node in tree.nodes if node.facts.scores], remarks)
    if scores or remarks or posted:
        add_verdict(summary, scores, remarks, posted)
    yield
    version = REVISION << 40 | (WEIGHT_OF_A_DELETED_RUN if tombstone else weight_of(stored))
    is_lone = not (tools or cast.outermost or posted) and may_be_twins(tree, calls)
    strays = stray_scores(remarks, calls, moved) if remarks else []
    row = RunRow(
        key.workspace,
        summary,
        cast.children,
        version,
        arrivals[1:],
        sorted({note.child for note in notes if note.child}),
        parents,
        record_count,
        bool(tombstone),
        call_keys(calls, is_lone) + (score_keys(strays) if strays else []),
        SEEKS_A_CALL_TO_SCORE if strays else tracer_key(calls[0]) if is_lone else 0,
        joined,
        sources,
        _distinct(call.model_name for call in calls if "no_price" in call.doubts) if totals.doubts else [],
        [facts.record_id for facts in records if facts.copied_from is not None],
        step_rows(summary, tree, cast, calls, totals, scores),
        evaluated(scores) if scores else (),
        review_marks(remarks) if remarks else (),
        0 if summary.complete else last_arrival(stored, records),
    )
    lone_calls = calls if is_lone else []
    return FoldedRun(key, row, tree, calls, logs, remarks, scores, posted, lone_calls, strays, {key: None})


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


def _survey(records: list[Facts]) -> tuple[dict[tuple[str, str], int], bool]:
    """How many records came from each service and scope, and whether any has a role. Most have none."""
    sources: dict[tuple[str, str], int] = {}
    has_roles = False
    for facts in records:
        has_roles = has_roles or facts.role is not NO_ROLE
        if facts.copied_from is None:
            source = facts.service or "", facts.scope
            sources[source] = sources.get(source, 0) + 1
    return sources, has_roles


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


def _time_range(records: list[Facts]) -> tuple[int, int]:
    times = [facts.start for facts in records] + [facts.start + facts.duration for facts in records]
    start, end = min(times), max(times)
    if start in _PLAUSIBLE_TIMES and end in _PLAUSIBLE_TIMES:
        return start, end
    times = [time for time in times if time in _PLAUSIBLE_TIMES] or times
    return min(times), max(times)


def _distinct(names: Iterable[str | None]) -> list[str]:
    return list(dict.fromkeys(filter(None, names)))
