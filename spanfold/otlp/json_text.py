"""JSON parsing that survives half a surrogate pair, which JavaScript writes when it cuts an emoji."""

import re
from typing import Any

from pydantic_core import from_json

# The first two branches step over an escaped backslash and a whole pair; only the third is a lone half.
_SURROGATE_ESCAPE = re.compile(
    rb"(\\\\|\\u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2})|\\u[dD][89a-fA-F][0-9a-fA-F]{2}"
)


def parse_json(text: str | bytes, *, partial: bool = False) -> Any:
    """Raises ValueError. With `partial`, text that stops early gives all that it holds."""
    try:
        return from_json(text, allow_partial="trailing-strings" if partial else False, cache_strings="keys")
    except ValueError:
        data = text.encode() if isinstance(text, str) else text
        mended = _SURROGATE_ESCAPE.sub(lambda match: match[1] or rb"\ufffd", data)
        if mended == data:
            raise
    return parse_json(mended, partial=partial)
