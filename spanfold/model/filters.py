"""The list's filters: those that `RunSummary` declares on its fields, and the few that span several."""

import re
from collections.abc import Mapping
from datetime import date, datetime, time
from functools import partial
from types import NoneType, UnionType
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self, TypeVar, Union, get_args, get_origin
from urllib.parse import parse_qs, urlencode

from pydantic import AfterValidator, BeforeValidator, Field, ValidationError, create_model

from spanfold.model.evaluation import Decision, Verdict
from spanfold.model.fields import Filter
from spanfold.model.groupings import METADATA, Clause
from spanfold.model.marks import PASS_MARK, ROW_MARK, AnnotationMark
from spanfold.model.schema import Moment, Parameters, mistakes_in_words
from spanfold.model.search import MAX_TEXT_CHARS
from spanfold.model.trace import FIELD_FILTERS, RunStatus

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


Since = Annotated[Moment, BeforeValidator(partial(_whole_day, time.min))]
Until = Annotated[Moment, BeforeValidator(partial(_whole_day, time.max))]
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


def _a_clause(text: str) -> str:
    Clause.read(text)
    return text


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
    error_group: AnyOf[Annotated[str, Field(pattern="^[0-9a-f]{16}$")]] = Field(default=[])
    """Runs with a failure in this group of `/errors`."""
    where: AnyOf[Annotated[Text, AfterValidator(_a_clause)]] = Field(default=[])
    """FIELD=VALUE or FIELD!=VALUE for any field of a breakdown, such as `calls.provider`. All must hold.

    A score is `score.NAME=fail`, `score.NAME=LABEL` or `score.NAME<0.5`.
    """
    prompt_source: AnyOf[Literal["fallback"]] = Field(default=[])
    started_at_from: AnyOf[Since] = Field(default=[])
    """Inclusive. A time with no zone is UTC."""
    started_at_to: AnyOf[Until] = Field(default=[])
    """Inclusive. A time with no zone is UTC, and a date includes that whole day."""
    ended_at_from: AnyOf[Since] = Field(default=[])
    """As `started_at_from`, for when the run ended."""
    ended_at_to: AnyOf[Until] = Field(default=[])
    annotation: AnyOf[AnnotationMark] = Field(default=[])
    """Runs that people have annotated so. `good` and `bad` sum up the labels, correctness and ratings."""
    annotated_by: AnyOf[Text] = Field(default=[])
    """The `author` of one of the run's annotations."""
    flagged: AnyOf[bool] = Field(default=[])
    """Whether an annotation flags the run for review."""
    include_fixtures: bool = True
    """False hides agents `__*`, `live-*`, `cuj*` and `soak-*`, unless an agent, tool or skill is named."""
    include_trials: bool = True
    """False hides `evaluation` runs and those made for a dataset's row, unless a filter asks for such."""
    include_non_runs: bool = False
    """True also lists traces with no model call, tool execution or agent invocation."""
    eval_verdict: AnyOf[Literal[Verdict, "evaluated", "unevaluated"]] = Field(default=[])
    target_manifest_id: Text | None = None
    """That manifest's agent's runs from before it was superseded, each with its `compat`."""
    compat_status: AnyOf[Decision] = Field(default=[])
    """Against `target_manifest_id`, or else against each agent's active manifest."""

    @classmethod
    def given(cls, **values: Any) -> Self:
        """Each filter takes one value, or a list of them."""
        return cls.model_validate(values)

    def __getitem__(self, name: str) -> list[Any]:
        values: list[Any] = getattr(self, name)
        return values

    def but(self, **values: Any) -> Self:
        return self.given(**dict(self) | values)

    def without_trials(self) -> Self:
        return self.but(include_trials=False)

    def only_filters(self) -> "RunFilters":
        """Without the parameters that a route has added."""
        return RunFilters.given(**{name: getattr(self, name) for name in RunFilters.model_fields})

    def parameters(self) -> dict[str, Any]:
        """The filters that are set, as a URL gives them."""
        return self.only_filters().model_dump(mode="json", exclude_defaults=True)

    @property
    def hides_fixtures(self) -> bool:
        return not (
            self.include_fixtures
            or any(self[name] for name in ("agent_name", "tool_name", "skill_name", "child_agent_name"))
        )

    @property
    def hides_trials(self) -> bool:
        named = [*self["metadata"], *(each.removeprefix(METADATA) for each in self.where)]
        asks_for_them = any(
            name in (PASS_MARK, ROW_MARK, "source_type") and value
            for name, _, value in (each.partition("=") for each in named)
        )
        return not (self.include_trials or self["source_type"] or asks_for_them)

    @property
    def is_search(self) -> bool:
        return bool(self.search or self.text)

    @property
    def since(self) -> datetime | None:
        return min(self.started_at_from, default=None)

    @property
    def until(self) -> datetime | None:
        return max(self.started_at_to, default=None)


def _as_parameters(given: Any) -> Any:
    if isinstance(given, str):
        # As it is copied from the address of the dashboard's list.
        pairs = parse_qs(
            given.strip().partition("/traces?")[2] or given.strip().lstrip("?"), strict_parsing=True
        )
        given = {
            name: values if is_a_list(name) else values[-1]
            for name, values in pairs.items()
            if name != "workspace"
        }
    try:
        return RunFilters.model_validate(given).parameters()
    except ValidationError as invalid:
        raise ValueError(mistakes_in_words(invalid.errors())) from None


def is_a_list(name: str) -> bool:
    return name in RunFilters.model_fields and get_origin(RunFilters.model_fields[name].annotation) is list


SavedFilters = Annotated[
    dict[str, Any], BeforeValidator(_as_parameters, json_schema_input_type=dict[str, Any] | str)
]
"""The list's filters in a body: an object, or a query such as `status=error&tag=beta`."""


def query_string(parameters: Mapping[str, Any]) -> str:
    """Empty values are left out."""
    pairs = ((name, value) for name, values in parameters.items() for value in _given(values))
    return urlencode(
        [(name, str(value).lower() if isinstance(value, bool) else value) for name, value in pairs]
    )


def list_link(parameters: Mapping[str, Any]) -> str:
    """The dashboard's list of exactly the runs that the API gives. By default it hides some kinds."""
    return "/traces?" + query_string(
        {
            **parameters,
            **{name: parameters.get(name, True) for name in ("include_fixtures", "include_trials")},
        }
    )
