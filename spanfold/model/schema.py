"""What the API's shapes share. The docstrings of their fields go into the OpenAPI document."""

import re
from collections.abc import Iterable, Mapping
from datetime import datetime, timedelta, timezone, tzinfo
from itertools import islice
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, with_config

documented = with_config(use_attribute_docstrings=True)

_MAX_PROBLEMS = 20
_UNKNOWN = "this route has no such field"
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)

# UTC, but told apart from a zone that was stated, so that a query's own zone can take its place.
_NO_ZONE = timezone(timedelta(0), "UTC")
Moment = Annotated[
    datetime, AfterValidator(lambda time: time if time.tzinfo else time.replace(tzinfo=_NO_ZONE))
]
Name = Annotated[str, Field(min_length=1, max_length=1024)]
WORKSPACE_NAME = r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,63}$"
WorkspaceName = Annotated[str, Field(pattern=WORKSPACE_NAME)]


def _plain_name(name: str) -> str:
    if not name.strip() or "\0" in name:
        raise ValueError("a name must not be blank or hold U+0000")
    return name


AgentName = Annotated[str, Field(min_length=1, max_length=255), AfterValidator(_plain_name)]


def problems(errors: Iterable[Mapping[str, Any]], *place: str | int) -> list[dict[str, Any]]:
    """Pydantic's errors as the items of a 422. A large input is not sent back."""
    return [
        {
            "loc": _named([*place, *error["loc"]]),
            "msg": _UNKNOWN
            if error["type"] == "extra_forbidden" and error["loc"][:1] == ("body",)
            else error["msg"].removeprefix("Value error, "),
            "type": error["type"],
            "input": _echo(error.get("input")),
            "ctx": {key: _echo(value) for key, value in error.get("ctx", {}).items()},
        }
        for error in islice(errors, _MAX_PROBLEMS)
    ]


def _named(place: list[str | int]) -> list[str | int]:
    """A query parameter is named without the index of its value."""
    return place[:2] if place[:1] == ["query"] else place


def _echo(value: Any) -> Any:
    if value is None or isinstance(value, int):
        return value
    return None if isinstance(value, dict | list | bytes) else str(value)[:200]


def in_zone(time: datetime, zone: tzinfo) -> datetime:
    """A `Moment` that named no zone is read as one in this zone."""
    return time.replace(tzinfo=zone) if time.tzinfo is _NO_ZONE else time


def a_pair(text: str) -> str:
    if "=" not in text[1:]:
        raise ValueError("write it as KEY=VALUE")
    return text


def one_spelling(name: str | None) -> str | None:
    """A UUID in lower case, and any other id as it is."""
    return name.lower() if name and _UUID.fullmatch(name) else name


class Body(BaseModel):
    """A request's body. A field that was ignored would let the caller believe that it had taken effect."""

    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)


class SdkBody(Body):
    """A body in which the `decimalai` SDK sends more than Spanfold reads."""

    model_config = ConfigDict(extra="ignore")


class Parameters(BaseModel):
    """A request's query. A misspelt filter that was ignored would give a wrong answer that looks right."""

    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)


def mistakes_in_words(errors: Iterable[Mapping[str, Any]]) -> str:
    """Pydantic's errors in a line, each with the name of its field."""
    return "; ".join(
        ": ".join([*(part for part in each["loc"] if isinstance(part, str)), each["msg"]])
        for each in problems(errors)
    )
