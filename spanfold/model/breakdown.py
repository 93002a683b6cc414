"""Runs, model calls or tool steps, grouped by their fields and over time."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Annotated, Any, Literal, Self
from zoneinfo import ZoneInfo

from pydantic import (
    AfterValidator,
    Field,
    ModelWrapValidatorHandler,
    ValidationInfo,
    field_validator,
    model_validator,
)

from spanfold.model.filters import AnyOf, RunFilters, Text
from spanfold.model.groupings import Grouping, Unit
from spanfold.model.schema import documented, in_zone

IntervalName = Literal["minute", "hour", "day", "week", "month"]
Measure = Literal[
    "count", "error_count", "error_rate", "cost_usd", "total_tokens", "input_tokens", "output_tokens",
    "p50_duration_ms", "p95_duration_ms", "p50_first_token_ms", "p95_first_token_ms",
]  # fmt: skip
MAX_ROWS = 50_000
# A breakdown over more runs than this has approximate percentiles, unless it asks for exact ones.
EXACT_PERCENTILES_UP_TO = 1_000_000
APPROXIMATE = "Percentiles are approximate, to within 1%. Counts, tokens and cost are exact."
THE_REST = "(other)"


def _a_zone(name: str) -> str:
    try:
        return ZoneInfo(name).key
    except (KeyError, ValueError, OSError):
        raise ValueError("give a time zone's IANA name, such as Europe/Berlin") from None


ZoneName = Annotated[str, Field(pattern=r"^[A-Z][\w+/-]{0,60}$"), AfterValidator(_a_zone)]


class InAZone(RunFilters):
    timezone: ZoneName = "UTC"
    """Where days begin, for intervals and for a time or a date that names no zone."""

    @model_validator(mode="wrap")
    @classmethod
    def _in_the_zone(cls, given: Any, handler: ModelWrapValidatorHandler[Self]) -> Self:
        query = handler(given)
        for name in type(query).model_fields:
            if name.endswith(("_from", "_to")) and (times := getattr(query, name)):
                zone = ZoneInfo(query.timezone)
                setattr(
                    query,
                    name,
                    [in_zone(each, zone) for each in times]
                    if isinstance(times, list)
                    else in_zone(times, zone),
                )
        return query


class BreakdownQuery(InAZone):
    of: Unit = "runs"
    by: Annotated[AnyOf[Text], Field(max_length=2)] = Field(default=[])
    """Up to two fields, such as `user_id`, `model_name` or `metadata.KEY`."""
    interval: IntervalName | None = None
    """Also groups by when the run started. Weeks begin on Monday."""
    sort: Measure | None = None
    """The largest come first. By default the cost, and for tools the count."""
    limit: int = Field(default=100, ge=1, le=MAX_ROWS)
    """How many keys get rows of their own, beside the one for no value."""
    exact_percentiles: bool = False
    """Keeps percentiles exact over more than a million runs, which takes longer."""
    format: Literal["json", "csv"] = "json"

    @field_validator("by")
    @classmethod
    def _are_fields(cls, names: list[str], info: ValidationInfo) -> list[str]:
        if len({Grouping.read(name, info.data.get("of", "runs")) for name in names}) < len(names):
            raise ValueError("give two different fields")
        return names

    @property
    def groupings(self) -> list[Grouping]:
        return [Grouping.read(name, self.of) for name in self.by]

    @property
    def measure(self) -> Measure:
        return self.sort or ("count" if self.of == "tools" else "cost_usd")


@documented
@dataclass(slots=True)
class ScoreTotals:
    count: int = 0
    mean: float | None = None
    """Of the scores that have a value."""
    passed: int = 0
    failed: int = 0
    run_count: int = 0
    """How many runs have it with a value."""


@dataclass(slots=True, kw_only=True)
class Figures:
    count: int = 0
    error_count: int = 0
    degraded_count: int = 0
    error_rate: float | None = None
    llm_call_count: int = 0
    input_tokens: int | None = None
    output_tokens: int | None = None
    total_tokens: int | None = None
    cache_read_tokens: int | None = None
    cache_creation_tokens: int | None = None
    reasoning_tokens: int | None = None
    cost_usd: float | None = None
    cost_partial: bool = False
    cost_uncertain: bool = False
    unpriced_call_count: int = 0
    p50_duration_ms: float | None = None
    p95_duration_ms: float | None = None
    p50_first_token_ms: float | None = None
    p95_first_token_ms: float | None = None
    scores: dict[str, ScoreTotals] = field(default_factory=dict)


@documented
@dataclass(slots=True, kw_only=True)
class BreakdownRow(Figures):
    key: dict[str, str | int | bool | None]
    """Null stands for no value."""
    is_rest: bool
    """True for the row of all that is past `limit`. Its key reads `(other)`."""
    start: datetime | None
    """With `interval`, in the given time zone."""
    end: datetime | None
    link: str | None
    """The dashboard's list of the row's runs. The same query works on `/api/v1/traces`."""


@documented
@dataclass(slots=True, kw_only=True)
class BreakdownTable:
    rows: list[BreakdownRow]
    total: Figures
    overlaps: bool
    """True for a grouping by tag: a run counts under each of its tags, so the rows exceed the total."""
    approximate_percentiles: bool
    """True if the percentiles may be up to 1% too low. All other figures are always exact."""
    notice: str | None
    """Set while stored runs are being mapped again, and some figures are still missing."""
