"""Masks credentials, and the operator's own patterns, wherever a record holds text."""

import hmac
import re
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from typing import Any

import msgspec
from google.protobuf.message import Message
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue
from opentelemetry.proto.logs.v1.logs_pb2 import LogRecord
from opentelemetry.proto.trace.v1.trace_pb2 import ResourceSpans, Span
from xxhash import xxh3_128_intdigest

from spanfold.config.redaction import Redaction
from spanfold.mapping import attribute_names as names
from spanfold.mapping.content.histories import FROM_BYTES, Histories
from spanfold.mapping.content.json_values import decode_json, decode_packed, to_text
from spanfold.mapping.redaction.credentials import MASK, may_hold_credentials, without_credentials
from spanfold.mapping.redaction.labels import label_of, secret_part
from spanfold.otlp.as_written import shadowed

CONVENTIONAL_EVENT = re.compile(r"exception|(gen_ai|ai|llm|spanfold)\.[A-Za-z._]+")

# Whatever an attribute with such a name holds is a credential. Inside content, the value must look the part.
_SECRET_ATTRIBUTE = re.compile(
    r"(?:^|header.*[._-]|^http\.)(?:(?:proxy[_-])?authorization|(?:set[_-])?cookies?)$|api[._-]?key$",
    re.IGNORECASE,
)
# A pattern for long numbers would otherwise cut a run loose from its own ids, times and counts.
# The value must have the shape that goes with its name, so that nothing else can pass under the name.
_STRUCTURE = (
    (
        re.compile(
            r"(?:.*\.)?(?:(?:parent_)?(?:span|trace)_id|manifest_id|routing_id|digest|basis|content_hash)"
        ),
        re.compile(r"(?:rt_|sha256:)?(?=.*[a-f])[0-9a-fA-F-]{16,}|0[0-9]{15}"),
    ),
    (
        re.compile(r"id"),
        re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|(?=.*[a-f])[0-9a-f]{16,32}"),
    ),
    (
        re.compile(r"(?:started|ended|created)_at|timestamp"),
        re.compile(r"\d{4}-\d\d-\d\d[T ][\d:.+Z-]{5,24}"),
    ),
    (re.compile(r".*(?:_tokens|Tokens|TokenCount|_ms)"), re.compile(r"\d{1,10}")),
    (re.compile(r"status|span_type|source_type|spanfold\.posted"), re.compile(r"[a-z_]{1,16}")),
)
# Values under these names tell people, sessions or steps apart, and must still do so once they are masked.
_IDENTITY = re.compile(r"(?:^|[._-])(?i:id|uid|user|user[._]?name|email|session)$|[a-z](?:Id|ID)$")
_PLAIN_NAME = re.compile(r"[\w.-]*")
_AS_LETTERS = str.maketrans("0123456789", "ghijklmnop")
# JSON that was put into a string more often than this is masked as the text that it is.
_MAX_ENCODINGS = 16
_HISTORY_KEYS = ("messages", "input", "contents")
_split_json = msgspec.json.Decoder(list[msgspec.Raw] | dict[str, msgspec.Raw]).decode
_REMEMBER_FROM_CHARS, _MAX_REMEMBERED = 200, 30_000
_MAX_HISTORY_BYTES = 256 * 2**20


class Masker:
    def __init__(self, redaction: Redaction) -> None:
        self._patterns = [re.compile(pattern) for pattern in redaction.patterns]
        self._credentials = redaction.credentials
        self._salt = redaction.salt
        self._clean: set[tuple[str, int, int]] = set()
        """Long texts with nothing to mask. An agent sends each of them again with every call."""
        self._clean_histories: Histories[bool] = Histories(_MAX_HISTORY_BYTES)
        self._has_changed = False

    def may_change(self, data: bytes) -> bool:
        return bool(self._patterns) or (self._credentials and may_hold_credentials(data))

    def may_change_a_record(self, payload: bytes) -> bool:
        """Most of a long record is history, which is quicker to recognise than to search."""
        return (self._credentials and len(payload) > 4 * FROM_BYTES) or self.may_change(payload)

    def span(self, span: Span) -> bool:
        """Returns whether it has changed anything, as `log` and `origin` do."""
        self._has_changed = False
        self._set(span, "name", self.text(span.name))
        self._set(span.status, "message", self.text(span.status.message))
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

    def text(self, text: str) -> str:
        if self._credentials:
            text = without_credentials(text)
        for pattern in self._patterns:
            text = pattern.sub(lambda found: MASK if found[0] else "", text)
        return text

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
        return name if CONVENTIONAL_EVENT.fullmatch(name) else self.text(name)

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
                self._set(pair, "key", self.text(key))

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
        return self._string(text, "")

    def _value(self, value: AnyValue, name: str) -> None:
        kind = value.WhichOneof("value")
        if kind == "string_value":
            if (masked_text := self._string(text := value.string_value, name)) is not text:
                self._set(value, kind, masked_text)
        elif kind == "bytes_value":
            self._set(value, kind, self._bytes(value.bytes_value, name))
        elif kind == "int_value" and _IDENTITY.search(name):
            if isinstance(masked := self._number(value.int_value, name), str):
                self._set(value, "string_value", masked)
        elif kind == "array_value":
            for item in value.array_value.values:
                self._value(item, name)
        elif kind == "kvlist_value":
            for pair in value.kvlist_value.values:
                self._value(pair.value, pair.key)
                self._set(pair, "key", self._key(pair.key))

    def _bytes(self, data: bytes, name: str) -> bytes:
        if (value := decode_packed(data)) is not None:
            masked = self._string(document := msgspec.json.encode(value).decode(), name)
            return data if masked == document else msgspec.msgpack.encode(decode_json(masked))
        with suppress(UnicodeError):
            return self._string(data.decode(), name).encode()
        # The operator's patterns are left out, since one for digits would ruin any picture.
        return without_credentials(data.decode("latin-1")).encode("latin-1") if self._credentials else data

    def _string(self, text: str, name: str, encodings: int = 0) -> str:
        # A history is never sent twice alike, and is known by its start.
        if len(text) < _REMEMBER_FROM_CHARS or (len(text) > 4 * FROM_BYTES and text.startswith("[{")):
            return self._masked(text, name, encodings)
        digest = name[-80:], encodings, xxh3_128_intdigest(text.encode(errors="surrogatepass"))
        if digest in self._clean:
            return text
        if (masked := self._masked(text, name, encodings)) == text:
            if len(self._clean) >= _MAX_REMEMBERED:
                self._clean.clear()
            self._clean.add(digest)
        return masked

    def _masked(self, text: str, name: str, encodings: int) -> str:
        """JSON is masked value by value, so that it stays JSON and no escape can hide a match."""
        if self._patterns and (shape := _structural_shape(name[-80:])) and shape.fullmatch(text):
            return text
        label = label_of(name[-60:]) if self._credentials else None
        if not label:
            data = text.encode()
            is_clean = len(data) > FROM_BYTES and self._is_clean_history(data, name, encodings)
            if is_clean or not self.may_change(data):
                return text
        if encodings < _MAX_ENCODINGS and (parsed := decode_json(text)) is not text:
            # Writing it again also drops what a repeated key hides.
            documents = (parsed, decode_json(shadowed(text)))
            has_secrets = any(self._mask_in_place(each, name, encodings + 1) for each in documents)
            return to_text(parsed) if has_secrets else text
        start = secret_part(label, text) if label else None
        masked = self.text(text) if start is None else text[:start] + MASK
        return self._told_apart(masked, text) if masked != text and _IDENTITY.search(name) else masked

    def _is_clean_history(self, data: bytes, name: str, encodings: int) -> bool:
        """A short cut for a list of messages, alone or in a request: most of them are known to be clean."""
        try:
            outer = _split_json(self._clean_histories.take(data, place := (name[-80:], encodings))[1])
        except (msgspec.MsgspecError, RecursionError, UnicodeError):
            return False
        if isinstance(outer, dict):
            lists = {key: str(value, "utf-8") for key, value in outer.items() if key in _HISTORY_KEYS}
            if not lists or not all(each.startswith("[") for each in lists.values()):
                return False
            rest = msgspec.json.encode({key: outer[key] for key in outer if key not in lists}).decode()
            parts = [(rest, name), *((each, key) for key, each in lists.items())]
            has_repeated_keys = data.count(b'"') != sum(part.count('"') for part, _ in parts) + 2 * len(lists)
            if has_repeated_keys:
                return False
        else:
            parts = [(str(item, "utf-8"), name) for item in outer]
            if not all(part.startswith("{") for part, _ in parts):
                return False
        if encodings >= _MAX_ENCODINGS or any(
            self._string(*part, encodings + 1) != part[0] for part in parts
        ):
            return False
        if isinstance(outer, list):
            self._clean_histories.put(data, True, place)
        return True

    def _number(self, number: int, name: str) -> int | str:
        if not self._patterns and not label_of(name[-60:]):
            return number
        # Small numbers under a password's name are lengths and counts.
        masked = self._string(str(number), name if number > 999 or not label_of(name[-60:]) else "")
        return number if masked == str(number) else masked

    def _key(self, key: str) -> str:
        masked = self.text(key) if self.may_change(key.encode()) else key
        return key if masked == key else self._told_apart(masked, key)

    def _mask_in_place(self, document: Any, name: str, encodings: int) -> bool:
        """Returns whether anything changed.

        It does not recurse, since JSON may be hundreds of levels deep.
        """
        changed, waiting = False, [(document, name)]
        while waiting:
            container, outer_name = waiting.pop()
            is_object = isinstance(container, dict)
            for place, value in container.items() if is_object else enumerate(container):
                own_name = (
                    _name_of(container, place) if is_object else _pair_name(container, place) or outer_name
                )
                masked = value
                if isinstance(value, dict | list):
                    waiting.append((value, own_name))
                elif isinstance(value, str):
                    masked = self._string(value, own_name, encodings)
                elif type(value) is int:
                    masked = self._number(value, own_name)
                if masked is not value and masked != value:
                    container[place], changed = masked, True
            if is_object and (keys := [self._key(key) for key in container]) != list(container):
                values, changed = list(container.values()), True
                container.clear()
                container.update(zip(keys, values, strict=True))
        return changed

    def _told_apart(self, masked: str, original: str) -> str:
        """Adds a keyed digest of the original. It has no digits, which a second masking might match."""
        digest = hmac.digest(self._salt, original.encode(), "sha256")[:8].hex().translate(_AS_LETTERS)
        return f"{masked}-{digest}"


def _kind_of(name: str) -> tuple[bool, bool]:
    """Whether an attribute of this name holds a credential, and whether the name is plain."""
    return _SECRET_ATTRIBUTE.search(name[-200:]) is not None, _PLAIN_NAME.fullmatch(name) is not None


_kind_of_name = lru_cache(maxsize=4096)(_kind_of)


@lru_cache(maxsize=4096)
def _structural_shape(name: str) -> re.Pattern[str] | None:
    return next((shape for names_, shape in _STRUCTURE if names_.fullmatch(name)), None)


def _name_of(fields: dict[str, Any], key: Any) -> str:
    """Variables and headers are often listed as objects with a `name` and a `value`."""
    stated = fields.get("name", fields.get("key")) if key == "value" else None
    return stated if isinstance(stated, str) else str(key)


def _pair_name(items: list[Any], index: int) -> str | None:
    """Headers are also listed as pairs. Any other two words in a list are just two words."""
    is_pair = index == 1 and len(items) == 2 and isinstance(items[0], str)
    return (
        items[0] if is_pair and re.search("(?i)(authorization|cookie|-key|-token)$", items[0][-20:]) else None
    )
