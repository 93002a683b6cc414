"""Langfuse's scores, as its SDKs send them and as it exports them."""

from functools import lru_cache
from typing import Any

from pydantic.alias_generators import to_snake

from spanfold.evaluation.foreign import ForeignScore
from spanfold.mapping.content.json_values import decode_json, to_text
from spanfold.mapping.scalars import as_dict, as_flag, as_label, as_number, first_of
from spanfold.model.evaluation import NewAnnotation
from spanfold.otlp import foreign

# Kept apart, so that a person's score does not replace a judge's of the same name.
_SOURCES = {
    "EVAL": ("langfuse_eval", "Langfuse evaluator"),
    "ANNOTATION": ("langfuse_annotation", "Langfuse annotation"),
}
snake_case = lru_cache(maxsize=1024)(to_snake)


def read_score(stated: Any, default_time: Any = None) -> ForeignScore:
    """Raises ValueError, in words for the sender, for a score that cannot be kept."""
    if not isinstance(stated, dict):
        raise ValueError("expected a score as a JSON object")
    fields = {snake_case(key): value for key, value in stated.items() if value not in (None, "")}
    fields |= _subject(as_dict(fields.get("subject")))
    if not (name := as_label(fields.get("name"))):
        raise ValueError("the score has no name")
    if "trace_id" not in fields:
        owner = "a session" if "session_id" in fields else "no trace"
        raise ValueError(f"the score {name!r} is of {owner}: Spanfold keeps those of traces and observations")
    source, source_label = _SOURCES.get(str(fields.get("source")), ("langfuse", "Langfuse"))
    comment = to_text(fields["comment"]) if "comment" in fields else None
    return ForeignScore(
        trace_id=foreign.trace_id(fields["trace_id"]),
        span_id=foreign.span_id(fields["observation_id"]) if "observation_id" in fields else b"",
        time=foreign.nanos(first_of(fields, "timestamp", "created_at") or default_time, "timestamp"),
        source=source,
        source_label=source_label,
        name=name,
        reason=comment,
        metadata=decode_json(fields.get("metadata")),
        **_result(name, fields, comment),
    )


def _subject(subject: dict[str, Any]) -> dict[str, Any]:
    """Version 3 of the scores API names what was scored in an object of its own."""
    ids = {"trace_id": first_of(subject, "traceId", "trace_id")}
    ids[f"{subject.get('kind')}_id"] = subject.get("id")
    return {key: value for key, value in ids.items() if value}


def _result(name: str, fields: dict[str, Any], comment: str | None) -> dict[str, Any]:
    value = fields.get("value")
    data_type = fields.get("data_type") or ("CATEGORICAL" if isinstance(value, str) else "NUMERIC")
    if data_type in ("CATEGORICAL", "TEXT", "CORRECTION"):
        # In an export the words are in a field of their own, and the value is only a category's index.
        words = first_of(fields, "long_string_value", "string_value", "value")
        if words is None:
            raise ValueError(f"the score {name!r} has no value")
        if data_type == "CORRECTION":
            correction = {"corrected_output": to_text(words), "notes": comment}
            return {"annotation": NewAnnotation.model_validate(correction)}
        return {"label": to_text(words)}
    flag = as_flag(value)
    number = as_number(value) if flag is None else float(flag)
    if number is None or (data_type == "BOOLEAN" and number not in (0, 1)):
        expected = "0 or 1" if data_type == "BOOLEAN" else "a number"
        raise ValueError(f"the score {name!r} has the value {to_text(value)[:40]}: expected {expected}")
    return {"value": number, "passed": bool(number) if data_type == "BOOLEAN" else None}
