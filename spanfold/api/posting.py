"""Runs that are posted whole. Their bodies are checked in the worker processes, and not by FastAPI."""

import asyncio
from collections.abc import AsyncGenerator
from dataclasses import dataclass
from io import BytesIO
from typing import Any, Literal

from fastapi import Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.datastructures import UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser

from spanfold.api.access import App, ToWrite, api_router
from spanfold.errors import InvalidError
from spanfold.ingest.posted import PostJob
from spanfold.model.posted import IMPORT_DEFAULTS, ItemError, Layout, Posted, Receipt
from spanfold.receiver.compression import content_encoding
from spanfold.receiver.upload import inflated, read_body

router = api_router("ingest")

_RUN = {"$ref": "#/components/schemas/PostedRun"}
_FORM = {
    "type": "object",
    "required": ["file"],
    "properties": {"file": {"type": "string", "format": "binary"}, "agent_name": {"type": "string"}},
}


@dataclass
class BatchReceipt:
    count: int
    trace_ids: list[str]
    errors: list[ItemError]
    status: Literal["ok"] = "ok"


@dataclass
class ImportReceipt:
    imported_count: int
    error_count: int
    trace_ids: list[str]
    errors: list[ItemError]
    status: Literal["ok"] = "ok"


def _takes(schema: dict[str, Any], content_type: str = "application/json") -> dict[str, Any]:
    return {"requestBody": {"required": True, "content": {content_type: {"schema": schema}}}}


@router.post("/traces", response_model=Receipt, openapi_extra=_takes(_RUN))
async def ingest_trace(app: App, workspace: ToWrite, request: Request) -> Receipt | JSONResponse:
    """Store one run. The reply means that it is on disk. An id that is taken gets a 409."""
    receipts, errors = await _post(app, workspace, request, "one", {})
    if receipts:
        return receipts[0]
    if errors[0].code == "trace_id_conflict":
        return JSONResponse(
            {"detail": errors[0].error, "code": errors[0].code, "deleted": errors[0].deleted}, 409
        )
    raise RequestValidationError(errors[0].detail)


@router.post("/traces/batch", openapi_extra=_takes({"type": "array", "items": _RUN}))
async def ingest_batch(app: App, workspace: ToWrite, request: Request) -> BatchReceipt:
    """Store several runs. One that is invalid, or whose id is taken, is named in `errors`."""
    receipts, errors = await _post(app, workspace, request, "array", {})
    return BatchReceipt(len(receipts), [receipt.id for receipt in receipts], errors)


@router.post("/traces/import-bulk", openapi_extra=_takes({"$ref": "#/components/schemas/PostedRuns"}))
async def import_bulk(app: App, workspace: ToWrite, request: Request) -> ImportReceipt:
    """As a batch, but `source_type` is `manual` by default."""
    return _import_receipt(await _post(app, workspace, request, "bulk", IMPORT_DEFAULTS))


@router.post("/traces/import", openapi_extra=_takes(_FORM, "multipart/form-data"))
async def import_file(app: App, workspace: ToWrite, request: Request) -> ImportReceipt:
    """A file with one run a line. `agent_name` is for the runs that have none."""
    return _import_receipt(await _post(app, workspace, request, "lines", IMPORT_DEFAULTS))


async def _post(
    app: App, workspace: str, request: Request, layout: Layout, defaults: dict[str, Any]
) -> Posted:
    encoding = content_encoding(request.headers.get("content-encoding", ""))
    with app.pipeline.share() as share, BytesIO() as upload:
        await read_body(request, share, upload)
        body = (
            await asyncio.to_thread(inflated, upload, encoding, share)
            if encoding
            else inflated(upload, None, share)
        )
        if layout == "lines":
            body, agent_name = await _file_in(request, body)
            defaults = defaults | ({"agent_name": agent_name} if agent_name else {})
        return await app.pipeline.post(workspace, PostJob(body, layout, defaults))


async def _file_in(request: Request, body: bytes) -> tuple[bytes, str | None]:
    async def pieces() -> AsyncGenerator[bytes]:
        for start in range(0, len(body), 2**20):
            yield body[start : start + 2**20]
            await asyncio.sleep(0)

    if not request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
        raise InvalidError("send the file as multipart/form-data, in a part named file", "body", "file")
    try:
        form = await MultiPartParser(request.headers, pieces(), max_files=1, max_part_size=len(body)).parse()
    except (MultiPartException, ValueError) as error:
        raise InvalidError(f"the form cannot be read: {error}", "body") from None
    try:
        file, agent_name = form.get("file"), form.get("agent_name")
        if file is None:
            raise InvalidError("the form has no part named file", "body", "file")
        content = await file.read() if isinstance(file, UploadFile) else file.encode()
        return content, agent_name if isinstance(agent_name, str) else None
    finally:
        await form.close()


def _import_receipt(posted: Posted) -> ImportReceipt:
    receipts, errors = posted
    return ImportReceipt(len(receipts), len(errors), [receipt.id for receipt in receipts], errors)
