"""JSON that travels inside string attributes."""

import re
from contextlib import suppress
from typing import Any

import msgspec
from pydantic_core import to_json

from spanfold.otlp.as_written import IS_KEPT, write_as_written
from spanfold.otlp.density import has_more_json_values_than
from spanfold.otlp.json_text import parse_json

_MAX_VALUES = 500_000
# An escaped backslash is passed over, and so is half of a surrogate pair.
_ESCAPES = re.compile(
    r"\\\\|(\\u(?i:d[89ab][0-9a-f]{2})\\u(?i:d[c-f][0-9a-f]{2})|\\u(?i:(?!00[0-9]|d[89a-f])[0-9a-f]{4}))"
)
_STARTS_AS_JSON = re.compile(r'\s*(\{\s*"|\[\s*[\[{"])')


def decode_json(value: Any) -> Any:
    """An object or array written as JSON gives its value; anything else comes back as it is."""
    return decode_any_json(value) if _opens_a_container(value) else value


def decode_any_json(value: Any) -> Any:
    """For emitters that write every value as JSON, so that even text arrives quoted."""
    if isinstance(value, str) and not stays_text(value):
        with suppress(ValueError):
            return parse_json(value)
    return value


def decode_cut_json(value: Any) -> tuple[Any, bool]:
    """As `decode_json`, but JSON that stops early gives what it holds, and True."""
    if not _opens_a_container(value) or stays_text(value):
        return value, False
    try:
        return parse_json(value), False
    except ValueError as error:
        # Partial parsing would also pass over text that follows whole JSON, and that text would be lost.
        if _STARTS_AS_JSON.match(value) and "trailing characters" not in str(error):
            with suppress(ValueError):
                return parse_json(value, partial=True), True
    return value, False


def decode_packed(data: bytes) -> Any:
    """An object or an array in MessagePack, with only the types that JSON has. None for any other bytes."""
    with suppress(msgspec.MsgspecError, TypeError, ValueError, RecursionError):
        if isinstance(value := msgspec.msgpack.decode(data), dict | list):
            return msgspec.to_builtins(value, str_keys=True)
    return None


def stays_text(text: str | bytes) -> bool:
    """Whether it has too many values to be read as JSON. As a message, each takes hundreds of bytes."""
    return has_more_json_values_than(_MAX_VALUES, text)


def _opens_a_container(value: Any) -> bool:
    return type(value) is str and value.lstrip()[:1] in ("{", "[")


def to_text(value: Any) -> str:
    if isinstance(value, str):
        return value
    return write_as_written(value) if IS_KEPT.get() else to_json(value, inf_nan_mode="null").decode()


def unquoted(value: Any) -> Any:
    """As `decode_json`, and text that was written as a JSON string loses its quotes."""
    is_quoted = type(value) is str and value[:1] == value[-1:] == '"'
    return decode_json(decode_any_json(value) if is_quoted else value)


def without_escapes(json_text: str) -> str:
    """The same JSON, with each letter outside ASCII written as itself."""
    return _ESCAPES.sub(lambda found: decode_any_json(f'"{found[1]}"') if found[1] else found[0], json_text)
