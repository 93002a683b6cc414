"""Whether a comparison's conditions hold, or cannot be judged yet."""

from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property

from spanfold.display.units import counted, measure_in_words
from spanfold.evaluation.releases.conditions import WORSE_ROWS, Condition
from spanfold.evaluation.releases.same_mix import AtTheSameMix
from spanfold.evaluation.releases.shapes import ComparedRow, ConditionResult, GateResult, RowChange, Side

_FEWEST_RUNS = 20
# A release that has traffic always has some runs that are too new to have been scored.
_SHARE_THAT_MAY_WAIT = 0.05


@dataclass
class Gate:
    before: Side
    after: Side
    rows: list[ComparedRow]
    awaited: list[int]
    """On each side, how many runs an evaluator has yet to score."""
    min_runs: int | None
    dataset_rows: int | None
    """None for two releases."""
    same_mix: dict[str, AtTheSameMix] = field(default_factory=dict)
    """By measure, where the mix of traffic matters."""

    @cached_property
    def row_counts(self) -> Counter[RowChange]:
        return Counter(row.change for row in self.rows)

    def check(self, text: str) -> ConditionResult:
        condition = Condition.read(text)
        if lack := self.lack_of_runs() or self._lack_of_figures(condition):
            return ConditionResult(text, "too_few_runs", lack)
        figures = None
        if (name := condition.measure) == WORSE_ROWS:
            worse = self.row_counts["worse"]
            holds, detail = condition.holds(0, worse), f"{counted(worse, 'rows')} got worse"
        else:
            old, new = self.before.measures.get(name), self.after.measures[name]
            holds = condition.holds(old or 0, new or 0)
            detail = f"from {measure_in_words(name, old) or 'nothing'} to {measure_in_words(name, new)}"
            if condition.is_change and (same := self.same_mix.get(name)):
                figures = same.figures
                holds = holds or condition.surely_holds(figures.before, figures.after, same.noise)
                detail = f"{same.in_words(name)}; over all runs, {detail}"
        return ConditionResult(text, "failed" if holds else "passed", detail, figures)

    def verdict(self, conditions: list[ConditionResult]) -> tuple[GateResult, str]:
        if failed := [f"{each.condition} ({each.detail})" for each in conditions if each.result == "failed"]:
            return "failed", f"Failed: {'; '.join(failed)}."
        if lack := self.lack_of_runs():
            return "too_few_runs", f"Too few runs: {lack}."
        if undecided := [each.detail for each in conditions if each.result == "too_few_runs"]:
            return "too_few_runs", f"It can't be decided: {undecided[0]}."
        return "passed", "Passed: none of the conditions holds." if conditions else "No condition was given."

    def notices(self) -> list[str]:
        notices = [
            f"A change in the mix of traffic bears on {name}: {same.in_words(name)}."
            for name, same in self.same_mix.items()
        ]
        if pending := self._pending():
            notices.append(f"Scores are pending: {pending}.")
        elif doubt := self._undecided_rows():
            notices.append(
                f"Not every row can be compared: {doubt}. "
                "`spanfold evaluators backfill NAME` gives stored runs the scores that they lack."
            )
        return notices

    @property
    def _fewest(self) -> int:
        return self.min_runs or max(
            min(_FEWEST_RUNS, _FEWEST_RUNS if self.dataset_rows is None else self.dataset_rows), 1
        )

    def lack_of_runs(self) -> str | None:
        # The dataset may have grown since the earlier pass, but the later one has to cover it.
        needed = self._fewest, self.min_runs or max(self._fewest, self.dataset_rows or 0)
        for side, fewest in zip((self.before, self.after), needed, strict=True):
            if side.run_count < fewest:
                return f"{side.label} has {counted(side.run_count, 'runs')}, and it takes {fewest:,}"
        if missing := self.row_counts["missing"]:
            return f"{self.after.label} has no run for {counted(missing, 'rows')} of {self.before.label}"
        return None

    def _pending(self) -> str | None:
        share = _SHARE_THAT_MAY_WAIT if self.dataset_rows is None else 0
        for side, awaited in zip((self.before, self.after), self.awaited, strict=True):
            if awaited > side.run_count * share:
                return f"{side.label} has {counted(awaited, 'runs')} still to be scored"
        return None

    def _undecided_rows(self) -> str | None:
        reasons = Counter(reason for row in self.rows if row.change == "undecided" for reason in row.reasons)
        return next(
            (f"on {counted(rows, 'rows')}, {reason}" for reason, rows in reasons.most_common(1)), None
        )

    def _lack_of_figures(self, condition: Condition) -> str | None:
        name, worse = condition.measure, self.row_counts["worse"]
        if condition.rests_on_scores and (pending := self._pending()):
            return pending
        at_most = worse + self.row_counts["undecided"]
        if name == WORSE_ROWS and condition.holds(0, worse) != condition.holds(0, at_most):
            return self._undecided_rows()
        # Two passes that were judged by different scores have pass rates that mean different things.
        if name == "pass_rate" and condition.is_change and (doubt := self._undecided_rows()):
            return doubt
        for side in (
            () if name == WORSE_ROWS else (self.before, self.after) if condition.is_change else (self.after,)
        ):
            if side.measures.get(name) is None or side.counts[name] < self._fewest:
                return f"{name} is known for too few runs of {side.label}"
        return None
