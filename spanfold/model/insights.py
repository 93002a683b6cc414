"""What goes badly, where money is wasted, what users ask, and where two runs part."""

from dataclasses import dataclass, field
from typing import Literal

from spanfold.model.schema import documented

ProblemKind = Literal["tool_loop", "error_in_result", "empty_result", "cut_off", "gave_up", "asked_again"]
SavingKind = Literal[
    "broken_prefix", "cache_not_used", "cache_expired", "unused_tools", "oversized_result", "repeated_call"
]
StepKind = Literal["prompt", "tool", "answer"]
DifferenceKind = Literal["prompt", "tool_choice", "argument", "result", "answer", "model"]


@documented
@dataclass(slots=True)
class Progress:
    done: int
    total: int
    """How many runs are to be read, at most."""


@documented
@dataclass(slots=True)
class Example:
    trace_id: str
    span_id: str | None
    call_id: str | None
    description: str
    link: str
    """The run's page, at that step."""


@documented
@dataclass(slots=True)
class Concentration:
    """Runs among which a problem is more common than chance would make it.

    The figures of each are of the runs that the ones before it leave.
    """

    field: str
    value: str
    run_count: int
    """How many of the sampled runs have this value."""
    share: float
    """The share of those that has the problem."""
    share_elsewhere: float


@documented
@dataclass(slots=True, kw_only=True)
class Problem:
    kind: ProblemKind
    summary: str
    run_count: int
    """This counts the sampled runs."""
    share: float
    """Of the sampled runs in which it could be checked."""
    estimated_run_count: int
    """Among all the runs that match."""
    unknown_count: int
    """So many sampled runs lack the content that would show it."""
    concentrations: list[Concentration]
    tools: dict[str, int]
    """In how many runs each tool had it."""
    examples: list[Example]
    trace_ids: list[str]


@documented
@dataclass(slots=True)
class Piece:
    """A stretch of two texts that are compared."""

    side: Literal["both", "first", "second"]
    text: str


@documented
@dataclass(slots=True, kw_only=True)
class Saving:
    kind: SavingKind
    usd: float
    """What the runs that match would have cost less."""
    is_estimate: bool
    """True if only some of the runs, or of a long run's calls, were read."""
    agent_name: str
    summary: str
    advice: str
    difference: list[Piece]
    """For a broken cache, the first text that differs between two calls."""
    run_count: int
    examples: list[Example]
    trace_ids: list[str]


@documented
@dataclass(slots=True, kw_only=True)
class Topic:
    name: str
    """Its telling words."""
    typical_question: str
    run_count: int
    share: float
    cost_usd: float
    """This and the other figures are of its sampled runs."""
    error_rate: float
    failure_rate: float
    """This counts degraded runs too."""
    pass_rates: dict[str, float]
    """By the name of each score that passes or fails."""
    mean_scores: dict[str, float]
    trend: list[int]
    """Its runs in equal parts of the time that the sample spans."""
    change: Literal["rising", "falling"] | None
    """Set if its share of the later half of the runs differs from that of the earlier by more than chance."""
    trace_ids: list[str]


@documented
@dataclass(slots=True, kw_only=True)
class Topics:
    sampled: int
    total: int
    topics: list[Topic]
    """The largest come first."""
    without_topic: int
    """So many sampled runs have no input, or one that is like no other."""


@documented
@dataclass(slots=True, kw_only=True)
class Insights:
    sampled: int
    total: int
    cost_usd: float
    """What all the runs that match have cost."""
    problems: list[Problem]
    """The commonest come first."""
    savings: list[Saving]
    """The largest come first. No token counts in two of them."""
    unknown: list[str]
    """What could not be checked, in words."""


@documented
@dataclass(slots=True, kw_only=True)
class ComparedStep:
    kind: StepKind
    name: str
    """A prompt's role, a tool's name, or the model that answered."""
    span_id: str | None
    call_id: str | None
    link: str


@documented
@dataclass(slots=True, kw_only=True)
class AlignedStep:
    first: ComparedStep | None
    second: ComparedStep | None
    differs_in: list[DifferenceKind] = field(default_factory=list)
    texts: dict[str, list[Piece]] = field(default_factory=dict)
    """Under `text`, or `arguments` and `result`. What was not recorded on both sides is left out."""


@documented
@dataclass(slots=True)
class Difference:
    index: int
    """Its place in `steps`, from 0."""
    kind: DifferenceKind
    description: str
    step: AlignedStep


@documented
@dataclass(slots=True, kw_only=True)
class RunDiff:
    trace_id: str
    with_trace_id: str
    first_difference: Difference | None
    """The wording of an answer counts only if nothing else differs."""
    first_action_difference: Difference | None
    """The first in a choice of tool, an argument or a result."""
    steps: list[AlignedStep]
    notices: list[str]
