"""An agent's saved prompts."""

from dataclasses import dataclass
from datetime import datetime

from pydantic import Field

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
