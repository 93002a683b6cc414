"""Limits on how many small things one record may hold.

Two bytes on the wire take hundreds in memory once they are parsed, so these are counted before that.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from typing import Any

MAX_LISTED = 200_000
"""The events, links and attributes of a record, or the attributes of one of its parts, together."""
MAX_NESTED = 2_000_000
"""All of those in a record, with the items of its arrays and maps."""
LISTS = ("events", "links", "attributes")
_VARINT, _LENGTH_DELIMITED = 0, 2
_FIXED_SIZES = {1: 8, 5: 4}
_JSON_STRING = re.compile(rb'"(?:[^"\\]++|\\.)*+"?', re.DOTALL)


def is_too_dense(payload: bytes, descriptor: Any) -> bool:
    """Takes a span, a log record or an origin. One that is malformed is left for its parser to refuse."""
    if len(payload) <= 2 * MAX_LISTED:
        return False
    nested, left = 0, [(0, len(payload), descriptor)]
    # A shorter record cannot be over the limit of nested values, so only its long parts are looked into.
    look_from = 0 if len(payload) > 2 * MAX_NESTED else 2 * MAX_LISTED
    while left:
        listed = 0
        for start, end, field in _messages(payload, *left.pop()):
            nested += field.is_repeated
            listed += field.name in LISTS
            if nested > MAX_NESTED or listed > MAX_LISTED:
                return True
            if end - start > look_from and field.message_type:
                left.append((start, end, field.message_type))
    return False


def has_too_many_parts(body: bytes, envelope: Any) -> bool:
    """Takes a whole request, whose parts are its resources, scopes and records."""
    return len(body) > 2 * MAX_NESTED and is_too_dense(body, envelope)


def has_more_json_values_than(limit: int, text: str | bytes) -> bool:
    if len(text) <= limit:
        return False
    data = text.encode(errors="replace") if isinstance(text, str) else text
    # Most texts are under the limit even with the commas and brackets of their strings.
    return _json_marks(data) > limit and _json_marks(_JSON_STRING.sub(b"", data)) > limit


def _json_marks(data: bytes) -> int:
    return data.count(b",") + data.count(b"{") + data.count(b"[")


@cache
def _message_fields(descriptor: Any) -> dict[int, Any]:
    return {field.number: field for field in descriptor.fields if field.message_type or field.is_repeated}


def _messages(data: bytes, place: int, end: int, descriptor: Any) -> Iterator[tuple[int, int, Any]]:
    """The start, the end and the field of each message directly inside this one."""
    fields = _message_fields(descriptor)
    with suppress(IndexError):
        while place < end:
            tag, place = _varint(data, place)
            if (wire_type := tag & 7) == _LENGTH_DELIMITED:
                size, start = _varint(data, place)
                place = start + size
                if place <= end and (field := fields.get(tag >> 3)):
                    yield start, place, field
            elif wire_type == _VARINT:
                place = _varint(data, place)[1]
            else:
                place += _FIXED_SIZES.get(wire_type, 0)


def _varint(data: bytes, place: int) -> tuple[int, int]:
    """Its value, and the place after it."""
    value = shift = 0
    while (byte := data[place]) > 127:
        if shift > 63:
            raise IndexError
        value, shift, place = value | (byte & 127) << shift, shift + 7, place + 1
    return value | byte << shift, place + 1
