"""Model calls and tool steps as flat tables, each row with the fields of its run."""

from collections.abc import Iterator
from typing import Any, get_type_hints

from spanfold.model.trace import LlmCallRecord, RunTrace, TokenCounts, TraceSpan

_OF_THE_RUN = {
    "trace_id": "id",
    "run_agent_name": "agent_name",
    "run_status": "status",
    **{
        name: name
        for name in ("source_type", "session_id", "user_id", "environment", "release", "tags", "metadata")
    },
}
_SHARED = ("id", "agent_name", "status", "error_message", "started_at", "ended_at")
_OWN = {
    "calls": (
        *_SHARED, "span_id", "operation", "provider", "model_name", "request_model", "finish_reason",
        "latency_ms",
        "time_to_first_token_ms", *TokenCounts.__dataclass_fields__, "cost_partial", "doubts",
    ),
    "tools": (*_SHARED, "parent_span_id", "tool_name", "duration_ms"),
}  # fmt: skip


def column_hints(table: str) -> dict[str, Any]:
    of_a_run, of_a_step = (
        get_type_hints(RunTrace),
        get_type_hints(LlmCallRecord if table == "calls" else TraceSpan),
    )
    return {name: of_a_run[field] for name, field in _OF_THE_RUN.items()} | {
        name: of_a_step[name] for name in _OWN[table]
    }


def flat_rows(table: str, run: RunTrace) -> Iterator[dict[str, Any]]:
    shared = {name: getattr(run, field) for name, field in _OF_THE_RUN.items()}
    for step in (
        run.llm_calls if table == "calls" else (span for span in run.spans if span.tool_name is not None)
    ):
        yield (
            shared
            | {name: getattr(step, name) for name in _OWN[table]}
            | {"agent_name": step.agent_name or run.agent_name}
        )
