"""The steps of a run from facts alone: everything but content."""

from collections.abc import Iterable
from dataclasses import fields

from spanfold.fold.calls import Call, agent_of, cost_of, latency_of
from spanfold.fold.run import FoldedRun
from spanfold.fold.totals import token_fields
from spanfold.fold.tree import Node, duration_of
from spanfold.mapping.content.json_values import decode_json
from spanfold.mapping.facts import Facts, Kind
from spanfold.model.doubts import cost_is_partial
from spanfold.model.evaluation import Score
from spanfold.model.record import from_micros
from spanfold.model.trace import (
    RUN_TEXT_CHARS,
    LlmCallRecord,
    RunSummary,
    RunTrace,
    SpanType,
    StepStatus,
    ToolCallRecord,
    TraceSpan,
)

_SPAN_TYPES: dict[Kind, SpanType] = {
    Kind.AGENT: "agent",
    Kind.CHAT: "llm",
    Kind.EMBEDDING: "llm",
    Kind.TOOL: "tool",
}


def outline(run: FoldedRun, children: list[RunSummary]) -> RunTrace:
    summary = run.row.summary
    return RunTrace(
        **{field.name: getattr(summary, field.name) for field in fields(RunSummary)},
        spans=[outline_span(node, run) for node in steps(run)],
        llm_calls=[outline_call(call, run) for call in run.calls],
        children=children,
        eval_scores=scores(run),
        error_code=run.posted.posted.error_code if run.posted and run.posted.posted else None,
    )


def steps(run: FoldedRun) -> list[Node]:
    return [node for node in run.tree.nodes if node.facts.is_a_step]


def call_id(call: Call) -> str:
    return call.lead.shown_id if call.spans else f"{call.lead.record_id:016x}"


def scores(run: FoldedRun) -> list[Score]:
    return [
        Score(
            name=score.name,
            score=score.value,
            passed=score.passed,
            label=score.label,
            reason=score.reason,
            category=score.category,
            source=score.source,
            source_label=score.source_label,
            eval_version=score.eval_version,
            metadata=decode_json(score.metadata),
            span_id=span_id,
            created_at=from_micros(score.created_us or record.end // 1000),
            merit=merit and round(merit, 12),
            in_verdict=in_verdict,
        )
        for score, record, span_id, merit, in_verdict in run.scores
    ]


def _status(facts: Facts, error: str | None) -> StepStatus:
    if error is not None:
        return "error"
    if facts.posted and (facts.posted.running or facts.posted.status):
        return "running" if facts.posted.running else "partial"
    return "success"


def outline_span(node: Node, run: FoldedRun) -> TraceSpan:
    facts = node.facts
    # A parent that is here, yet not this span's parent in the tree, was cut off to end a cycle.
    has_parent = node.parent or (facts.parent_id and facts.parent_id not in run.tree.by_id)
    parent_id = facts.posted.parent_id if facts.posted else facts.parent_id.hex()
    span = TraceSpan(
        id=facts.shown_id,
        parent_span_id=parent_id if has_parent else None,
        span_type=facts.span_type or _SPAN_TYPES.get(facts.kind, "other"),
        name=facts.name,
        status=_status(facts, facts.error),
        error_message=facts.error or None,
        started_at=from_micros(facts.start // 1000),
        ended_at=from_micros(facts.end // 1000),
        duration_ms=duration_of(facts),
        agent_name=node.agent,
        tool_name=facts.tool_name,
        scope=facts.scope,
    )
    if (posted := facts.posted) and posted.scope is not None:
        span.scope, span.agent_name = posted.scope, posted.agent_name
    return span


def outline_call(call: Call, run: FoldedRun) -> LlmCallRecord:
    lead, facts = call.lead, call.facts
    record = LlmCallRecord(
        id=call_id(call),
        span_id=lead.span_id.hex() or None,
        agent_name=agent_of(call, run.row.summary.agent_name),
        operation="embeddings" if lead.kind is Kind.EMBEDDING else "chat",
        provider=facts.provider or facts.likely_provider,
        model_name=call.model_name,
        request_model=facts.request_model,
        response_id=facts.response_id,
        status=_status(lead, call.error),
        error_message=call.error or None,
        finish_reason=call.finish_reason,
        started_at=from_micros(lead.start // 1000),
        ended_at=from_micros(lead.end // 1000),
        latency_ms=latency_of(call),
        time_to_first_token_ms=facts.first_token_ms,
        tool_calls=[ToolCallRecord(id=None, tool_name=name) for name in facts.tool_names],
        cost_partial=cost_is_partial(call.doubts),
        doubts=list(call.doubts),
        **token_fields(facts.usage, cost_of(facts)),
    )
    if posted := lead.posted:
        record.span_id, record.call_role = posted.parent_id, posted.call_role
    return record


def last_chat(run: FoldedRun) -> Call | None:
    """The call that gave the run's answer: the last of its conversation, its own agent's first."""
    agent = run.row.summary.agent_name
    chats = [
        call for call in run.calls if call.lead.kind is Kind.CHAT and not (call.node and call.node.is_aside)
    ]
    answered = [call for call in chats if call.answer and call.answer == run.row.summary.final_output]
    own = [call for call in chats if agent_of(call, agent) == agent]
    return next(reversed(answered or own or chats), None)


def uncut(text: str | None, candidates: Iterable[str | None]) -> str | None:
    """A run has only the start of a long text, and its call has all of it."""
    if not text or len(text) < RUN_TEXT_CHARS:
        return text
    return next((whole for whole in candidates if whole and whole.lstrip().startswith(text[:1000])), text)
