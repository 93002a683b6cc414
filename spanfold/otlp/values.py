"""OTLP attribute values as plain Python values."""

from base64 import b64encode
from collections.abc import Iterable, Mapping
from typing import Any

from opentelemetry.proto.common.v1.common_pb2 import AnyValue, ArrayValue, KeyValue
from pydantic_core import to_json

Attributes = dict[str, Any]

_FIELDS = {str: "string_value", int: "int_value", float: "double_value", bool: "bool_value"}


def read_attributes(pairs: Iterable[KeyValue]) -> Attributes:
    # Most values are non-empty strings or counts; trying those first halves the cost of this hot loop.
    return {
        pair.key: (value := pair.value).string_value or value.int_value or read_value(value) for pair in pairs
    }


def read_value(value: AnyValue) -> Any:
    """Bytes become base64, so that every result can be written as JSON."""
    kind = value.WhichOneof("value")
    if kind == "array_value":
        return [read_value(item) for item in value.array_value.values]
    if kind == "kvlist_value":
        return read_attributes(value.kvlist_value.values)
    if kind == "bytes_value":
        return b64encode(value.bytes_value).decode()
    return getattr(value, kind) if kind else None


def write_attributes(attributes: Mapping[str, Any]) -> list[KeyValue]:
    """Takes text, numbers, flags and lists of them. A value of None is left out."""
    return [KeyValue(key=key, value=_write(value)) for key, value in attributes.items() if value is not None]


def as_attribute(value: Any) -> Any:
    """A JSON value that `write_attributes` does not take becomes JSON text."""
    if isinstance(value, list) and all(map(_is_plain, value)):
        return value
    return value if value is None or _is_plain(value) else to_json(value, inf_nan_mode="null").decode()


def _is_plain(value: Any) -> bool:
    return type(value) in _FIELDS and (type(value) is not int or -(2**63) <= value < 2**63)


def _write(value: Any) -> AnyValue:
    if isinstance(value, list):
        return AnyValue(array_value=ArrayValue(values=map(_write, value)))
    return AnyValue(**{_FIELDS[type(value)]: value})
