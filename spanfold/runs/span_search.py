"""Runs as traces of plain spans, found by service, operation, tags and times."""

import time
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice
from operator import attrgetter

from more_itertools import constrained_batches, unique_everseen

from spanfold.config.intervals import INTERVALS
from spanfold.errors import NotFoundError, TooLargeError
from spanfold.fold.run import FoldedRun
from spanfold.model.record import TraceKey
from spanfold.model.span_query import SpanQuery
from spanfold.otlp.jaeger_json import SentSpan
from spanfold.runs.reading import Runs
from spanfold.runs.sent_spans import read_spans, steps_of
from spanfold.runs.span_matching import clues_to, facts_match, has_tags, service_of, tags_in_content
from spanfold.storage.engine.database import Database
from spanfold.storage.runs.span_search import Candidate, SpanSearchStore

_RUNS_AT_ONCE, _SPANS_AT_ONCE = 200, 5000
_MOST_CANDIDATES = 100_000
_RUNS_FOR_OPERATIONS, _RUNS_FOR_DEPENDENCIES = 100, 1000


class SpanSearch:
    def __init__(self, database: Database, runs: Runs) -> None:
        self._database = database
        self._store = SpanSearchStore(database)
        self._runs = runs

    def services(self, workspace: str) -> list[str]:
        return self._store.services(workspace)

    def operations(self, workspace: str, service: str) -> list[str]:
        """Span names have no index, so they come from the newest runs and from one of each sort."""
        query = SpanQuery(service=service)
        sample = [
            self._store.one_of_each_sort(workspace, query, _RUNS_FOR_OPERATIONS),
            self._store.newest(workspace, query, _RUNS_FOR_OPERATIONS),
        ]
        spans = (node.facts for runs in self._folded(sample) for run in runs for node in run.tree.nodes)
        return sorted({facts.name for facts in spans if facts.name and facts_match(facts, query)})

    def dependencies(self, workspace: str, query: SpanQuery) -> Counter[tuple[str, str]]:
        """How often a span of one service had a child in another, in the newest runs that have several."""
        sample = [self._store.across_services(workspace, query, _RUNS_FOR_DEPENDENCIES)]
        nodes = (node for runs in self._folded(sample) for run in runs for node in run.tree.nodes)
        pairs = ((service_of(node.parent.facts), service_of(node.facts)) for node in nodes if node.parent)
        return Counter(pair for pair in pairs if pair[0] != pair[1])

    def by_ids(self, workspace: str, trace_ids: list[str]) -> Iterator[SentSpan]:
        """Takes whole ids. Raises NotFoundError unless one of them names a run with spans."""
        runs, _ = self._runs.find_all(workspace, trace_ids)
        if not any(run.tree.nodes for run in runs):
            raise NotFoundError("no such trace")
        return self._spans(unique_everseen(runs, attrgetter("key")))

    def search(self, workspace: str, query: SpanQuery, limit: int) -> Iterator[SentSpan]:
        """All the spans of the newest runs that have a matching one."""
        batches = self._folded(self._candidates(workspace, query, limit))
        return self._spans(islice((run for runs in batches for run in self._matching(runs, query)), limit))

    def _candidates(self, workspace: str, query: SpanQuery, limit: int) -> Iterator[list[Candidate]]:
        """Most searches are filled by the newest runs, and never look for clues in all the others."""
        newest = self._store.newest(workspace, query, limit + _RUNS_AT_ONCE)
        yield from (newest[:limit], newest[limit:])
        if len(newest) == limit + _RUNS_AT_ONCE:
            yield (rest := self._store.with_clues(workspace, query, clues_to(query), _MOST_CANDIDATES))
            if len(rest) == _MOST_CANDIDATES:
                raise _too_wide(f"{_MOST_CANDIDATES:,} runs")

    def _folded(self, lists: Iterable[list[Candidate]]) -> Iterator[list[FoldedRun]]:
        """Folds each run once. Folding also shows whether it has been deleted since its row was written."""
        deadline, seen = time.monotonic() + INTERVALS.query, set[TraceKey]()
        for listed in lists:
            new = [each for each in listed if each.key not in seen]
            seen.update(each.key for each in new)
            for batch in constrained_batches(
                new, _SPANS_AT_ONCE, _RUNS_AT_ONCE, get_len=attrgetter("span_count"), strict=False
            ):
                if time.monotonic() > deadline:
                    raise _too_wide(f"{INTERVALS.query:g} s")
                yield self._runs.existing([each.key for each in batch])

    def _matching(self, runs: list[FoldedRun], query: SpanQuery) -> list[FoldedRun]:
        steps = [step for run in runs for step in steps_of(run) if facts_match(step.node.facts, query)]
        if wanted := tags_in_content(query):
            found = {
                each.span.trace_id for each in read_spans(self._database, steps) if has_tags(each, wanted)
            }
        else:
            found = {step.run.key.trace_id for step in steps}
        return [run for run in runs if run.key.trace_id in found]

    def _spans(self, runs: Iterable[FoldedRun]) -> Iterator[SentSpan]:
        return read_spans(self._database, [step for run in runs for step in steps_of(run)])


def _too_wide(limit: str) -> TooLargeError:
    return TooLargeError(f"this search is over the limit of {limit}: narrow it with a range of time")
