"""What a client may ask of the list of runs."""

from base64 import urlsafe_b64decode, urlsafe_b64encode
from dataclasses import dataclass
from typing import Literal, NamedTuple, Self, TypeVar
from uuid import UUID

from pydantic import Field, ValidationInfo, field_validator

from spanfold.model.filters import RunFilters, Text
from spanfold.model.schema import Parameters, documented
from spanfold.model.trace import RunSummary

Sort = Literal[
    "-created_at", "created_at", "-started_at", "started_at", "-cost_usd", "cost_usd", "-duration_ms",
    "duration_ms", "-total_tokens", "total_tokens",
]  # fmt: skip

_Item = TypeVar("_Item")
_INT64 = 2**63 - 1


class Cursor(NamedTuple):
    """The place of the last run on a page."""

    sort: str
    value: int
    run_id: UUID

    def encode(self) -> str:
        return urlsafe_b64encode(f"{self.sort} {self.value} {self.run_id.hex}".encode()).decode().rstrip("=")

    @classmethod
    def decode(cls, text: str) -> Self:
        try:
            sort, value, run_id = urlsafe_b64decode(text + "==").decode().split(" ")
            if not (0 <= int(value) < 2**55 if sort.endswith("_at") else -1 <= int(value) <= _INT64):
                raise ValueError(value)
            return cls(sort, int(value), UUID(run_id))
        except ValueError:
            raise ValueError("not a next_cursor that this API gave") from None


class Paging(Parameters):
    limit: int = Field(default=20, ge=1, le=100)
    offset: int = Field(default=0, ge=0, le=_INT64)


class LongPaging(Paging):
    """For lists that are held in memory."""

    limit: int = Field(default=50, ge=1, le=1000)

    def of(self, items: list[_Item]) -> list[_Item]:
        return items[self.offset : self.offset + self.limit]


class SortedPaging(Paging):
    sort: Sort = "-created_at"
    """A leading `-` puts the newest or the largest first. Runs with no value come last."""
    cursor: Text | None = None
    """The `next_cursor` of the page before. Unlike `offset`, it keeps its place while runs arrive."""

    @field_validator("cursor")
    @classmethod
    def _check_cursor(cls, cursor: str | None, info: ValidationInfo) -> str | None:
        if cursor:
            sort = Cursor.decode(cursor).sort
            if sort != info.data.get("sort", sort):
                raise ValueError("the cursor is from a list with another sort")
            if info.data.get("offset"):
                raise ValueError("give a cursor or an offset, not both")
        return cursor


class RunQuery(RunFilters, SortedPaging):
    exact_total: bool = False
    """True counts every match of a `search` phrase or a `text`, however many runs there are to read."""


class ExportQuery(RunFilters):
    format: Literal["otlp", "runtrace", "calls", "tools"] = "otlp"
    """The last two give a flat line for each model call or tool step, without content."""
    genai: bool = False
    """In OTLP, add the current GenAI attributes to spans of any dialect."""
    cursor: Text | None = None


class SessionQuery(RunFilters, Paging):
    pass


class SessionRunsQuery(SortedPaging):
    limit: int = Field(default=100, ge=1, le=100)
    sort: Sort = "started_at"


@documented
@dataclass(slots=True)
class RunPage:
    traces: list[RunSummary]
    total: int
    """Every run that matches the filters, on whatever page."""
    limit: int
    offset: int
    next_cursor: str | None
    """Null on the last page."""
    total_is_exact: bool = True
    """False where a search stopped once its page was full. `total` is then the matches found so far."""
