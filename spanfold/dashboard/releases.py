"""Before a release: comparisons, replays and regression checks."""

from uuid import UUID

from fastapi import Request, Response
from pydantic import ValidationError

from spanfold.api.access import App, Caller
from spanfold.dashboard.forms import in_a_line, mistakes
from spanfold.dashboard.pages import Offset, page_router
from spanfold.dashboard.rendering import render
from spanfold.evaluation.releases.shapes import ComparisonQuery
from spanfold.model.filters import RunFilters
from spanfold.model.query import Paging

router = page_router()

_PAGE = 50


@router.get("/compare")
def compare_page(
    request: Request,
    app: App,
    viewer: Caller,
    dataset: str = "",
    before: str = "",
    after: str = "",
    agent_name: str = "",
    offset: Offset = 0,
) -> Response:
    workspace = viewer.workspace
    datasets = {each.id: each.name for each in app.datasets.all(workspace)}
    if dataset:
        dataset = app.datasets.get(workspace, dataset).id
        choices = [each.name for each in app.comparisons.passes(workspace, dataset)]
    else:
        choices = app.browsing.latest_values(workspace, "release")
    found = problem = None
    try:
        if dataset and not (before or after) and choices[1:]:
            after, before = choices[:2]
        elif not (dataset or before or after):
            pair = app.explainer.latest_pair(workspace, RunFilters.given(agent_name=agent_name), "release")
            if pair:
                before, after, agent_name = pair.before, pair.after, pair.agent_name or agent_name
        if before or after:
            sides = {"before": before, "after": after, "dataset": dataset or None, "agent_name": agent_name}
            found = app.comparisons.compare(
                workspace, ComparisonQuery.given(**sides, limit=_PAGE, offset=offset)
            )
    except ValidationError as invalid:
        problem = in_a_line(mistakes(invalid))
    chosen = {"dataset": dataset, "before": before, "after": after, "agent_name": agent_name}
    return render(
        request,
        "compare",
        found=found,
        problem=problem,
        datasets=datasets,
        choices=choices,
        chosen=chosen,
        paging=(offset, _PAGE),
    )


@router.get("/replays")
def replays_page(request: Request, app: App, viewer: Caller, batch: str = "") -> Response:
    workspace, latest = viewer.workspace, Paging(limit=_PAGE)
    if batch:
        return render(request, "replay", batch=app.replays.batch(workspace, batch))
    checks, _ = app.regression_checks.page(workspace, None, latest)
    return render(request, "replays", batches=app.replays.page(workspace, latest)[0], checks=checks)


@router.get("/agents/{name:text}/regression/{check_id:uuid}")
def regression_page(request: Request, app: App, viewer: Caller, check_id: UUID) -> Response:
    """The SDK prints this address."""
    return render(request, "regression", check=app.regression_checks.get(viewer.workspace, str(check_id)))
