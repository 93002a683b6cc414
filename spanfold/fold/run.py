"""The fold itself: stored facts in, one run out. The list and the detail both come from here."""

from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import Any
from uuid import UUID

from spanfold.fold.agents import Cast, find_cast
from spanfold.fold.calls import Call, find_calls
from spanfold.fold.experiments import find_experiment
from spanfold.fold.posted import add_stated, first_posting, is_step
from spanfold.fold.scores import Scored, add_verdict, current_scores
from spanfold.fold.skills import add_skills
from spanfold.fold.totals import sum_usage, token_fields
from spanfold.fold.tree import Node, Tree
from spanfold.mapping.attribute_names import REMARK_EVENTS
from spanfold.mapping.facts import REVISION, Facts, Kind, Labels, decode_facts
from spanfold.model.record import RunRow, StoredFacts, TraceKey, from_micros
from spanfold.model.trace import PREVIEW_CHARS, RunStatus, RunSummary

WEIGHT_MASK = 2**40 - 1
# More than a run can have weighed, so that its parent's version rises when it is deleted.
_WEIGHT_OF_A_DELETED_RUN = 2**24

# From 2000 to 2200. A time outside is a broken clock, and would swamp the run's duration.
_PLAUSIBLE_TIMES = range(946_684_800 * 10**9, 7_258_118_400 * 10**9)
_CHAT = Kind.CHAT
# A label becomes the run's field of the same name, unless the fold has more to go by.
_COPIED_LABELS = (RunSummary.__dataclass_fields__.keys() & Labels.__struct_fields__) - {
    "agent_name",
    "prompt",
    "source_type",
}
_LOG_ORDER = attrgetter("log_position", "record_id")


@dataclass(slots=True)
class FoldedRun:
    key: TraceKey
    row: RunRow
    tree: Tree
    calls: list[Call]
    logs: list[Facts]
    remarks: list[Facts]
    """Scores, decisions and annotations, oldest first."""
    scores: list[Scored]
    posted: Facts | None
    """The span that carries the run, if it was posted."""


def fold(key: TraceKey, stored: Sequence[StoredFacts]) -> FoldedRun | None:
    """`stored` may hold a record more than once. None if only its children have told of the trace."""
    spans, logs, pointers = _distinct_facts(stored)
    if not spans and not logs:
        return None
    record_count = len(spans) + len(logs)
    # A deleted run names its parents too, since they have to be folded again without it.
    parents = sorted({named for facts in spans + logs if facts.labels and (named := parent_named(facts))})
    if tombstone := next((log for log in logs if log.deleted), None):
        spans, logs = [], [tombstone]
    remarks = [log for log in logs if log.name in REMARK_EVENTS]
    if remarks:
        logs = [log for log in logs if log.name not in REMARK_EVENTS]
    tree = Tree(spans)
    posted = next((top.facts for top in tree.roots if top.facts.posted and not is_step(top)), None)
    by_depth = tree.nearest_the_root()
    cast = find_cast(tree, by_depth)
    calls = find_calls(tree, logs)
    totals = sum_usage(tree, calls)
    status, error_message = _status(tree, cast, calls)
    chats = [call for call in calls if call.lead.kind is _CHAT]
    chats = [call for call in chats if not (call.node and call.node.is_aside)] or chats
    user_input = _user_input(tree, cast, chats)
    final_output = _final_output(tree, cast, chats, status)
    records = [node.facts for node in by_depth] + logs
    labels = _merged([facts.labels for facts in records if facts.labels])
    start, end = _time_range([posted] if posted else records[: len(by_depth)] or logs or remarks)
    tools = [node.facts.tool_name for node in tree.nodes if node.facts.tool_name is not None]
    arrivals = _first_arrivals(stored, pointers)
    hex_id = key.trace_id.hex()
    summary = RunSummary(
        id=f"{hex_id[:8]}-{hex_id[8:12]}-{hex_id[12:16]}-{hex_id[16:20]}-{hex_id[20:]}",
        agent_name=cast.name if spans else _first(logs, "agent_name") or _first(logs, "service") or cast.name,
        status=status,
        complete=bool(tree.roots),
        is_run=bool(calls or tools or cast.outermost or totals.usage.input or totals.usage.output),
        session_id=_first(records, "session_id"),
        started_at=from_micros(start // 1000),
        ended_at=from_micros(end // 1000),
        created_at=from_micros(arrivals[0]),
        duration_ms=milliseconds(end - start),
        user_input=user_input,
        final_output=final_output,
        user_input_preview=user_input and user_input[:PREVIEW_CHARS],
        final_output_preview=final_output and final_output[:PREVIEW_CHARS],
        error_message=error_message,
        cost_partial=totals.cost_partial,
        span_count=sum(map(is_step, tree.nodes)) if posted else len(tree.nodes),
        llm_call_count=len(calls),
        model_names=_distinct(call.model_name for call in calls),
        tool_names=_distinct(tools + [name for call in calls for name in call.facts.tool_names]),
        child_agents=_distinct(name for name, _ in cast.children),
        prompt=cast.prompt,
        source_type=labels.source_type or "production",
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
    version = REVISION << 40 | (_WEIGHT_OF_A_DELETED_RUN if tombstone else _weight(stored))
    row = RunRow(
        key.workspace,
        summary,
        cast.children,
        version,
        arrivals[1:],
        sorted(pointers.values()),
        parents,
        record_count,
        bool(tombstone),
    )
    return FoldedRun(key, row, tree, calls, logs, remarks, scores, posted)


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


def milliseconds(nanoseconds: int) -> int:
    return (nanoseconds + 500_000) // 1_000_000


def _distinct_facts(stored: Sequence[StoredFacts]) -> tuple[list[Facts], list[Facts], dict[int, bytes]]:
    """The spans, the log records in their order, and by record id the traces that pointers name."""
    encoded = {record[0]: record[4] for record in stored}
    if len(encoded) < len(stored):
        encoded = {record[0]: record[4] for record in sorted(stored, key=_precedence)}
    spans: list[Facts] = []
    logs: list[Facts] = []
    pointers = {}
    for record_id, data in encoded.items():
        facts = decode_facts(data)
        facts.record_id = record_id
        if facts.child:
            pointers[record_id] = facts.child
        else:
            (spans if facts.log_position is None else logs).append(facts)
    logs.sort(key=_LOG_ORDER)
    return first_posting(spans, stored), logs, pointers


def _weight(stored: Sequence[StoredFacts]) -> int:
    """Rises with each record that is added or mapped again, so the fold that saw the most wins."""
    revisions = {record[:2]: record[3] for record in stored}
    if len(revisions) < len(stored):
        revisions = {record[:2]: record[3] for record in sorted(stored, key=_precedence)}
    return sum(revisions.values())


def _precedence(record: StoredFacts) -> tuple[int, int, bytes]:
    """Of a record's copies: the newest mapping, then the first to arrive, as the table's merges choose."""
    _, _, received_us, revision, facts = record
    return revision, -received_us, facts


def _first_arrivals(stored: Sequence[StoredFacts], pointers: Container[int]) -> list[int]:
    """Each writer commits in order, so any fold has taken one of these as the run's arrival."""
    by_writer = dict(sorted({record[1:3] for record in stored if record[0] not in pointers}, reverse=True))
    return sorted(set(by_writer.values()))


def _status(tree: Tree, cast: Cast, calls: list[Call]) -> tuple[RunStatus, str | None]:
    failed = [node for node in tree.nodes if node.facts.error is not None]
    if not failed:
        return "degraded" if any(call.error is not None for call in calls) else "success", None
    # Only the agent's last invocation decides, so that a retry can save the run. When the true root is
    # another service's, the span that entered this one stands for it.
    deciding = (
        cast.own[-1:]
        + _last_handoff(tree, cast, calls)
        + (tree.roots or [top for top in tree.tops if top.facts.remote_parent])
    )
    fatal = [node for node in deciding if node.facts.error is not None]
    if not fatal:
        return "degraded", None
    return "error", next((node.facts.error for node in fatal + failed[::-1] if node.facts.error), None)


def _last_handoff(tree: Tree, cast: Cast, calls: list[Call]) -> list[Node]:
    """The agent that took the run over from its own, if nothing else went on to answer."""
    if not cast.own or (last := cast.outermost[-1]).facts.start < cast.own[-1].facts.end:
        return []
    went_on = any(call.lead.start > last.facts.end for call in calls)
    return [] if went_on or _first(_spans_around(tree, last), "answer") else [last]


def _user_input(tree: Tree, cast: Cast, chats: list[Call]) -> str | None:
    if entry := cast.entry:
        # A call before the agent starts, such as a guardrail's, has a question of its own.
        chats = [call for call in chats if call.lead.end > entry.facts.start] or chats
        chats = [call for call in chats if call.node and call.node.agent == entry.agent] or chats
    around = _spans_around(tree, entry or (chats[0].node if chats else None))
    text: str | None = _first(around, "question") or _first(chats, "question") or _first(around, "raw_input")
    return text


def _final_output(tree: Tree, cast: Cast, chats: list[Call], status: RunStatus) -> str | None:
    agent = max(cast.outermost, key=lambda node: node.facts.end, default=None)
    if agent:
        # A call after the agent has answered, such as a judge's, is not the answer.
        chats = [call for call in chats if call.lead.start <= agent.facts.end] or chats
        if others := {node.agent for node in cast.outermost} - {agent.agent}:
            chats = [call for call in chats if not (call.node and call.node.agent in others)] or chats
    last = max(reversed(chats), key=lambda call: call.lead.end, default=None)
    around = _spans_around(tree, agent or (last.node if last else None))
    last_answer = last.answer if last and status != "error" else None
    text: str | None = _first(around, "answer") or last_answer or _first(around, "raw_output")
    return text


def _spans_around(tree: Tree, node: Node | None) -> list[Facts]:
    """The spans that may state the run's input and output, outermost first."""
    path = node.path_from_top() if node else []
    if not path or path[0] not in tree.roots:
        path = tree.roots[:1] + path
    return [step.facts for step in path if step.facts.kind is not _CHAT]


def _merged(labels: list[Labels]) -> Labels:
    """Each from the span nearest the root that has it."""
    return Labels(**{name: _first(labels, name) for name in Labels.__struct_fields__} if labels else {})


def _time_range(records: list[Facts]) -> tuple[int, int]:
    times = [facts.start for facts in records] + [facts.start + facts.duration for facts in records]
    start, end = min(times), max(times)
    if start in _PLAUSIBLE_TIMES and end in _PLAUSIBLE_TIMES:
        return start, end
    times = [time for time in times if time in _PLAUSIBLE_TIMES] or times
    return min(times), max(times)


def _first(items: Iterable[object], field: str) -> Any:
    for item in items:
        if value := getattr(item, field):
            return value
    return None


def _distinct(names: Iterable[str | None]) -> list[str]:
    return list(dict.fromkeys(filter(None, names)))
