"""Finds a text within one run."""

from dataclasses import dataclass
from functools import partial
from typing import Literal

from spanfold.fold.detail import batches
from spanfold.fold.detail.content import records_of_spans
from spanfold.fold.detail.outline import call_id
from spanfold.fold.run import FoldedRun
from spanfold.ingest.helpers import Helpers
from spanfold.mapping.facts import Facts
from spanfold.model.schema import documented
from spanfold.model.search import text_form
from spanfold.runs.batching import Batching
from spanfold.runs.reading import Runs
from spanfold.storage.engine.database import Database
from spanfold.storage.records.content import ContentReader


@documented
@dataclass(frozen=True, slots=True)
class FoundStep:
    span_id: str | None
    """Null for a model call that has no span, and for a posted run's own input and output."""
    llm_call_id: str | None
    name: str
    side: Literal["input", "output"]
    """An error counts as output."""


class Finding:
    def __init__(self, database: Database, runs: Runs, helpers: Helpers) -> None:
        self._database = database
        self._runs = runs
        self._helpers = helpers

    def steps(self, workspace: str, trace_id: str, text: str) -> list[FoundStep]:
        """In the order of time. A step that only repeats an earlier one's message is left out."""
        run, reader = self._runs.find(workspace, trace_id), ContentReader(self._database)
        steps = _steps(run)
        work = partial(batches.sightings, text_form(text).encode())
        found = Batching(
            run, reader.sizes(run.homes), reader, self._helpers, self._runs.mappings_of(workspace)
        ).map(work, steps)
        own = (sightings for batch in found for sightings in batch)
        first: dict[int, tuple[int, bool, int]] = {}
        for number, sightings in enumerate(own):
            for at, is_input, digest in sightings:
                # Of steps that end together the inner one made the text, and that one began later.
                place = at, is_input, number if is_input else -number
                first[digest] = min(place, first.get(digest, place))
        shown: dict[int, FoundStep] = {}
        for _, is_input, number in sorted(first.values()):
            shown.setdefault(
                abs(number), FoundStep(*steps[abs(number)][0], "input" if is_input else "output")
            )
        return list(shown.values())


def _steps(run: FoldedRun) -> list[tuple[tuple[str | None, str | None, str], list[Facts]]]:
    """Each with its span's id, its call's id and its name. Every record of a call counts for that call."""
    taken = {facts.record_id for call in run.calls for facts in call.records}
    steps: list[tuple[tuple[str | None, str | None, str], list[Facts]]] = [
        ((call.lead.shown_id if call.spans else None, call_id(call), call.lead.name), call.records)
        for call in run.calls
    ]
    for records in records_of_spans(run):
        if left := [facts for facts in records if facts.record_id not in taken]:
            steps.append(((records[0].shown_id, None, records[0].name), left))
    if run.posted:
        steps.append(((None, None, run.posted.name), [run.posted]))
    return sorted(steps, key=lambda step: (step[1][0].start, -step[1][0].end))
