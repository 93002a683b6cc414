"""A call to a model, and its answer."""

from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import Field, Json

from spanfold.model.message import Message, ToolDefinition
from spanfold.model.provider import Provider
from spanfold.model.schema import Body, Parameters

Effort = Literal["none", "minimal", "low", "medium", "high", "xhigh"]


class Sampling(Parameters):
    top_p: float | None = None
    top_k: int | None = None
    seed: int | None = None
    frequency_penalty: float | None = None
    presence_penalty: float | None = None
    stop_sequences: list[str] | None = None


class ModelChoice(Body):
    provider: Provider
    model: Annotated[str, Field(min_length=1, max_length=200)]
    temperature: float | None = Field(default=None, ge=0, le=2)
    max_tokens: int | None = Field(None, ge=1, le=1_000_000)
    reasoning: Effort | None = None
    sampling: Json[Sampling] = Sampling()


class Prompt(NamedTuple):
    choice: ModelChoice
    messages: list[Message]
    tools: list[ToolDefinition]
    answer_schema: dict[str, Any] | None = None
    """A JSON Schema for the answer. An empty one asks for any JSON object."""


@dataclass(slots=True)
class Plan:
    """What will be sent of a prompt's settings, and why the rest will not."""

    settings: dict[str, Any]
    answer_schema: dict[str, Any] | None
    notes: list[str] = field(default_factory=list)

    def leave_out(self, reason: str, *names: str) -> None:
        self.notes += [
            f"{name} was not sent: {reason}." for name in names if self.settings.pop(name, None) is not None
        ]


@dataclass(slots=True)
class Answer:
    message: Message
    finish_reason: str | None
    input_tokens: int | None
    output_tokens: int | None
    latency_ms: int
    notes: list[str]
