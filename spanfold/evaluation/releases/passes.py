"""Two passes over a dataset, row by row."""

from collections.abc import Iterable
from operator import itemgetter
from statistics import fmean
from typing import get_args

import numpy as np
from more_itertools import map_reduce

from spanfold.evaluation.releases.conditions import SCORE
from spanfold.evaluation.releases.row_scores import RowScores, Run, with_outcome
from spanfold.evaluation.releases.shapes import ComparedRow, RowChange, RowRun

Measured = dict[str, tuple[float | None, int]]
"""Each measure, with how many runs or scores it rests on."""
_BADNESS = {"success": 0, "degraded": 1, "error": 2}
# A judge's mean moves this much by chance.
_SLIGHT = 0.1


def measures_of(runs: list[Run]) -> Measured:
    def mean(values: Iterable[float | None]) -> tuple[float | None, int]:
        known = [value for value in values if value is not None]
        return fmean(known) if known else None, len(known)

    durations = [run["duration_ms"] for run in runs]
    scores = map_reduce(
        (pair for run in runs for pair in _scores(run).items()), itemgetter(0), itemgetter(1), mean
    )
    return {
        "error_rate": mean(run["status"] == "error" for run in runs),
        "failure_rate": mean(run["status"] != "success" for run in runs),
        "pass_rate": mean(
            run["eval_outcome"] == "pass" for run in runs if run["eval_outcome"] in ("pass", "fail")
        ),
        "cost_per_run": (None, 0)
        if any(run["cost_partial"] for run in runs)
        else mean(run["cost_usd"] for run in runs),
        "tokens_per_run": mean(run["total_tokens"] for run in runs),
        **{
            f"p{rank}_duration_ms": (float(np.percentile(durations, rank)) if runs else None, len(runs))
            for rank in (50, 95)
        },
        **{SCORE + name: scores[name] for name in sorted(scores)},
    }


def compared_rows(before: dict[str, Run], after: dict[str, Run], scores: RowScores) -> list[ComparedRow]:
    rows = []
    for row_id in before.keys() | after.keys():
        old, new = before.get(row_id), after.get(row_id)
        change, reasons = _change(old, new, scores) if old and new else ("missing" if old else "new", [])
        rows.append(
            ComparedRow(id=row_id, change=change, reasons=reasons, before=_shown(old), after=_shown(new))
        )
    return sorted(rows, key=lambda row: (get_args(RowChange).index(row.change), -len(row.reasons), row.id))


def _change(old: Run, new: Run, scores: RowScores) -> tuple[RowChange, list[str]]:
    shared, doubts, means = scores.pair(old, new)
    if worse := _losses(old, new, shared, *means):
        return "worse", worse
    if doubts:
        return "undecided", doubts
    if _losses(new, old, shared, means[1], means[0]):
        return "better", []
    return "same" if old["answer"] == new["answer"] else "changed", []


def _losses(
    old: Run, new: Run, shared: set[str], old_mean: float | None, new_mean: float | None
) -> list[str]:
    losses = (
        [f"from {old['status']} to {new['status']}"]
        if _BADNESS[new["status"]] > _BADNESS[old["status"]]
        else []
    )
    losses += [
        f"{name} fails" for name in sorted(shared & with_outcome(new, False) - with_outcome(old, False))
    ]
    if not losses and old_mean is not None and new_mean is not None and old_mean - new_mean > _SLIGHT:
        losses.append(f"the mean score fell from {old_mean:.2f} to {new_mean:.2f}")
    return losses


def _scores(run: Run) -> dict[str, float | None]:
    return dict(zip(run["names"], run["values"], strict=True))


def _shown(run: Run | None) -> RowRun | None:
    if not run:
        return None
    return RowRun(
        trace_id=str(run["id"]),
        status=run["status"],
        eval_outcome=run["eval_outcome"] or None,
        eval_score=run["eval_score"],
        scores=_scores(run),
        cost_usd=run["cost_usd"],
        duration_ms=run["duration_ms"],
        output_preview=run["preview"],
    )
