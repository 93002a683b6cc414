"""A run as the SDK or a script posts it.

Only what would file a run in the wrong place is refused. As over OTLP, a nonsensical count gives null.
"""

from dataclasses import dataclass
from typing import Annotated, Any, Literal, NamedTuple
from uuid import UUID

from pydantic import AfterValidator, Field

from spanfold.model.schema import AgentName, Moment, SdkBody, documented
from spanfold.model.trace import SourceType

Layout = Literal["one", "array", "bulk", "lines"]
"""One run, an array of them, an object with that array under `traces`, or one run a line."""

STEP_KEYS = ("spans", "llm_calls")
IMPORT_DEFAULTS = {"source_type": "manual"}


def _not_nil(run_id: UUID) -> UUID:
    if not run_id.int:
        raise ValueError("an id must not be all zeros")
    return run_id


class Timed(SdkBody):
    started_at: Moment | None = None
    """A time with no zone is UTC."""
    ended_at: Moment | None = None


class PostedSpan(Timed):
    id: str | int | None = None
    parent_span_id: str | int | None = None
    span_type: str | None = None
    name: str | None = None
    status: str | None = None
    input_preview: Any = None
    output_preview: Any = None
    attributes: dict[str, Any] | None = None


class PostedCall(Timed):
    id: str | int | None = None
    span_id: str | int | None = None
    provider: str | None = None
    model_name: str | None = None
    status: str | None = None
    rendered_input: Any = None
    output: Any = None
    tool_calls: list[dict[str, Any]] | None = None
    input_tokens: Any = None
    """As the provider gave it: for Anthropic, without the cache counts."""
    output_tokens: Any = None
    cache_read_tokens: Any = None
    cache_creation_tokens: Any = None
    latency_ms: Any = None
    time_to_first_token_ms: Any = None
    cost_usd: Any = None


class PostedRun(Timed):
    id: Annotated[UUID, AfterValidator(_not_nil)] | None = None
    """Made up if absent."""
    agent_name: AgentName
    status: Literal["success", "error", "degraded", "partial", "running"] | None = None
    source_type: SourceType | None = None
    session_id: str | int | None = None
    user_id: Any = None
    environment: Any = None
    release: Any = None
    tags: Any = None
    """A list of texts."""
    metadata: Any = None
    """An object of short texts, numbers and flags."""
    manifest_id: str | None = None
    parent_trace_id: str | None = None
    user_input: Any = None
    user_input_preview: Any = None
    final_output: Any = None
    final_output_preview: Any = None
    spans: list[PostedSpan] | None = None
    llm_calls: list[PostedCall] | None = None
    eval_scores: list[dict[str, Any]] | None = Field(None, max_length=1000)


class PostedRuns(SdkBody):
    traces: list[PostedRun]


@documented
@dataclass(slots=True)
class Receipt:
    id: str
    trace_id: str
    agent_name: str
    spans: int
    llm_calls: int
    status: Literal["ok"] = "ok"


@documented
@dataclass(slots=True)
class ItemError:
    """Why one run of several was not stored."""

    index: int
    """Its place in the array, from 0; in a file, its line number."""
    trace_id: str | None
    code: Literal["invalid_trace", "trace_id_conflict", "server_fault"]
    error: str
    detail: list[dict[str, Any]]
    """As in a 422."""
    deleted: bool = False
    """True when the id is taken by a run that was deleted."""


class Posted(NamedTuple):
    receipts: list[Receipt]
    errors: list[ItemError]
