"""Alerts and their history, as the API takes and gives them."""

import re
from collections.abc import Container
from datetime import datetime
from typing import Annotated, Literal, Self, get_args

from pydantic import AfterValidator, Field, FiniteFloat, model_validator

from spanfold.model.breakdown import Measure
from spanfold.model.filters import SavedFilters
from spanfold.model.groupings import Grouping, Unit
from spanfold.model.schema import Body, Name

NEW_ERROR, SILENCE = "new_error", "silence"
MEASURES = (*get_args(Measure), "failure_rate", NEW_ERROR, SILENCE)
_RATES = ("error_rate", "failure_rate", "pass_rate")


def _a_measure(name: str) -> str:
    if name not in MEASURES and not re.fullmatch(r"(score|pass_rate)\..+", name):
        raise ValueError(f"choose from {', '.join(MEASURES)}, score.NAME and pass_rate.NAME")
    return name


class NewAlert(Body):
    name: Annotated[str, Field(min_length=1, max_length=200)]
    measure: Annotated[Name, AfterValidator(_a_measure)]
    """One of the breakdown's, `failure_rate`, `score.NAME`, `pass_rate.NAME`, `new_error` or `silence`."""
    of: Unit = "runs"
    filters: SavedFilters = Field(default={})
    window_minutes: float = Field(60, gt=0, le=31 * 1440)
    """It looks at the runs that ended within this long."""
    above: FiniteFloat | None = None
    below: FiniteFloat | None = None
    per: Name | None = None
    """A field, such as `user_id` or `agent_name`. Each of its values is then watched by itself."""
    min_count: int = Field(1, ge=1, le=10**9)
    """With fewer runs or steps in the window, a rate, a duration or a score is not judged."""
    destinations: list[Name] = Field(default=[], max_length=20)
    """The names of places that the operator has set up."""
    enabled: bool = True

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        bounds = [each for each in (self.above, self.below) if each is not None]
        if len(bounds) != (self.measure not in (NEW_ERROR, SILENCE)):
            raise ValueError(
                f"{self.measure} takes no threshold"
                if self.measure in (NEW_ERROR, SILENCE)
                else "give one threshold, above or below"
            )
        if self.measure.partition(".")[0] in _RATES and not 0 <= bounds[0] <= 1:
            raise ValueError("a rate is from 0 to 1: for 5%, give 0.05")
        if self.of == "tools" and re.search("cost|token", self.measure) and self.measure in MEASURES:
            raise ValueError("tool steps have no tokens and no cost")
        if self.measure == NEW_ERROR and (self.per or self.of != "runs"):
            raise ValueError("new_error tells of each kind of error by itself, and takes neither per nor of")
        if self.per:
            Grouping.read(self.per, self.of)
        return self


class Alert(NewAlert):
    id: str
    created_at: datetime


class AlertState(Body):
    firing: dict[str, str] = Field(default={})
    """What is firing, with how a message names it.

    The key is the value of `per`, an error group's id, or empty.
    """
    problem: str | None = None
    """Why the last check could not judge it: it failed, or found nothing to measure."""


class StoredState(AlertState):
    incidents: dict[str, str] = Field(default={})
    """By each key that is firing, the id of the event that told of it."""
    cleared_at: datetime | None = None
    """When a deletion last took ids out. A check that began earlier may still have seen them."""

    def without(self, keys: Container[str]) -> "StoredState":
        kept = {
            name: {key: value for key, value in getattr(self, name).items() if key not in keys}
            for name in ("firing", "incidents")
        }
        return self.model_copy(update=kept)

    def incidents_over_in(self, later: "StoredState") -> list[str]:
        return sorted({*self.incidents.values()} - {*later.incidents.values()})


class AlertReport(Alert, AlertState):
    pass


class Delivery(Body):
    destination: str
    status: Literal["pending", "sent", "failed"] = "pending"
    attempts: int = 0
    next_attempt_at: datetime | None = None
    error: str | None = None


class AlertEvent(Body):
    id: str
    alert_id: str
    kind: Literal["fired", "ended", "test"]
    per: str | None = None
    """The field of which `keys` are values."""
    keys: list[str]
    resolves: list[str] = Field(default=[])
    """The ids of the `fired` events of which nothing is firing any more."""
    title: str
    body: str
    path: str
    """The dashboard's list of the runs."""
    created_at: datetime
    deliveries: list[Delivery]

    @property
    def is_an_unsent_end(self) -> bool:
        return self.kind == "ended" and any(each.status == "pending" for each in self.deliveries)
