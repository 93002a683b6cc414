"""Turns an OTLP/JSON request into its protobuf bytes, so that both encodings take one path from there.

`protobuf.json_format` will not do: it reads hex ids as base64, and one odd value fails the whole request.
"""

from base64 import urlsafe_b64decode
from codecs import BOM_UTF8
from collections.abc import Callable
from functools import cache, partial
from itertools import islice
from typing import Any

from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.message import EncodeError, Message

from spanfold.errors import BadDataError
from spanfold.otlp.density import LISTS, MAX_LISTED, MAX_NESTED
from spanfold.otlp.envelope import Request
from spanfold.otlp.json_text import parse_json, refuse_dense_json

_Convert = Callable[[Any], Any]

# Not valid protobuf: stands for a record that could not be converted, so that it is rejected alone.
_MALFORMED = b"\xff"
_CONVERSION_ERRORS = (ValueError, TypeError, OverflowError, AttributeError, RecursionError, EncodeError)
_ID_FIELDS = frozenset({"trace_id", "span_id", "parent_span_id"})


def to_protobuf(body: bytes, request_type: type[Message], record_type: type[Message]) -> bytes:
    refuse_dense_json(body)
    try:
        document = parse_json(body.removeprefix(BOM_UTF8) or b"{}")
    except ValueError as error:
        raise BadDataError(f"the body is not valid JSON: {error}") from error
    return document_to_protobuf(document, request_type, record_type)


def document_to_protobuf(document: Any, request_type: type[Message], record_type: type[Message]) -> bytes:
    groups_field: Any = request_type.DESCRIPTOR.fields_by_number[1]
    scopes_field = groups_field.message_type.fields_by_number[2]
    records_field = scopes_field.message_type.fields_by_number[2]
    request = Request()
    for group in _objects(document, groups_field):
        scopes = request.groups.add(**_head(group, groups_field.message_type)).scopes
        for scope in _objects(group, scopes_field):
            records = [_encode(record, record_type) for record in _objects(scope, records_field)]
            scopes.add(**_head(scope, scopes_field.message_type), records=records)
    encoded: bytes = request.SerializeToString()
    return encoded


def _objects(parent: Any, field: Any) -> list[Any]:
    if isinstance(parent, dict):
        items = parent.get(field.json_name) or parent.get(field.name) or []
        if isinstance(items, list):
            return items
    raise BadDataError(f'the body is not OTLP/JSON: expected an object with an array "{field.json_name}"')


def _head(parent: Any, descriptor: Any) -> dict[str, bytes]:
    """The resource of a group, or the scope of a scope's records."""
    field = descriptor.fields_by_number[1]
    if not isinstance(parent, dict):
        raise BadDataError(f"the body is not OTLP/JSON: each {descriptor.name} must be an object")
    return {
        field.name: _encode(parent.get(field.name) or {}, field.message_type._concrete_class),
        "schema_url": str(parent.get("schemaUrl") or "").encode(),
    }


def _encode(value: Any, message_type: type[Message]) -> bytes:
    try:
        return message_type(**_message(message_type.DESCRIPTOR, value)).SerializeToString()
    except _CONVERSION_ERRORS:
        return _MALFORMED


def _message(descriptor: Any, value: dict[str, Any]) -> dict[str, Any]:
    converters = _converters(descriptor)
    fields = {}
    for key, item in value.items():
        if item is not None and (known := converters.get(key)):
            fields[known[0]] = known[1](item)
    return fields


def _any_value(descriptor: Any, value: dict[str, Any]) -> dict[str, Any]:
    if type(text := value.get("stringValue")) is str:
        return {"string_value": text}
    try:
        return _message(descriptor, value)
    except (ValueError, TypeError, OverflowError):
        # Such as an intValue that is a word or past 64 bits: the span is worth more than the type.
        return {"string_value": str(next(iter(value.values())))}


@cache
def _converters(descriptor: Any) -> dict[str, tuple[str, _Convert]]:
    converters = {}
    for field in descriptor.fields:
        convert = _converter(field)
        if field.is_repeated:
            convert = partial(_each, convert, MAX_LISTED if field.name in LISTS else MAX_NESTED)
        converters[field.json_name] = converters[field.name] = (field.name, convert)
    return converters


def _converter(field: Any) -> _Convert:
    if field.message_type:
        return partial(_any_value if field.message_type.name == "AnyValue" else _message, field.message_type)
    if field.enum_type:
        return partial(_enum, field.enum_type)
    if field.type == FieldDescriptor.TYPE_BYTES:
        return _id if field.name in _ID_FIELDS else _base64
    by_type: dict[int, _Convert] = {
        FieldDescriptor.TYPE_STRING: str,
        FieldDescriptor.TYPE_DOUBLE: float,
        FieldDescriptor.TYPE_BOOL: lambda value: value in (True, "true"),
        FieldDescriptor.TYPE_INT64: _int64,
    }
    return by_type.get(field.type, int)


def _each(convert: _Convert, limit: int, items: list[Any]) -> list[Any]:
    """One item past the limit is enough to have the record rejected."""
    return [convert(item) for item in islice(items, limit + 1)]


def _enum(descriptor: Any, value: Any) -> int:
    named = descriptor.values_by_name.get(value) if isinstance(value, str) else None
    return int(named.number if named else value)


def _id(text: str) -> bytes:
    """Protobuf's own JSON printer writes ids in base64, which at their sizes always ends in padding."""
    return _base64(text) if text.endswith("=") else bytes.fromhex(text)


def _base64(text: str) -> bytes:
    return urlsafe_b64decode(text + "==")


def _int64(value: Any) -> int:
    number = int(value)
    if (isinstance(value, float) and number != value) or not -(2**63) <= number < 2**63:
        raise ValueError("not a 64-bit integer")
    return number
