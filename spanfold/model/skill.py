"""The skills that a run had, and the texts that ingest matches them by."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from spanfold.model.schema import documented


@documented
@dataclass(slots=True)
class RunSkill:
    """A skill that a run had, and which version of it. A null version was not recorded."""

    skill_name: str
    name: str
    """The same, under the SDK's key."""
    skill_hash: str | None = None
    skill_version_id: str | None = None
    version_number: int | None = None


@documented
@dataclass(slots=True)
class DeliverySite:
    """Where a skill's whole body stands in a model call's input."""

    skill: str
    llm_call_id: str
    message_index: int
    role: str
    body_start: int
    body_end: int


@documented
@dataclass(slots=True)
class SkillUsage:
    """In how many runs a skill got to each step."""

    skill_name: str
    offered: int = 0
    delivered: int = 0
    loaded: int = 0


class SkillText(NamedTuple):
    name: str
    content_hash: str
    body: str


class KnownSkills(NamedTuple):
    """What ingest matches a workspace's prompts against."""

    digest: bytes = b""
    texts: Callable[[], Sequence[SkillText]] = tuple
    """Reads each skill's versions, oldest first. Called only for a worker that lacks this digest."""


NONE_KNOWN = KnownSkills()
