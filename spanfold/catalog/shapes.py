"""Prompts and experiments, as the API takes and gives them."""

from dataclasses import dataclass
from datetime import datetime

from pydantic import Field

from spanfold.model.experiment import Arm, ExperimentKind
from spanfold.model.schema import Body, Name, documented

MAX_PROMPT_CHARS = 500_000


class NewPrompt(Body):
    system_prompt: str = Field(pattern=r"\S", max_length=MAX_PROMPT_CHARS)
    label: Name | None = None
    draft: bool = False
    """True saves it without serving it."""


@documented
@dataclass(slots=True)
class PromptVersion:
    version_number: int
    system_prompt: str
    content_hash: str
    label: str | None
    created_at: datetime


@documented
@dataclass(slots=True, kw_only=True)
class Experiment:
    id: str
    agent_name: str
    kind: ExperimentKind
    share: float
    skill_name: str | None
    version_a: int | None
    version_b: int | None
    started_at: datetime
    stopped_at: datetime | None = None
    kept: Arm | None = None
    """The arm that every run got once it was stopped."""


class NewExperiment(Body):
    kind: ExperimentKind
    share: float = Field(default=0.5, gt=0, lt=1)
    """The part of the runs that goes to `held_out` or to `b`."""
    skill_name: Name | None = None
    """For a holdout, the skill to withhold."""
    version_a: int | None = None
    """For a split. By default the version being served or, if that is `version_b`, the one before."""
    version_b: int | None = None
    """By default the newest."""
