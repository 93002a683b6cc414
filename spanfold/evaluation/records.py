"""Scores, decisions and annotations as log records of their run's trace.

Stored so, they are part of what the run is folded from, and no late span can undo them.
"""

from dataclasses import replace
from typing import Any

from opentelemetry.proto.logs.v1.logs_pb2 import LogRecord

from spanfold.errors import ConflictError, TooLargeError
from spanfold.evaluation.foreign import ForeignScore
from spanfold.evaluation.shapes import NewScores
from spanfold.fold.run import FoldedRun
from spanfold.fold.scores import scores_digest
from spanfold.ingest.pipeline import Pipeline
from spanfold.mapping import attribute_names as names
from spanfold.mapping.content.json_values import to_text
from spanfold.mapping.dialects.evaluations import ATTRIBUTES
from spanfold.mapping.remarks import logs_request
from spanfold.mapping.scalars import as_label, dig
from spanfold.mapping.scores import evaluator_error
from spanfold.model.evaluation import Annotation, Decision, DeletedAnnotation
from spanfold.model.record import TraceKey
from spanfold.otlp.rejections import Rejection, in_words
from spanfold.otlp.signals import LOGS
from spanfold.otlp.values import write_attributes


def score_records(run: FoldedRun | TraceKey, new: NewScores, now: int) -> list[LogRecord]:
    """The run may be known only by its key."""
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


def foreign_records(runs: list[FoldedRun], scores: list[ForeignScore]) -> list[LogRecord]:
    """A sender updates a score by sending it with its old time, so an update is put a nanosecond later."""
    current = {
        (run.key.trace_id, score.source, score.name, step or ""): (
            record.start,
            (score.value, score.label, score.reason),
        )
        for run in runs
        for score, record, step, *_ in run.scores
    }
    records = []
    for score in scores:
        key = (score.trace_id, score.source, score.name, score.span_id.hex())
        said = (score.value, score.label, score.reason)
        time, said_before = current.get(key, (0, said))
        time = time + (said != said_before) if time // 1000 == score.time // 1000 else score.time
        current[key] = (time, said)
        records.append(replace(score, time=time).record())
    return records


def rules_record(key: TraceKey, scores: list[dict[str, Any]], now: int) -> LogRecord:
    """Takes the keys of the API's `Score`."""
    return _record(key, names.RULES_EVENT, now, {names.RULE_SCORES: to_text(scores)})


def decision_record(run: FoldedRun, decision: Decision, now: int) -> LogRecord:
    attributes = {names.DECISION: decision, names.DECISION_BASIS: scores_digest(run.scores)}
    return _record(run, names.DECISION_EVENT, now, attributes)


def annotation_record(run: FoldedRun, annotation: Annotation | DeletedAnnotation, now: int) -> LogRecord:
    record = _record(run, names.ANNOTATION_EVENT, now, {})
    record.body.string_value = annotation.model_dump_json()
    return record


def _record(run: FoldedRun | TraceKey, event: str, now: int, attributes: dict[str, Any]) -> LogRecord:
    key, remarks = (run, []) if isinstance(run, TraceKey) else (run.key, run.remarks)
    # The newest remark wins, so this one must be the newest even if the clock has gone back.
    latest = max((log.start for log in remarks if not log.span_id and log.start < 2**63), default=0)
    return LogRecord(
        trace_id=key.trace_id,
        event_name=event,
        time_unix_nano=max(now, latest + 1),
        attributes=write_attributes(attributes),
    )


async def store_remarks(pipeline: Pipeline, workspace: str, records: list[LogRecord]) -> None:
    if (
        records
        and (rejections := await pipeline.accept(workspace, LOGS, lambda: logs_request(records))).total()
    ):
        raise (TooLargeError if rejections[Rejection.RUN_FULL] else ConflictError)(in_words(rejections))
