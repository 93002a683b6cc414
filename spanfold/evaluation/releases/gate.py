"""Whether a comparison's conditions hold, or cannot be judged yet."""

from collections import Counter
from dataclasses import dataclass

from spanfold.display.units import counted, measure_in_words
from spanfold.evaluation.releases.conditions import SCORE, WORSE_ROWS, Condition
from spanfold.evaluation.releases.shapes import ConditionResult, GateResult, RowChange, Side

_FEWEST_RUNS = 20
# A release that has traffic always has some runs that are too new to have been scored.
_SHARE_THAT_MAY_WAIT = 0.05


@dataclass
class Gate:
    before: Side
    after: Side
    rows: Counter[RowChange]
    awaited: list[int]
    """On each side, how many runs an evaluator has yet to score."""
    min_runs: int | None
    dataset_rows: int | None
    """None for two releases."""

    def check(self, text: str) -> ConditionResult:
        condition = Condition.read(text)
        if lack := self._lack_of_runs() or self._lack_of_figures(condition):
            return ConditionResult(text, "too_few_runs", lack)
        if (name := condition.measure) == WORSE_ROWS:
            holds, detail = (
                condition.holds(0, self.rows["worse"]),
                f"{counted(self.rows['worse'], 'rows')} got worse",
            )
        else:
            old, new = self.before.measures.get(name), self.after.measures[name]
            holds = condition.holds(old or 0, new or 0)
            detail = f"from {measure_in_words(name, old) or 'nothing'} to {measure_in_words(name, new)}"
        return ConditionResult(text, "failed" if holds else "passed", detail)

    def verdict(self, conditions: list[ConditionResult]) -> tuple[GateResult, str]:
        if failed := [f"{each.condition} ({each.detail})" for each in conditions if each.result == "failed"]:
            return "failed", f"Failed: {'; '.join(failed)}."
        if lack := next(
            (each.detail for each in conditions if each.result == "too_few_runs"), self._lack_of_runs()
        ):
            return "too_few_runs", f"Too few runs: {lack}."
        return "passed", "Passed: none of the conditions holds." if conditions else "No condition was given."

    @property
    def _fewest(self) -> int:
        return self.min_runs or max(
            min(_FEWEST_RUNS, _FEWEST_RUNS if self.dataset_rows is None else self.dataset_rows), 1
        )

    def _lack_of_runs(self) -> str | None:
        # The dataset may have grown since the earlier pass, but the later one has to cover it.
        needed = self._fewest, self.min_runs or max(self._fewest, self.dataset_rows or 0)
        for side, fewest in zip((self.before, self.after), needed, strict=True):
            if side.run_count < fewest:
                return f"{side.label} has {counted(side.run_count, 'runs')}, and it takes {fewest:,}"
        if missing := self.rows["missing"]:
            return f"{self.after.label} has no run for {counted(missing, 'rows')} of {self.before.label}"
        return None

    def _lack_of_figures(self, condition: Condition) -> str | None:
        name, share = condition.measure, _SHARE_THAT_MAY_WAIT if self.dataset_rows is None else 0
        if name in (WORSE_ROWS, "pass_rate") or name.startswith(SCORE):
            for side, awaited in zip((self.before, self.after), self.awaited, strict=True):
                if awaited > side.run_count * share:
                    return f"{side.label} has {counted(awaited, 'runs')} still to be scored"
        if name == WORSE_ROWS and not condition.holds(0, self.rows["worse"]) and self.rows["undecided"]:
            return f"a score of {self.after.label} is undecided for {counted(self.rows['undecided'], 'rows')}"
        for side in (
            () if name == WORSE_ROWS else (self.before, self.after) if condition.is_change else (self.after,)
        ):
            if side.measures.get(name) is None or side.counts[name] < self._fewest:
                return f"{name} is known for too few runs of {side.label}"
        return None
