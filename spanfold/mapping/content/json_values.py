"""JSON that travels inside string attributes."""

import re
from ast import literal_eval
from contextlib import suppress
from typing import Any

from pydantic_core import to_json

from spanfold.otlp.json_text import parse_json

_MAX_REPR_CHARS = 20_000
_STARTS_AS_JSON = re.compile(r'\s*(\{\s*"|\[\s*[\[{"])')


def decode_json(value: Any) -> Any:
    """An object or array written as JSON gives its value; anything else comes back as it is."""
    return decode_any_json(value) if _opens_a_container(value) else value


def decode_any_json(value: Any) -> Any:
    """For emitters that write every value as JSON, so that even text arrives quoted."""
    if isinstance(value, str):
        with suppress(ValueError):
            return parse_json(value)
    return value


def decode_cut_json(value: Any) -> tuple[Any, bool]:
    """As `decode_json`, but JSON that stops early gives what it holds, and True."""
    if not _opens_a_container(value):
        return value, False
    try:
        return parse_json(value), False
    except ValueError as error:
        # Partial parsing would also pass over text that follows whole JSON, and that text would be lost.
        if _STARTS_AS_JSON.match(value) and "trailing characters" not in str(error):
            with suppress(ValueError):
                return parse_json(value, partial=True), True
    return value, False


def decode_repr(value: Any) -> Any:
    """A short Python literal gives its value; anything else comes back as it is."""
    if _opens_a_container(value) and len(value) <= _MAX_REPR_CHARS:
        with suppress(ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
            return literal_eval(value)
    return value


def _opens_a_container(value: Any) -> bool:
    return type(value) is str and value.lstrip()[:1] in ("{", "[")


def to_text(value: Any) -> str:
    return value if isinstance(value, str) else to_json(value, inf_nan_mode="null").decode()
