"""The three requests by which Langfuse's SDKs upload a file."""

from io import BytesIO
from typing import Annotated

from fastapi import APIRouter, Body, Request, Response

from spanfold.api.access import App, ToWrite, api_router
from spanfold.errors import InvalidError
from spanfold.otlp import foreign
from spanfold.receiver.upload import read_body
from spanfold.runs.uploads import MAX_FILE_BYTES, Upload

_with_a_key = api_router("langfuse", prefix="")
router = APIRouter(prefix="/api/public", include_in_schema=False)


@_with_a_key.post("/media")
def langfuse_media(
    app: App,
    workspace: ToWrite,
    request: Request,
    length: Annotated[int, Body(alias="contentLength", gt=0)],
    digest: Annotated[str, Body(alias="sha256Hash", pattern=r"^[A-Za-z0-9+/]{43}=$")],
    trace_id: Annotated[str | None, Body(alias="traceId")] = None,
) -> dict[str, str | None]:
    try:
        upload = Upload(workspace, foreign.trace_id(trace_id), length, digest)
    except ValueError:
        raise InvalidError("Spanfold keeps only the files of traces", "body", "traceId") from None
    token = app.uploads.permit(upload)
    return {"mediaId": upload.media_id, "uploadUrl": token and f"{_address(request)}/upload?token={token}"}


@router.put("/media/upload")
async def langfuse_upload(app: App, request: Request, token: str = "") -> Response:
    """The SDK takes this for a storage bucket, and sends no key."""
    upload = app.uploads.permitted(token)
    with app.pipeline.share() as share, BytesIO() as body:
        await read_body(request, share, body, MAX_FILE_BYTES)
        await app.uploads.store(upload, body)
    return Response()


@_with_a_key.patch("/media/{_}", status_code=204)
async def langfuse_uploaded(workspace: ToWrite) -> None:
    """The SDK reports how the upload went, which we know already."""


def _address(request: Request) -> str:
    """As the sender reached us. The headers need no trust, since the result goes only to that sender."""
    scheme, host = (
        request.headers.get(f"x-forwarded-{name}", "").partition(",")[0].strip() for name in ("proto", "host")
    )
    return f"{scheme or request.url.scheme}://{host or request.url.netloc}{request.url.path}"


router.include_router(_with_a_key)
