"""A run as insights see it: what each model call was sent, and what each tool gave back."""

from dataclasses import dataclass, field
from typing import NamedTuple

from spanfold.display.steps import step_link
from spanfold.mapping.facts import Rates, Usage
from spanfold.model.insights import Example
from spanfold.model.trace import RunSummary


class Part(NamedTuple):
    """One message of a prompt, or the definitions of its tools."""

    role: str
    """It is `tools`, `system`, `user`, `assistant` or `tool`."""
    text: str
    tool_name: str | None = None
    """This names the tool of a result, and the first that an assistant's message asks for."""


@dataclass(slots=True, kw_only=True, eq=False)
class ModelCall:
    span_id: str | None
    call_id: str
    agent_name: str
    model_name: str
    start: float
    """This and `end` are seconds since 1970."""
    end: float
    usage: Usage | None
    rates: Rates | None
    picodollars: int | None
    counts_the_cache: bool
    has_failed: bool
    is_aside: bool
    """It is no part of the run's own conversation."""
    is_cut_off: bool
    answer: str | None
    asked_for: tuple[str, ...]
    is_skipped: bool = False
    """The run was too large for this call to be read."""
    prompt: list[Part] = field(default_factory=list)
    """The parts stand in the order in which providers cache them. It is empty if none was recorded."""
    offered: dict[str, str] = field(default_factory=dict)
    """This has each tool's definition by its name."""
    settings: str = ""


@dataclass(slots=True, kw_only=True, eq=False)
class ToolUse:
    span_id: str | None
    call_id: str | None
    """This is the call that asked for it, if the tool has no span."""
    name: str
    start: float
    arguments: str | None
    """This and `result` are None if they were not recorded. JSON has one spelling in both."""
    result: str | None
    error: str | None
    """It is set, though perhaps empty, if the step failed."""


@dataclass(slots=True, eq=False)
class Story:
    run: RunSummary
    calls: list[ModelCall]
    uses: list[ToolUse]
    earlier_questions: list[str] = field(default_factory=list)
    """These are the inputs of the last runs before it in its session."""
    idle_seconds: float | None = None
    """This is how long its agent had made no run before it, if that is only minutes."""

    def link_to(self, step: ModelCall | ToolUse | None) -> str:
        return f"/traces/{self.run.id}" + (step_link(step.span_id, step.call_id) if step else "")

    def example(self, step: ModelCall | ToolUse | None, description: str) -> Example:
        span_id, call_id = (step.span_id, step.call_id) if step else (None, None)
        return Example(self.run.id, span_id, call_id, description, self.link_to(step))
