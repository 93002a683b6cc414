"""Numbers and names out of attribute values of any type. Nonsense gives None."""

import re
from collections.abc import Mapping
from math import isfinite
from typing import Any

MAX_COUNT = 2**53
MAX_LABEL_CHARS = 1024
# Spanfold's own masked ids end in a digest, and so do not match.
_PLACEHOLDER = re.compile(
    r"\[Scrubbed due to .*|[\[<_]*(?:redacted|scrubbed|filtered|masked|unknown|undefined|none|null|nil|n/a|"
    r"not_given)[\]>_]*|[\s*]+|0{8}[0-]*",
    re.IGNORECASE,
)
_MAX_COST_USD = 1_000_000


def as_number(value: Any) -> float | None:
    if value is None or isinstance(value, bool) or not isinstance(value, int | float | str):
        return None
    try:
        number = float(value)
    except (ValueError, OverflowError):
        return None
    return number if isfinite(number) else None


def as_count(value: Any) -> int | None:
    if type(value) is not int:
        number = as_number(value)
        if number is None or not number.is_integer():
            return None
        value = int(number)
    return value if 0 <= value < MAX_COUNT else None


def as_cost(value: Any) -> float | None:
    cost = as_number(value)
    return cost if cost is not None and 0 <= cost <= _MAX_COST_USD else None


def as_label(value: Any) -> str | None:
    """A name or an id."""
    if type(value) is str:
        return value[:MAX_LABEL_CHARS] or None
    return str(value)[:MAX_LABEL_CHARS] if type(value) is int else None


def as_flag(value: Any) -> bool | None:
    return (
        {"true": True, "false": False}.get(value.lower())
        if isinstance(value, str)
        else (value if isinstance(value, bool) else None)
    )


def as_dict(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def dig(value: Any, *path: str | int) -> Any:
    """The value at a path into parsed JSON, or None where the shape differs."""
    for step in path:
        if isinstance(step, str):
            value = value.get(step) if isinstance(value, dict) else None
        else:
            value = value[step] if isinstance(value, list) and -len(value) <= step < len(value) else None
    return value


def first_of(mapping: Mapping[str, Any], *keys: str) -> Any:
    for key in keys:
        if (value := mapping.get(key)) is not None:
            return value
    return None


def as_session(value: Any) -> str | None:
    """A placeholder is no id: it would put everyone's runs in one session."""
    label = as_label(value)
    return None if label is None or _PLACEHOLDER.fullmatch(label) else label
