"""Splits an export request into its records without parsing them.

Requests for traces, logs and metrics share one layout: resources hold scopes, and scopes hold records.
Reading the records as plain bytes keeps each one exactly as it was sent, and lets a malformed one fail alone.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError
from opentelemetry.proto.trace.v1.trace_pb2 import ResourceSpans

from spanfold.errors import BadDataError
from spanfold.otlp.values import Attributes, read_attributes, write_attributes

_Field = descriptor_pb2.FieldDescriptorProto


def _define_envelope() -> tuple[Any, Any]:
    file = descriptor_pb2.FileDescriptorProto(name="spanfold_envelope.proto", syntax="proto3")
    for name, head, items, item_type in (
        ("Scope", "scope", "records", None),
        ("Group", "resource", "scopes", ".Scope"),
    ):
        fields = file.message_type.add(name=name).field
        fields.add(name=head, number=1, type=_Field.TYPE_BYTES)
        fields.add(
            name=items,
            number=2,
            label=_Field.LABEL_REPEATED,
            type=_Field.TYPE_MESSAGE if item_type else _Field.TYPE_BYTES,
            type_name=item_type,
        )
        fields.add(name="schema_url", number=3, type=_Field.TYPE_BYTES)
    file.message_type.add(name="Request").field.add(
        name="groups", number=1, label=_Field.LABEL_REPEATED, type=_Field.TYPE_MESSAGE, type_name=".Group"
    )
    messages = message_factory.GetMessages([file], descriptor_pool.DescriptorPool())
    return messages["Request"], messages["Group"]


Request, Group = _define_envelope()


@dataclass(frozen=True, slots=True, eq=False)
class Origin:
    """Who sent a record: its resource and its instrumentation scope."""

    resource: Attributes
    scope: str


def split_request(body: bytes) -> Iterator[tuple[bytes, Sequence[bytes]]]:
    """Yield each scope's records, with its resource and scope encoded as a group that has no records."""
    try:
        request = Request.FromString(body)
    except DecodeError as error:
        raise BadDataError("the body is not an OTLP export request in protobuf") from error
    for group in request.groups:
        resource = group.resource
        for scope in group.scopes:
            if scope.records:
                origin = Group(resource=resource, schema_url=group.schema_url)
                origin.scopes.add(scope=scope.scope, schema_url=scope.schema_url)
                yield origin.SerializeToString(), scope.records


def own_origin(
    scope: str, service: str, scope_version: str = "", resource: Attributes | None = None
) -> bytes:
    """The origin of records that Spanfold makes itself."""
    group = ResourceSpans()
    group.resource.attributes.extend(write_attributes((resource or {}) | {"service.name": service}))
    group.scope_spans.add(scope={"name": scope, "version": scope_version})
    return group.SerializeToString()


def join_request(groups: Iterable[tuple[bytes, Iterable[bytes]]]) -> bytes:
    """The reverse of `split_request`."""
    request = Request()
    for origin, records in groups:
        group = request.groups.add()
        group.MergeFromString(origin)
        group.scopes[0].records.extend(records)
    encoded: bytes = request.SerializeToString()
    return encoded


def read_origin(origin: bytes) -> Origin:
    """Raises DecodeError when the resource or the scope is malformed."""
    return _read_small_origin(origin) if len(origin) < 8192 else _read_origin(origin)


def _read_origin(origin: bytes) -> Origin:
    group = ResourceSpans.FromString(origin)
    return Origin(read_attributes(group.resource.attributes), group.scope_spans[0].scope.name)


_read_small_origin = lru_cache(maxsize=512)(_read_origin)
