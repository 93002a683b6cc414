"""What Langfuse keeps, in an observation's metadata, of a span that was sent to it by another tracer."""

from typing import Any, NamedTuple

from opentelemetry.proto.trace.v1.trace_pb2 import Span

from spanfold.mapping.content.json_values import decode_any_json, decode_json, to_text
from spanfold.mapping.interpret import read_record
from spanfold.mapping.reading import Reading
from spanfold.mapping.rules.mappings import NO_MAPPINGS
from spanfold.mapping.scalars import as_dict, as_label
from spanfold.mapping.source import span_source
from spanfold.otlp.envelope import Origin
from spanfold.otlp.values import Attributes, as_attribute, write_attributes

SDK_SCOPE = "langfuse-sdk"
_ATTRIBUTES, _RESOURCE, _SCOPE = "attributes", "resourceAttributes", "scope"
# Where the input and the output were, by an attribute that marks the span. Most tracers need no entry,
# because their spans are read just as well with the content under Langfuse's names.
_CONTENT_NAMES = {
    "ai.toolCall.name": ("ai.toolCall.args", "ai.toolCall.result"),
    "ai.response.id": ("ai.prompt.messages", None),
    "ai.operationId": ("ai.prompt", None),
}


class Original(NamedTuple):
    attributes: Attributes
    """Empty for a span of its own SDK."""
    resource: Attributes
    scope: str
    scope_version: str

    @property
    def service(self) -> str | None:
        service = as_label(self.resource.get("service.name"))
        return None if not service or service.startswith("unknown_service") else service

    def reading(self, name: str) -> Reading:
        """What these attributes alone say of the span."""
        span = Span(name=name, attributes=write_attributes(self.attributes))
        return read_record(
            span_source(span, Origin(self.resource, self.scope), span.SerializeToString()), NO_MAPPINGS
        )


def original_of(fields: dict[str, Any]) -> Original:
    metadata = as_dict(decode_json(fields.get("metadata")))
    scope, resource = _part(metadata, _SCOPE), _part(metadata, _RESOURCE)
    scope_name = as_label(scope.get("name")) or ""
    # On a span of Langfuse's own SDK, any metadata of that name is the application's.
    is_of_another_tracer = (scope or resource) and not scope_name.startswith(SDK_SCOPE)
    stated = _part(metadata, _ATTRIBUTES) if is_of_another_tracer else {}
    return Original(
        {key: _typed(value) for key, value in stated.items()} | _content(stated, fields),
        {key: as_attribute(value) for key, value in resource.items()},
        scope_name,
        as_label(scope.get("version")) or "",
    )


def is_of_the_original(metadata_key: str) -> bool:
    return metadata_key.partition(".")[0] in (_ATTRIBUTES, _RESOURCE, _SCOPE)


def _content(stated: dict[str, Any], fields: dict[str, Any]) -> Attributes:
    names = next((names for marker, names in _CONTENT_NAMES.items() if marker in stated), (None, None))
    sides = zip(names, map(fields.get, ("input", "output")), strict=True)
    return {name: to_text(value) for name, value in sides if name and value is not None}


def _part(metadata: dict[str, Any], name: str) -> dict[str, Any]:
    """Some exports have it as an object or as JSON, and others have a key for each of its values."""
    prefix = f"{name}."
    flat = {key.removeprefix(prefix): value for key, value in metadata.items() if key.startswith(prefix)}
    return as_dict(decode_json(metadata.get(name))) | flat


def _typed(value: Any) -> Any:
    """Langfuse writes each value as text. A number stays text, since it may be an id."""
    is_a_list_or_flag = isinstance(value, str) and (value.startswith('["') or value in ("true", "false"))
    decoded = as_attribute(decode_any_json(value) if is_a_list_or_flag else value)
    return value if isinstance(value, str) and isinstance(decoded, str) else decoded
