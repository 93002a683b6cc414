"""A run's annotations, read from its log records."""

from collections.abc import Mapping
from contextlib import suppress

from opentelemetry.proto.logs.v1.logs_pb2 import LogRecord
from pydantic import ValidationError

from spanfold.fold.run import FoldedRun
from spanfold.mapping import attribute_names as names
from spanfold.model.evaluation import Annotation
from spanfold.model.record import StoredContent


def annotations(run: FoldedRun, content: Mapping[int, StoredContent]) -> list[Annotation]:
    """Oldest first."""
    found = []
    for remark in run.remarks:
        if remark.name == names.ANNOTATION_EVENT:
            # Any OTLP sender can send an event of that name.
            with suppress(ValidationError):
                text = LogRecord.FromString(content[remark.record_id].payload).body.string_value
                found.append(Annotation.model_validate_json(text))
    return found
