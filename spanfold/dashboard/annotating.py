"""The forms by which people annotate a run."""

from fastapi import Response

from spanfold.api.access import App, Caller
from spanfold.dashboard.forms import Form, filled
from spanfold.dashboard.pages import page_router, redirect
from spanfold.dashboard.rendering import path_to
from spanfold.errors import InvalidError
from spanfold.model.evaluation import NewAnnotation

router = page_router()
# What the form has. An edit leaves an annotation's other fields as they are.
_FIELDS = {
    "label",
    "rating",
    "correctness",
    "flagged_for_review",
    "add_to_dataset",
    "notes",
    "corrected_output",
}


def annotation_in(form: Form) -> NewAnnotation | None:
    has_something = any(form.get(name, "").strip() for name in _FIELDS)
    return filled(NewAnnotation, form.items()) if has_something else None


def _required(new: NewAnnotation | None) -> NewAnnotation:
    if not new:
        raise InvalidError("add a label, a rating or a note: there is nothing to save")
    return new


@router.post("/traces/{trace_id}/annotations")
async def annotate(app: App, viewer: Caller, trace_id: str, form: Form) -> Response:
    added = await app.annotations.add(viewer, trace_id, _required(annotation_in(form)))
    return redirect(path_to("traces", added.trace_id, tab="skills" if added.skill_name else "annotations"))


@router.post("/traces/{trace_id}/annotations/{annotation_id}")
async def change(app: App, viewer: Caller, trace_id: str, annotation_id: str, form: Form) -> Response:
    if "delete" in form:
        await app.annotations.delete(viewer, trace_id, annotation_id)
    else:
        changes = _required(annotation_in(form)).model_dump(include=_FIELDS)
        await app.annotations.change(viewer, trace_id, annotation_id, changes)
    return redirect(path_to("traces", trace_id, tab="annotations"))
