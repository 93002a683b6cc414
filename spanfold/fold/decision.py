"""From a run's scores and its compatibility to a decision."""

from collections import defaultdict

from spanfold.fold.scores import mean
from spanfold.model.evaluation import Breakdown, Decision, Score, SourceGroup
from spanfold.model.manifest import Compat
from spanfold.model.trace import RunSummary

COMPAT_SOURCE = "manifest_diff"

_COMPAT_SCORES = {"keep": 1.0, "repair": 0.7, "replay": 0.4, "drop": 0.0}
_DROP_BELOW = 0.4


def breakdown(run: RunSummary, scores: list[Score], compat: Compat | None) -> Breakdown:
    """`compat` is against the agent's active manifest."""
    status = compat.status if compat else None
    decision, reasons = _decide(run, [each for each in scores if each.in_verdict], status)
    groups: dict[str, list[Score]] = defaultdict(list)
    for score in scores + ([_compat_score(run, compat, status)] if compat and status else []):
        groups[score.source].append(score)
    return Breakdown(
        trace_id=run.id,
        eval_verdict=run.eval_verdict,
        quality_avg=run.eval_score,
        compat_avg=_COMPAT_SCORES[status] if status else None,
        decision=decision,
        decision_reasons=reasons,
        source_groups=[_group(source, members) for source, members in groups.items()],
    )


def _decide(run: RunSummary, scores: list[Score], compat: Decision | None) -> tuple[Decision, list[str]]:
    failed = [score.name for score in scores if score.passed is False]
    is_poor = run.eval_score is not None and run.eval_score < _DROP_BELOW
    rules: list[tuple[Decision, bool, str]] = [
        ("drop", compat == "drop", "it is not compatible with the active manifest"),
        ("drop", is_poor, f"its mean score, {run.eval_score}, is under {_DROP_BELOW}"),
        ("replay", compat == "replay", "the active manifest changes something that it relied on"),
        ("replay", bool(failed), f"it failed {', '.join(failed)}"),
        ("replay", run.status == "error", "the run failed"),
        ("repair", compat == "repair", "the active manifest changes its output format"),
    ]
    if met := [(decision, reason) for decision, holds, reason in rules if holds]:
        return met[0][0], [reason for _, reason in met]
    undecided = [f"{score.name} is undecided" for score in scores if score.passed is None]
    return "keep", ["no score failed" if scores else "it has no scores", *undecided]


def _group(source: str, scores: list[Score]) -> SourceGroup:
    label = next((score.source_label for score in reversed(scores) if score.source_label), source)
    return SourceGroup(source, label, mean(score.merit for score in scores), scores)


def _compat_score(run: RunSummary, compat: Compat, status: Decision) -> Score:
    return Score(
        name="compatibility",
        score=_COMPAT_SCORES[status],
        passed=status == "keep",
        label=status,
        reason="; ".join(compat.reasons) or None,
        category="compatibility",
        source=COMPAT_SOURCE,
        source_label="Manifest diff",
        eval_version=None,
        metadata={"target_manifest_id": compat.target_manifest_id},
        span_id=None,
        created_at=run.created_at,
        merit=_COMPAT_SCORES[status],
    )
