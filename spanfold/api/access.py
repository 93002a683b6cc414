"""Which workspace a request to the API may see."""

from typing import Annotated

from fastapi import Depends, Header, HTTPException, Request
from fastapi.security import HTTPBearer

from spanfold.keys import Keyring

_bearer = HTTPBearer(auto_error=False, description="The key that `spanfold serve` printed.")


async def _workspace(
    request: Request,
    _: Annotated[object, Depends(_bearer)],
    x_workspace_id: Annotated[str | None, Header(description="If given, the key's own workspace.")] = None,
) -> str:
    keyring: Keyring = request.app.state.keyring
    workspace = keyring.workspace_for(request.headers.get("authorization"))
    if x_workspace_id and x_workspace_id != workspace:
        raise HTTPException(403, "this key may not use the workspace in X-Workspace-Id")
    return workspace


Workspace = Annotated[str, Depends(_workspace)]
