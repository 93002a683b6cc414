"""Scores, decisions and annotations as log records of their run's trace.

Stored so, they are part of what the run is folded from, and no late span can undo them.
"""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any

from opentelemetry.proto.logs.v1.logs_pb2 import LogRecord
from pydantic import ValidationError

from spanfold.mapping import attribute_names as names
from spanfold.mapping.content.json_values import to_text
from spanfold.mapping.dialects.evaluations import ATTRIBUTES
from spanfold.mapping.fold.run import FoldedRun
from spanfold.mapping.fold.scores import scores_digest
from spanfold.mapping.scalars import as_label, dig
from spanfold.mapping.scores import evaluator_error
from spanfold.model.evaluation import Annotation, Decision, NewScores
from spanfold.model.record import StoredContent, to_micros
from spanfold.otlp.envelope import join_request, own_origin
from spanfold.otlp.values import write_attributes

_ORIGIN = own_origin("spanfold", service="spanfold")


def score_records(run: FoldedRun, new: NewScores, now: int) -> list[LogRecord]:
    shared = {"source": new.source, "source_label": as_label(dig(new.metadata, "source_label"))}
    records = []
    for score in new.scores:
        fields = score.model_dump() | shared
        fields |= {
            key: to_text(fields[key]) for key in ("metadata", "eval_version") if fields[key] is not None
        }
        attributes = {name: fields[key] for key, name in ATTRIBUTES.items()}
        # Unlike the metadata, this outlasts --drop-content.
        attributes["error.type"] = "evaluator_error" if evaluator_error(score.metadata) else None
        records.append(_record(run, names.EVALUATION_EVENT, now, attributes))
    return records


def decision_record(run: FoldedRun, decision: Decision, now: int) -> LogRecord:
    attributes = {names.DECISION: decision, names.DECISION_BASIS: scores_digest(run.scores)}
    return _record(run, names.DECISION_EVENT, now, attributes)


def annotation_record(run: FoldedRun, annotation: Annotation, now: int) -> LogRecord:
    record = _record(run, names.ANNOTATION_EVENT, now, {})
    record.body.string_value = annotation.model_dump_json()
    return record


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


def imported_annotations(trace_id: bytes, listed: list[Any]) -> Iterator[LogRecord]:
    """Those of an exported run."""
    for item in listed:
        with suppress(ValidationError):
            annotation = Annotation.model_validate(item)
            time = min(max(to_micros(annotation.created_at), 0) * 1000, 2**63)
            record = LogRecord(trace_id=trace_id, event_name=names.ANNOTATION_EVENT, time_unix_nano=time)
            record.body.string_value = annotation.model_dump_json()
            yield record


def logs_request(records: Iterable[LogRecord]) -> bytes:
    return join_request([(_ORIGIN, [record.SerializeToString() for record in records])])


def _record(run: FoldedRun, event: str, now: int, attributes: dict[str, Any]) -> LogRecord:
    # The newest remark wins, so this one must be the newest even if the clock has gone back.
    latest = max((log.start for log in run.remarks if not log.span_id and log.start < 2**63), default=0)
    return LogRecord(
        trace_id=run.key.trace_id,
        event_name=event,
        time_unix_nano=max(now, latest + 1),
        attributes=write_attributes(attributes),
    )
