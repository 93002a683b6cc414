"""People's views of a run."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from spanfold.api.access import (
    App,
    Caller,
    ToRead,
    ToReadAndWrite,
    ToWrite,
    TraceId,
    TraceIdToWrite,
    api_router,
    as_a_whole,
    changes_to,
)
from spanfold.model.evaluation import Annotation, NewAnnotation
from spanfold.model.schema import Body

router = api_router("annotations")

if TYPE_CHECKING:
    AnnotationChanges = Body
else:
    AnnotationChanges = changes_to(NewAnnotation, "AnnotationChanges")


@dataclass
class AnnotationList:
    annotations: list[Annotation]
    total: int


@router.post("/traces/{trace_id}/annotations")
async def annotate(
    app: App, caller: Caller, _: ToWrite, trace_id: TraceIdToWrite, new: NewAnnotation
) -> Annotation:
    """Add a person's view of a run. It does not change the verdict."""
    return await app.annotations.add(caller, trace_id, new)


@router.get("/traces/{trace_id}/annotations")
def list_annotations(app: App, workspace: ToRead, trace_id: TraceId) -> AnnotationList:
    """Oldest first."""
    found = app.annotations.of(workspace, trace_id)
    return AnnotationList(found, len(found))


@router.patch("/traces/{trace_id}/annotations/{annotation_id}")
async def change_annotation(
    app: App,
    caller: Caller,
    _: ToReadAndWrite,
    trace_id: TraceId,
    annotation_id: str,
    changes: AnnotationChanges,
) -> Annotation:
    """Change the fields that are given. Null clears one. It needs the key that made it, or an admin key."""
    with as_a_whole():
        return await app.annotations.change(
            caller, trace_id, annotation_id, changes.model_dump(exclude_unset=True)
        )


@router.delete("/traces/{trace_id}/annotations/{annotation_id}")
async def delete_annotation(
    app: App, caller: Caller, _: ToReadAndWrite, trace_id: TraceId, annotation_id: str
) -> Annotation:
    """It needs the key that made it, or an admin key."""
    return await app.annotations.delete(caller, trace_id, annotation_id)
