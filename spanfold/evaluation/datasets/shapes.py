"""Datasets, as the API takes and gives them."""

from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import Field

from spanfold.model.filters import SavedFilters
from spanfold.model.schema import Body, Name, documented

MAX_DATASET_ROWS = 10_000
TraceIds = Annotated[list[Name], Field(max_length=1000)]


class NewDataset(Body):
    name: Annotated[str, Field(min_length=1, max_length=200)]
    description: Annotated[str, Field(max_length=2000)] | None = None
    filters: SavedFilters | None = None
    """The list's filters. Each build takes the runs that match them then."""
    trace_ids: TraceIds = Field(default=[])
    """Runs for the first version, beside any that the filters give."""


@documented
@dataclass(slots=True, kw_only=True)
class Dataset:
    id: str
    name: str
    description: str | None
    filters: dict[str, Any] | None
    created_at: datetime
    version_count: int = 0
    current_version_id: str | None = None


@documented
@dataclass(slots=True, kw_only=True)
class DatasetVersion:
    id: str
    version_number: int
    created_at: datetime
    is_whole: bool
    """False for one that changed only some rows of the version before."""
    row_count: int = 0
    """Without the rows of runs that have been deleted since."""
    status: Literal["ready"] = "ready"


@documented
@dataclass(slots=True, kw_only=True)
class DatasetDetail(Dataset):
    row_count: int
    versions: list[DatasetVersion]
    """Oldest first."""
    training_target_agent: str | None
    dataset_type: Literal["sft"] = "sft"


@documented
@dataclass(slots=True, kw_only=True)
class DatasetRow:
    id: str
    """A run that is made for this row names it in the attribute `dataset.row`."""
    trace_id: str
    """The run that the row was made from."""
    agent_name: str
    input: str | None
    expected_output: str | None
    """The latest correction by a reviewer, or else the run's own answer, unless that is known to be bad."""
    is_corrected: bool
    messages: list[dict[str, Any]]
    """The conversation in OpenAI's chat format, ending in the expected output."""
    tools: list[dict[str, Any]]
