"""What dialects fill in for one record, and how a dialect announces itself."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from msgspec import Struct, field
from msgspec.structs import asdict, replace

from spanfold.mapping.content.histories import History, ParsedHistories
from spanfold.mapping.content.json_values import decode_cut_json
from spanfold.mapping.facts import NO_ROLE, Kind, Labels, PostedFacts, Role, ScoreFacts, SkillFacts
from spanfold.mapping.scalars import as_count
from spanfold.mapping.source import Source
from spanfold.mapping.traits import NO_TRAITS, Traits
from spanfold.model.doubts import Doubt
from spanfold.model.evaluation import Decision
from spanfold.model.trace import SpanType
from spanfold.otlp.values import Attributes


class CountNames:
    """The attribute names of token counts, by count, the preferred name first."""

    def __init__(self, names: Mapping[str, Sequence[str]]) -> None:
        self._places = {
            name: (-rank, count, name) for count in names for rank, name in enumerate(names[count])
        }

    def read(self, attributes: Attributes) -> dict[str, int]:
        places = self._places
        counts = {}
        for _, count, name in sorted([places[name] for name in attributes if name in places]):
            if (value := as_count(attributes[name])) is not None:
                counts[count] = value
        return counts


class Reading(Struct, gc=False):
    """One record in dialect-free terms.

    Values stand as the sender gave them; `extract` checks their types and settles their spelling.
    """

    kind: Kind = Kind.OTHER
    span_type: SpanType | None = None
    failed: bool = False
    """The attributes tell of a failure that the span's status may not."""
    error: Any = None
    """The failure's message, where the span's status has none."""
    is_control_flow: bool = False
    """The span's error status comes from an exception that a framework raises on purpose."""
    is_marked_as_root: bool = False
    role: Role = NO_ROLE
    home: Any = None
    """What the record is stored under, if not its trace: a prompt's id, or a session's."""
    continues_session: Any = None
    """A session whose records from now on belong to this record's trace."""
    name: Any = None
    """In place of a span name that people cannot read."""
    seconds: Any = None
    """How long the step took, for a record that is sent when it ends and has no length itself."""
    agent_name: Any = None
    trace_name: Any = None
    session_id: Any = None
    session_is_guessed: bool = False
    """Only the look of an attribute's name says that it is a session."""
    tool_name: Any = None
    tool_call_id: Any = None

    provider: Any = None
    request_model: Any = None
    response_model: Any = None
    response_id: Any = None
    finish_reason: Any = None
    service_tier: Any = None
    """The tier that served the call, as `asked_tier` is the one that its request named."""
    asked_tier: Any = None
    is_batch: bool = False
    speed: Any = None
    region: Any = None
    address: Any = None
    """The host or the URL that the call went to."""
    request: Any = None
    """The provider's own request. Set from `input` when that turns out to be one."""
    response: Any = None
    """The provider's own reply, or as much of it as the record has."""
    output_type: Any = None
    counts: dict[str, int] = field(default_factory=dict)
    """Under the keys input, output, cache_read, cache_write, reasoning and total."""
    counts_are_guessed: bool = False
    """Only the look of their attributes' names says what they count."""
    omits_an_empty_cache: bool = False
    """The emitter counts cached tokens whenever there are any, so no count means none."""
    first_token_ms: Any = None
    ends_early: bool = False
    stated_cost: float | None = None
    """What the application or its gateway says that the call cost. It stands in place of any price."""
    doubts: tuple[Doubt, ...] = ()
    senders_cost: Any = None
    """An instrumentor's estimate. It stands only where there is no price, since its tables may be old."""
    counted_units: dict[str, int] = field(default_factory=dict)
    """What the usage counts beyond plain tokens, such as audio and searches."""
    units: dict[str, int] | None = None
    modalities: dict[str, list[str]] | None = None
    """This and `units` are set where the content that they would be found in has been dropped."""
    seen_finish: tuple[Any, Any] | None = None

    system: Any = None
    """System instructions that were sent apart from the messages."""
    input: Any = None
    """A call's messages in any provider's shape, or its whole request. On other spans, any value."""
    output: Any = None
    """A model call's reply, or the provider's whole response."""
    question: str | None = None
    """What the user asked, where the last user message has more than that."""
    gist_is_guessed: bool = False
    unread: Literal["call", "tool"] | None = None
    """The step that it resembles, if it could not be read as one."""
    mapped: dict[str, str] | None = None
    truncated: bool = False
    message_index: Any = None
    """For a log record that holds one message or choice, its place, where the emitter numbers them."""

    labels: Labels | None = None
    bookkeeping: tuple[str, ...] = ()
    """The emitter's attributes and metadata keys with names that elsewhere are the application's own."""
    carried_attributes: Attributes | None = None
    """On a posted span, its own attributes, which may state the run's user, tags and so on."""
    skills: SkillFacts | None = None
    scores: tuple[ScoreFacts, ...] = ()
    decision: tuple[Decision, str] | None = None
    annotation: tuple[str, tuple[str, ...]] | None = None
    posted: PostedFacts | None = None
    posted_object: dict[str, Any] | None = None

    histories: ParsedHistories | None = None
    parsed: History | None = None

    @property
    def history(self) -> History | None:
        """Where `input` came from, unless a dialect has replaced it. None may change it in place."""
        return self.parsed if self.parsed and self.parsed.messages is self.input else None

    def play(self, **role: Any) -> None:
        self.role = replace(self.role, **role)

    def label(self, labels: Labels) -> None:
        """Adds to what earlier dialects have declared about the run."""
        stated = {name: value for name, value in asdict(labels).items() if value is not None}
        self.labels = replace(self.labels, **stated) if self.labels else labels

    def decode(self, value: Any) -> Any:
        """Parse a value that should be JSON. Text that was cut short gives what it holds, and is flagged."""
        decoded, cut = decode_cut_json(value)
        self.truncated |= cut
        return decoded

    def decode_history(self, value: Any) -> Any:
        """As `decode`, for messages that the run's next call is likely to repeat."""
        self.parsed = self.histories.parse(value) if self.histories else None
        return self.parsed.messages if self.parsed else self.decode(value)


@dataclass(frozen=True)
class Dialect:
    """A dialect reads the records that any one of `scopes`, `names` and `markers` picks."""

    read: Callable[[Source, Reading], None]
    scopes: tuple[str, ...] = ()
    """How the scope's name starts."""
    names: tuple[str, ...] = ()
    """How the record's name starts, for an emitter that shares its scope with a whole application."""
    markers: tuple[str, ...] = ()
    """Attribute names, on the record or on its resource."""
    keeps: Callable[[Source], bool] | None = None
    """Which log records it wants, apart from the conventions' events."""
    parameters: Callable[[Source], dict[str, Any]] | None = None
    """A model call's settings. Apart from `read` because only the detail needs them."""
    omits_an_empty_cache: bool = False
    traits: Traits = NO_TRAITS
