"""Reads the stories of stored runs, within a budget of bytes."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

from more_itertools import constrained_batches

from spanfold.fold.detail.batches import with_library
from spanfold.fold.run import FoldedRun
from spanfold.ingest.helpers import Helpers
from spanfold.insights.plans import Plan, plan_for
from spanfold.insights.story import Story
from spanfold.insights.telling import tell
from spanfold.model.record import StoredContent, TraceKey
from spanfold.model.trace import RunSummary
from spanfold.runs.batching import BATCH_BYTES
from spanfold.runs.reading import Runs
from spanfold.storage.engine.database import Database
from spanfold.storage.records.content import ContentReader
from spanfold.storage.runs.neighbours import Neighbours

BYTES_A_RUN = 2 * 2**20
# Less than this is quicker to read than to hand to another process.
_SMALL_BYTES = 2**17


class Batch(NamedTuple):
    job: Callable[[Any], list[Story]]
    """It gives the runs' stories, in any process."""
    runs: list[RunSummary]
    size: int


class Stories:
    def __init__(self, database: Database, runs: Runs, helpers: Helpers) -> None:
        self._database, self._runs, self._helpers = database, runs, helpers
        self._neighbours = Neighbours(database)

    def of(self, runs: Sequence[FoldedRun], most_bytes: int = BYTES_A_RUN) -> list[Story]:
        """The runs are of one workspace. One that is deleted meanwhile is left out."""
        return [
            story
            for job, _, size in self.batches(runs, most_bytes)
            for story in (self._helpers.run(job) if size > _SMALL_BYTES else job(None))
        ]

    def add_earlier_questions(self, workspace: str, stories: list[Story]) -> None:
        found = self._neighbours.earlier_questions(workspace, [story.run for story in stories])
        for story in stories:
            story.earlier_questions = found.get(story.run.id, [])

    def batches(self, runs: Sequence[FoldedRun], most_bytes: int = BYTES_A_RUN) -> Iterator[Batch]:
        """Each batch is read from the store only when it is asked for."""
        sizes = ContentReader(self._database).sizes({home for run in runs for home in run.homes})
        planned = ((run, plan_for(run, sizes, most_bytes)) for run in runs)
        for batch in constrained_batches(
            planned, BATCH_BYTES, get_len=lambda pair: pair[1].size, strict=False
        ):
            content = self._content(batch)
            plans = [plan for _, plan in batch if plan.record_ids <= content.keys()]
            mappings = self._runs.mappings_of(batch[0][0].key.workspace)
            job = partial(with_library, partial(tell, plans), content, [], mappings)
            yield Batch(job, [plan.run for plan in plans], sum(plan.size for plan in plans))

    def _content(self, batch: Sequence[tuple[FoldedRun, Plan]]) -> dict[int, StoredContent]:
        wanted: dict[TraceKey, set[int]] = {}
        for run, plan in batch:
            for home, record_ids in run.homes_of(plan.record_ids).items():
                wanted.setdefault(home, set()).update(record_ids)
        return ContentReader(self._database).read(wanted)
