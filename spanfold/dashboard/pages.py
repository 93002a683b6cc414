"""What every page shares: who is asking, their form, the headers, and failures as pages."""

import re
from collections.abc import Callable, Coroutine, Iterable
from io import BytesIO
from typing import Annotated, Any, TypeVar, get_origin
from urllib.parse import parse_qsl, urlencode

from fastapi import APIRouter, Depends, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import RedirectResponse
from fastapi.routing import APIRoute
from pydantic import BaseModel, ValidationError
from starlette.datastructures import URL, ImmutableMultiDict

from spanfold.api.access import MAX_BODY_BYTES, query_parameters, refuse_repeats
from spanfold.api.caller import caller_of, has_bearer, refuse_other_sites
from spanfold.dashboard.rendering import render
from spanfold.errors import InvalidError, RefusalError, UnauthenticatedError
from spanfold.model.schema import mistakes_in_words
from spanfold.receiver.refusals import http_status, log_cause
from spanfold.receiver.upload import read_body

_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "img-src 'self' data:; connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}
_MAX_FIELDS = 20_000
# Every page takes the first. Links pick up the others on the way, such as a mail tracker's.
_IS_ANYONES = re.compile(r"workspace$|utm_|(?:fb|g|ms)clid$")
_Model = TypeVar("_Model", bound=BaseModel)


class _OpenPage(APIRoute):
    max_form_bytes = 2**20

    def admit(self, request: Request) -> None:
        refuse_other_sites(request)

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        declared = query_parameters(self)
        lists = {name for name, is_list in declared.items() if is_list}

        async def answer(request: Request) -> Response:
            try:
                self.admit(request)
                request.state.not_applied = [
                    name
                    for name in request.query_params
                    if name not in declared and not _IS_ANYONES.match(name)
                ]
                refuse_repeats(request, {*request.state.not_applied, *lists})
                if request.method == "POST":
                    request.state.form = await _read_form(request, self.max_form_bytes)
                response = await handle(request)
            except (ValidationError, RequestValidationError) as invalid:
                response = _failure(request, InvalidError(mistakes_in_words(invalid.errors())))
            except RefusalError as error:
                response = _failure(request, error)
            if "location" in response.headers and (workspace := request.query_params.get("workspace")):
                response.headers["location"] = str(
                    URL(response.headers["location"]).include_query_params(workspace=workspace)
                )
            response.headers.update(_HEADERS)
            return response

        return answer


class _GuardedPage(_OpenPage):
    max_form_bytes = MAX_BODY_BYTES

    def admit(self, request: Request) -> None:
        (access := caller_of(request, request.query_params.get("workspace"))).require("read")
        request.state.access = access


def page_router(needs_sign_in: bool = True) -> APIRouter:
    return APIRouter(include_in_schema=False, route_class=_GuardedPage if needs_sign_in else _OpenPage)


def redirect(url: str) -> Response:
    return RedirectResponse(url, 303)


def filled(model: type[_Model], fields: Iterable[tuple[str, str]]) -> _Model:
    """A field that was left blank counts as not given."""
    given: dict[str, Any] = {}
    for name, value in fields:
        if value.strip():
            is_list = name in model.model_fields and get_origin(model.model_fields[name].annotation) is list
            given[name] = [*given.get(name, ()), value] if is_list else value
    return model.model_validate(given)


async def _read_form(request: Request, limit: int) -> ImmutableMultiDict[str, str]:
    with request.app.state.features.pipeline.share() as share, BytesIO() as upload:
        await read_body(request, share, upload, limit)
        text = upload.getvalue().decode(errors="replace")
    try:
        fields = parse_qsl(text, keep_blank_values=True, max_num_fields=_MAX_FIELDS)
    except ValueError:
        raise InvalidError(f"the form is over the limit of {_MAX_FIELDS:,} fields") from None
    # A browser sends each line break as CR LF.
    return ImmutableMultiDict([(name, value.replace("\r\n", "\n")) for name, value in fields])


def _failure(request: Request, error: RefusalError) -> Response:
    if isinstance(error, UnauthenticatedError) and not has_bearer(request):
        here = (
            (request.scope["raw_path"] + b"?" + request.scope["query_string"]).decode("latin-1").rstrip("?")
        )
        return redirect("/sign-in?" + urlencode({"next": here} if request.method == "GET" else {}))
    log_cause(error)
    return render(request, "failure", http_status(error), reason=str(error))


async def _form(request: Request) -> ImmutableMultiDict[str, str]:
    form: ImmutableMultiDict[str, str] = request.state.form
    return form


Form = Annotated[ImmutableMultiDict[str, str], Depends(_form)]
