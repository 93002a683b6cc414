"""Jaeger's query API, as Grafana's data source and Jaeger's own UI call it."""

import re
import time
from collections.abc import Iterator
from itertools import chain
from typing import Annotated, Any

from fastapi import Query, Response
from fastapi.responses import StreamingResponse
from more_itertools import constrained_batches
from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, StringConstraints, model_validator

from spanfold.api.access import App, ToRead, api_router
from spanfold.errors import InvalidError
from spanfold.mapping.content.json_values import decode_json
from spanfold.model.filters import Text
from spanfold.model.span_query import SpanQuery
from spanfold.otlp.jaeger_json import tag_text, traces_json, v3_json

router = api_router("jaeger", prefix="/jaeger/api")
# Jaeger's own reference describes these routes.
router.include_in_schema = False

_MICROSECONDS = {"ns": 1e-3, "us": 1, "µs": 1, "μs": 1, "ms": 1e3, "s": 1e6, "m": 6e7, "h": 3.6e9}
_DURATION_PART = rf"(\d{{1,18}}(?:\.\d*)?|\.\d+)({'|'.join(_MICROSECONDS)})"
# Jaeger's UI offers no more than this.
_MAX_TRACES = 1500
_MAX_TAGS = 20
_PIECE_BYTES = 2**20
_DAY_MS = 86_400_000


def _duration(text: str) -> int:
    """Takes Go's notation, and gives microseconds."""
    if text != "0" and not re.fullmatch(f"(?:{_DURATION_PART})+", text):
        raise ValueError("expected a duration with its unit, such as 250ms, 1.5s or 2m30s")
    return round(
        sum(float(amount) * _MICROSECONDS[unit] for amount, unit in re.findall(_DURATION_PART, text))
    )


def _an_object(text: str) -> str:
    if not isinstance(decode_json(text), dict):
        raise ValueError('expected a JSON object, such as {"error":"true"}')
    return text


_Microseconds = Annotated[int, Field(ge=0, lt=2**63)]
_Milliseconds = Annotated[int, Query(ge=0, lt=2**53)]
_Duration = Annotated[_Microseconds, BeforeValidator(_duration)]
_TraceId = Annotated[str, StringConstraints(pattern="^[0-9a-fA-F-]{1,36}$", strip_whitespace=True)]


class _Search(BaseModel):
    """Other parameters are ignored, since Jaeger's UI sends those of its form too."""

    service: Text = ""
    operation: Text = ""
    tags: Annotated[str, Field(max_length=20_000), AfterValidator(_an_object)] = "{}"
    tag: list[Annotated[Text, Field(pattern=":")]] = []
    start: _Microseconds | None = None
    end: _Microseconds | None = None
    min_duration: _Duration | None = Field(None, alias="minDuration")
    max_duration: _Duration | None = Field(None, alias="maxDuration")
    limit: int = Field(0, ge=0, le=_MAX_TRACES)
    trace_ids: list[_TraceId] = Field([], alias="traceID", max_length=_MAX_TRACES)

    @model_validator(mode="before")
    @classmethod
    def _without_blanks(cls, given: dict[str, Any]) -> dict[str, Any]:
        return {name: value for name, value in given.items() if value != ""}

    def span_query(self) -> SpanQuery:
        tags = {key: tag_text(value) for key, value in decode_json(self.tags).items()}
        tags |= dict(pair.split(":", 1) for pair in self.tag)
        if len(tags) > _MAX_TAGS:
            raise InvalidError(f"give at most {_MAX_TAGS} tags", "query", "tags")
        return SpanQuery(
            service=self.service,
            operation=self.operation,
            tags=tags,
            earliest_start=self.start,
            latest_start=self.end,
            min_duration=self.min_duration,
            max_duration=self.max_duration,
        )


@router.get("/services")
def jaeger_services(app: App, workspace: ToRead) -> dict[str, Any]:
    """Grafana also checks a data source's health with this."""
    return _listing(app.span_search.services(workspace))


@router.get("/services/{service:text}/operations")
def jaeger_operation_names(app: App, workspace: ToRead, service: Text) -> dict[str, Any]:
    return _listing(app.span_search.operations(workspace, service))


@router.get("/operations")
def jaeger_operations(app: App, workspace: ToRead, service: Text) -> dict[str, Any]:
    return _listing(_with_no_kind(app.span_search.operations(workspace, service)))


@router.get("/traces")
def jaeger_search(app: App, workspace: ToRead, query: Annotated[_Search, Query()]) -> Response:
    if query.trace_ids:
        return _streamed(traces_json(app.span_search.by_ids(workspace, [*map(_whole, query.trace_ids)])))
    return _streamed(traces_json(app.span_search.search(workspace, query.span_query(), query.limit or 100)))


@router.get("/traces/{trace_id}")
def jaeger_trace(app: App, workspace: ToRead, trace_id: _TraceId) -> Response:
    return _streamed(traces_json(app.span_search.by_ids(workspace, [_whole(trace_id)])))


@router.get("/dependencies")
def jaeger_dependencies(
    app: App,
    workspace: ToRead,
    end_ms: Annotated[int | None, Query(alias="endTs", ge=0, lt=2**53)] = None,
    lookback: _Milliseconds = _DAY_MS,
) -> dict[str, Any]:
    end_ms = time.time_ns() // 10**6 if end_ms is None else end_ms
    query = SpanQuery(earliest_start=(end_ms - lookback) * 1000, latest_start=end_ms * 1000)
    calls = sorted(app.span_search.dependencies(workspace, query).items())
    return _listing(
        [{"parent": parent, "child": child, "callCount": count} for (parent, child), count in calls]
    )


@router.get("/v3/services")
def jaeger_v3_services(app: App, workspace: ToRead) -> dict[str, Any]:
    return {"services": app.span_search.services(workspace)}


@router.get("/v3/operations")
def jaeger_v3_operations(app: App, workspace: ToRead, service: Text) -> dict[str, Any]:
    return {"operations": _with_no_kind(app.span_search.operations(workspace, service))}


@router.get("/v3/traces/{trace_id}")
def jaeger_v3_trace(app: App, workspace: ToRead, trace_id: _TraceId) -> Response:
    return _streamed(v3_json(app.span_search.by_ids(workspace, [_whole(trace_id)])))


def _whole(trace_id: str) -> str:
    """In Jaeger a short id has lost its leading zeros. It is not the start of a longer one."""
    return trace_id.replace("-", "").zfill(32)


def _listing(items: list[Any]) -> dict[str, Any]:
    return {"data": items, "total": len(items), "limit": 0, "offset": 0, "errors": None}


def _with_no_kind(operations: list[str]) -> list[dict[str, str]]:
    return [{"name": name, "spanKind": ""} for name in operations]


def _streamed(parts: Iterator[bytes]) -> Response:
    """The first piece is made before the reply begins, so that a failure to read it gets its own status."""
    pieces = map(b"".join, constrained_batches(parts, _PIECE_BYTES, strict=False))
    return StreamingResponse(chain([next(pieces)], pieces), media_type="application/json")
