"""Checking a key, and managing the others."""

from dataclasses import dataclass
from typing import Literal, get_args

from spanfold.access.shapes import CreatedKey, Key, NewKey, Scope
from spanfold.api.access import App, Caller, ToManage, api_router

router = api_router("keys")


@dataclass
class Verified:
    scope: str
    workspace_id: str
    project_id: str
    permissions: dict[str, bool]
    status: Literal["ok"] = "ok"
    api_key_valid: Literal[True] = True
    require_manifest_on_ingest: Literal[False] = False
    message: str = "The key is valid."


@dataclass
class Keys:
    keys: list[Key]


@router.get("/auth/verify")
async def verify(caller: Caller) -> Verified:
    """What this key may do. Any scope will serve."""
    permissions = {scope: caller.can(scope) for scope in get_args(Scope)}
    return Verified(",".join(caller.key.scopes), caller.workspace, caller.workspace, permissions)


@router.post("/keys")
def create_key(app: App, caller: Caller, _: ToManage, new: NewKey) -> CreatedKey:
    """A workspace exists as soon as a key names it."""
    return app.keyring.create(caller, new)


@router.get("/keys")
def list_keys(app: App, caller: Caller, _: ToManage) -> Keys:
    """The keys whose workspaces are all among this key's. The server's first key sees every one."""
    return Keys(app.keyring.managed_by(caller))


@router.delete("/keys/{key_id}")
def revoke_key(app: App, caller: Caller, _: ToManage, key_id: str) -> Key:
    """The key stops working at once."""
    return app.keyring.revoke(caller, key_id)
