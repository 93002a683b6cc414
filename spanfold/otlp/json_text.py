"""JSON parsing that survives half a surrogate pair, which JavaScript writes when it cuts an emoji."""

import json
import re
from codecs import BOM_UTF8
from collections.abc import Iterator
from io import BufferedReader, TextIOWrapper
from typing import IO, Any

from pydantic_core import from_json

from spanfold.errors import InvalidError, TooLargeError
from spanfold.otlp.as_written import IS_KEPT, parse_as_written
from spanfold.otlp.density import has_more_json_values_than

_MAX_BODY_VALUES = 8_000_000
# The first two branches step over an escaped backslash and a whole pair; only the third is a lone half.
_SURROGATE_ESCAPE = re.compile(
    rb"(\\\\|\\u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2})|\\u[dD][89a-fA-F][0-9a-fA-F]{2}"
)


def json_lines(stream: IO[bytes]) -> Iterator[tuple[int, str]]:
    """Each line of a JSON file that is not blank, with its number. Closes the stream."""
    with as_text(stream) as text:
        for number, line in enumerate(text, 1):
            if stripped := without_padding(line):
                yield number, stripped


def as_text(stream: IO[bytes]) -> TextIOWrapper:
    """In whichever Unicode encoding it has, with any line ends."""
    buffered = BufferedReader(stream)  # type: ignore[type-var]
    return TextIOWrapper(buffered, json.detect_encoding(buffered.peek(4)[:4]), "surrogateescape")


def without_padding(line: str) -> str:
    # Files that were joined end to end may each have begun with a byte order mark.
    return line.rstrip(" \t\r\n\ufeff\x1a").lstrip("\ufeff")


def refuse_dense_json(body: bytes) -> None:
    if has_more_json_values_than(_MAX_BODY_VALUES, body):
        raise TooLargeError(f"the body is over the limit of {_MAX_BODY_VALUES:,} JSON values; send fewer")


def parse_body(body: bytes) -> Any:
    refuse_dense_json(body)
    try:
        return parse_json(body.removeprefix(BOM_UTF8))
    except ValueError as error:
        raise InvalidError(f"the body is not valid JSON: {error}", "body") from None


def parse_line(line: str) -> Any:
    """Takes text from `json_lines`. Gives its value, or a ValueError with a message for the user."""
    try:
        return parse_json(line.encode())
    except UnicodeError:
        return ValueError("not UTF-8 text: save it as UTF-8")
    except ValueError as error:
        return ValueError(f"not valid JSON: {str(error).replace(' at line 1 column', ' at column')}")


def parse_json(text: str | bytes, *, partial: bool = False) -> Any:
    """Raises ValueError. With `partial`, text that stops early gives all that it holds."""
    try:
        value = from_json(text, allow_partial="trailing-strings" if partial else False, cache_strings="keys")
        # The first parser decides what is valid, so that both ways of reading agree on that.
        return parse_as_written(text) if IS_KEPT.get() and not partial else value
    except ValueError:
        data = text.encode() if isinstance(text, str) else text
        mended = _SURROGATE_ESCAPE.sub(lambda match: match[1] or rb"\ufffd", data)
        if mended == data:
            raise
    return parse_json(mended, partial=partial)
