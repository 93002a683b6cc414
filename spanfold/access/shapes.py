"""API keys."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Annotated, Literal

from pydantic import AfterValidator, Field, HttpUrl, ValidationError, ValidationInfo, field_validator

from spanfold.model.schema import Body, WorkspaceName, documented

Scope = Literal["ingest", "agent", "read", "admin", "feedback"]
"""`ingest` includes `feedback`, `agent` includes both, and `admin` includes them all."""

DEFAULT_WORKSPACE = "default"


def _an_origin(text: str) -> str:
    """As a browser writes it in the Origin header."""
    try:
        url = HttpUrl(text.strip())
    except ValidationError:
        url = None
    if not url or url.path != "/" or url.query or url.username or "*" in text:
        raise ValueError(
            "an origin is a scheme and a host, such as https://app.example.com, with no path and no *"
        )
    return str(url).rstrip("/")


class NewKey(Body):
    name: str = Field("", max_length=200)
    scopes: list[Scope] = Field(min_length=1, max_length=10)
    workspaces: list[WorkspaceName] = Field([], max_length=100)
    """The first is used when a request names none. By default, the workspace of this request."""
    origins: list[Annotated[str, AfterValidator(_an_origin)]] = Field(
        [], max_length=100, validate_default=True
    )
    """The web pages that may use it, such as https://app.example.com. A feedback key needs at least one."""

    @field_validator("origins")
    @classmethod
    def _suit_the_scopes(cls, origins: list[str], info: ValidationInfo) -> list[str]:
        scopes = set(info.data.get("scopes", ()))
        if scopes == {"feedback"} and not origins:
            raise ValueError("a feedback key needs the origin of the page that will use it")
        if origins and not scopes <= {"feedback", "ingest"}:
            raise ValueError(
                "anyone can read a key in a web page, so it may have only the scopes feedback and ingest"
            )
        return origins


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
    origins: list[str] = field(default_factory=list)


@documented
@dataclass(frozen=True, slots=True, kw_only=True)
class CreatedKey(Key):
    key: str
    """The secret. Only its hash is kept, so it cannot be shown again."""
