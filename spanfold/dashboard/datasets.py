"""Datasets, and their rows."""

from typing import Literal

from fastapi import Request, Response

from spanfold.api.access import App, Caller
from spanfold.api.datasets import export_dataset
from spanfold.dashboard.forms import Form, filled
from spanfold.dashboard.pages import Offset, page_router, redirect
from spanfold.dashboard.rendering import path_to, render
from spanfold.evaluation.datasets.shapes import NewDataset
from spanfold.model.query import Paging

router = page_router()

_PAGE = 25


@router.get("/datasets")
def datasets_page(
    request: Request, app: App, viewer: Caller, offset: Offset = 0, filters: str = ""
) -> Response:
    datasets, total = app.datasets.page(viewer.workspace, Paging(limit=_PAGE, offset=offset))
    return render(request, "datasets", datasets=datasets, paging=(offset, _PAGE, total), filters=filters)


@router.post("/datasets")
def create_dataset(app: App, viewer: Caller, form: Form) -> Response:
    return redirect(
        path_to(
            "datasets", app.datasets.create(viewer.require("ingest"), filled(NewDataset, form.items())).id
        )
    )


@router.get("/datasets/{dataset_id}")
def dataset_page(
    request: Request,
    app: App,
    viewer: Caller,
    dataset_id: str,
    version: str = "latest",
    offset: Offset = 0,
    format: Literal["jsonl", "parquet"] | None = None,
) -> Response:
    if format:
        return export_dataset(app, viewer.workspace, dataset_id, version, format)
    dataset = app.datasets.get(viewer.workspace, dataset_id)
    rows, total = app.datasets.rows(viewer.workspace, dataset.id, version, offset, _PAGE)
    passes = app.comparisons.passes(viewer.workspace, dataset.id)
    return render(
        request,
        "dataset",
        dataset=dataset,
        version=version,
        rows=list(rows),
        paging=(offset, _PAGE, total),
        passes=passes,
    )


@router.post("/datasets/{dataset_id}")
def change_dataset(app: App, viewer: Caller, dataset_id: str, form: Form) -> Response:
    if "delete" in form:
        app.datasets.remove(viewer.require("admin"), dataset_id)
        return redirect("/datasets")
    if "build" in form:
        app.datasets.build(viewer.require("ingest"), dataset_id, {})
    else:
        app.datasets.change_rows(
            viewer.require("ingest"),
            dataset_id,
            form.get("add", "").replace(",", " ").split(),
            form.getlist("remove"),
        )
    return redirect(path_to("datasets", dataset_id))
