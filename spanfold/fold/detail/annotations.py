"""A run's annotations, read from its log records."""

from collections.abc import Mapping
from contextlib import suppress
from operator import attrgetter

from opentelemetry.proto.logs.v1.logs_pb2 import LogRecord
from pydantic import ValidationError

from spanfold.fold.run import FoldedRun
from spanfold.fold.scores import standing_annotations
from spanfold.model.evaluation import Annotation
from spanfold.model.record import StoredContent


def annotations(run: FoldedRun, content: Mapping[int, StoredContent]) -> list[Annotation]:
    """Oldest first."""
    found = []
    for remark in standing_annotations(run.remarks):
        # An edit may have blanked the record since the run was folded.
        with suppress(ValidationError):
            text = LogRecord.FromString(content[remark.record_id].payload).body.string_value
            found.append(Annotation.model_validate_json(text))
    return sorted(found, key=attrgetter("created_at"))
