"""Applies the operator's redaction to a record's bytes. With nothing to take out, they stay as they are."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import TypeVar

from opentelemetry.proto.logs.v1.logs_pb2 import LogRecord
from opentelemetry.proto.trace.v1.trace_pb2 import ResourceSpans, Span

from spanfold.config.redaction import Redaction
from spanfold.mapping.redaction.contentless import drop_from_log, drop_from_span
from spanfold.mapping.redaction.masking import Masker
from spanfold.mapping.rules.mappings import NO_MAPPINGS, Mappings
from spanfold.mapping.source import log_source, span_source
from spanfold.model.skill import SkillText
from spanfold.otlp.envelope import Origin
from spanfold.otlp.values import write_attributes

_Message = TypeVar("_Message", Span, LogRecord, ResourceSpans)
_REMEMBERED_ORIGIN_BYTES = 8192


class Redactor:
    """Raises DecodeError for a malformed origin. After any other error, the record must not be stored."""

    def __init__(self, redaction: Redaction) -> None:
        self._drop_content = redaction.drop_content
        self._masker = Masker(redaction)
        self._known_origin = lru_cache(maxsize=512)(self._origin)

    def span(self, span: Span, payload: bytes, origin: Origin, mappings: Mappings = NO_MAPPINGS) -> bytes:
        """Takes a span both parsed and as bytes. Changes the first, and returns the bytes that go with it."""
        if self._drop_content:
            drop_from_span(span, span_source(span, origin, payload), mappings)
            payload = span.SerializeToString()
        return self._masked(span, payload, self._masker.span)

    def log(self, log: LogRecord, payload: bytes, origin: Origin, mappings: Mappings = NO_MAPPINGS) -> bytes:
        if self._drop_content:
            drop_from_log(log, log_source(log, origin, payload), mappings)
            payload = log.SerializeToString()
        return self._masked(log, payload, self._masker.log)

    def stored(self, payload: bytes, is_log: bool) -> bytes:
        """Masks a record that is stored already. Its content stays, even if new records lose theirs."""
        if is_log:
            return self._masked(LogRecord.FromString(payload), payload, self._masker.log)
        return self._masked(Span.FromString(payload), payload, self._masker.span)

    def origin(self, origin: bytes) -> bytes:
        return self._known_origin(origin) if len(origin) < _REMEMBERED_ORIGIN_BYTES else self._origin(origin)

    def content(self, text: str) -> str:
        """JSON stays JSON."""
        return self._masker.texts.string(text, "")

    def user_id(self, stated: str) -> str:
        self._masker.span(span := Span(attributes=write_attributes({"user.id": stated})))
        return span.attributes[0].value.string_value

    def skills(self, texts: Sequence[SkillText]) -> list[SkillText]:
        """As they will read in a record."""
        return [text._replace(body=self._masker.texts.text(text.body)) for text in texts]

    def _origin(self, origin: bytes) -> bytes:
        return self._masked(ResourceSpans.FromString(origin), origin, self._masker.origin)

    def _masked(self, message: _Message, payload: bytes, mask: Callable[[_Message], bool]) -> bytes:
        has_changed = self._masker.may_change_a_record(payload) and mask(message)
        return message.SerializeToString() if has_changed else payload
