"""Draws a sample of the runs that match, and has a helper process find its problems, savings and topics."""

import pickle
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from itertools import chain
from threading import Semaphore
from typing import Any, NamedTuple

from more_itertools import constrained_batches, last

from spanfold.errors import UnavailableError
from spanfold.ingest.helpers import Helpers
from spanfold.insights.problems.report import problems_in
from spanfold.insights.savings.report import savings_in
from spanfold.insights.stories import Stories
from spanfold.insights.story import Story
from spanfold.insights.topics.report import Found, topics_in
from spanfold.model.filters import RunFilters
from spanfold.model.insights import Insights, Progress, Topics
from spanfold.model.record import TraceKey
from spanfold.model.trace import RunSummary
from spanfold.runs.reading import Runs
from spanfold.storage.engine.database import Database
from spanfold.storage.runs.neighbours import Neighbours
from spanfold.storage.runs.sampling import Sample, SampleStore

MAX_RUNS, MAX_QUESTIONS = 2000, 4000
# The sample ends early once it has this much, as a sample of very long runs does.
_MAX_BYTES, _MAX_RECORDS = 96 * 2**20, 40_000
_RECORDS_A_STEP, _AT_ONCE, _WAIT_SECONDS = 3000, 2, 20


class Overview(NamedTuple):
    insights: Insights
    topics: Topics


class _Read(NamedTuple):
    runs: list[RunSummary]
    pickled: list[bytes]
    """The stories stay pickled in this process, which has no use for them."""


class Insighter:
    def __init__(self, database: Database, runs: Runs, stories: Stories, helpers: Helpers) -> None:
        self._runs, self._stories, self._helpers = runs, stories, helpers
        self._samples, self._neighbours = SampleStore(database), Neighbours(database)
        self._places = Semaphore(_AT_ONCE)

    def insights(self, workspace: str, filters: RunFilters) -> Insights:
        overview = last(self.gradually(workspace, filters))
        assert isinstance(overview, Overview), "it comes after all the progress"
        return overview.insights

    def gradually(self, workspace: str, filters: RunFilters) -> Iterator[Progress | Overview]:
        """Yields the progress so far, and at last the result."""
        with self._a_turn(), ThreadPoolExecutor(2) as threads:
            sample = self._samples.draw(workspace, self._runs.select(workspace, filters), MAX_QUESTIONS)
            finding_topics = threads.submit(self._topics_of, workspace, sample)
            read = _Read([], [])
            yield from self._read(workspace, sample, read, threads)
            questions = self._neighbours.earlier_questions(workspace, read.runs)
            idle = self._neighbours.idle_seconds(workspace, read.runs)
            topics, _ = finding_topics.result()
            names = {run_id: topic.name for topic in topics.topics for run_id in topic.trace_ids}
            totals = sample._replace(keys=[], record_counts=[])
            yield Overview(
                self._helpers.run(partial(_insights, read.pickled, questions, idle, names, totals)), topics
            )

    def topics(self, workspace: str, filters: RunFilters) -> tuple[Topics, Found]:
        with self._a_turn():
            return self._topics_of(
                workspace, self._samples.draw(workspace, self._runs.select(workspace, filters), MAX_QUESTIONS)
            )

    def _topics_of(self, workspace: str, sample: Sample) -> tuple[Topics, Found]:
        asked = self._samples.asked(workspace, sample.keys)
        found = self._helpers.run(partial(topics_in, asked))
        left = len(asked) - sum(topic.run_count for topic in found.topics)
        return Topics(sampled=len(asked), total=sample.total, topics=found.topics, without_topic=left), found

    def _read(
        self, workspace: str, sample: Sample, read: _Read, threads: ThreadPoolExecutor
    ) -> Iterator[Progress]:
        """Adds to `read`. The store is read for one batch while a helper works on the batch before it."""
        drawn = [*zip(sample.keys, sample.record_counts, strict=True)][:MAX_RUNS]
        room, records_left, under_way = _MAX_BYTES, _MAX_RECORDS, deque[Future[bytes]]()
        yield Progress(0, len(drawn))
        for some in constrained_batches(drawn, _RECORDS_A_STEP, get_len=lambda each: each[1], strict=False):
            if room <= 0 or records_left <= 0:
                break
            records_left -= sum(count for _, count in some)
            runs = self._runs.existing([TraceKey(workspace, key.run_id.bytes) for key, _ in some])
            for batch in self._stories.batches(runs):
                read.runs.extend(batch.runs)
                under_way.append(threads.submit(self._helpers.run, partial(_pickled, batch.job)))
                if len(under_way) > 2:
                    read.pickled.append(under_way.popleft().result())
                share = max(1 - (room := room - batch.size) / _MAX_BYTES, 1 - records_left / _MAX_RECORDS)
                yield Progress(
                    len(read.runs), min(len(drawn), round(len(read.runs) / min(max(share, 1e-9), 1)))
                )
                if room <= 0:
                    break
        read.pickled.extend(each.result() for each in under_way)

    @contextmanager
    def _a_turn(self) -> Iterator[None]:
        if not self._places.acquire(timeout=_WAIT_SECONDS):
            raise UnavailableError("other insights are being worked out; try again")
        try:
            yield
        finally:
            self._places.release()


def _pickled(job: Callable[[Any], list[Story]], known: object) -> bytes:
    return pickle.dumps(job(known))


def _insights(
    pickled: list[bytes],
    questions: dict[str, list[str]],
    idle_seconds: dict[str, float],
    topics: dict[str, str],
    whole: Sample,
    _: object,
) -> Insights:
    stories: list[Story] = [*chain.from_iterable(map(pickle.loads, pickled))]
    for story in stories:
        story.earlier_questions = questions.get(story.run.id, [])
        story.idle_seconds = idle_seconds.get(story.run.id)
    problems, unchecked = problems_in(stories, topics, whole.total)
    savings, unknown = savings_in(stories, whole.agents)
    return Insights(
        sampled=len(stories),
        total=whole.total,
        cost_usd=whole.cost_usd,
        problems=problems,
        savings=savings,
        unknown=unchecked + unknown,
    )
