"""API keys."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from pydantic import Field

from spanfold.model.schema import Body, WorkspaceName, documented

Scope = Literal["ingest", "agent", "read", "admin"]
"""`agent` includes `ingest`, and `admin` includes them all."""

DEFAULT_WORKSPACE = "default"


class NewKey(Body):
    name: str = Field("", max_length=200)
    scopes: list[Scope] = Field(min_length=1, max_length=10)
    workspaces: list[WorkspaceName] = Field([], max_length=100)
    """The first is used when a request names none. By default, the workspace of this request."""


@documented
@dataclass(frozen=True, slots=True, kw_only=True)
class Key:
    id: str
    name: str
    hint: str
    """The last four characters of the secret."""
    scopes: list[Scope]
    workspaces: list[str]
    created_at: datetime | None
    revoked_at: datetime | None = None


@documented
@dataclass(frozen=True, slots=True, kw_only=True)
class CreatedKey(Key):
    key: str
    """The secret. Only its hash is kept, so it cannot be shown again."""
