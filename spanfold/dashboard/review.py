"""Going through a list of runs one at a time, to annotate each."""

from fastapi import Request, Response

from spanfold.api.access import App, Caller
from spanfold.dashboard.annotating import annotation_in
from spanfold.dashboard.forms import Form
from spanfold.dashboard.listing import listing_of
from spanfold.dashboard.pages import page_router, redirect
from spanfold.dashboard.rendering import render
from spanfold.model.query import RunQuery

router = page_router()

# The last run has no cursor after it, so this `offset` stands for that place.
_PAST_THE_END = 1


@router.get("/review")
def review_page(request: Request, app: App, viewer: Caller) -> Response:
    state = listing_of(request)
    # By a cursor, so that no run is skipped when an annotation takes one out of the list.
    page = app.runs.page(
        viewer.workspace, RunQuery(**dict(state.filters()), limit=1, sort=state.sort, cursor=state.cursor)
    )
    run = page.traces[0] if page.traces and state.offset != _PAST_THE_END else None
    return render(
        request,
        "review",
        run=run and app.runs.outline(viewer.workspace, run.id),
        annotations=app.annotations.of(viewer.workspace, run.id) if run else [],
        total=page.total,
        onward={"cursor": page.next_cursor} if page.next_cursor else {"offset": _PAST_THE_END},
    )


@router.post("/review/{trace_id}")
async def save_and_go_on(app: App, viewer: Caller, trace_id: str, form: Form) -> Response:
    if new := annotation_in(form):
        await app.annotations.add(viewer, trace_id, new)
    return redirect("/review?" + form.get("onward", "").removeprefix("?"))
