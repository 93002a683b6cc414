"""The call with which an agent begins a run: it gets its skill menu, and its arm."""

from dataclasses import dataclass
from typing import Any, Literal

from pydantic import Field

from spanfold.model.experiment import RunExperiment
from spanfold.model.schema import SdkBody, documented


class MenuRequest(SdkBody):
    agent_name: str | None = None
    experiments: Literal["this_run", "capable"] | None = None
    """Only `this_run` is given an arm. `capable` is told that an experiment is running."""
    evaluation: bool = False
    """A trial of `prompt_version` or `exclude_skills`, outside any experiment."""
    prompt_version: int | None = None
    exclude_skills: list[str] = Field(default=[], max_length=1000)


class RouteRequest(MenuRequest):
    query: str = ""
    top_k: int = Field(default=10, ge=1, le=1000)
    """How many skills fit in the menu."""


@dataclass(slots=True)
class MenuItem:
    id: str
    name: str
    description: str
    version: int


@dataclass(slots=True)
class RunPrompt:
    version: int
    content: str
    content_hash: str


@documented
@dataclass(slots=True, kw_only=True)
class Route:
    routing_id: str
    """Put it on the run, which joins the run to its arm."""
    skills: list[MenuItem]
    prompt_fragment: str
    """The menu as text for the system prompt."""
    strategy: Literal["full_menu", "smart_routing"]
    truncated: bool
    rows_total: int
    experiment: RunExperiment | None
    prompt: RunPrompt | None
    """The prompt for this run, when a split or a trial decides it."""
    evaluation: dict[str, Any] | None
