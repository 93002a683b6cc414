"""Who sent a request: by its Authorization header, or else by the dashboard's cookie."""

from fastapi import Request

from spanfold.access.keys import Access
from spanfold.errors import ForbiddenError
from spanfold.features import Features

COOKIE = "decimal_session"


def caller_of(request: Request, workspace: str | None = None) -> Access:
    features: Features = request.app.state.features
    workspace = workspace or request.headers.get("x-workspace-id")
    token = request.cookies.get(COOKIE)
    if not token or has_bearer(request):
        return features.keyring.access(request.headers.get("authorization"), workspace)
    refuse_other_sites(request)
    return features.sign_ins.access(token, workspace)


def has_bearer(request: Request) -> bool:
    """A browser behind a proxy with a password sends that in the same header."""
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
