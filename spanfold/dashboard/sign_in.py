"""Signing in and out, and choosing a workspace."""

import re

from fastapi import Request, Response

from spanfold.access.sign_ins import SIGN_IN_SECONDS
from spanfold.api.access import App
from spanfold.api.caller import COOKIE
from spanfold.dashboard.forms import Form
from spanfold.dashboard.pages import page_router, redirect
from spanfold.dashboard.rendering import render
from spanfold.errors import ForbiddenError, UnauthenticatedError
from spanfold.receiver.refusals import http_status

router = page_router(needs_sign_in=False)

# To a browser, `//host` and `/\host` are other sites.
_OWN_PATH = re.compile(r"/\w[!-~]*", re.ASCII)


@router.get("/")
async def home() -> Response:
    return redirect("/traces")


@router.get("/sign-in")
def sign_in_page(request: Request, app: App, ticket: str = "", next: str = "") -> Response:
    try:
        if ticket:
            return _signed_in(request, app.sign_ins.with_ticket(ticket))
    except UnauthenticatedError as error:
        return render(request, "sign_in", 401, next=next, problem=str(error))
    return render(request, "sign_in", next=next, problem=None)


@router.post("/sign-in")
def sign_in(request: Request, app: App, form: Form) -> Response:
    try:
        return _signed_in(request, app.sign_ins.with_key(form.get("key", "")), form.get("next", ""))
    except (UnauthenticatedError, ForbiddenError) as error:
        return render(request, "sign_in", http_status(error), next=form.get("next", ""), problem=str(error))


@router.post("/workspace")
def choose_workspace(request: Request, app: App, form: Form) -> Response:
    return _signed_in(
        request, app.sign_ins.in_workspace(request.cookies.get(COOKIE, ""), form.get("workspace", ""))
    )


@router.post("/sign-out")
def sign_out(request: Request, app: App) -> Response:
    app.sign_ins.end(request.cookies.get(COOKIE, ""))
    response = redirect("/sign-in")
    response.delete_cookie(COOKIE)
    return response


def _signed_in(request: Request, token: str, next_path: str = "") -> Response:
    response = redirect(next_path if _OWN_PATH.fullmatch(next_path) else "/traces")
    is_secure = request.url.scheme == "https" or request.headers.get("origin", "").startswith("https:")
    # Lax, so that a link to a run works from a chat or a ticket. No GET changes anything.
    response.set_cookie(COOKIE, token, SIGN_IN_SECONDS, httponly=True, samesite="lax", secure=is_secure)
    return response
