"""Masks credentials, and the operator's own patterns, wherever a record holds text."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue
from opentelemetry.proto.logs.v1.logs_pb2 import LogRecord
from opentelemetry.proto.trace.v1.trace_pb2 import ResourceSpans, Span

from spanfold.mapping import attribute_names as names
from spanfold.mapping.content.json_values import decode_json, to_text
from spanfold.mapping.redaction.credentials import MASK, is_secret_name, without_credentials
from spanfold.mapping.scalars import as_dict

# A pattern for long numbers would otherwise cut a posted run loose from its own ids and times.
_OUR_ATTRIBUTES = (names.POSTED_PART, names.POSTED_DIGEST, names.DECISION_BASIS)
_OUR_FIELDS = re.compile(r"id|\w+_id|\w+_at|\w+_tokens|\w+_ms|cost_usd|status|span_type|source_type|score")
CONVENTIONAL_EVENT = re.compile(r"exception|(gen_ai|ai|llm|spanfold)\.[A-Za-z._]+")


class Masker:
    def __init__(self, patterns: Sequence[str], credentials: bool) -> None:
        self.patterns = [re.compile(pattern) for pattern in patterns]
        self._credentials = credentials

    def span(self, span: Span) -> None:
        span.name = self.text(span.name)
        if span.status.message:
            span.status.message = self.text(span.status.message)
        for event in span.events:
            event.name = self._event_name(event.name)
        for holder in (span, *span.events, *span.links):
            self._pairs(holder.attributes)  # type: ignore[attr-defined]

    def log(self, log: LogRecord) -> None:
        self._pairs(log.attributes)
        if log.event_name == names.ANNOTATION_EVENT:
            log.body.string_value = self._own_json(log.body.string_value)
        else:
            self._value(log.body)

    def origin(self, origin: ResourceSpans) -> None:
        self._pairs(origin.resource.attributes)
        self._pairs(origin.scope_spans[0].scope.attributes)

    def _event_name(self, name: str) -> str:
        """Logging bridges put a whole message there. The conventions' own names are no one's data."""
        return name if CONVENTIONAL_EVENT.fullmatch(name) else self.text(name)

    def _pairs(self, pairs: Iterable[KeyValue], in_content: bool = False) -> None:
        for pair in pairs:
            if self._credentials and not in_content and is_secret_name(pair.key):
                # Headers are recorded as arrays.
                for value in pair.value.array_value.values or [pair.value]:
                    if value.string_value or value.bytes_value:
                        value.string_value = MASK
            elif pair.key == names.POSTED_JSON:
                pair.value.string_value = self._own_json(pair.value.string_value)
            elif pair.key not in _OUR_ATTRIBUTES:
                self._value(pair.value, pair.key if in_content else "")

    def _value(self, value: AnyValue, key: str = "") -> None:
        if value.string_value:
            value.string_value = self._json(value.string_value, key)
        elif value.HasField("array_value"):
            for item in value.array_value.values:
                self._value(item, key)
        elif value.HasField("kvlist_value"):
            self._pairs(value.kvlist_value.values, in_content=True)

    def _own_json(self, text: str) -> str:
        fields = as_dict(decode_json(text))
        masked = {
            key: value
            if _OUR_FIELDS.fullmatch(key) and key != "session_id" and not isinstance(value, dict | list)
            else self._json(value)
            for key, value in fields.items()
        }
        if self._credentials and isinstance(attributes := masked.get("attributes"), dict):
            attributes |= {key: MASK for key, value in attributes.items() if value and is_secret_name(key)}
        return self.text(text) if not fields else text if masked == fields else to_text(masked)

    def _json(self, value: Any, key: str = "") -> Any:
        """JSON is masked value by value, so that it stays JSON and no escape can hide a match."""
        if isinstance(value, dict):
            return {self.text(name): self._json(item, name) for name, item in value.items()}
        if isinstance(value, list):
            return [self._json(item, key) for item in value]
        if type(value) is int and self.patterns:
            return value if (masked := self.text(str(value))) == str(value) else masked
        if not isinstance(value, str):
            return value
        if (parsed := decode_json(value)) is not value:
            return value if (masked := self._json(parsed)) == parsed else to_text(masked)
        if key and self._credentials and is_secret_name(key):
            # Inside content, the name alone is not enough.
            value = without_credentials(f"{key}: {value}").removeprefix(f"{key}: ")
        return self.text(value)

    def text(self, text: str) -> str:
        if self._credentials:
            text = without_credentials(text)
        for pattern in self.patterns:
            text = pattern.sub(lambda found: MASK if found[0] else "", text)
        return text
