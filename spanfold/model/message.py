"""The one shape in which messages of every dialect come out."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from spanfold.model.schema import documented

_IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")


@documented
@dataclass(slots=True)
class Media:
    """An image, a sound or a file in a message."""

    modality: str
    """`image`, `audio`, `video` or `file`."""
    mime_type: str | None = None
    data: str | None = None
    """The bytes in base64, when they were sent inline."""
    uri: str | None = None
    """An address or a provider's file id. Spanfold never fetches it."""

    @property
    def image_type(self) -> str:
        return (self.mime_type or "image/png").lower().replace("/jpg", "/jpeg")

    @property
    def is_inline_image(self) -> bool:
        """Of a type that is pixels and nothing else."""
        return self.modality == "image" and bool(self.data) and self.image_type in _IMAGE_TYPES

    @property
    def data_uri(self) -> str:
        return f"data:{self.image_type};base64,{self.data}"


@documented
@dataclass(slots=True)
class ToolRequest:
    """A model's request to run a tool, as it stands in a message."""

    id: str | None
    name: str
    arguments: Any = None


@documented
@dataclass(slots=True)
class Message:
    """One turn of a conversation. Each tool result is a message of its own."""

    role: str
    """`system`, `developer`, `user`, `assistant` or `tool`."""
    content: str | None = None
    """The text. Several text parts are joined by a line break."""
    tool_calls: list[ToolRequest] = field(default_factory=list)
    tool_call_id: str | None = None
    """On a `tool` message, the request that it answers."""
    name: str | None = None
    reasoning: str | None = None
    media: list[Media] = field(default_factory=list)
    other_parts: list[Any] = field(default_factory=list)
    """Parts of a type that Spanfold does not know, as they were sent."""


class ToolDefinition(NamedTuple):
    name: str
    description: str
    parameters: dict[str, Any]
    """A JSON Schema."""
