"""A score that was made for another product. It names its trace, which need not have arrived."""

from dataclasses import dataclass
from typing import Any
from uuid import UUID

from opentelemetry.proto.logs.v1.logs_pb2 import LogRecord
from xxhash import xxh3_128_digest

from spanfold.mapping import attribute_names as names
from spanfold.mapping.content.json_values import to_text
from spanfold.mapping.dialects.evaluations import ATTRIBUTES
from spanfold.model.evaluation import Annotation, NewAnnotation
from spanfold.model.record import from_micros
from spanfold.otlp.values import write_attributes


@dataclass(frozen=True, kw_only=True)
class ForeignScore:
    trace_id: bytes
    span_id: bytes = b""
    time: int
    source: str
    source_label: str
    name: str
    value: float | None = None
    passed: bool | None = None
    label: str | None = None
    reason: str | None = None
    metadata: Any = None
    annotation: NewAnnotation | None = None
    """Set for a note or a correction. Stored as a score, it would turn the run's verdict to `review`."""

    def record(self) -> LogRecord:
        """The same score always gives the same bytes, so the store keeps one of them."""
        record = LogRecord(trace_id=self.trace_id, time_unix_nano=self.time)
        if self.annotation:
            record.event_name = names.ANNOTATION_EVENT
            record.body.string_value = self._annotation(self.annotation).model_dump_json()
            return record
        fields = {
            "name": self.name,
            "score": self.value,
            "passed": self.passed,
            "label": self.label,
            "reason": self.reason,
            "source": self.source,
            "source_label": self.source_label,
            "metadata": to_text(self.metadata) if self.metadata else None,
        }
        record.event_name, record.span_id = names.EVALUATION_EVENT, self.span_id
        record.attributes.extend(write_attributes({ATTRIBUTES[key]: value for key, value in fields.items()}))
        return record

    def _annotation(self, new: NewAnnotation) -> Annotation:
        digest = xxh3_128_digest(self.trace_id + new.model_dump_json().encode(), self.time)
        return Annotation(
            **dict(new),
            id=str(UUID(bytes=digest, version=4)),
            trace_id=str(UUID(bytes=self.trace_id)),
            created_at=from_micros(self.time // 1000),
        )
