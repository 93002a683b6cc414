"""Reading a form, and saying in plain words what is wrong with it."""

from collections import defaultdict
from collections.abc import Iterable
from io import BytesIO
from typing import Annotated, Any, TypeVar, get_origin
from urllib.parse import parse_qsl

from fastapi import Depends, Request
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, ValidationError
from starlette.datastructures import ImmutableMultiDict

from spanfold.errors import InvalidError
from spanfold.model.schema import Body
from spanfold.receiver.upload import read_body

_MAX_FIELDS = 20_000
_Model = TypeVar("_Model", bound=BaseModel)
# By the type of Pydantic's error.
_WORDS = {
    "missing": "Fill this in.",
    "too_short": "Choose at least one.",
    "string_too_short": "Fill this in.",
    "string_too_long": "Use at most {max_length:,} characters.",
    "int_parsing": "Enter a whole number.",
    "int_from_float": "Enter a whole number.",
    "float_parsing": "Enter a number.",
    "greater_than": "Enter more than {gt}.",
    "greater_than_equal": "Enter {ge} or more.",
    "less_than_equal": "Enter {le} or less.",
    "literal_error": "Choose one of {expected}.",
    "json_invalid": "This is not valid JSON: {error}.",
    "extra_forbidden": "There is no such setting.",
    "datetime_from_date_parsing": "Enter a date such as 2026-12-29, with or without a time.",
}


def is_scripted(request: Request) -> bool:
    """The page's script sends its forms, and shows the reply without leaving the page."""
    return request.method == "POST" and request.headers.get("accept") == "application/json"


def mistakes(error: Exception) -> dict[str, str]:
    """By the name of the field, which is empty for the form as a whole."""
    if not isinstance(error, ValidationError | RequestValidationError):
        place = error.place if isinstance(error, InvalidError) else ()
        return {str(place[-1]) if len(place) > 1 else "": _sentence(str(error))}
    found = {}
    for each in error.errors():
        name, *inner = [
            part for part in each["loc"] if isinstance(part, str) and part not in ("query", "path")
        ] or [""]
        words = _WORDS.get(each["type"], "").format_map(defaultdict(str, each.get("ctx", {})))
        words = words or _sentence(each["msg"].removeprefix("Value error, "))
        found[name] = f"{inner[-1]}: {words}" if inner else words
    return found


def in_a_line(found: dict[str, str]) -> str:
    return " ".join(f"{name}: {words}" if name else words for name, words in found.items())


def _sentence(text: str) -> str:
    return text[:1].upper() + text[1:].removesuffix(".") + "."


def listed(text: str) -> list[str]:
    """What was typed with commas between."""
    return [each.strip() for each in text.split(",") if each.strip()]


def filled(model: type[_Model], fields: Iterable[tuple[str, str]]) -> _Model:
    """A field that was left blank counts as not given. A body takes only its own of a form's fields."""
    given: dict[str, Any] = {}
    for name, value in fields:
        if value.strip() and (name in model.model_fields or not issubclass(model, Body)):
            is_list = name in model.model_fields and get_origin(model.model_fields[name].annotation) is list
            given[name] = [*given.get(name, ()), value] if is_list else value
    return model.model_validate(given)


async def read_form(request: Request, limit: int) -> ImmutableMultiDict[str, str]:
    with request.app.state.features.pipeline.share() as share, BytesIO() as upload:
        await read_body(request, share, upload, limit)
        text = upload.getvalue().decode(errors="replace")
    try:
        fields = parse_qsl(text, keep_blank_values=True, max_num_fields=_MAX_FIELDS)
    except ValueError:
        raise InvalidError(f"the form is over the limit of {_MAX_FIELDS:,} fields") from None
    # A browser sends each line break as CR LF.
    return ImmutableMultiDict([(name, value.replace("\r\n", "\n")) for name, value in fields])


async def _form(request: Request) -> ImmutableMultiDict[str, str]:
    form: ImmutableMultiDict[str, str] = request.state.form
    return form


Form = Annotated[ImmutableMultiDict[str, str], Depends(_form)]
