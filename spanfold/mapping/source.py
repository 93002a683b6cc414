"""A span or a log record, as dialects see it."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from msgspec import Struct
from opentelemetry.proto.logs.v1.logs_pb2 import LogRecord
from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status

from spanfold.mapping.attribute_names import ADDED, EVENT_PREFIX, REPLACED_PREFIX
from spanfold.mapping.scalars import as_label, as_list
from spanfold.otlp.envelope import Origin
from spanfold.otlp.values import Attributes, read_attributes, read_value

_FAILED = Status.STATUS_CODE_ERROR
# After an exception that was handled, a step goes on for longer than this.
_AT_THE_END_NANOS = 50 * 10**6


class Event(NamedTuple):
    name: str
    attributes: Attributes
    time: int


class Source(Struct, gc=False):
    name: str
    """The span's name, or the log record's event name."""
    attributes: Attributes
    origin: Origin
    events: Sequence[Event] = ()
    is_root: bool = False
    is_log: bool = False
    body: Any = None
    payload: bytes = b""
    """The record as it was sent, for a quick look for a word."""
    failure: str | None = None
    """The message, if the span's status is an error."""
    has_trace: bool = True
    lost_attributes: bool = False
    """The sender's limit on the number of attributes has dropped some."""
    ended_on_an_exception: bool = False

    def mentions(self, word: bytes) -> bool:
        # `in` first tries the word as a number, which costs more than searching a short record.
        return self.payload.find(word) >= 0


def span_source(span: Span, origin: Origin, payload: bytes = b"") -> Source:
    events, attributes = span.events, read_attributes(span.attributes)
    return Source(
        span.name,
        _as_first_sent(attributes) if ADDED in attributes else attributes,
        origin,
        [Event(event.name, read_attributes(event.attributes), event.time_unix_nano) for event in events]
        if events
        else (),
        not any(span.parent_span_id),
        payload=payload,
        failure=status.message if (status := span.status).code == _FAILED else None,
        lost_attributes=span.dropped_attributes_count > 0,
        ended_on_an_exception=bool(events) and _is_a_final_exception(events[-1], span),
    )


def _is_a_final_exception(event: Span.Event, span: Span) -> bool:
    return event.name == "exception" and span.end_time_unix_nano - event.time_unix_nano < _AT_THE_END_NANOS


def _as_first_sent(attributes: Attributes) -> Attributes:
    """Undoes what another Spanfold's exporter added."""
    added = {ADDED, *filter(None, map(as_label, as_list(attributes[ADDED])))}
    return {key.removeprefix(REPLACED_PREFIX): value for key, value in attributes.items() if key not in added}


def log_source(record: LogRecord, origin: Origin, payload: bytes = b"") -> Source:
    attributes = read_attributes(record.attributes)
    # Before OTLP had a field for it, the event's name was an attribute. Rust puts a file name in the field.
    name = record.event_name
    if not name.startswith(EVENT_PREFIX):
        name = attributes.get("event.name") or name
    return Source(
        name if isinstance(name, str) else "",
        attributes,
        origin,
        is_log=True,
        body=read_value(record.body),
        has_trace=len(record.trace_id) == 16 and any(record.trace_id),
        payload=payload,
    )
