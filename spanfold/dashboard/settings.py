"""Keys, and the viewer's model credentials."""

import re

from fastapi import Request, Response

from spanfold.access.keys import Access
from spanfold.access.shapes import CreatedKey, NewKey
from spanfold.api.access import App, Caller
from spanfold.dashboard.forms import Form, listed
from spanfold.dashboard.pages import page_router, redirect
from spanfold.dashboard.rendering import render
from spanfold.errors import InvalidError
from spanfold.features import Features
from spanfold.model.provider import PROVIDERS, Provider
from spanfold.model.schema import WORKSPACE_NAME

router = page_router()


@router.get("/settings")
def settings_page(request: Request, app: App, viewer: Caller) -> Response:
    return _page(request, app, viewer, None)


@router.post("/settings")
def create_key(request: Request, app: App, viewer: Caller, form: Form) -> Response:
    viewer.require("admin")
    workspaces = listed(form.get("workspaces", ""))
    if bad := next((name for name in workspaces if not re.fullmatch(WORKSPACE_NAME, name)), None):
        advice = (
            "use up to 64 letters, digits, _, . and -, with no spaces. Put a comma between two workspaces"
        )
        raise InvalidError(f"“{bad}” cannot be a workspace's name: {advice}", "body", "workspaces")
    new = NewKey.model_validate(
        {
            "name": form.get("name", ""),
            "scopes": form.getlist("scopes"),
            "workspaces": workspaces,
            "origins": listed(form.get("origins", "")),
        }
    )
    return _page(request, app, viewer, app.keyring.create(viewer, new))


@router.post("/settings/keys/{key_id}/revoke")
def revoke_key(app: App, viewer: Caller, key_id: str) -> Response:
    viewer.require("admin")
    app.keyring.revoke(viewer, key_id)
    return redirect("/settings")


@router.post("/settings/credentials/{provider}")
def set_credential(app: App, viewer: Caller, provider: Provider, form: Form) -> Response:
    if "remove" in form:
        app.credentials.remove(viewer, provider)
    else:
        app.credentials.set(viewer, provider, form.get("secret", "").strip())
    return redirect("/settings")


def _page(request: Request, app: Features, viewer: Access, created: CreatedKey | None) -> Response:
    return render(
        request,
        "settings",
        keys=app.keyring.managed_by(viewer) if viewer.can("admin") else None,
        created=created,
        providers=PROVIDERS,
        saved=set(app.credentials.of(viewer)),
        # An address may have a proxy's password before its host.
        hosts={name: url.split("/")[2].rpartition("@")[2] for name, url in app.playground.urls.items()},
    )
