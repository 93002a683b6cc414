"""Skills, as the API takes and gives them."""

import re
from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field

from spanfold.model.schema import AgentName, Moment, SdkBody, documented

MAX_SKILL_CHARS = 500_000


def _plain_name(name: str) -> str:
    if not re.fullmatch(r"\w([\w .:-]{0,126}\w)?", name):
        raise ValueError(
            "use up to 128 letters, digits, spaces and _.:-, with a letter or a digit at each end"
        )
    return name


SkillName = Annotated[str, AfterValidator(_plain_name)]


@documented
@dataclass(slots=True)
class SkillVersion:
    version_id: str
    version_number: int
    content_hash: str
    body: str
    created_at: datetime


@documented
@dataclass(slots=True, kw_only=True)
class Skill:
    id: str
    name: str
    description: str
    trigger_phrases: list[str]
    in_menu: bool
    """False for a skill that only a person may call up."""
    for_every_agent: bool
    latest_version: SkillVersion


class NewSkill(SdkBody):
    name: SkillName
    body_markdown: str = Field(pattern=r"\S", max_length=MAX_SKILL_CHARS)
    description: str | None = Field(default=None, max_length=10_000)
    trigger_phrases: list[str] | None = Field(default=None, max_length=200)
    invocation: str | None = None
    """`user` keeps it out of the menu."""
    frontmatter: dict[str, Any] | None = None
    """Read for `invocation` and `disable-model-invocation`."""
    local_updated_at: Moment | None = None

    @property
    def is_for_people_only(self) -> bool:
        fields = self.frontmatter or {}
        is_disabled = str(fields.get("disable-model-invocation")).lower() in ("true", "yes", "1")
        invocation = self.invocation or fields.get("invocation")
        return invocation == "user" if invocation else is_disabled


class SkillSync(SdkBody):
    skills: list[Any] = Field(max_length=1000)
    """Each has `name` and `body_markdown`, and may have `description`. A bad one fails alone."""
    conflict_policy: Literal["local_wins", "newer_wins", "remote_wins"] = "local_wins"
    offer_scope: Literal["restricted", "workspace"] | None = None
    """Whether new skills go to every agent. By default they do, unless an agent is named."""
    agent_name: AgentName | None = None
    add_to_agent: Literal["all", "unless_removed"] = "all"


@documented
@dataclass(slots=True)
class SyncAction:
    name: str | None
    action: Literal["created", "pushed", "pulled", "no_change", "reconciled_metadata", "failed"]
    version_number: int | None = None
    new_version_number: int | None = None
    error: str | None = None
    body_markdown: str | None = None
    """On `pulled`, the stored body, which won."""
    conflict: bool = False


@documented
@dataclass(slots=True, kw_only=True)
class SyncReport:
    synced: int
    created: int
    updated: int
    unchanged: int
    pulled: int
    failures: list[SyncAction]
    actions: list[SyncAction]
    added_to_agent: str | None
    added: list[str]
    kept_off: list[str]
