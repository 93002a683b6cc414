"""What every route shares: the key is checked before the body is read, and the body has a limit."""

from collections.abc import Callable, Container, Coroutine, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from io import BytesIO
from operator import attrgetter
from typing import Annotated, Any, Literal, get_origin

from fastapi import APIRouter, Depends, Header, Path, Request, Response
from fastapi.routing import APIRoute
from fastapi.security import HTTPBearer
from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError, create_model
from starlette.convertors import PathConvertor, register_url_convertor

from spanfold.access.keys import Access
from spanfold.access.shapes import Scope
from spanfold.api.caller import caller_of
from spanfold.errors import InvalidError
from spanfold.features import Features
from spanfold.model.schema import AgentName, mistakes_in_words
from spanfold.otlp.json_text import parse_body
from spanfold.receiver.upload import read_body

MAX_BODY_BYTES = 8 * 2**20
# A feedback key is public, so it must not be able to take the memory that senders share.
_MAX_FEEDBACK_BYTES = 32 * 2**10

_BEARER = HTTPBearer(
    auto_error=False, description="The key that `spanfold serve` or `spanfold keys create` printed."
)
_SERIALIZER: TypeAdapter[Any] = TypeAdapter(Any, config=ConfigDict(ser_json_inf_nan="strings"))


@dataclass
class Problem:
    detail: str


@dataclass
class Done:
    status: Literal["ok"] = "ok"


_ERRORS: dict[int | str, dict[str, Any]] = {
    # The HTTP server gives the 400, as plain text.
    status: {"description": description} | ({} if status == 400 else {"model": Problem})
    for status, description in {
        400: "The URL and the headers are too long to be read.",
        401: "The key is missing, unknown or revoked.",
        403: "The key lacks the scope, or may not use that workspace.",
        404: "There is no such id.",
        409: "The request clashes with what is stored.",
        413: "The request or the response is past a limit.",
        503: "The store is unavailable. Try again.",
    }.items()
}


class _AnyText(PathConvertor):
    """Starlette's `path` stops at a line break, so a name that ends in one would be taken for another."""

    regex = r"[\s\S]*"


register_url_convertor("text", _AnyText())


class _ReadRequest(Request):
    """A request whose body has been read and parsed."""

    def __init__(self, request: Request, body: bytes) -> None:
        # As on the routes that take runs, the body is JSON whatever its content type says.
        headers = [header for header in request.scope["headers"] if header[0] != b"content-type"]
        super().__init__(
            dict(request.scope) | {"headers": [*headers, (b"content-type", b"application/json")]}
        )
        self._read, self._parsed = body, parse_body(body) if body else None

    async def body(self) -> bytes:
        return self._read

    async def json(self) -> Any:
        return self._parsed


class _GuardedRoute(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        lists = {name for name, is_list in query_parameters(self).items() if is_list}

        # Some routes read their body themselves, and Langfuse's SDK sends more than its routes need.
        takes_no_body = not self.dependant.request_param_name and self.path.startswith("/api/v1/")

        async def guarded(request: Request) -> Response:
            features = await _features(request)
            request.state.access = access = caller_of(request)
            refuse_repeats(request, lists)
            if not self.body_field:
                if takes_no_body and request.method != "GET":
                    await _refuse_a_body(request, features)
                return await handle(request)
            limit = _MAX_FEEDBACK_BYTES if access.key.scopes == ["feedback"] else MAX_BODY_BYTES
            with features.pipeline.share() as share, BytesIO() as upload:
                await read_body(request, share, upload, limit)
                return await handle(_ReadRequest(request, upload.getvalue()))

        return guarded


async def _refuse_a_body(request: Request, features: Features) -> None:
    """A caller who sends `dry_run` to a route with no fields must not see it carried out."""
    with features.pipeline.share() as share, BytesIO() as upload:
        await read_body(request, share, upload, _MAX_FEEDBACK_BYTES)
        sent = parse_body(body) if (body := upload.getvalue().strip()) else None
    if sent:
        raise InvalidError(
            "this route takes no body", "body", *list(sent)[:1] if isinstance(sent, dict) else ()
        )


def query_parameters(route: APIRoute) -> dict[str, bool]:
    """Those that the route takes, each with whether it may be given several times."""
    hints: dict[str, Any] = {}
    for field in route.dependant.query_params:
        hint = field.field_info.annotation
        if isinstance(hint, type) and issubclass(hint, BaseModel):
            hints |= {each.alias or name: each.annotation for name, each in hint.model_fields.items()}
        else:
            hints[field.alias] = hint
    return {name: get_origin(hint) is list for name, hint in hints.items()}


def refuse_repeats(request: Request, lists: Container[str]) -> None:
    """Keeping the last value without a word would give a wrong answer that looks right."""
    for name in request.query_params:
        if name not in lists and len(set(request.query_params.getlist(name))) > 1:
            raise InvalidError(f"{name} was given several times, and takes one value", "query", name)


def api_router(tag: str, prefix: str = "/api/v1") -> APIRouter:
    return APIRouter(
        prefix=prefix,
        tags=[tag],
        responses=_ERRORS,
        route_class=_GuardedRoute,
        generate_unique_id_function=attrgetter("name"),
    )


def changes_to(shape: type[BaseModel], name: str) -> Any:
    """The body of a PATCH: the same fields, each of which may be left out."""
    fields: dict[str, Any] = {
        field: (
            Annotated[each.annotation, *each.metadata] if each.metadata else each.annotation,
            Field(None, description=each.description),
        )
        for field, each in shape.model_fields.items()
    }
    return create_model(name, __config__=shape.model_config, **fields)


@contextmanager
def as_a_whole() -> Iterator[None]:
    """Changes that are each valid may not go together with the fields that stay."""
    try:
        yield
    except ValidationError as invalid:
        raise InvalidError(mistakes_in_words(invalid.errors()), "body") from None


def json_response(value: object) -> Response:
    """Serialised here, on the route's own thread, so that a large run never holds up the event loop."""
    return Response(_SERIALIZER.dump_json(value), media_type="application/json")


async def _features(request: Request) -> Features:
    features: Features = request.app.state.features
    return features


async def _access(
    request: Request,
    _: Annotated[object, Depends(_BEARER)],
    x_workspace_id: Annotated[str | None, Header(description="One of the key's workspaces.")] = None,
) -> Access:
    access: Access = request.state.access
    return access


App = Annotated[Features, Depends(_features)]
Caller = Annotated[Access, Depends(_access)]


def _workspace_with(*scopes: Scope) -> Any:
    async def workspace(caller: Caller) -> str:
        return caller.require(*scopes)

    return Depends(workspace)


async def _workspace_for_setup(caller: Caller) -> str:
    return caller.require("read" if caller.can("read") else "agent")


ToRead = Annotated[str, _workspace_with("read")]
ToWrite = Annotated[str, _workspace_with("ingest")]
ToGiveFeedback = Annotated[str, _workspace_with("feedback")]
ToReadAndWrite = Annotated[str, _workspace_with("read", "ingest")]
ToRunAgent = Annotated[str, _workspace_with("agent")]
ToReadSetup = Annotated[str, Depends(_workspace_for_setup)]
AgentInPath = Annotated[AgentName, Path()]
ToManage = Annotated[str, _workspace_with("admin")]
TraceId = Annotated[str, Path(description="A UUID, its 32 hex digits, or at least the first 8 of them.")]


async def _trace_id_to_write(caller: Caller, trace_id: TraceId) -> str:
    """Trying shortened ids would be a way to list runs."""
    if len(trace_id.replace("-", "")) < 32:
        caller.require("read")
    return trace_id


TraceIdToWrite = Annotated[str, Depends(_trace_id_to_write)]
