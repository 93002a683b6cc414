"""People's views of a run. An edit and a deletion are each one more record of the run."""

import asyncio
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any
from uuid import uuid4

from spanfold.access.keys import Access
from spanfold.errors import ForbiddenError, NotFoundError, TooLargeError
from spanfold.evaluation.datasets.datasets import Datasets
from spanfold.evaluation.records import annotation_record, store_remarks
from spanfold.fold.detail.annotations import annotations
from spanfold.fold.run import FoldedRun
from spanfold.ingest.pipeline import Pipeline
from spanfold.mapping.attribute_names import ANNOTATION_EVENT
from spanfold.model.evaluation import Annotation, DeletedAnnotation, NewAnnotation
from spanfold.model.record import from_micros
from spanfold.runs.reading import Runs


class Annotations:
    def __init__(self, runs: Runs, pipeline: Pipeline, datasets: Datasets) -> None:
        self._runs = runs
        self._pipeline = pipeline
        self._datasets = datasets

    def of(self, workspace: str, trace_id: str) -> list[Annotation]:
        """Oldest first."""
        return self.of_run(self._runs.find(workspace, trace_id))

    def of_run(self, run: FoldedRun) -> list[Annotation]:
        record_ids = [remark.record_id for remark in run.remarks if remark.name == ANNOTATION_EVENT]
        return annotations(run, self._runs.content(run, record_ids)) if record_ids else []

    async def add(self, by: Access, trace_id: str, new: NewAnnotation) -> Annotation:
        run, now = await asyncio.to_thread(self._runs.find, by.require("ingest"), trace_id), time.time_ns()
        annotation = Annotation(
            **dict(new),
            id=str(uuid4()),
            trace_id=run.row.summary.id,
            created_at=from_micros(now // 1000),
            author=by.name,
            author_key_id=by.key.id,
        )
        await self._store(run, annotation, now)
        return annotation

    async def change(
        self, by: Access, trace_id: str, annotation_id: str, changes: Mapping[str, Any]
    ) -> Annotation:
        """Raises ValidationError if the result is no annotation."""
        (run, old), now = await asyncio.to_thread(self._own, by, trace_id, annotation_id), time.time_ns()
        new = NewAnnotation.model_validate(dict(old) | dict(changes), extra="ignore")
        annotation = old.model_copy(update=dict(new) | {"updated_at": from_micros(now // 1000)})
        await self._store(run, annotation, now)
        return annotation

    async def delete(self, by: Access, trace_id: str, annotation_id: str) -> Annotation:
        run, old = await asyncio.to_thread(self._own, by, trace_id, annotation_id)
        await self._store(run, DeletedAnnotation(deleted_id=old.id), time.time_ns())
        return old

    async def _store(self, run: FoldedRun, told: Annotation | DeletedAnnotation, now: int) -> None:
        await store_remarks(self._pipeline, run.key.workspace, [annotation_record(run, told, now)])
        if "add_to_dataset" in run.row.review_marks or (isinstance(told, Annotation) and told.add_to_dataset):
            # The annotation is stored, and must not be sent again because the dataset is full.
            with suppress(TooLargeError):
                await asyncio.to_thread(
                    self._datasets.follow_annotations, run.key.workspace, run.row.summary.id
                )

    def _own(self, by: Access, trace_id: str, annotation_id: str) -> tuple[FoldedRun, Annotation]:
        run = self._runs.find(by.require("read", "ingest"), trace_id)
        if not (found := next((each for each in self.of_run(run) if each.id == annotation_id), None)):
            raise NotFoundError("this run has no such annotation")
        if not may_change(by, found):
            raise ForbiddenError("only the key that made an annotation, or an admin key, may change it")
        return run, found


def may_change(by: Access, annotation: Annotation) -> bool:
    return by.can("admin") or (by.can("ingest") and annotation.author_key_id == by.key.id)
