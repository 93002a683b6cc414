"""Questions across runs: breakdowns, errors, and what changed."""

from typing import Annotated

from fastapi import Query, Response

from spanfold.api.access import App, ToRead, api_router, json_response
from spanfold.model.breakdown import BreakdownQuery, BreakdownTable
from spanfold.model.explanation import ExplainQuery, Explanation
from spanfold.model.failures import FailureGroups, FailureQuery
from spanfold.runs.breakdowns import as_csv

router = api_router("analysis")


@router.get("/breakdown", response_model=BreakdownTable, responses={200: {"content": {"text/csv": {}}}})
def get_breakdown_of_runs(app: App, workspace: ToRead, query: Annotated[BreakdownQuery, Query()]) -> Response:
    """Group runs, model calls or tool steps by up to two fields, and over time.

    The rows add up to the total.
    """
    table = app.breakdowns.of(workspace, query)
    return (
        Response(as_csv(table, query), media_type="text/csv")
        if query.format == "csv"
        else json_response(table)
    )


@router.get("/errors", response_model=FailureGroups)
def list_errors(app: App, workspace: ToRead, query: Annotated[FailureQuery, Query()]) -> Response:
    """Failed steps by step, exception type and message. Each failure counts where it began."""
    return json_response(app.failures.groups(workspace, query))


@router.get("/explain")
def explain(app: App, workspace: ToRead, query: Annotated[ExplainQuery, Query()]) -> Explanation:
    """What made the difference in cost, error rate or latency, between two periods or two releases."""
    return app.explainer.explain(workspace, query)
