"""What Langfuse's SDKs call beside OTLP, answered in the shapes that they expect."""

import time
from collections.abc import Callable
from typing import Annotated, Any
from uuid import uuid4

from fastapi import Body, Response
from fastapi.responses import JSONResponse
from more_itertools import chunked
from pydantic import Field

from spanfold.api.access import App, Caller, ToWrite, api_router
from spanfold.errors import NotFoundError
from spanfold.evaluation.foreign import ForeignScore
from spanfold.evaluation.langfuse import read_score
from spanfold.mapping.scalars import as_label, dig

_MAX_ITEMS, _SCORES_AT_ONCE = 50_000, 1000
_Items = Annotated[list[Any], Field(max_length=_MAX_ITEMS)]

router = api_router("langfuse", prefix="/api/public")
# Langfuse's own reference describes these routes.
router.include_in_schema = False


@router.get("/projects")
async def langfuse_projects(caller: Caller) -> dict[str, Any]:
    """`auth_check()` passes if this lists a project."""
    named = {"id": caller.workspace, "name": caller.workspace}
    return {"data": [named | {"organization": named, "metadata": {}}]}


@router.post("/scores")
async def langfuse_scores(
    app: App, workspace: ToWrite, sent: Annotated[_Items | dict[str, Any], Body()]
) -> Response:
    """Version 5 of the Python SDK sends a list. The API's older clients send one score."""
    scores = sent if isinstance(sent, list) else [sent]
    refusals = await _store(app, workspace, scores, lambda score: read_score(score, time.time_ns()))
    errors = [{"message": refusal} for refusal in refusals if refusal]
    if isinstance(sent, dict):
        return JSONResponse(errors[0], 400) if errors else JSONResponse({"id": _id_of(sent)})
    if errors:
        counts = {"accepted": len(scores) - len(errors), "rejected": len(errors)}
        return JSONResponse(counts | {"errors": errors}, 207)
    return JSONResponse({"message": "Accepted"}, 202)


@router.post("/ingestion")
async def langfuse_events(
    app: App, workspace: ToWrite, batch: Annotated[list[Any], Body(embed=True, max_length=_MAX_ITEMS)]
) -> Response:
    """Versions 3 and 4 send their scores as events."""
    refusals = await _store(app, workspace, batch, _score_in)
    answers = [(_id_of(event), refusal) for event, refusal in zip(batch, refusals, strict=True)]
    successes = [{"id": event_id, "status": 201} for event_id, refusal in answers if not refusal]
    errors = [{"id": event_id, "status": 400, "message": refusal} for event_id, refusal in answers if refusal]
    return JSONResponse({"successes": successes, "errors": errors}, 207)


@router.api_route("/{_:text}", methods=["GET", "POST", "PUT", "PATCH", "DELETE"])
async def langfuse_other() -> None:
    raise NotFoundError(
        "of Langfuse's API, Spanfold takes only OTLP, media uploads, new scores and auth_check()"
    )


def _score_in(event: Any) -> ForeignScore:
    if (kind := as_label(dig(event, "type"))) != "score-create":
        raise ValueError(
            f"an event of the type {kind!r} is not kept: Spanfold takes only scores here, "
            "and traces over OTLP, as Langfuse's SDKs send them since Python 3 and JavaScript 4"
        )
    return read_score(event.get("body"), event.get("timestamp") or time.time_ns())


def _id_of(item: Any) -> str:
    return as_label(dig(item, "id")) or str(uuid4())


async def _store(
    app: App, workspace: str, items: list[Any], read: Callable[[Any], ForeignScore]
) -> list[str | None]:
    """For each item, why it was not stored."""
    scores: dict[int, ForeignScore] = {}
    refusals: dict[int, str | None] = {}
    for index, item in enumerate(items):
        try:
            scores[index] = read(item)
        except ValueError as error:
            refusals[index] = str(error)
    for places in chunked(scores, _SCORES_AT_ONCE):
        stored = await app.evaluations.add_foreign(workspace, [scores[each] for each in places])
        refusals |= zip(places, stored, strict=True)
    return [refusals[index] for index in range(len(items))]
