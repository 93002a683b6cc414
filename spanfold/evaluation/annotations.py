"""People's views of a run. An edit and a deletion are each one more record of the run."""

import asyncio
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any, TypeVar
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
from spanfold.runs.retraction import Retraction
from spanfold.storage.entities.editing import Entities

_Told = TypeVar("_Told", Annotation, DeletedAnnotation)


class Annotations:
    def __init__(
        self, runs: Runs, pipeline: Pipeline, datasets: Datasets, entities: Entities, retraction: Retraction
    ) -> None:
        self._entities = entities
        self._retraction = retraction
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
        await store_remarks(self._pipeline, run.key.workspace, [annotation_record(run, annotation, now)])
        await asyncio.to_thread(self._follow_in_the_dataset, run, annotation)
        return annotation

    async def change(
        self, by: Access, trace_id: str, annotation_id: str, changes: Mapping[str, Any]
    ) -> Annotation:
        """Raises ValidationError if the result is no annotation."""

        def changed(old: Annotation) -> Annotation:
            new = NewAnnotation.model_validate(dict(old) | dict(changes), extra="ignore")
            return old.model_copy(update=dict(new) | {"updated_at": datetime.now(UTC)})

        return (await asyncio.to_thread(self._replace, by, trace_id, annotation_id, changed))[1]

    async def delete(self, by: Access, trace_id: str, annotation_id: str) -> Annotation:
        def deleted(old: Annotation) -> DeletedAnnotation:
            return DeletedAnnotation(deleted_id=old.id)

        return (await asyncio.to_thread(self._replace, by, trace_id, annotation_id, deleted))[0]

    def _replace(
        self, by: Access, trace_id: str, annotation_id: str, replacement: Callable[[Annotation], _Told]
    ) -> tuple[Annotation, _Told]:
        """Returns the old and the new. Edits take turns, so that none is made from an outdated wording."""
        with self._entities.turn(f"{by.require('read', 'ingest')} annotations"):
            run, old = self._own(by, trace_id, annotation_id)
            record = annotation_record(run, told := replacement(old), time.time_ns())
            asyncio.run(store_remarks(self._pipeline, run.key.workspace, [record]))
            self._retraction.follow(run.key)
        self._follow_in_the_dataset(run, told)
        return old, told

    def _follow_in_the_dataset(self, run: FoldedRun, told: Annotation | DeletedAnnotation) -> None:
        if "add_to_dataset" in run.row.review_marks or (isinstance(told, Annotation) and told.add_to_dataset):
            # The annotation is stored, and must not be sent again because the dataset is full.
            with suppress(TooLargeError):
                self._datasets.follow_annotations(run.key.workspace, run.row.summary.id)

    def _own(self, by: Access, trace_id: str, annotation_id: str) -> tuple[FoldedRun, Annotation]:
        run = self._runs.find(by.require("read", "ingest"), trace_id)
        if not (found := next((each for each in self.of_run(run) if each.id == annotation_id), None)):
            raise NotFoundError("this run has no such annotation")
        if not may_change(by, found):
            raise ForbiddenError("only the key that made an annotation, or an admin key, may change it")
        return run, found


def may_change(by: Access, annotation: Annotation) -> bool:
    return by.can("admin") or (by.can("ingest") and annotation.author_key_id == by.key.id)
