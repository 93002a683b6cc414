"""Who sent a request: by the key in its headers, or else by the dashboard's cookie."""

from fastapi import Request

from spanfold.access.keys import Access
from spanfold.errors import ForbiddenError
from spanfold.features import Features

COOKIE = "decimal_session"


def caller_of(request: Request, workspace: str | None = None) -> Access:
    features: Features = request.app.state.features
    workspace = workspace or request.headers.get("x-workspace-id")
    token = request.cookies.get(COOKIE)
    if has_bearer(request):
        return features.keyring.access(request.headers, workspace)
    if token:
        refuse_other_sites(request)
        return features.sign_ins.access(token, workspace)
    access = features.keyring.access(request.headers, workspace)
    # Like a cookie, a Basic password that a browser knows goes with the requests of any site.
    if "origin" in request.headers and "x-api-key" not in request.headers:
        refuse_other_sites(request)
    return access


def has_bearer(request: Request) -> bool:
    """Only this form outranks the cookie, since a proxy in front of a browser may use the others itself."""
    return request.headers.get("authorization", "").lower().startswith("bearer")


def refuse_other_sites(request: Request) -> None:
    """SameSite alone would let in another port of this host, or a sibling subdomain."""
    if request.method in ("GET", "HEAD"):
        return
    # Browsers send the first header only over HTTPS and to loopback.
    if site := request.headers.get("sec-fetch-site"):
        is_ours = site == "same-origin"
    else:
        is_ours = request.headers.get("origin", "").partition("://")[2] == request.headers.get("host")
    if not is_ours:
        raise ForbiddenError("this change did not come from Spanfold's own pages")
