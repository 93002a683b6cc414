"""`gen_ai.evaluation.result` as a log record, a span event or a span's own attributes.

Also Spanfold's own remarks.
"""

from typing import Any, get_args

from pydantic import ValidationError

from spanfold.mapping import attribute_names as names
from spanfold.mapping.content.json_values import decode_json, to_text
from spanfold.mapping.facts import ScoreFacts
from spanfold.mapping.reading import Dialect, Reading
from spanfold.mapping.scalars import as_dict, as_label, as_list
from spanfold.mapping.scores import read_score
from spanfold.mapping.source import Source
from spanfold.model.evaluation import Annotation, Decision, read_annotation
from spanfold.model.marks import annotation_marks
from spanfold.otlp.values import Attributes

ATTRIBUTES = {
    "name": names.EVALUATION_NAME,
    "score": names.EVALUATION_VALUE,
    "label": names.EVALUATION_LABEL,
    "reason": names.EVALUATION_EXPLANATION,
} | {
    key: names.EVALUATION_PREFIX + key
    for key in ("passed", "source", "source_label", "category", "eval_version", "metadata", "span_id")
}


def read(source: Source, reading: Reading) -> None:
    attributes = source.attributes
    if not (source.events or source.is_log or names.EVALUATION_NAME in attributes):
        return
    if source.is_log and source.name == names.DECISION_EVENT:
        decision, basis = attributes.get(names.DECISION), as_label(attributes.get(names.DECISION_BASIS))
        if basis and decision in get_args(Decision):
            reading.decision = (decision, basis)  # type: ignore[assignment]
        return
    if source.is_log and source.name == names.RULES_EVENT:
        listed = as_list(decode_json(attributes.get(names.RULE_SCORES)))
        reading.scores = tuple(filter(None, (read_score(as_dict(each), "otel") for each in listed)))
        return
    if source.is_log and source.name == names.ANNOTATION_EVENT:
        reading.annotation = _annotation(source.body)
        return
    if (
        source.is_log
        and not source.has_trace
        and (response_id := as_label(attributes.get(names.RESPONSE_ID)))
    ):
        # It waits there until the call is known.
        reading.home = f"response {response_id}"
    results = [as_dict(source.body) | attributes]
    results += [event.attributes for event in source.events if event.name == names.EVALUATION_EVENT]
    reading.scores = tuple(filter(None, map(_score, results)))


def _score(attributes: Attributes) -> ScoreFacts | None:
    if names.EVALUATION_NAME not in attributes:
        return None
    fields = {key: attributes.get(name) for key, name in ATTRIBUTES.items()}
    return read_score(fields | {"error": attributes.get("error.type")}, "otel")


def _annotation(body: Any) -> tuple[str, tuple[str, ...]] | None:
    try:
        told = read_annotation(to_text(body))
    except ValidationError:
        # Any OTLP sender can send an event of that name.
        return None
    return (told.id, annotation_marks(told)) if isinstance(told, Annotation) else (told.deleted_id, ())


DIALECT = Dialect(read)
