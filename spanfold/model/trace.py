"""The RunTrace model, as the API returns it."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field

from spanfold.model.doubts import Doubt
from spanfold.model.evaluation import Breakdown, Outcome, Score, Verdict
from spanfold.model.experiment import MAX_EXPERIMENT_ID_CHARS, Arm, RunExperiment
from spanfold.model.fields import Filter, between, filters_of
from spanfold.model.manifest import Compat
from spanfold.model.message import Message
from spanfold.model.schema import a_pair, documented, one_spelling
from spanfold.model.skill import DeliverySite, RunSkill

RunStatus = Literal["success", "error", "degraded"]
StepStatus = Literal["success", "error", "partial", "running"]
"""The last two come only in posted runs."""
SpanType = Literal[
    "agent", "llm", "tool", "retrieval", "router", "judge", "handoff", "guardrail", "memory", "planning",
    "chain", "other",
]  # fmt: skip
SourceType = Literal[
    "production", "test", "evaluation", "sdk", "manual", "synthetic", "development", "sandbox",
    "distillation", "snapshot", "file", "url", "eval_replay", "sample", "demo", "hosted_trial",
]  # fmt: skip

PREVIEW_CHARS = 200
RUN_TEXT_CHARS = 20_000
ERROR_CHARS = 2000
# A run that is not complete counts as ended after so long without a record.
QUIET_SECONDS_AFTER_ITS_AGENT = 120
QUIET_SECONDS_OTHERWISE = 3600


@documented
@dataclass(slots=True)
class PromptRecord:
    """The prompt that an agent was given, from `decimal.*` attributes."""

    agent: str | None
    source: str | None
    version: int | None
    content_hash: str | None
    variables: list[str] | None
    skills_unavailable: str | None


@documented
@dataclass(slots=True, kw_only=True)
class TokenCounts:
    # Docstrings here would not reach the schemas of the subclasses.
    input_tokens: Annotated[
        int | None, Field(description="Includes cache reads and writes. Null means not reported.")
    ]
    output_tokens: Annotated[int | None, Field(description="Includes reasoning.")]
    total_tokens: Annotated[int | None, *between("total_tokens", int, "tokens")]
    cache_read_tokens: int | None
    cache_creation_tokens: int | None
    reasoning_tokens: int | None
    cost_usd: Annotated[
        float | None,
        Field(description="As stated, else from price tables. Null when no price is known."),
        *between("cost_usd", float, "cost"),
    ]


@documented
@dataclass(slots=True, kw_only=True)
class RunSummary(TokenCounts):
    """One run, without its steps: a row of the list."""

    id: str
    """The OpenTelemetry trace id, spelled as a UUID."""
    agent_name: Annotated[str, Filter(flag="--agent", help="The run's agent.")]
    status: Annotated[RunStatus, Filter(flag="--status", help="success, error or degraded.")]
    complete: bool
    """False until the root span has arrived, or a coding agent has given its answer."""
    agent_ended: bool = False
    """True once the outermost agent has ended, even if the run is not complete."""
    is_run: bool
    """False for a trace with no model call, tool execution or agent invocation."""
    source_type: Annotated[SourceType, Filter()]
    session_id: Annotated[str | None, Filter(flag="--session", help="The run's session.")]
    manifest_id: Annotated[str | None, Filter(takes=Annotated[str, AfterValidator(one_spelling)])]
    parent_trace_id: str | None
    started_at: datetime
    ended_at: datetime
    created_at: datetime
    """When the first record of the trace arrived."""
    duration_ms: Annotated[int, *between("duration_ms", int, "duration-ms")]
    user_input: str | None
    """Up to 20,000 characters."""
    final_output: str | None
    """Up to 20,000 characters."""
    user_input_preview: str | None
    final_output_preview: str | None
    error_message: str | None
    """Why the run failed."""
    cost_partial: bool
    """True when `cost_usd` is not the whole or the exact cost. `doubts` says why."""
    span_count: Annotated[int, Filter("has_spans", takes=bool, match="is_set")]
    llm_call_count: Annotated[int, Filter("has_llm_calls", takes=bool, match="is_set")]
    model_names: Annotated[
        list[str], Filter("model_name", takes=str, match="has", help="A call has this `model_name`.")
    ]
    tool_names: Annotated[
        list[str], Filter("tool_name", takes=str, match="has", help="This tool ran, or was asked for.")
    ]
    """Tools that ran, or that a model asked for."""
    child_agents: list[str]
    """Other agents in the run, and the agents of its child runs."""
    prompt: Annotated[
        PromptRecord | None,
        Filter("prompt_version", "prompt_version", Annotated[int, Field(ge=1, le=2**63 - 1)]),
    ]
    doubts: Annotated[
        list[Doubt], Filter("doubt", takes=Doubt, match="has", flag="--doubt", help="The run has this doubt.")
    ] = field(default_factory=list)
    """What Spanfold could not read or price. Empty for a run that was read fully."""
    user_id: Annotated[str | None, Filter(flag="--user", help="The end user whom the run served.")] = None
    environment: Annotated[str | None, Filter(flag="--environment", help="Such as production.")] = None
    release: Annotated[str | None, Filter(flag="--release", help="The version of the application.")] = None
    tags: Annotated[
        list[str], Filter("tag", takes=str, match="has_all", flag="--tag", help="Several must all hold.")
    ] = field(default_factory=list)
    metadata: Annotated[
        dict[str, str],
        Filter(
            takes=Annotated[str, Field(max_length=4096), AfterValidator(a_pair)],
            match="has_pair",
            flag="--metadata",
            help="KEY=VALUE. Different keys must all hold.",
        ),
    ] = field(default_factory=dict)
    routing_id: str | None = None
    experiment: Annotated[
        RunExperiment | None,
        Filter(column="experiment_id", takes=Annotated[str, Field(max_length=MAX_EXPERIMENT_ID_CHARS)]),
        Filter("experiment_arm", "experiment_arm", Arm),
    ] = None
    skills_offered_in_prompt: list[str] | None = None
    """On all the skill fields, null means not reported, and an empty list means that there were none."""
    skills_delivered: list[str] | None = None
    skills_delivered_versions: list[RunSkill] | None = None
    skills_loaded_by_agent: list[str] | None = None
    active_skills: Annotated[
        list[RunSkill] | None,
        Filter("skill_name", "skill_steps", str, "has", "active:", help="Among the run's `active_skills`."),
    ] = None
    """The loaded skills, and any that the sender declared."""
    turn_index: int | None = None
    eval_score: float | None = None
    """The mean of the scores from 0 to 1."""
    eval_outcome: Annotated[
        Outcome | None, Filter(help="What the scores say, whatever decision has been recorded.")
    ] = None
    """What the scores say. Null when there are none."""
    eval_verdict: Verdict | None = None
    """The recorded decision, until the scores change; else `eval_outcome`."""
    scores: dict[str, str] = field(default_factory=dict)
    """By its name, each score in brief: its label, its value, or `pass` or `fail` for a plain check."""
    compat: Compat | None = None
    """Set in a list that was asked for `target_manifest_id` or `compat_status`."""


@documented
@dataclass(slots=True)
class SpanEvent:
    """An event on a span, or a GenAI log record that names the span."""

    name: str
    timestamp: datetime
    attributes: dict[str, Any]
    body: Any = None


@documented
@dataclass(slots=True)
class SpanLink:
    trace_id: str
    span_id: str
    attributes: dict[str, Any]


@documented
@dataclass(slots=True, kw_only=True)
class TraceSpan:
    """One step. The fields from `input_preview` on are content."""

    id: str
    parent_span_id: str | None
    span_type: SpanType
    name: str
    status: StepStatus
    error_message: str | None
    started_at: datetime
    ended_at: datetime
    duration_ms: int
    agent_name: str | None
    """The agent that was acting."""
    tool_name: str | None
    scope: str
    """The instrumentation library that made the span."""
    input_preview: str | None = None
    output_preview: str | None = None
    input: Any = None
    """What went in. A model call's messages are on its `llm_calls` entry."""
    output: Any = None
    attributes: dict[str, Any] | None = None
    resource: dict[str, Any] | None = None
    events: list[SpanEvent] | None = None
    links: list[SpanLink] | None = None


@documented
@dataclass(slots=True, kw_only=True)
class ToolCallRecord:
    """A tool that a model asked for, joined to its execution."""

    id: str | None
    tool_name: str
    args: Any = None
    result: Any = None
    status: StepStatus | None = None
    """Null when no span of the execution was sent."""
    error_message: str | None = None
    latency_ms: int | None = None
    span_id: str | None = None
    tool_version: str | None = None


@documented
@dataclass(slots=True, kw_only=True)
class LlmCallRecord(TokenCounts):
    """One real model call, however many spans and log records told of it."""

    id: str
    span_id: str | None
    agent_name: str | None
    operation: Literal["chat", "embeddings"]
    provider: str | None
    model_name: str | None
    """The model that answered, else the one that was asked for."""
    request_model: str | None
    response_id: str | None
    status: StepStatus
    error_message: str | None
    finish_reason: str | None
    """`stop`, `tool_calls`, `length`, `content_filter` or `error`; any other reason in lower case."""
    started_at: datetime
    ended_at: datetime
    latency_ms: int | None
    tool_calls: list[ToolCallRecord]
    cost_partial: bool = False
    """True when `cost_usd` is not the whole or the exact cost. `doubts` says why."""
    doubts: list[Doubt] = field(default_factory=list)
    time_to_first_token_ms: int | None = None
    """Null unless the sender measured it, which most do only for a streamed call."""
    call_role: str | None = None
    temperature: float | None = None
    max_output_tokens: int | None = None
    streaming: bool | None = None
    parameters: dict[str, Any] | None = None
    rendered_input: list[Message] | None = None
    output: Message | None = None
    other_outputs: list[Message] | None = None
    """The further choices, when more than one was asked for."""
    content_truncated: bool | None = None
    """True when the sender's attribute limit cut the messages short."""


@documented
@dataclass(slots=True, kw_only=True)
class RunTrace(RunSummary):
    """One run with its steps, each list in start order."""

    spans: list[TraceSpan]
    llm_calls: list[LlmCallRecord]
    children: list[RunSummary]
    """The runs that name this one as their parent."""
    eval_scores: list[Score]
    eval_breakdown: Breakdown | None = None
    """Null for a run with no verdict."""
    skills_delivered_sites: list[DeliverySite] = field(default_factory=list)
    error_code: str | None = None
    session_metadata: dict[str, Any] = field(default_factory=dict)


@documented
@dataclass(slots=True)
class SpanDetail:
    """One span with its content, and the model calls that it stands for."""

    span: TraceSpan
    llm_calls: list[LlmCallRecord]


FIELD_FILTERS: dict[str, Filter] = filters_of(RunSummary)
