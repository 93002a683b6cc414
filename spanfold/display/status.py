"""A run's status as people read it."""

from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

from spanfold.display.units import fields_of
from spanfold.model.trace import QUIET_SECONDS_AFTER_ITS_AGENT, QUIET_SECONDS_OTHERWISE, RunSummary


def status_of(run: RunSummary | Mapping[str, Any]) -> str:
    """A run that is not complete is taken to be running, until it has been quiet for long."""
    field = fields_of(run)
    status: str = field("status")
    if field("complete") or status == "error":
        return status
    last = max(datetime.fromisoformat(str(field(name))) for name in ("created_at", "ended_at"))
    quiet = (datetime.now(UTC) - last).total_seconds()
    if field("agent_ended"):
        return status if quiet >= QUIET_SECONDS_AFTER_ITS_AGENT else "running"
    return "incomplete" if quiet >= QUIET_SECONDS_OTHERWISE else "running"
