"""Goes through each field of a record that may hold something to mask."""

import re
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache

import msgspec
from google.protobuf.message import Message
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue
from opentelemetry.proto.logs.v1.logs_pb2 import LogRecord
from opentelemetry.proto.trace.v1.trace_pb2 import ResourceSpans, Span

from spanfold.config.redaction import Redaction
from spanfold.mapping import attribute_names as names
from spanfold.mapping.content.histories import FROM_BYTES
from spanfold.mapping.content.json_values import decode_json, decode_packed, to_text
from spanfold.mapping.redaction.credentials import MASK, without_credentials
from spanfold.mapping.redaction.texts import IDENTITY, TextMasker

CONVENTIONAL_EVENT = re.compile(r"exception|(gen_ai|ai|llm|spanfold)\.[A-Za-z._]+")

# Whatever an attribute with such a name holds is a credential. Inside content, the value must look the part.
_SECRET_ATTRIBUTE = re.compile(
    r"(?:^|header.*[._-]|^http\.)(?:(?:proxy[_-])?authorization|(?:set[_-])?cookies?)$|api[._-]?key$",
    re.IGNORECASE,
)
_PLAIN_NAME = re.compile(r"[\w.-]*")


class Masker:
    def __init__(self, redaction: Redaction) -> None:
        self._credentials = redaction.credentials
        self.texts = TextMasker(redaction)
        self._has_changed = False

    def may_change_a_record(self, payload: bytes) -> bool:
        """Most of a long record is history, which is quicker to recognise than to search."""
        return (self._credentials and len(payload) > 4 * FROM_BYTES) or self.texts.may_change(payload)

    def span(self, span: Span) -> bool:
        """Returns whether it has changed anything, as `log` and `origin` do."""
        self._has_changed = False
        self._set(span, "name", self.texts.text(span.name))
        self._set(span.status, "message", self.texts.text(span.status.message))
        for event in span.events:
            self._set(event, "name", self._event_name(event.name))
        for linked in (span, *span.links):
            self._only_credentials(linked, "trace_state")
        for holder in (span, *span.events, *span.links):
            self._attributes(holder.attributes)  # type: ignore[attr-defined]
        return self._has_changed

    def log(self, log: LogRecord) -> bool:
        self._has_changed = False
        self._set(log, "event_name", self._event_name(log.event_name))
        self._only_credentials(log, "severity_text")
        self._attributes(log.attributes)
        self._value(log.body, "")
        return self._has_changed

    def origin(self, origin: ResourceSpans) -> bool:
        self._has_changed = False
        self._attributes(origin.resource.attributes)
        self._attributes((scoped := origin.scope_spans[0]).scope.attributes)
        self._only_credentials(origin, "schema_url")
        self._only_credentials(scoped, "schema_url")
        self._only_credentials(scoped.scope, "name", "version")
        return self._has_changed

    def _set(self, message: Message, field: str, masked: str | bytes) -> None:
        """Every change must go through here, since a record that seems unchanged is stored as it came."""
        if masked != getattr(message, field):
            setattr(message, field, masked)
            self._has_changed = True

    def _only_credentials(self, message: Message, *fields: str) -> None:
        """These hold no one's data. A pattern for digits would spoil the names that dialects go by."""
        for field in fields:
            if self._credentials and (text := getattr(message, field)):
                self._set(message, field, without_credentials(text))

    def _event_name(self, name: str) -> str:
        """Logging bridges put a whole message there. The conventions' own names are no one's data."""
        return name if CONVENTIONAL_EVENT.fullmatch(name) else self.texts.text(name)

    def _attributes(self, pairs: Iterable[KeyValue]) -> None:
        for pair in pairs:
            is_secret, is_plain = _kind_of_name(key) if len(key := pair.key) < 200 else _kind_of(key)
            if is_secret and self._credentials:
                # Headers are recorded as arrays.
                for value in pair.value.array_value.values or [pair.value]:
                    if value.string_value or value.bytes_value:
                        self._set(value, "string_value", MASK)
            elif key == names.POSTED_JSON and (posted := pair.value.string_value):
                self._set(pair.value, "string_value", self._posted(posted))
            else:
                self._value(pair.value, key)
            # Dialects know attributes by their names, which a pattern such as `\d+` would break.
            if not is_plain:
                self._set(pair, "key", self.texts.text(key))

    def _is_secret_attribute(self, name: str) -> bool:
        return self._credentials and _kind_of(name)[0]

    def _posted(self, text: str) -> str:
        """A posted span's attributes are masked as those of any other span are."""
        fields = decode_json(text)
        attributes = fields.get("attributes") if isinstance(fields, dict) else None
        if isinstance(attributes, dict) and (
            secret := [
                name for name, value in attributes.items() if value and self._is_secret_attribute(name)
            ]
        ):
            attributes |= dict.fromkeys(secret, MASK)
            text = to_text(fields)
        return self.texts.string(text, "")

    def _value(self, value: AnyValue, name: str) -> None:
        kind = value.WhichOneof("value")
        if kind == "string_value":
            if (masked_text := self.texts.string(text := value.string_value, name)) is not text:
                self._set(value, kind, masked_text)
        elif kind == "bytes_value":
            self._set(value, kind, self._bytes(value.bytes_value, name))
        elif kind == "int_value" and IDENTITY.search(name):
            if isinstance(masked := self.texts.number(value.int_value, name), str):
                self._set(value, "string_value", masked)
        elif kind == "array_value":
            for item in value.array_value.values:
                self._value(item, name)
        elif kind == "kvlist_value":
            for pair in value.kvlist_value.values:
                self._value(pair.value, pair.key)
                self._set(pair, "key", self.texts.key(pair.key))

    def _bytes(self, data: bytes, name: str) -> bytes:
        if (value := decode_packed(data)) is not None:
            masked = self.texts.string(document := msgspec.json.encode(value).decode(), name)
            return data if masked == document else msgspec.msgpack.encode(decode_json(masked))
        with suppress(UnicodeError):
            return self.texts.string(data.decode(), name).encode()
        # The operator's patterns are left out, since one for digits would ruin any picture.
        return without_credentials(data.decode("latin-1")).encode("latin-1") if self._credentials else data


def _kind_of(name: str) -> tuple[bool, bool]:
    """Whether an attribute of this name holds a credential, and whether the name is plain."""
    return _SECRET_ATTRIBUTE.search(name[-200:]) is not None, _PLAIN_NAME.fullmatch(name) is not None


_kind_of_name = lru_cache(maxsize=4096)(_kind_of)
