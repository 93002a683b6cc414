"""Which scores of a row's two runs can be set against each other."""

from collections.abc import Mapping
from dataclasses import dataclass
from statistics import fmean
from typing import Any, NamedTuple

from spanfold.evaluation.evaluators.shapes import Evaluator
from spanfold.model.marks import score_mark
from spanfold.model.scales import Scale

Run = dict[str, Any]
"""As `PassStore` gives it."""


class Pairing(NamedTuple):
    shared: set[str]
    """The names that both runs have, from the same version of their evaluator."""
    doubts: list[str]
    """Why the later run may be worse, though no shared score says so."""
    means: tuple[float | None, float | None]
    """Of the shared scores, from 0 to 1."""


@dataclass
class RowScores:
    labels: tuple[str, str]
    evaluators: list[Evaluator]
    scales: Mapping[str, Scale]
    awaited: list[int]
    """On each side, how many runs an evaluator has yet to score."""

    def pair(self, old: Run, new: Run) -> Pairing:
        edited = {each.name for each in self.evaluators if _was_edited(each, old, new)}
        shared = {*old["names"]} & {*new["names"]} - edited
        # A score that is only taken of a sample, or that someone has switched off, is not owed.
        optional = {each.name for each in self.evaluators if not each.enabled or each.sample_rate < 1}
        doubts = [
            *(f"{name} is undecided" for name in sorted(with_outcome(new, None) & with_outcome(old, True))),
            *(
                f"{name} fails, and {self.labels[0]} was "
                + ("scored by another version of it" if name in edited else "not scored by it")
                for name in sorted(with_outcome(new, False) - shared)
            ),
            *(
                f"{name} passed, and {self.labels[1]} was not scored by it"
                for name in sorted(with_outcome(old, True) - {*new["names"]} - optional)
            ),
        ]
        if any(map(self._is_waiting, (old, new), self.awaited)):
            doubts = ["scores are pending"]
        if shared == {*old["names"], *new["names"]}:
            return Pairing(shared, doubts, (old["eval_score"], new["eval_score"]))
        return Pairing(shared, doubts, (self._mean(old, shared), self._mean(new, shared)))

    def _is_waiting(self, run: Run, awaited: int) -> bool:
        return bool(awaited) and any(
            score_mark(each.id, each.revision) not in run["score_marks"]
            for each in self.evaluators
            if each.enabled and each.eval_type != "sdk" and each.agent_name in (None, run["agent_name"])
        )

    def _mean(self, run: Run, names: set[str]) -> float | None:
        merits = (
            scale.read(value, None, passed)[1]
            for name, value, passed in zip(run["names"], run["values"], run["passed"], strict=True)
            if name in names and (scale := self.scales.get(name) or Scale()).in_verdict
        )
        known = [merit for merit in merits if merit is not None]
        return fmean(known) if known else None


def with_outcome(run: Run, outcome: bool | None) -> set[str]:
    return {name for name, passed in zip(run["names"], run["passed"], strict=True) if passed is outcome}


def _was_edited(evaluator: Evaluator, *runs: Run) -> bool:
    """Between the scoring of the two runs. One that scored only one of them is another matter."""
    start = score_mark(evaluator.id, "")
    old, new = (
        {mark for mark in run["score_marks"] if mark.startswith(start) and mark[len(start) :].isdigit()}
        for run in runs
    )
    return bool(old and new) and old.isdisjoint(new)
