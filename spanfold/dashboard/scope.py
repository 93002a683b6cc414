"""The filters that the list, Explore and Errors share. All their state is in the URL."""

import re
from datetime import UTC, datetime, time, timedelta
from functools import partial
from typing import Any, Literal, NamedTuple, TypeVar, get_origin
from zoneinfo import ZoneInfo

from fastapi import Request
from pydantic import ConfigDict

from spanfold.api.access import refuse_repeats
from spanfold.dashboard.forms import filled
from spanfold.dashboard.rendering import zone_of
from spanfold.features import Features
from spanfold.model.breakdown import InAZone
from spanfold.model.filters import RunFilters

_RANGES = {
    "1h": ("Last hour", timedelta(hours=1)),
    "24h": ("Last 24 hours", timedelta(days=1)),
    "7d": ("Last 7 days", timedelta(days=7)),
    "30d": ("Last 30 days", timedelta(days=30)),
}
_DAYS_AGO = {"today": 0, "yesterday": 1}
RANGE_LABELS = (
    {name: name.capitalize() for name in _DAYS_AGO}
    | {name: label for name, (label, _) in _RANGES.items()}
    | {"custom": "Custom"}
)
# A sender's clock may be a little ahead of ours.
_CLOCK_SLACK = timedelta(minutes=5)
_ENDS_ON = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d(:\d\d)?")
_Question = TypeVar("_Question", bound=InAZone)
_State = TypeVar("_State", bound="PageScope")


class Menu(NamedTuple):
    label: str
    unset: str | None
    options: dict[Any, str]


class PageScope(InAZone):
    # The page names what it does not know, and shows the rest.
    model_config = ConfigDict(extra="ignore")

    include_trials: bool = False
    range: Literal["today", "yesterday", "1h", "24h", "7d", "30d", "custom"] | None = None

    def filters(self) -> RunFilters:
        filters, now = self.only_filters(), datetime.now(UTC)
        if self.range in _RANGES:
            return filters.but(started_at_from=now - _RANGES[self.range][1], started_at_to=now + _CLOCK_SLACK)
        if self.range in _DAYS_AGO:
            zone = ZoneInfo(self.timezone)
            day = now.astimezone(zone).date() - timedelta(days=_DAYS_AGO[self.range])
            return filters.but(
                started_at_from=datetime.combine(day, time.min, zone),
                started_at_to=datetime.combine(day, time.max, zone),
            )
        return filters

    def question(self, shape: type[_Question], **own: Any) -> _Question:
        return shape.given(**dict(self.filters()), timezone=self.timezone, **own)

    def one(self, name: str) -> Any:
        """The value that a menu or a box shows."""
        value = getattr(self, name)
        return next(iter(value), None) if isinstance(value, list) else value

    def overridden(self) -> list[str]:
        """The parameters that another one leaves without effect."""
        return ["started_at_from", "started_at_to"] if self.range not in (None, "custom") else []


def state_of(request: Request, shape: type[_State]) -> _State:
    single = [name for name, field in shape.model_fields.items() if get_origin(field.annotation) is not list]
    refuse_repeats(request, [name for name in request.query_params if name not in single])
    given = (
        (name, _to_its_end(value) if name.endswith("_to") else value)
        for name, value in request.query_params.multi_items()
    )
    state = filled(shape, [("timezone", zone_of(request)), *given])
    unknown = [name for name in request.state.not_applied if name not in shape.model_fields]
    request.state.not_applied = unknown + [
        name for name in state.overridden() if name in state.model_fields_set
    ]
    state.search, state.text = ([each.strip() for each in texts] for texts in (state.search, state.text))
    if not state.range and (state.started_at_from or state.started_at_to):
        state.range = "custom"
    return state


def scope_values(request: Request, state: PageScope, menus: dict[str, Menu]) -> dict[str, Any]:
    """What the template `scope.html` needs."""
    features: Features = request.app.state.features
    trials = partial(features.sums.hidden_trials, request.state.access.workspace, state.filters())
    addable = sorted(RunFilters.model_fields.keys() - {"started_at_from", "started_at_to", "search", "text"})
    menus = menus | {"range": Menu("Time range", "All time", RANGE_LABELS)}
    return {
        "state": state,
        "menus": menus,
        "addable": addable,
        "zone": state.timezone,
        "hidden_trials": trials,
    }


def _to_its_end(bound: str) -> str:
    """Up to 23:59:59 includes all of that second, and up to 23:59 all of that minute."""
    given = _ENDS_ON.fullmatch(bound)
    return bound + (".999999" if given[1] else ":59.999999") if given else bound
