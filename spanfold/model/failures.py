"""Failed steps, grouped by what went wrong."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from pydantic import Field

from spanfold.model.breakdown import InAZone, IntervalName
from spanfold.model.schema import documented


class FailureQuery(InAZone):
    interval: IntervalName | None = None
    """Of the trend. By default the shortest that gives it at most 90 points."""
    sort: Literal["count", "user_count", "first_seen", "last_seen"] = "count"
    """The largest or the latest come first."""
    limit: int = Field(default=50, ge=1, le=1000)
    offset: int = Field(default=0, ge=0, le=10**9)


@documented
@dataclass(slots=True)
class Occurrence:
    at: datetime
    """When the run started."""
    release: str | None
    trace_id: str


@dataclass(slots=True)
class TrendPoint:
    start: datetime
    count: int


@documented
@dataclass(slots=True, kw_only=True)
class FailureGroup:
    id: str
    """The list's `error_group` filter takes it."""
    step_type: str
    step: str
    """The tool, the model, the agent or the span's name."""
    exception_type: str | None
    message: str | None
    """With `#` for each number and id."""
    example: str | None
    """The latest message as it was."""
    count: int
    run_count: int
    user_count: int
    first_seen: Occurrence
    """Among the runs that match the filters."""
    last_seen: Occurrence
    trend: list[TrendPoint]
    """The intervals in which it occurred."""
    filter: dict[str, str]
    link: str


@documented
@dataclass(slots=True, kw_only=True)
class FailureGroups:
    groups: list[FailureGroup]
    total: int
    """How many groups there are."""
    failure_count: int
    """In all of them."""
    interval: IntervalName
    notice: str | None
