"""A score from any sender, in one form."""

from datetime import datetime
from typing import Any

from spanfold.mapping.content.json_values import decode_json, to_text
from spanfold.mapping.facts import ScoreFacts
from spanfold.mapping.scalars import as_flag, as_label, as_number, dig
from spanfold.model.record import to_micros
from spanfold.model.trace import RUN_TEXT_CHARS

_PASS_MARK = 0.5
_LABELS = dict.fromkeys(("pass", "passed", "correct", "relevant", "true", "yes"), True) | dict.fromkeys(
    ("fail", "failed", "incorrect", "not_relevant", "irrelevant", "false", "no"), False
)


def read_score(fields: dict[str, Any], default_source: str) -> ScoreFacts | None:
    """Takes the keys of the API's `Score`, and `error` for an evaluator's own failure."""
    if not (name := as_label(fields.get("name"))):
        return None
    stated, label = fields.get("score"), as_label(fields.get("label"))
    value = float(stated) if isinstance(stated, bool) else as_number(stated)
    passed = as_flag(fields.get("passed"))
    if passed is None and label:
        passed = _LABELS.get(label.strip().lower().replace(" ", "_"))
    if passed is None and value is not None and 0 <= value <= 1:
        passed = value >= _PASS_MARK
    reason, metadata = fields.get("reason"), fields.get("metadata")
    if failure := fields.get("error") or evaluator_error(metadata):
        # An evaluator that broke has said nothing about the run, though the SDK posts it as a 0 that failed.
        value, passed, label, reason = None, None, None, reason or failure
    return ScoreFacts(
        name,
        as_label(fields.get("source")) or default_source,
        value,
        passed,
        label,
        to_text(reason)[:RUN_TEXT_CHARS] if reason else None,
        as_label(fields.get("category")),
        as_label(fields.get("source_label")),
        as_label(fields.get("eval_version")),
        to_text(metadata) if metadata else None,
        as_label(fields.get("span_id")),
        _micros(fields.get("created_at")),
    )


def evaluator_error(metadata: Any) -> Any:
    return dig(decode_json(metadata), "evaluator_error")


def _micros(text: Any) -> int | None:
    try:
        return min(max(to_micros(datetime.fromisoformat(text)), 0), 2**63 // 1000)
    except (TypeError, ValueError, OverflowError):
        return None
