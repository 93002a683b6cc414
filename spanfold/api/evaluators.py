"""Evaluators, and the workspace's judge."""

from dataclasses import dataclass
from operator import itemgetter
from typing import TYPE_CHECKING, Annotated, Any, get_args

from fastapi import Query
from more_itertools import map_reduce
from pydantic import Field

from spanfold.api.access import (
    App,
    Done,
    ToManage,
    ToRead,
    ToReadAndWrite,
    ToWrite,
    TraceId,
    api_router,
    as_a_whole,
    changes_to,
)
from spanfold.errors import ConflictError
from spanfold.evaluation.evaluators.grading import Tried
from spanfold.evaluation.evaluators.shapes import (
    Backfill,
    EvalType,
    Evaluator,
    EvaluatorReport,
    JudgeReport,
    NewEvaluator,
    NewJudge,
)
from spanfold.evaluation.evaluators.templates import TEMPLATES
from spanfold.model.filters import SavedFilters
from spanfold.model.schema import Body, Name, SdkBody

router = api_router("evaluators")

if TYPE_CHECKING:
    EvaluatorChanges = Body
else:
    EvaluatorChanges = changes_to(NewEvaluator, "EvaluatorChanges")


class OwnFunction(SdkBody):
    name: Annotated[str, Field(min_length=1, max_length=100)]
    category: Name | None = None
    description: str | None = None
    agent_name: Name | None = None


class OwnFunctions(Body):
    evaluators: list[OwnFunction] = Field(max_length=200)


class OldRuns(Body):
    filters: SavedFilters = Field(default={})
    """Beside the evaluator's own, such as `started_at_from`."""


class EvaluateNow(Body):
    evaluator: Name | None = None
    """An evaluator's name or id, or a template's. By default, all that are switched on for this run."""
    mode: Name | None = None
    """`deterministic` or `llm_judge` keeps to those."""
    context: Annotated[str, Field(max_length=1_000_000)] | None = None
    """For a judge, in place of what the run's tools and retrievals gave."""


@dataclass
class EvaluatorList:
    evaluators: list[EvaluatorReport]
    total: int


@dataclass
class Templates:
    templates: list[dict[str, Any]]
    categories: dict[str, list[str]]


@dataclass
class Registered:
    registered: list[str]
    total: int


@dataclass
class Checks:
    checks: list[Tried]


@router.get("/evaluators")
def list_evaluators(app: App, workspace: ToRead, agent_name: str | None = None) -> EvaluatorList:
    """With `agent_name`, those for that agent and those for all."""
    found = [
        each
        for each in app.evaluators.all(workspace)
        if not agent_name or each.agent_name in (None, agent_name)
    ]
    return EvaluatorList(app.evaluators.reports(workspace, found), len(found))


@router.get("/evaluators/templates")
def list_templates(_: ToRead) -> Templates:
    # The SDK shows a template's `name` as what to add it by.
    templates = [fields | {"id": name, "name": name} for name, fields in TEMPLATES.items()]
    return Templates(templates, dict(map_reduce(templates, itemgetter("category"), itemgetter("id"))))


@router.post("/evaluators")
def add_evaluator(app: App, workspace: ToManage, new: NewEvaluator) -> Evaluator:
    """Unless `enabled` is false, it scores the runs that arrive from now on."""
    return app.evaluators.add(workspace, new)


@router.post("/evaluators/register")
def register_evaluators(app: App, workspace: ToWrite, own: OwnFunctions) -> Registered:
    """List the `@eval` functions in an agent's code. The SDK runs them, and Spanfold does not."""
    declared = [
        NewEvaluator(
            name=each.name,
            eval_type="sdk",
            category=each.category or "custom",
            agent_name=each.agent_name,
            description=each.description and each.description[:2000],
        )
        for each in own.evaluators
    ]
    return Registered([each.name for each in app.evaluators.register(workspace, declared)], len(declared))


@router.post("/evaluators/try")
async def try_evaluator(
    app: App, workspace: ToManage, new: NewEvaluator, limit: Annotated[int, Query(ge=1, le=20)] = 5
) -> Checks:
    """What it would say of the latest runs.

    Nothing is stored, but a judge's calls count against the budget.
    """
    return Checks(await app.grading.trial(workspace, new, limit))


@router.patch("/evaluators/{evaluator_id:text}")
def change_evaluator(
    app: App, workspace: ToManage, evaluator_id: str, changes: EvaluatorChanges
) -> Evaluator:
    with as_a_whole():
        return app.evaluators.change(workspace, evaluator_id, changes.model_dump(exclude_unset=True))


@router.post("/evaluators/{evaluator_id:text}/backfill")
def start_backfill(app: App, workspace: ToManage, evaluator_id: str, old: OldRuns | None = None) -> Backfill:
    """Score the stored runs that lack its score, or whose score is undecided.

    `GET` the evaluator for the progress.
    """
    return app.evaluators.backfill(workspace, evaluator_id, old.filters if old else {})


@router.delete("/evaluators/{evaluator_id:text}/backfill")
def stop_backfill(app: App, workspace: ToManage, evaluator_id: str) -> Done:
    app.evaluators.stop_backfill(workspace, evaluator_id)
    return Done()


@router.post("/traces/{trace_id}/evaluate")
async def evaluate_trace(
    app: App, workspace: ToReadAndWrite, trace_id: TraceId, asked: EvaluateNow | None = None
) -> Checks:
    """Score a run now, and store the scores."""
    asked = asked or EvaluateNow()
    eval_type = next((each for each in get_args(EvalType) if each == asked.mode), None)
    checks = await app.grading.evaluate(workspace, trace_id, asked.evaluator, eval_type, asked.context)
    if asked.mode == "llm_judge" and asked.evaluator and checks[0].passed is None:
        # The SDK would read an undecided score as a failed one. From an error it makes an evaluator's error.
        raise ConflictError(f"the score is undecided: {checks[0].reasoning}")
    return Checks(checks)


@router.get("/judge")
def get_judge(app: App, workspace: ToRead) -> JudgeReport:
    """The model that the workspace's judges use, and what they have spent."""
    return app.judge.report(workspace)


@router.put("/judge")
def set_judge(app: App, workspace: ToManage, new: NewJudge) -> JudgeReport:
    """From now on, the texts of the runs that a judge scores are sent to this provider."""
    return app.judge.set_up(workspace, new)


@router.delete("/judge")
def remove_judge(app: App, workspace: ToManage) -> Done:
    app.judge.remove(workspace)
    return Done()


# A name may have a slash, so these come after the routes that go on from one.
@router.get("/evaluators/{evaluator_id:text}")
def get_evaluator(app: App, workspace: ToRead, evaluator_id: str) -> EvaluatorReport:
    """By its id or its name, as on the other routes."""
    return app.evaluators.reports(workspace, [app.evaluators.get(workspace, evaluator_id)])[0]


@router.delete("/evaluators/{evaluator_id:text}")
def remove_evaluator(app: App, workspace: ToManage, evaluator_id: str) -> Evaluator:
    """The scores that it gave stay."""
    return app.evaluators.remove(workspace, evaluator_id)
