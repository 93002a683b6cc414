"""Images, sounds and files in the message parts of each provider."""

import re
from typing import Any

from spanfold.mapping.scalars import as_dict, as_label, first_of
from spanfold.model.message import Media

MEDIA_TYPES = frozenset(
    {
        "audio", "audio-url", "binary", "blob", "document", "document-url", "file", "file_data", "fileData",
        "image", "image-url", "image_url", "inline_data", "inlineData", "input_audio", "input_file",
        "input_image", "media", "uri", "video", "video-url",
    }
)  # fmt: skip

# What Langfuse's SDKs leave in the place of a file that they upload apart.
REFERENCE_START = "@@@langfuseMedia:"
REFERENCE = re.compile(
    REFERENCE_START
    + r"type=(?P<type>[\w.+/-]{1,100})(?:;[\w;= .-]{0,60})?\|id=(?P<id>[\w-]{1,64})\|source=\w{1,30}@@@"
)

_MODALITIES = ("image", "audio", "video")
_DATA_URI = re.compile(r"data:([\w.+/-]{0,100})(?:;[\w=.-]{1,50}){0,4};base64,")
_INLINE_DATA = re.compile(_DATA_URI.pattern + r"[\w+/=-]*")
_BASE64_STRING = re.compile(r'"[A-Za-z0-9+/_-]{256,}={0,2}"')


def read_media(part_type: str, part: dict[str, Any]) -> Media:
    # Providers put the same few fields on the part, or one or two objects down.
    fields = dict(part)
    for wrapper in (part_type, "source", "image"):
        fields |= as_dict(fields.get(wrapper))
    mime_type = as_label(first_of(fields, "mime_type", "mimeType", "media_type", "mediaType"))
    data = _text(fields, "content", "data", "bytes", "base64", "file_data", "image")
    uri = _text(fields, "uri", "url", "image_url", "file_uri", "fileUri", "file_url", "file_id")
    if data and data.startswith(("data:", "http://", "https://", REFERENCE_START)):
        data, uri = None, data
    if uri and (inline := _DATA_URI.match(uri)):
        mime_type, data, uri = inline[1] or mime_type, uri[inline.end() :], None
    elif uri and (reference := REFERENCE.match(uri)):
        mime_type = reference["type"]
    hints = f"{fields.get('modality')} {mime_type} {part_type}"
    modality = next((name for name in _MODALITIES if name in hints), "file")
    if not mime_type and modality != "file" and (extension := as_label(fields.get("format"))):
        mime_type = f"{modality}/{extension}"
    return Media(modality, mime_type, data, uri)


def without_media(text: str) -> str:
    """Text for previews and search, with each file replaced by a word."""
    if REFERENCE_START in text:
        text = REFERENCE.sub("[media]", text)
    return _INLINE_DATA.sub("[media]", text) if ";base64," in text else text


def json_without_media(text: str) -> str:
    return _BASE64_STRING.sub('"[media]"', without_media(text))


def _text(fields: dict[str, Any], *keys: str) -> str | None:
    return next((value for key in keys if isinstance(value := fields.get(key), str)), None)
