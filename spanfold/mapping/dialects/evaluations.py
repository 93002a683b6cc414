"""`gen_ai.evaluation.result` as a log record, a span event or a span's own attributes; and decisions."""

from typing import get_args

from spanfold.mapping import attribute_names as names
from spanfold.mapping.facts import ScoreFacts
from spanfold.mapping.reading import Dialect, Layer, Reading
from spanfold.mapping.scalars import as_dict, as_label
from spanfold.mapping.scores import read_score
from spanfold.mapping.source import Source
from spanfold.model.evaluation import Decision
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
    if (
        source.is_log
        and not source.has_trace
        and (response_id := as_label(attributes.get(names.RESPONSE_ID)))
    ):
        # It waits there until the call is known.
        reading.group = f"response {response_id}"
    results = [as_dict(source.body) | attributes]
    results += [event.attributes for event in source.events if event.name == names.EVALUATION_EVENT]
    reading.scores = tuple(filter(None, map(_score, results)))


def _score(attributes: Attributes) -> ScoreFacts | None:
    if names.EVALUATION_NAME not in attributes:
        return None
    fields = {key: attributes.get(name) for key, name in ATTRIBUTES.items()}
    return read_score(fields | {"error": attributes.get("error.type")}, "otel")


DIALECT = Dialect(Layer.CONVENTIONS, read)
