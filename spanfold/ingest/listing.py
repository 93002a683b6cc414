"""One pass of the refolder: brings some runs' rows and members up to date."""

import logging
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

from more_itertools import constrained_batches

from spanfold.errors import UnavailableError
from spanfold.fold.family import join_families
from spanfold.fold.members import Gathered, gather
from spanfold.fold.sessions import is_a_session
from spanfold.ingest.facts import WrittenFacts
from spanfold.ingest.membership import Changes, Membership, joined_ends
from spanfold.ingest.rows import Folded, Scales, fold_each, rows_of
from spanfold.ingest.workers import Workers
from spanfold.metrics import Metrics
from spanfold.model.record import RunRow, Sighting, TraceKey
from spanfold.model.scales import ScalesOf
from spanfold.storage.engine.database import Database
from spanfold.storage.runs.generation import Generation
from spanfold.storage.runs.rows import as_lines
from spanfold.storage.runs.sightings import Company
from spanfold.storage.runs.table import RunStore

logger = logging.getLogger(__name__)

# A worker folds this many records in about 50 ms. A pass with fewer is not worth the wait for one.
_RECORDS_A_JOB = 2000


class Pass(NamedTuple):
    folded: dict[TraceKey, Folded]
    faulty: set[TraceKey]
    changes: Changes
    """They are not stored yet."""


class Listing:
    def __init__(
        self,
        database: Database,
        facts: WrittenFacts,
        membership: Membership,
        workers: Workers,
        scales_of: ScalesOf,
        metrics: Metrics,
    ) -> None:
        self._database, self._runs, self._facts = database, RunStore(database), facts
        self._workers, self._scales_of, self._metrics = workers, scales_of, metrics
        self._threads = ThreadPoolExecutor(workers.count, thread_name_prefix="folder")
        self.membership, self.generation = membership, Generation(database)

    def update(self, keys: list[TraceKey]) -> Pass:
        """A fault in one run, or in one workspace's joins, leaves the others unharmed."""
        base, done = self.generation.version_base(), Pass({}, set(), Changes())
        every = self._gather(keys)
        for session in (each for each in every if is_a_session(each.own) or each.was_split()):
            with self._surviving(
                f"split session {session.key.trace_id.hex()}", partial(done.faulty.add, session.key)
            ):
                self.membership.split(session, done.changes)
        # The row of a run whose members are about to change would be outdated at once.
        waiting = done.changes.touched() | done.faulty
        every = [each for each in every if each.key not in waiting]
        self._write_rows(every, base, done)
        self._join(every, done)
        return done

    def close(self) -> None:
        self._threads.shutdown()

    def _write_rows(self, every: list[Gathered], base: int, done: Pass) -> None:
        scales, now_us = self._scales([each.key for each in every]), self._database.now_us()
        batches = list(constrained_batches(every, _RECORDS_A_JOB, get_len=_size_of, strict=False))
        jobs = [partial(rows_of, batch, scales, base, now_us) for batch in batches]
        is_little = sum(map(_size_of, every)) < _RECORDS_A_JOB
        results = [job() for job in jobs] if is_little else list(self._threads.map(self._workers.run, jobs))
        parents = {key: row for each in results for key, row in each.parents.items()}
        families = {key: family.row for key, family in join_families(parents, self._rows).items()}
        self._runs.insert(
            b"".join([each.lines for each in results]) + as_lines(families.values(), base, now_us)
        )
        done.folded.update({key: Folded.of(row) for key, row in families.items()})
        for batch, result in zip(batches, results, strict=True):
            pairs = zip(batch, result.folded, strict=True)
            done.folded.update({each.key: folded for each, folded in pairs if folded})
            done.faulty.update(result.faulty)
            self._metrics.fold_failures.inc(len(result.faulty))
        ended = [
            each
            for each in every
            if each.members and not (each.key in done.folded or each.key in done.faulty)
        ]
        self._runs.cancel([(each.key, at, base + each.version()) for each in ended for at in each.arrivals()])

    def _join(self, every: list[Gathered], done: Pass) -> None:
        seen: dict[str, list[Sighting]] = defaultdict(list)
        for key, folded in done.folded.items():
            if folded.sighting:
                seen[key.workspace].append(folded.sighting)
        joined = defaultdict(set)
        for gathered in every:
            if gathered.members and joined_ends(gathered):
                joined[gathered.key.workspace].add(gathered.key.trace_id)
        company = self.membership.company_of(seen)
        for workspace in seen.keys() | joined.keys():
            with self._surviving(f"join the runs of workspace {workspace}"):
                own_company = company.get(workspace, Company())
                self.membership.join(workspace, seen[workspace], own_company, joined[workspace], done.changes)

    def _gather(self, keys: list[TraceKey]) -> list[Gathered]:
        return gather(self._facts.facts_of(keys), self._facts.members_of(keys), self._facts)

    def _rows(self, keys: list[TraceKey]) -> dict[TraceKey, RunRow]:
        return fold_each(self._gather(keys), self._scales(keys))[0]

    def _scales(self, keys: Collection[TraceKey]) -> Scales:
        return {workspace: self._scales_of(workspace) for workspace in {key.workspace for key in keys}}

    @contextmanager
    def _surviving(self, what: str, on_a_fault: Callable[[], None] = lambda: None) -> Iterator[None]:
        try:
            yield
        except UnavailableError:
            raise
        except Exception:
            logger.exception("could not %s", what)
            self._metrics.fold_failures.inc()
            on_a_fault()


def _size_of(gathered: Gathered) -> int:
    return len(gathered.own) + sum(map(len, gathered.borrowed))
