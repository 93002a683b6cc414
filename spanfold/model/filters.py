"""The list's filters: those that `RunSummary` declares on its fields, and the few that span several."""

import re
from datetime import date, datetime, time
from functools import partial
from types import NoneType, UnionType
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self, TypeVar, Union, get_args, get_origin

from pydantic import BeforeValidator, Field, create_model

from spanfold.model.evaluation import Decision, Verdict
from spanfold.model.fields import Filter, filters_of
from spanfold.model.schema import Moment, Parameters
from spanfold.model.search import MAX_TEXT_CHARS
from spanfold.model.trace import RunStatus, RunSummary

FIELD_FILTERS: dict[str, Filter] = filters_of(RunSummary)

Text = Annotated[str, Field(max_length=4096)]

_Value = TypeVar("_Value")
_MAX_VALUES = 100


def _given(values: Any) -> list[Any]:
    """An empty value is what a form sends for a field that was left blank."""
    return [
        value
        for value in (values if isinstance(values, list | tuple) else [values])
        if value not in (None, "")
    ]


def _whole_day(edge: time, value: Any) -> Any:
    """A date stands for all of that day."""
    if isinstance(value, str) and re.fullmatch(r"\d{4}-\d\d-\d\d|\d{8}", value.strip()):
        return datetime.combine(date.fromisoformat(value.strip()), edge)
    if isinstance(value, str) and re.fullmatch(r"\d{1,7}", value.strip()):
        raise ValueError("give a whole date, such as 2026-12-29, or a date and a time")
    return value


AnyOf = Annotated[list[_Value], Field(max_length=_MAX_VALUES), BeforeValidator(_given)]
"""A filter that is given several times matches a run with any of its values."""


def _one_value(declared: Filter) -> Any:
    takes = declared.takes
    if get_origin(takes) in (Union, UnionType):
        (takes,) = (each for each in get_args(takes) if each is not NoneType)
    return Text if takes is str else takes


if TYPE_CHECKING:
    _FieldFilters = Parameters
else:
    _FieldFilters = create_model(
        "FieldFilters",
        __base__=Parameters,
        **{
            name: (AnyOf[_one_value(each)], Field([], description=each.help))
            for name, each in FIELD_FILTERS.items()
        },
    )


class RunFilters(_FieldFilters):
    child_agent_name: AnyOf[Text] = Field(default=[])
    child_status: AnyOf[RunStatus] = Field(default=[])
    """Runs with a child agent that ended so; with `child_agent_name`, that very agent."""
    search: AnyOf[Text] = Field(default=[])
    """A substring of the input, the output or the agent's name, in any letter case."""
    text: AnyOf[Annotated[str, Field(max_length=MAX_TEXT_CHARS)]] = Field(default=[])
    """A substring of any message, tool argument, tool result or error, in any letter case."""
    service_name: AnyOf[Text] = Field(default=[])
    """Runs with a record from this `service.name`."""
    scope_name: AnyOf[Text] = Field(default=[])
    """Runs with a record from this instrumentation scope."""
    prompt_source: AnyOf[Literal["fallback"]] = Field(default=[])
    started_at_from: AnyOf[Annotated[Moment, BeforeValidator(partial(_whole_day, time.min))]] = Field(
        default=[]
    )
    """Inclusive. A time with no zone is UTC."""
    started_at_to: AnyOf[Annotated[Moment, BeforeValidator(partial(_whole_day, time.max))]] = Field(
        default=[]
    )
    """Inclusive. A time with no zone is UTC, and a date includes that whole day."""
    include_fixtures: bool = True
    """False hides agents `__*`, `live-*`, `cuj*` and `soak-*`, unless an agent, tool or skill is named."""
    include_trials: bool = True
    """False hides runs whose `source_type` is `evaluation`, unless a `source_type` is named."""
    include_non_runs: bool = False
    """True also lists traces with no model call, tool execution or agent invocation."""
    eval_verdict: AnyOf[Literal[Verdict, "evaluated", "unevaluated"]] = Field(default=[])
    target_manifest_id: Text | None = None
    """That manifest's agent's runs from before it was superseded, each with its `compat`."""
    compat_status: AnyOf[Decision] = Field(default=[])
    """Against `target_manifest_id`, or else against each agent's active manifest."""

    @classmethod
    def of(cls, **values: Any) -> Self:
        """Each filter takes one value, or a list of them."""
        return cls.model_validate(values)

    def __getitem__(self, name: str) -> list[Any]:
        values: list[Any] = getattr(self, name)
        return values

    def but(self, **values: Any) -> Self:
        return self.of(**dict(self) | values)

    @property
    def is_search(self) -> bool:
        return bool(self.search or self.text)

    @property
    def since(self) -> datetime | None:
        return min(self.started_at_from, default=None)

    @property
    def until(self) -> datetime | None:
        return max(self.started_at_to, default=None)
