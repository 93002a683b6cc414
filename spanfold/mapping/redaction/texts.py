"""Masks credentials, and the operator's own patterns, in one value of a record: text, JSON or a number."""

import hmac
import re
from functools import lru_cache
from typing import Any

import msgspec
from xxhash import xxh3_128_intdigest

from spanfold.config.redaction import Redaction
from spanfold.mapping.content.histories import FROM_BYTES, Histories
from spanfold.mapping.content.json_values import decode_json, stays_text, to_text
from spanfold.mapping.redaction.credentials import MASK, may_hold_credentials, without_credentials
from spanfold.mapping.redaction.labels import label_of, secret_part
from spanfold.otlp.as_written import shadowed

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
IDENTITY = re.compile(r"(?:^|[._-])(?i:id|uid|user|user[._]?name|email|session)$|[a-z](?:Id|ID)$")
_AS_LETTERS = str.maketrans("0123456789", "ghijklmnop")
# JSON that was put into a string more often than this is masked as the text that it is.
_MAX_ENCODINGS = 16
_HISTORY_KEYS = ("messages", "input", "contents")
_split_json = msgspec.json.Decoder(list[msgspec.Raw] | dict[str, msgspec.Raw]).decode
_REMEMBER_FROM_CHARS, _MAX_REMEMBERED = 200, 30_000
_MAX_HISTORY_BYTES = 256 * 2**20


class TextMasker:
    def __init__(self, redaction: Redaction) -> None:
        self._patterns = [re.compile(pattern) for pattern in redaction.patterns]
        self._credentials = redaction.credentials
        self._salt = redaction.salt
        self._clean: set[tuple[str, int, int]] = set()
        """Long texts with nothing to mask. An agent sends each of them again with every call."""
        self._clean_histories: Histories[bool] = Histories(_MAX_HISTORY_BYTES)

    def may_change(self, data: bytes) -> bool:
        return bool(self._patterns) or (self._credentials and may_hold_credentials(data))

    def text(self, text: str) -> str:
        if self._credentials:
            text = without_credentials(text)
        for pattern in self._patterns:
            text = pattern.sub(lambda found: MASK if found[0] else "", text)
        return text

    def string(self, text: str, name: str, encodings: int = 0) -> str:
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
        return self._told_apart(masked, text) if masked != text and IDENTITY.search(name) else masked

    def _is_clean_history(self, data: bytes, name: str, encodings: int) -> bool:
        """A short cut for a list of messages, alone or in a request: most of them are known to be clean."""
        if stays_text(new := self._clean_histories.take(data, place := (name[-80:], encodings))[1]):
            return False
        try:
            outer = _split_json(new)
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
        if encodings >= _MAX_ENCODINGS or any(self.string(*part, encodings + 1) != part[0] for part in parts):
            return False
        if isinstance(outer, list):
            self._clean_histories.put(data, True, place)
        return True

    def number(self, number: int, name: str) -> int | str:
        if not self._patterns and not label_of(name[-60:]):
            return number
        # Small numbers under a password's name are lengths and counts.
        masked = self.string(str(number), name if number > 999 or not label_of(name[-60:]) else "")
        return number if masked == str(number) else masked

    def key(self, key: str) -> str:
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
                    masked = self.string(value, own_name, encodings)
                elif type(value) is int:
                    masked = self.number(value, own_name)
                if masked is not value and masked != value:
                    container[place], changed = masked, True
            if is_object and (keys := [self.key(key) for key in container]) != list(container):
                values, changed = list(container.values()), True
                container.clear()
                container.update(zip(keys, values, strict=True))
        return changed

    def _told_apart(self, masked: str, original: str) -> str:
        """Adds a keyed digest of the original. It has no digits, which a second masking might match."""
        digest = hmac.digest(self._salt, original.encode(), "sha256")[:8].hex().translate(_AS_LETTERS)
        return f"{masked}-{digest}"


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
