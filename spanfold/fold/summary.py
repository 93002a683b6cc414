"""The second step of the fold: from a run's structure to what the list shows of it."""

from collections.abc import Iterable

from spanfold.fold.doubts import reading_doubts
from spanfold.fold.ending import ending_of
from spanfold.fold.experiments import find_experiment
from spanfold.fold.labels import mapped_fields, merged_labels, session_of
from spanfold.fold.outcome import final_output_of, first_of_several_turns, first_set, status_of, user_input_of
from spanfold.fold.posted import add_stated
from spanfold.fold.skills import add_skills
from spanfold.fold.structure import Structure
from spanfold.fold.totals import token_fields
from spanfold.fold.tree import milliseconds
from spanfold.mapping.facts import Facts, Kind, Labels
from spanfold.model.doubts import cost_is_partial, known_doubts
from spanfold.model.record import from_micros
from spanfold.model.trace import PREVIEW_CHARS, RunSummary

# A time before 2000 or after 2200 comes from a broken clock, and would swamp the run's duration.
_PLAUSIBLE_TIMES = range(946_684_800 * 10**9, 7_258_118_400 * 10**9)
_CHAT = Kind.CHAT
# A label becomes the run's field of the same name, unless the fold has more to go by.
_COPIED_LABELS = (RunSummary.__dataclass_fields__.keys() & Labels.__struct_fields__) - {
    "agent_name",
    "prompt",
    "source_type",
    "tags",
    "metadata",
}


def summary_of(trace_id: bytes, run: Structure, created_us: int) -> RunSummary:
    """Fills every field but those that the run's scores decide."""
    tree, agents, calls, totals, logs, records = (
        run.tree,
        run.agents,
        run.calls,
        run.totals,
        run.logs,
        run.records,
    )
    posted = run.posted
    status, error_message = status_of(tree, agents, calls)
    ending = ending_of(tree, agents, calls, logs, run.has_roles)
    chats = [call for call in calls if call.lead.kind is _CHAT]
    chats = [call for call in chats if not (call.node and call.node.is_aside)] or chats
    mapped = mapped_fields(records)
    user_input = mapped.pop("user_input", None) or user_input_of(tree, agents, chats)
    final_output = mapped.pop("final_output", None) or final_output_of(tree, agents, chats, status)
    doubts = [*totals.doubts, *reading_doubts(run, ending.complete, final_output is not None)]
    if len(chats) > 1 and (first_turn := first_of_several_turns(tree, chats, user_input, final_output)):
        final_output = first_turn.answer
        doubts.append("several_turns")
    labels = merged_labels(records, tree, agents, calls)
    start, end = _time_range(
        [posted] if posted else records[: len(records) - len(logs)] or logs or run.remarks
    )
    tools = [node.facts.tool_name for node in tree.nodes if node.facts.tool_name is not None]
    hex_id = trace_id.hex()
    summary = RunSummary(
        id=f"{hex_id[:8]}-{hex_id[8:12]}-{hex_id[12:16]}-{hex_id[16:20]}-{hex_id[20:]}",
        agent_name=agents.name
        if tree.nodes
        else first_set(logs, "agent_name") or first_set(logs, "service") or agents.name,
        status=status,
        complete=ending.complete,
        agent_ended=ending.agent_ended,
        is_run=bool(calls or tools or agents.outermost or totals.usage.input or totals.usage.output)
        # A request may fail before any step that would make it a run, and is wanted most of all then.
        or (status == "error" and any(facts.is_genai or facts.call for facts in records)),
        session_id=session_of(records),
        started_at=from_micros(start // 1000),
        ended_at=from_micros(end // 1000),
        created_at=from_micros(created_us),
        duration_ms=milliseconds(end - start),
        user_input=user_input,
        final_output=final_output,
        user_input_preview=user_input and user_input[:PREVIEW_CHARS],
        final_output_preview=final_output and final_output[:PREVIEW_CHARS],
        error_message=error_message,
        cost_partial=bool(doubts) and cost_is_partial(doubts),
        doubts=list(known_doubts(doubts)),
        span_count=sum(node.facts.is_a_step for node in tree.nodes) if posted else len(tree.nodes),
        llm_call_count=len(calls),
        model_names=distinct(call.model_name for call in calls),
        tool_names=distinct(tools + [name for call in calls for name in call.facts.tool_names]),
        child_agents=distinct(name for name, _ in agents.children),
        prompt=agents.prompt,
        source_type=labels.source_type or "production",
        tags=list(labels.tags or ()),
        metadata=labels.metadata or {},
        **{name: getattr(labels, name) for name in _COPIED_LABELS},
        **token_fields(totals.usage, totals.cost),
    )
    for name, value in mapped.items():
        setattr(summary, name, value)
    if labels.experiment_id or labels.routing_id:
        summary.experiment = find_experiment(tree.nearest_the_root(), logs, agents.name)
    if posted:
        add_stated(summary, posted, chats)
    if with_skills := [facts for facts in records if facts.skills]:
        add_skills(
            summary, sorted(with_skills, key=lambda facts: (facts.start, facts.span_id, facts.record_id))
        )
    return summary


def _time_range(records: list[Facts]) -> tuple[int, int]:
    times = [facts.start for facts in records] + [facts.start + facts.duration for facts in records]
    start, end = min(times), max(times)
    if start in _PLAUSIBLE_TIMES and end in _PLAUSIBLE_TIMES:
        return start, end
    times = [time for time in times if time in _PLAUSIBLE_TIMES] or times
    return min(times), max(times)


def distinct(names: Iterable[str | None]) -> list[str]:
    return list(dict.fromkeys(filter(None, names)))
