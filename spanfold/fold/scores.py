"""A run's current scores, and its verdict."""

from collections.abc import Iterable
from math import fsum
from typing import NamedTuple

from msgspec.structs import replace
from xxhash import xxh3_64_hexdigest

from spanfold.mapping.facts import Facts, ScoreFacts
from spanfold.model.evaluation import Outcome, Verdict, scores_in_brief
from spanfold.model.marks import EVALUATOR, NOTHING_EXPECTED, ScoreState
from spanfold.model.scales import FEEDBACK_SOURCE, Scale, usual_merit
from spanfold.model.trace import RunSummary


class Scored(NamedTuple):
    score: ScoreFacts
    record: Facts
    span_id: str | None
    merit: float | None
    in_verdict: bool


def current_scores(spans: Iterable[Facts], remarks: list[Facts]) -> list[Scored]:
    """Keeps the latest score for each source, name and step. One that came with its span is the oldest."""
    latest = {}
    for record in [*spans, *remarks]:
        for score in record.scores:
            step = score.span_id or (None if record.is_stated else record.span_id.hex() or None)
            # Anyone can give feedback, so it replaces nothing, and has no say until its name is defined.
            is_feedback = score.source == FEEDBACK_SOURCE
            # An evaluator has one score, even if it has been renamed.
            name = "" if score.source.startswith(EVALUATOR) else score.name
            key = (score.source, name, step, is_feedback and (record.record_id, score.created_us))
            latest[key] = Scored(
                score,
                record,
                step,
                usual_merit(score.value, score.passed),
                not is_feedback and _has_a_say(score),
            )
    return list(latest.values())


def on_its_scale(scored: Scored, scale: Scale | None) -> Scored:
    if not scale:
        return scored
    score = scored.score
    passed, merit = scale.read(score.value, score.label, score.passed)
    score = replace(score, passed=passed)
    return scored._replace(score=score, merit=merit, in_verdict=scale.in_verdict and _has_a_say(score))


def evaluated(scores: list[Scored]) -> list[tuple[str, str, ScoreState]]:
    own = (each.score for each in scores if each.score.source.startswith(EVALUATOR))
    return [(each.source.removeprefix(EVALUATOR), each.eval_version or "", _state(each)) for each in own]


def _state(score: ScoreFacts) -> ScoreState:
    if score.passed is None:
        return "labelled" if score.label else "undecided"
    return "passed" if score.passed else "failed"


def standing_annotations(remarks: list[Facts]) -> list[Facts]:
    """The latest record of each annotation. One that was deleted stays so, whatever came later."""
    told = [(*each.annotation, each) for each in remarks if each.annotation]
    deleted = {own_id for own_id, marks, _ in told if not marks}
    return list({own_id: each for own_id, _, each in told if own_id not in deleted}.values())


def review_marks(remarks: list[Facts]) -> list[str]:
    """The marks of the run's current annotations. Where people disagree, the run counts as bad."""
    marks = {mark for each in standing_annotations(remarks) if each.annotation for mark in each.annotation[1]}
    return sorted(marks - {"good"} if "bad" in marks else marks)


def add_verdict(summary: RunSummary, scores: list[Scored], remarks: list[Facts], run: Facts | None) -> None:
    said = (each.score for each in scores)
    summary.scores = scores_in_brief((each.name, each.value, each.passed, each.label) for each in said)
    # A decision that 0.3.0 recorded has the scores with no say in its digest.
    earlier = [each for each in scores if each.score.source != FEEDBACK_SOURCE and not _has_a_say(each.score)]
    scores = [each for each in scores if each.in_verdict]
    summary.eval_score = mean(each.merit for each in scores)
    summary.eval_outcome = _outcome({each.score.passed for each in scores})
    verdict: Verdict | None = summary.eval_outcome
    decision = next((remark.decision for remark in reversed(remarks) if remark.decision), None)
    if decision and decision[1] in (_digest(scores), _digest(scores + earlier)):
        verdict = decision[0]
    elif run and run.posted and not any(each.record.log_position for each in scores):
        verdict = run.posted.decision or verdict
    summary.eval_verdict = verdict


def mean(merits: Iterable[float | None]) -> float | None:
    counted = [merit for merit in merits if merit is not None]
    return round(fsum(counted) / len(counted), 12) if counted else None


def scores_digest(scores: list[Scored]) -> str:
    return _digest([each for each in scores if each.in_verdict])


def _digest(scores: list[Scored]) -> str:
    counted = ((each.score, each.record) for each in scores)
    said = [(score.source, score.name, score.value, score.passed, record.end) for score, record in counted]
    return xxh3_64_hexdigest(repr(sorted(map(repr, said))).encode())


def _has_a_say(score: ScoreFacts) -> bool:
    """A label such as a topic only describes the run, and a judge with nothing to compare does not apply."""
    if score.passed is not None or score.value is not None:
        return True
    return not score.label and score.reason != NOTHING_EXPECTED


def _outcome(passed: set[bool | None]) -> Outcome | None:
    if not passed:
        return None
    return "fail" if False in passed else "review" if None in passed else "pass"
