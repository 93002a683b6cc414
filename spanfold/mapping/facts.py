"""The little that the fold needs to know of one record.

Facts are stored, so a field may be added, with a default, but never renamed or given another meaning.
Raise REVISION whenever the same records would fold to a different run.
"""

from enum import IntEnum
from typing import Literal

import msgspec
from xxhash import xxh32_intdigest

from spanfold.model.doubts import Doubt
from spanfold.model.evaluation import Decision
from spanfold.model.experiment import Arm
from spanfold.model.trace import PromptRecord, RunStatus, SourceType, SpanType

REVISION = 41
# Records of an earlier revision have no rows in `texts`. Each remap raises a record's own, hence the gap.
FIRST_SEARCHABLE_REVISION = 32
# Of a run's tags, and of its metadata.
MAX_ITEMS = 50
_SDKS_SERVICES = ("laminar-tracer-resource", "promptflow", "node")


class Kind(IntEnum):
    OTHER = 0
    AGENT = 1
    WORKFLOW = 2
    """Holds agents or calls. It may carry the run's input, output and name, but is no run by itself."""
    CHAT = 3
    EMBEDDING = 4
    TOOL = 5


class Usage(msgspec.Struct, array_like=True, frozen=True, gc=False):
    """Input includes both cache counts, and output includes reasoning."""

    input: int | None = None
    output: int | None = None
    cache_read: int | None = None
    cache_write: int | None = None
    reasoning: int | None = None


class Rates(msgspec.Struct, array_like=True, frozen=True, gc=False):
    """Prices in picodollars, whole numbers so that sums are exact. All but `request` are for one token."""

    input: int
    output: int
    cache_read: int
    cache_write: int
    reasoning: int
    request: int = 0

    def price_of(self, usage: Usage) -> int:
        read, written, reasoning = usage.cache_read or 0, usage.cache_write or 0, usage.reasoning or 0
        return (
            ((usage.input or 0) - read - written) * self.input
            + read * self.cache_read
            + written * self.cache_write
            + ((usage.output or 0) - reasoning) * self.output
            + reasoning * self.reasoning
            + self.request
        )


class CallFacts(msgspec.Struct, omit_defaults=True, gc=False):
    """What a record says of a model call: its own, or for a log record, the one it belongs to."""

    request_model: str | None = None
    response_model: str | None = None
    provider: str | None = None
    likely_provider: str | None = None
    """Inferred from the model's name, for when no record of the call names a provider."""
    response_id: str | None = None
    finish_reason: str | None = None
    tool_names: tuple[str, ...] = ()
    tool_keys: tuple[int, ...] = ()
    """For each of `tool_names`, the `call_key` of its request's id."""
    usage: Usage | None = None
    rates: Rates | None = None
    """Fixed on arrival, so that a later price change cannot set a run's list row against its detail."""
    seller_is_certain: bool = False
    """The rates, or the lack of them, follow from the address that was called, and not from a guess."""
    surcharge: int | None = None
    """What audio, images, long cache writes and hosted tools add. None if the record tells of none."""
    has_unpriced_part: bool = False
    doubts: tuple[Doubt, ...] = ()
    """Those that this record alone raises about the cost, beside `has_unpriced_part`."""
    terms_weight: int = 0
    """How sure the record is of the call's tier and speed. The surest record's rates are the call's."""
    stated_cost: int | None = None
    senders_cost: int | None = None
    """The emitter's own estimate, for a model that has no rates."""
    ends_early: bool = False
    """The span ends when a stream is set up, before the request is made."""
    omits_an_empty_cache: bool = False
    first_token_ms: int | None = None
    is_counted_elsewhere: bool = False
    """Set by the fold: it has no usage of its own, because another call's includes it."""


class Labels(msgspec.Struct, omit_defaults=True, gc=False):
    """What the sender declares about the run."""

    agent_name: str | None = None
    source_type: SourceType | None = None
    manifest_id: str | None = None
    parent_trace_id: str | None = None
    prompt: PromptRecord | None = None
    prompt_framework_agent: str | None = None
    routing_id: str | None = None
    experiment_id: str | None = None
    experiment_arm: Arm | None = None
    user_id: str | None = None
    environment: str | None = None
    release: str | None = None
    tags: tuple[str, ...] | None = None
    metadata: dict[str, str] | None = None
    own_attributes: dict[str, str] | None = None
    """The sender's own. They are the run's metadata only if this span is around the agent."""


class SkillRef(msgspec.Struct, array_like=True, frozen=True, gc=False):
    name: str
    content_hash: str | None = None
    version_id: str | None = None
    version_number: int | None = None


class SkillLoad(msgspec.Struct, array_like=True, frozen=True, gc=False):
    """One sight of a call to a skill loader: the request, the tool's span, or the result sent back."""

    stage: Literal["asked", "ran", "returned"]
    name: str | None
    call_id: str | None
    refused: bool = False
    bodies: tuple[SkillRef, ...] = ()


class SkillFacts(msgspec.Struct, omit_defaults=True, gc=False):
    """The first five are what the sender declares, with None for not reported. The rest were seen."""

    offered: tuple[str, ...] | None = None
    delivered: tuple[str, ...] | None = None
    loaded: tuple[str, ...] | None = None
    active: tuple[SkillRef, ...] | None = None
    versions: tuple[SkillRef, ...] = ()
    named: tuple[str, ...] = ()
    pasted: tuple[SkillRef, ...] = ()
    """Matched on arrival, so that a later edit of a skill cannot change what a run had."""
    loads: tuple[SkillLoad, ...] = ()


class ScoreFacts(msgspec.Struct, omit_defaults=True, gc=False):
    name: str
    source: str
    value: float | None = None
    passed: bool | None = None
    label: str | None = None
    reason: str | None = None
    category: str | None = None
    source_label: str | None = None
    eval_version: str | None = None
    metadata: str | None = None
    """As JSON."""
    span_id: str | None = None
    """For a score that came through the API, the step that it names."""
    created_us: int | None = None
    """For a score that Spanfold exported, when it was first given."""


class PostedFacts(msgspec.Struct, omit_defaults=True, gc=False):
    """Marks a span that was made from a posted run. Only a `span` part is among the run's spans."""

    part: Literal["run", "span", "call"]
    digest: str
    """The same for all the parts of one posting."""
    id: str | None = None
    """As it was posted."""
    parent_id: str | None = None
    status: RunStatus | None = None
    """Set unless the part succeeded."""
    running: bool = False
    turn_index: int | None = None
    error_code: str | None = None
    error_message: str | None = None
    latency_ms: int | None = None
    call_role: str | None = None
    # The rest comes only with a run that Spanfold exported.
    scope: str | None = None
    agent_name: str | None = None
    is_run: bool = True
    agent_ended: bool = False
    decision: Decision | None = None
    doubts: tuple[Doubt, ...] = ()


class Role(msgspec.Struct, omit_defaults=True, frozen=True, gc=False):
    """The part that a record plays in its run, where the tree of spans does not show it."""

    step: Kind | None = None
    """On a log record, the kind of step that it tells of. With no span for that step, it stands for one."""
    step_id: str | None = None
    """The same on all the records of one step."""
    asked_by: str | None = None
    """On a tool whose request is not recorded, the `step_id` of the call that made it. Empty if unknown.
    An event with this and no `step` says that such a tool is about to run."""
    is_aside: bool = False
    """It and all below it are no part of the run's conversation, such as a call that writes a title."""
    is_tentative: bool = False
    """Its kind is a guess. A call stands only if it has usage and no other span tells of it. A tool or an
    agent stands only in a run that has a call."""
    is_likely: bool = False
    """A tentative call that stands even without usage, as one that was refused does."""
    needs_a_step: bool = False
    """A tentative agent that stands only if it has a call or a tool of its own."""
    has_no_name: bool = False
    """A tool that has only its span's name, so the name in the model's request is better."""
    is_a_fetch: bool = False
    """It reads a response that another request has made."""
    is_phase: bool = False
    """If it fails, so does its parent."""
    ends_with_last_call: bool = False
    """An agent that reports no failure of its own. It has failed if its last model call has."""
    is_running_total: bool = False
    """Its usage may include that of earlier calls in the same tool loop, or of an agent's earlier runs."""
    is_in_a_prompt: bool = False
    """A step of a coding agent whose root span ends before the prompt does."""
    is_final: bool = False
    """Its call is the last of the prompt, unless it asked for tools or another call follows."""
    splits: Literal["by_time", "by_span", "by_turn"] | None = None
    """It is stored in a session of runs. Each lasts until the next begins, or is all below one span.
    Turns are split by time too, and leave out the spans that are around several of them."""
    begins: Literal["surely", "probably"] | None = None
    """A run begins here. `probably` counts only in a session where nothing begins surely."""
    asks_session: str | None = None
    """On a tool that hands work to a subagent, the session in which that one does it."""


NO_ROLE = Role()


class Link(msgspec.Struct, array_like=True, frozen=True, gc=False):
    """A note with no payload, stored beside the records that it is about.

    - `gap`: these records were deleted with the run `run_id`. In a session it also marks where that began.
    - `continues`: what follows in this session belongs to the trace `run_id`.
    """

    kind: Literal["gap", "continues"]
    run_id: bytes
    record_ids: tuple[int, ...] = ()


class Facts(msgspec.Struct, omit_defaults=True, gc=False):
    span_id: bytes
    """For a log record, the span that it names."""
    start: int
    duration: int = 0
    parent_id: bytes = b""
    remote_parent: bool = False
    is_marked_as_root: bool = False
    """It has a parent, and its emitter says that the application's part of the trace begins here."""
    log_position: tuple[int, int, int] | None = None
    """Set on log records only: where the record stands among those of its span."""
    name: str = ""
    scope: str = ""
    service: str | None = None
    kind: Kind = Kind.OTHER
    span_type: SpanType | None = None
    """Set when the type does not follow from `kind`."""
    error: str | None = None
    """Set, though perhaps empty, when the span failed."""
    error_type: str | None = None
    agent_name: str | None = None
    """An agent's or a workflow's own name; on any other record, the agent that it says it is part of."""
    trace_name: str | None = None
    """What the application calls the whole run."""
    session_id: str | None = None
    session_is_guessed: bool = False
    tool_name: str | None = None
    tool_call_id: str | None = None
    question: str | None = None
    answer: str | None = None
    gist_is_guessed: bool = False
    """Only the look of their attributes' names says that these two are a question and an answer."""
    earlier_question: int | None = None
    """On a call that follows a reply with no tool in between, the `call_key` of what was asked before."""
    raw_input: str | None = None
    """Structured input with no question in it, for when no record has one."""
    raw_output: str | None = None
    call: CallFacts | None = None
    seen_finish: tuple[str, str] | None = None
    """The response id and finish reason of a call that some other span made."""
    labels: Labels | None = None
    skills: SkillFacts | None = None
    posted: PostedFacts | None = None
    scores: tuple[ScoreFacts, ...] = ()
    decision: tuple[Decision, str] | None = None
    """With the digest of the scores on which it was taken."""
    annotation: tuple[str, tuple[str, ...]] | None = None
    """Its id, and the marks by which the list finds its run. One that was deleted has none."""
    media_id: str | None = None
    """Set on a record that holds an uploaded file."""
    role: Role = NO_ROLE
    unread: Literal["call", "tool"] | None = None
    """It has attributes that look like those of such a step, and nothing has read them."""
    is_genai: bool = False
    """It is no step, but has attributes of the GenAI conventions."""
    mapped: dict[str, str] | None = None
    """The run's fields that a workspace's mapping has taken from it. They outrank those of any other span."""
    link: Link | None = None
    is_a_guest: bool = False
    """Set by the fold on a record of another trace. It adds to a step of the run, and makes none."""
    child: bytes | None = None
    """Set on a pointer, and nothing else is: the id of a trace that names this one as its parent."""
    deleted: bool = False
    """Set on a tombstone, which no sender can make: the run is gone, whatever else is stored for it."""
    unmapped: bool = False
    """Its dialect failed, so some of the other facts are missing."""
    record_id: int = 0
    """Filled in on reading: it is a column of its own."""

    @property
    def end(self) -> int:
        return self.start + self.duration

    @property
    def is_an_entry(self) -> bool:
        """Its parent is another service's or a made-up one, and so may never arrive."""
        return self.remote_parent or self.is_marked_as_root

    @property
    def is_stated(self) -> bool:
        """Its sender lists each step once and says what it is, so it is never merged with another."""
        return self.posted is not None

    @property
    def is_a_step(self) -> bool:
        """False for a span that only carries a run or a model call, and is not shown among the spans."""
        return self.posted is None or self.posted.part == "span"

    @property
    def stated_agent(self) -> str | None:
        return self.posted.agent_name if self.posted else None

    @property
    def stated_duration_ms(self) -> int | None:
        return self.posted.latency_ms if self.posted else None

    @property
    def shown_id(self) -> str:
        """The span's id as its sender knows it."""
        return (self.posted and self.posted.id) or self.span_id.hex()

    @property
    def own_service(self) -> str | None:
        """None for what a tracing SDK calls every application that has not named itself."""
        name = self.service or ""
        return None if name.startswith("unknown_service") or name in _SDKS_SERVICES else self.service


def call_key(text: str) -> int:
    """Stands for an id or a question, which facts only need to compare."""
    return xxh32_intdigest(text.encode(errors="replace"))


encode_facts = msgspec.msgpack.Encoder().encode
TOMBSTONE = encode_facts(Facts(b"", 0, log_position=(0, 0, 0), deleted=True))
decode_facts = msgspec.msgpack.Decoder(Facts).decode
