"""What every page shares: who is asking, their form, the headers, and failures as pages."""

import re
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Annotated, Any
from urllib.parse import urlencode

from fastapi import APIRouter, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, RedirectResponse
from fastapi.routing import APIRoute
from pydantic import ValidationError
from starlette.datastructures import URL

from spanfold.access.keys import Access
from spanfold.api.access import MAX_BODY_BYTES, query_parameters, refuse_repeats
from spanfold.api.caller import caller_of, has_bearer, refuse_other_sites
from spanfold.dashboard.forms import in_a_line, is_scripted, mistakes, read_form
from spanfold.dashboard.rendering import render, workspaces_in_view
from spanfold.errors import InvalidError, NotFoundError, RefusalError, UnauthenticatedError
from spanfold.receiver.refusals import http_status, log_cause

Offset = Annotated[int, Query(ge=0, le=10**9)]

_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "img-src 'self' data:; connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}
_MAX_WORKSPACES_SEARCHED = 100
# Every page takes the first. Links pick up the others on the way, such as a mail tracker's.
_IS_ANYONES = re.compile(r"workspace$|utm_|(?:fb|g|ms)clid$")


_Handler = Callable[[Request], Coroutine[Any, Any, Response]]


class _OpenPage(APIRoute):
    max_form_bytes = 2**20

    def admit(self, request: Request) -> None:
        refuse_other_sites(request)

    def get_route_handler(self) -> _Handler:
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
                    request.state.form = await read_form(request, self.max_form_bytes)
                response = await handle(request)
            except (ValidationError, RequestValidationError, RefusalError) as error:
                response = await _elsewhere(request, handle, error) or _failure(request, error)
            if "location" in response.headers and (workspace := request.query_params.get("workspace")):
                response.headers["location"] = str(
                    URL(response.headers["location"]).include_query_params(workspace=workspace)
                )
            if "location" in response.headers and is_scripted(request):
                response = JSONResponse({"location": response.headers["location"]})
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


async def _elsewhere(request: Request, handle: _Handler, error: Exception) -> Response | None:
    """A link from a colleague who has one workspace names none.

    What it leads to may be in another of ours.
    """
    if not isinstance(error, NotFoundError) or request.method != "GET" or "workspace" in request.query_params:
        return None
    viewer: Access = request.state.access
    for workspace in workspaces_in_view(request)[:_MAX_WORKSPACES_SEARCHED]:
        if workspace != viewer.workspace:
            request.state.access = viewer._replace(workspace=workspace)
            with suppress(RefusalError):
                await handle(request)
                return redirect(str(URL(_address(request)).include_query_params(workspace=workspace)))
    request.state.access = viewer
    return None


def _failure(request: Request, error: Exception) -> Response:
    log_cause(error)
    has_ended = isinstance(error, UnauthenticatedError) and not has_bearer(request)
    if is_scripted(request):
        return JSONResponse({"sign_in": True} if has_ended else {"mistakes": mistakes(error)})
    if has_ended:
        return redirect(
            "/sign-in?" + urlencode({"next": _address(request)} if request.method == "GET" else {})
        )
    status = http_status(error if isinstance(error, RefusalError) else InvalidError(""))
    return render(request, "failure", status, reason=in_a_line(mistakes(error)))


def _address(request: Request) -> str:
    address: bytes = request.scope["raw_path"] + b"?" + request.scope["query_string"]
    return address.decode("latin-1").rstrip("?")
