"""A model call that a person has edited, to be run again."""

from dataclasses import dataclass
from typing import Annotated, NamedTuple

from pydantic import Field, Json

from spanfold.model.message import Message, ToolDefinition
from spanfold.model.provider import Provider
from spanfold.model.schema import Body, Parameters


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
    temperature: float | None = Field(None, ge=0, le=2)
    max_tokens: int | None = Field(None, ge=1, le=1_000_000)
    sampling: Json[Sampling] = Sampling()


class Prompt(NamedTuple):
    choice: ModelChoice
    messages: list[Message]
    tools: list[ToolDefinition]


@dataclass(slots=True)
class Answer:
    message: Message
    finish_reason: str | None
    input_tokens: int | None
    output_tokens: int | None
    latency_ms: int = 0
