"""JSON that travels inside string attributes."""

import re
from typing import Any

from pydantic_core import to_json

from spanfold.otlp.json_text import parse_json

_STARTS_AS_JSON = re.compile(r'\s*(\{\s*"|\[\s*[\[{"])')


def decode_json(value: Any) -> Any:
    """An object or array written as JSON gives its value; anything else comes back as it is."""
    if isinstance(value, str) and value[:64].lstrip()[:1] in ("{", "["):
        return decode_any_json(value)
    return value


def decode_any_json(value: Any) -> Any:
    """For emitters that write every value as JSON, so that even text arrives quoted."""
    if isinstance(value, str):
        try:
            return parse_json(value)
        except ValueError:
            pass
    return value


def decode_cut_json(value: Any) -> tuple[Any, bool]:
    """As `decode_json`, but JSON that stops early gives what it holds, and True."""
    decoded = decode_json(value)
    if decoded is value and isinstance(value, str) and _STARTS_AS_JSON.match(value):
        try:
            # Partial parsing also passes over text that follows whole JSON. That text would be lost.
            parse_json(value)
        except ValueError as error:
            if "trailing characters" not in str(error):
                try:
                    return parse_json(value, partial=True), True
                except ValueError:
                    pass
    return decoded, False


def to_text(value: Any) -> str:
    return value if isinstance(value, str) else to_json(value, inf_nan_mode="null").decode()
