"""A run's annotations, read from its log records."""

from collections.abc import Mapping
from contextlib import suppress

from opentelemetry.proto.logs.v1.logs_pb2 import LogRecord
from pydantic import ValidationError

from spanfold.fold.run import FoldedRun
from spanfold.mapping import attribute_names as names
from spanfold.model.evaluation import Annotation, read_annotation
from spanfold.model.record import StoredContent


def annotations(run: FoldedRun, content: Mapping[int, StoredContent]) -> list[Annotation]:
    """Oldest first. Of the records with one annotation's id, the latest counts."""
    found: dict[str, Annotation] = {}
    for remark in run.remarks:
        if remark.name == names.ANNOTATION_EVENT:
            # Any OTLP sender can send an event of that name.
            with suppress(ValidationError):
                text = LogRecord.FromString(content[remark.record_id].payload).body.string_value
                if isinstance(told := read_annotation(text), Annotation):
                    found[told.id] = told
                else:
                    found.pop(told.deleted_id, None)
    return list(found.values())
