"""What a mapping would make of some stored records."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from spanfold.fold.run import FoldedRun
from spanfold.fold.sightings import tools_of
from spanfold.mapping.extract import Knowledge
from spanfold.mapping.rules.files import read_rule_file
from spanfold.mapping.rules.mappings import Mappings, RuleSet
from spanfold.model.record import StoredRecord
from spanfold.model.schema import documented
from spanfold.model.trace import RunSummary
from spanfold.runs.drafting.sample import Read, read_under

_NOTABLE_RATIO = 1.2


@documented
@dataclass
class TrialTotals:
    run_count: int
    llm_call_count: int
    tool_step_count: int
    error_count: int
    input_tokens: int
    output_tokens: int
    cost_usd: float
    doubts: dict[str, int]
    """How many of the runs have each doubt."""


@documented
@dataclass
class TrialSide:
    totals: TrialTotals
    runs: list[RunSummary]


@documented
@dataclass
class MappingTrial:
    before: TrialSide
    after: TrialSide
    record_count: int
    warnings: list[str]


def try_mapping(
    text: str, before: Mappings, after: Mappings, stored: Sequence[StoredRecord], known: Knowledge
) -> MappingTrial:
    earlier, later = read_under(before, stored, known), read_under(after, stored, known)
    sides = side_of(earlier.runs), side_of(later.runs)
    warnings = [*_idle_rules(text, earlier, later), *_large_changes(*(side.totals for side in sides))]
    return MappingTrial(*sides, len(stored), warnings if stored else ["No stored trace is of this service."])


def side_of(folded: list[FoldedRun]) -> TrialSide:
    folded = [run for run in folded if run.row.summary.is_run]
    runs = [run.row.summary for run in folded]
    totals = TrialTotals(
        len(runs),
        sum(run.llm_call_count for run in runs),
        sum(len(tools_of(run.structure)) for run in folded),
        sum(run.status == "error" for run in runs),
        sum(run.input_tokens or 0 for run in runs),
        sum(run.output_tokens or 0 for run in runs),
        round(sum(run.cost_usd or 0 for run in runs), 12),
        dict(Counter(doubt for run in runs for doubt in run.doubts)),
    )
    return TrialSide(totals, runs)


def _idle_rules(text: str, *sides: Read) -> list[str]:
    """A misspelt name is valid, and shows only in that it finds nothing."""
    idle = []
    for number, rule in enumerate(read_rule_file(text).rules, 1):
        alone = RuleSet([rule])
        matched = [
            record
            for side in sides
            for record in side.records.values()
            if alone.rules_for(record[0]) and all(match.holds(*record) for match in rule.matches)
        ]
        empty = [
            field
            for field, places in rule.values.items()
            if all(place.of(*record) is None for record in matched for place in places)
        ]
        if not matched:
            idle.append(f"Rule {number} matches none of these spans.")
        elif empty:
            idle.append(f"Rule {number} finds no value for {', '.join(empty)}.")
    return idle


def _large_changes(before: TrialTotals, after: TrialTotals) -> list[str]:
    ratio = after.cost_usd / before.cost_usd if before.cost_usd else 1
    if 1 / _NOTABLE_RATIO < ratio < _NOTABLE_RATIO:
        return []
    advice = "counts a total or a wrapper as one more call" if ratio > 1 else "hides a call or its tokens"
    return [f"The cost would be {ratio:.2g} times what it is now. Check that no rule {advice}."]
