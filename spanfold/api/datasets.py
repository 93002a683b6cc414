"""Datasets, their versions and their rows."""

from dataclasses import dataclass
from typing import Annotated, Literal

from fastapi import Query
from fastapi.responses import StreamingResponse
from pydantic import Field

from spanfold.api.access import App, Done, ToManage, ToRead, ToReadAndWrite, api_router
from spanfold.evaluation.datasets.export import as_chat_lines, as_parquet
from spanfold.evaluation.datasets.shapes import DatasetDetail, DatasetRow, NewDataset, TraceIds
from spanfold.evaluation.releases.shapes import Pass
from spanfold.model.filters import SavedFilters
from spanfold.model.query import LongPaging
from spanfold.model.schema import Body

router = api_router("datasets")


class NewVersion(Body):
    filters: SavedFilters = Field(default={})
    """For this version alone, beside the dataset's own."""


class RowChanges(Body):
    trace_ids: TraceIds = Field(default=[])
    """The runs to add, or whose rows to bring up to date."""
    remove: TraceIds = Field(default=[])


@dataclass
class DatasetList:
    datasets: list[DatasetDetail]
    total: int


@dataclass
class Built:
    dataset_id: str
    version_id: str | None
    version_number: int
    row_count: int


@dataclass
class DatasetRows:
    rows: list[DatasetRow]
    total: int


@dataclass
class Passes:
    passes: list[Pass]


@router.get("/datasets")
def list_datasets(app: App, workspace: ToRead, paging: Annotated[LongPaging, Query()]) -> DatasetList:
    return DatasetList(*app.datasets.page(workspace, paging))


@router.post("/datasets")
def create_dataset(app: App, workspace: ToReadAndWrite, new: NewDataset) -> DatasetDetail:
    """With filters or runs, it gets its first version at once."""
    return app.datasets.create(workspace, new)


@router.post("/datasets/{dataset_id:text}/build")
def build_dataset(
    app: App, workspace: ToReadAndWrite, dataset_id: str, new: NewVersion | None = None
) -> Built:
    """A new version, of the runs that match now. What was added or taken out by hand stays so."""
    return _built(app.datasets.build(workspace, dataset_id, new.filters if new else {}))


@router.post("/datasets/{dataset_id:text}/rows")
def change_dataset_rows(app: App, workspace: ToReadAndWrite, dataset_id: str, changes: RowChanges) -> Built:
    """A new version with these changes, unless they change nothing."""
    return _built(app.datasets.change_rows(workspace, dataset_id, changes.trace_ids, changes.remove))


@router.get("/datasets/{dataset_id:text}/versions/{version}/rows")
def list_dataset_rows(
    app: App, workspace: ToRead, dataset_id: str, version: str, paging: Annotated[LongPaging, Query()]
) -> DatasetRows:
    """A version is named by its id, as `v2`, or as `latest`."""
    rows, total = app.datasets.rows(workspace, dataset_id, version, paging.offset, paging.limit)
    return DatasetRows(list(rows), total)


@router.get("/datasets/{dataset_id:text}/versions/{version}/export", response_class=StreamingResponse)
def export_dataset(
    app: App, workspace: ToRead, dataset_id: str, version: str, format: Literal["jsonl", "parquet"] = "jsonl"
) -> StreamingResponse:
    """Chat JSON lines for fine-tuning, or Parquet with every field."""
    rows, _ = app.datasets.rows(workspace, dataset_id, version)
    pieces, media_type = (
        (as_chat_lines(rows), "application/x-ndjson")
        if format == "jsonl"
        else (as_parquet(rows), "application/octet-stream")
    )
    return StreamingResponse(
        pieces,
        media_type=media_type,
        headers={"Content-Disposition": f'attachment; filename="dataset.{format}"'},
    )


@router.get("/datasets/{dataset_id:text}/passes")
def list_passes(app: App, workspace: ToRead, dataset_id: str) -> Passes:
    """The latest first."""
    return Passes(app.comparisons.passes(workspace, app.datasets.get(workspace, dataset_id).id))


# A name may have a slash, so these come after the routes that go on from one.
@router.get("/datasets/{dataset_id:text}")
def get_dataset(app: App, workspace: ToRead, dataset_id: str) -> DatasetDetail:
    """By its id or its name, as on the other routes."""
    return app.datasets.get(workspace, dataset_id)


@router.delete("/datasets/{dataset_id:text}")
def delete_dataset(app: App, workspace: ToManage, dataset_id: str) -> Done:
    app.datasets.remove(workspace, dataset_id)
    return Done()


def _built(dataset: DatasetDetail) -> Built:
    return Built(dataset.id, dataset.current_version_id, dataset.version_count, dataset.row_count)
