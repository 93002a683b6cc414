"""OTLP attribute values as plain Python values."""

from base64 import b64encode
from collections.abc import Iterable
from typing import Any

from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue

Attributes = dict[str, Any]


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
