"""Undoes what Phoenix and pandas do to a span's attributes, so that they read as they were sent."""

import re
from ast import literal_eval
from collections.abc import Iterator
from contextlib import suppress
from math import isnan
from typing import Any

from spanfold.mapping.content.json_values import decode_json, to_text
from spanfold.mapping.scalars import as_count

# OpenInference sends these as JSON text, and Phoenix parses them.
_PARSED = re.compile(
    r"(metadata|tool\.parameters|llm\.prompt_template\.variables|.*\.document\.metadata)(?:\.(.+))?",
    re.DOTALL,
)
_PYTHON_VALUE = re.compile(r"\[?\{'|\['|\[\]$|\{\}$")
_NESTED_COLUMNS = ("context", "attributes", "events", "result")
_INT64 = range(-(2**63), 2**63)


def from_cell(column: str, cell: Any) -> Any:
    """In CSV, pandas writes a list or a dict as Python does. None for an empty cell."""
    if cell == "" or (isinstance(cell, float) and isnan(cell)):
        return None
    if not isinstance(cell, str) or column.endswith(".value"):
        return cell
    if _PYTHON_VALUE.match(cell):
        with suppress(ValueError, TypeError, SyntaxError, MemoryError):
            return literal_eval(cell)
    is_nested = column in _NESTED_COLUMNS or column.endswith(("_messages", ".tools", ".documents"))
    return decode_json(cell) if is_nested else cell


def flat_attributes(nested: dict[str, Any]) -> dict[str, Any]:
    attributes: dict[str, Any] = {}
    parsed: dict[str, dict[str, Any]] = {}
    for key, value in sorted(_leaves("", nested), key=lambda pair: pair[0]):
        if (found := _PARSED.fullmatch(key)) and found[2]:
            parsed.setdefault(found[1], {})[found[2]] = value
        elif key.startswith("llm.token_count.") and (count := as_count(value)) is not None:
            attributes[key] = count
        else:
            attributes[key] = [_scalar(item) for item in value] if isinstance(value, list) else _scalar(value)
    return attributes | {key: to_text(_nested(leaves)) for key, leaves in parsed.items()}


def _leaves(key: str, value: Any) -> Iterator[tuple[str, Any]]:
    """Nulls are left out: in Parquet, each object has the keys of all the others in its column."""
    if isinstance(value, list) and any(isinstance(item, dict) for item in value):
        value = dict(enumerate(value))
    if isinstance(value, dict):
        for name, item in value.items():
            yield from _leaves(f"{key}.{name}" if key else str(name), item)
    elif value is not None:
        yield key, value


def _nested(leaves: dict[str, Any]) -> Any:
    branches: dict[str, dict[str, Any]] = {}
    for key, value in leaves.items():
        name, dot, rest = key.partition(".")
        branches.setdefault(name, {})[rest if dot else ""] = value
    nested = {name: each[""] if "" in each else _nested(each) for name, each in branches.items()}
    indexes = [str(index) for index in range(len(nested))]
    return [nested[index] for index in indexes] if nested.keys() == set(indexes) else nested


def _scalar(value: Any) -> Any:
    # A column of whole numbers with a gap in it has become one of floats.
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    fits = isinstance(value, str | float) or (isinstance(value, int) and value in _INT64)
    return value if fits else to_text(value)
