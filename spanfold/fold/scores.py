"""A run's current scores, and its verdict."""

from collections.abc import Iterable
from math import fsum
from typing import NamedTuple

from xxhash import xxh3_64_hexdigest

from spanfold.mapping.facts import Facts, ScoreFacts
from spanfold.model.evaluation import Outcome, Verdict
from spanfold.model.trace import RunSummary


class Scored(NamedTuple):
    score: ScoreFacts
    record: Facts
    span_id: str | None


def current_scores(spans: Iterable[Facts], remarks: list[Facts]) -> list[Scored]:
    """Of scores with one source, name and step, the latest. One that came with its span is the oldest."""
    latest = {}
    for record in [*spans, *remarks]:
        for score in record.scores:
            step = score.span_id or (None if record.posted else record.span_id.hex() or None)
            latest[score.source, score.name, step] = Scored(score, record, step)
    return list(latest.values())


def add_verdict(summary: RunSummary, scores: list[Scored], remarks: list[Facts], run: Facts | None) -> None:
    summary.eval_score = mean((each.score.value, each.score.passed) for each in scores)
    summary.eval_outcome = _outcome({each.score.passed for each in scores})
    verdict: Verdict | None = summary.eval_outcome
    decision = next((remark.decision for remark in reversed(remarks) if remark.decision), None)
    if decision and decision[1] == scores_digest(scores):
        verdict = decision[0]
    elif run and run.posted and not any(remark.scores for remark in remarks):
        verdict = run.posted.decision or verdict
    summary.eval_verdict = verdict


def mean(scores: Iterable[tuple[float | None, bool | None]]) -> float | None:
    """Takes values with whether each passed. One with no value from 0 to 1 counts as 1, 0 or not at all."""
    fractions = [value if value is not None and 0 <= value <= 1 else passed for value, passed in scores]
    counted = [fraction for fraction in fractions if fraction is not None]
    return round(fsum(counted) / len(counted), 12) if counted else None


def scores_digest(scores: list[Scored]) -> str:
    said = [(score.source, score.name, score.value, score.passed, record.end) for score, record, _ in scores]
    return xxh3_64_hexdigest(repr(sorted(map(repr, said))).encode())


def _outcome(passed: set[bool | None]) -> Outcome | None:
    if not passed:
        return None
    return "fail" if False in passed else "review" if None in passed else "pass"
