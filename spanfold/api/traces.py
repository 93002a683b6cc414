"""Reading runs."""

from dataclasses import dataclass
from typing import Annotated, Any
from uuid import UUID

from fastapi import APIRouter, HTTPException, Path, Query, Response
from pydantic import ConfigDict, TypeAdapter

from spanfold.api.access import Workspace
from spanfold.mapping.detail.content import records_for_span, run_with_content, span_with_content
from spanfold.mapping.detail.outline import outline
from spanfold.mapping.fold.run import FoldedRun, fold
from spanfold.model.query import RunPage, RunQuery
from spanfold.model.record import StoredFacts, TraceKey
from spanfold.model.trace import RunTrace, SpanDetail
from spanfold.storage.records import RecordStore
from spanfold.storage.runs import RunStore


@dataclass
class Problem:
    detail: str


TraceId = Annotated[str, Path(description="The OpenTelemetry trace id, as 32 hex digits or as a UUID.")]

_ERRORS: dict[int | str, dict[str, Any]] = {
    401: {"model": Problem, "description": "The key is missing or unknown."},
    403: {"model": Problem, "description": "The key may not use that workspace."},
    503: {"model": Problem, "description": "The store is unavailable. Try again."},
}
_ONE_RUN_ERRORS: dict[int | str, dict[str, Any]] = {
    413: {"model": Problem, "description": "There is too much content for one response."},
    404: {"model": Problem, "description": "There is no such id."},
}
_SERIALIZER: TypeAdapter[Any] = TypeAdapter(Any, config=ConfigDict(ser_json_inf_nan="strings"))


def traces_router(records: RecordStore, runs: RunStore) -> APIRouter:
    router = APIRouter(prefix="/api/v1/traces", tags=["traces"], responses=_ERRORS)

    @router.get("", response_model=RunPage)
    def list_traces(workspace: Workspace, query: Annotated[RunQuery, Query()]) -> Response:
        """List runs. A run appears within two seconds of its spans being acknowledged."""
        return _json(runs.page(workspace, query))

    @router.get("/{trace_id}", response_model=RunTrace, responses=_ONE_RUN_ERRORS)
    def get_trace(
        workspace: Workspace,
        trace_id: TraceId,
        include_content: Annotated[
            bool, Query(description="False leaves out messages, attributes and events, for a very large run.")
        ] = True,
    ) -> Response:
        """One run with its spans and model calls, as soon as they are acknowledged."""
        key = _key(workspace, trace_id)
        if not include_content:
            return _json(outline(_folded(key, records.facts(key))))
        facts, content = records.read(key)
        return _json(run_with_content(_folded(key, facts), content))

    @router.get("/{trace_id}/spans/{span_id}", response_model=SpanDetail, responses=_ONE_RUN_ERRORS)
    def get_span(workspace: Workspace, trace_id: TraceId, span_id: str) -> Response:
        """One span with its content."""
        key = _key(workspace, trace_id)
        run = _folded(key, records.facts(key))
        found = next((known for known in run.tree.by_id if known.hex() == span_id.lower()), None)
        if found is None:
            raise HTTPException(404, "no such span in this trace")
        _, content = records.read(key, records_for_span(run, found))
        return _json(span_with_content(run, found, content))

    return router


def _key(workspace: str, trace_id: str) -> TraceKey:
    try:
        return TraceKey(workspace, UUID(trace_id).bytes)
    except ValueError:
        raise HTTPException(404, "no such trace: an id is 32 hex digits or a UUID") from None


def _folded(key: TraceKey, facts: list[StoredFacts]) -> FoldedRun:
    if not facts:
        raise HTTPException(404, "no such trace")
    return fold(key, facts)


def _json(value: object) -> Response:
    """Serialised here, on a worker thread, so that a large run never holds up the event loop."""
    return Response(_SERIALIZER.dump_json(value), media_type="application/json")
