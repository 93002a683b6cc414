"""Log records that Spanfold writes itself."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from opentelemetry.proto.logs.v1.logs_pb2 import LogRecord
from pydantic import ValidationError

from spanfold.mapping import attribute_names as names
from spanfold.model.evaluation import Annotation
from spanfold.model.marks import OWN_NAME
from spanfold.model.record import to_micros
from spanfold.otlp.envelope import join_request, own_origin
from spanfold.otlp.values import write_attributes

OWN_ORIGIN = own_origin(OWN_NAME, service=OWN_NAME)


def imported_annotations(trace_id: bytes, listed: list[Any]) -> Iterator[LogRecord]:
    """Those of an exported run."""
    for item in listed:
        with suppress(ValidationError):
            annotation = Annotation.model_validate(item)
            time = min(max(to_micros(annotation.created_at), 0) * 1000, 2**63)
            record = LogRecord(trace_id=trace_id, event_name=names.ANNOTATION_EVENT, time_unix_nano=time)
            record.body.string_value = annotation.model_dump_json()
            yield record


def media_record(trace_id: bytes, media_id: str, data: bytes, time: int) -> LogRecord:
    """As bytes, the file is masked only if it is text."""
    attributes = write_attributes({names.MEDIA_ID: media_id})
    record = LogRecord(
        trace_id=trace_id, event_name=names.MEDIA_EVENT, time_unix_nano=time, attributes=attributes
    )
    record.body.bytes_value = data
    return record


def logs_request(records: Iterable[LogRecord]) -> bytes:
    return join_request([(OWN_ORIGIN, [record.SerializeToString() for record in records])])
