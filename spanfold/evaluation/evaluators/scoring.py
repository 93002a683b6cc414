"""The job that scores runs as they come, and old ones on request.

A run's row says which evaluators have scored it as it is now. So what is due follows from the rows alone, and
a saved position only spares reading the rows before it.
"""

import asyncio
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from operator import itemgetter
from typing import NamedTuple

from cachetools import TTLCache
from more_itertools import chunked, map_reduce

from spanfold.config.intervals import INTERVALS
from spanfold.errors import RefusalError, UnavailableError
from spanfold.evaluation.evaluators.grading import Grading
from spanfold.evaluation.evaluators.registry import BACKFILL, EVALUATOR_ENTITY, PROBLEM, wish_of
from spanfold.evaluation.evaluators.shapes import EvalType, Evaluator, StoredBackfill
from spanfold.evaluation.evaluators.subject import Subject
from spanfold.ingest.pipeline import Pipeline
from spanfold.model.marks import basis_of
from spanfold.model.record import to_micros
from spanfold.runs.reading import Runs
from spanfold.storage.engine.checkpoints import Checkpoints
from spanfold.storage.engine.database import COMMIT_SLACK_US, Database
from spanfold.storage.entities.cache import cached_everywhere
from spanfold.storage.entities.editing import Edit, Entities
from spanfold.storage.runs.order import RunKey
from spanfold.storage.runs.scoring import Clock, ScoringStore

_RUNS_A_STEP: dict[EvalType, int] = {"deterministic": 500, "llm_judge": 8}
_SAVE_EVERY_US = 600 * 10**6
# While senders are waiting, scoring rests this many times as long as it has worked.
_REST_UNDER_LOAD = 2
_REST_AFTER_A_PROBLEM_SECONDS = 5


_Steps = Iterator[tuple[int, dict[RunKey, list[str]]]]
"""Each with the time before which all is done, and its runs with the ids of the evaluators that are due."""


class _Lane(NamedTuple):
    """Evaluators that go through the runs together.

    A judge has its own, so that its budget stops no other.
    """

    workspace: str
    name: str
    evaluators: list[Evaluator]
    backfill: StoredBackfill | None = None


class _Scored(NamedTuple):
    done: list[RunKey]
    first_waiting: RunKey | None = None
    """Of the runs that a judge has to come back to."""


class Scoring:
    def __init__(
        self,
        eval_type: EvalType,
        database: Database,
        entities: Entities,
        runs: Runs,
        grading: Grading,
        pipeline: Pipeline,
    ) -> None:
        self._eval_type = eval_type
        self._database, self._store, self._checkpoints = (
            database,
            ScoringStore(database),
            Checkpoints(database),
        )
        self._entities = entities
        self._evaluators, self._backfills = (
            cached_everywhere(entities, EVALUATOR_ENTITY),
            cached_everywhere(entities, BACKFILL),
        )
        self._problems = cached_everywhere(entities, PROBLEM)
        self._runs = runs
        self._grading = grading
        self._pipeline = pipeline
        self._positions: dict[str, int] = {}
        self._saved: dict[str, int] = {}
        self._steps: dict[str, tuple[list[Evaluator], _Steps]] = {}
        self._resting_until: dict[str, float] = {}
        # A score may never reach its row, as when its run is full. That must not cost one call after another.
        self._just_scored: TTLCache[int, bool] = TTLCache(100_000, 3600)

    def work(self, is_our_turn: Callable[[], bool], pause: Callable[[float], None]) -> None:
        """Returns once nothing is due. The lanes take turns, a step each."""
        # Another server may have had the duty since the last time.
        has_more, self._steps = True, {}
        while has_more and is_our_turn():
            has_more = False
            for lane in self._lanes():
                began = time.monotonic()
                has_more |= self._step_unless_resting(lane)
                is_under_load = self._eval_type == "deterministic" and self._pipeline.budget.used
                pause((time.monotonic() - began) * _REST_UNDER_LOAD if is_under_load else 0)

    def _lanes(self) -> list[_Lane]:
        own = {
            (workspace, key): each
            for workspace, key, each in self._evaluators()
            if each.eval_type == self._eval_type
        }
        enabled = map_reduce(
            ((workspace, each) for (workspace, _), each in own.items() if each.enabled),
            lambda pair: (pair[0], "rules" if self._eval_type == "deterministic" else pair[1].id),
            itemgetter(1),
        )
        return [
            _Lane(workspace, f"score {workspace} {name}", each) for (workspace, name), each in enabled.items()
        ] + [
            _Lane(
                workspace,
                f"backfill {workspace} {key} {backfill.requested_at}",
                [own[workspace, key]],
                backfill,
            )
            for workspace, key, backfill in self._backfills()
            if not backfill.finished and (workspace, key) in own
        ]

    def _step_unless_resting(self, lane: _Lane) -> bool:
        """Returns whether it should go on at once."""
        if self._resting_until.get(lane.name, 0) > time.monotonic():
            return False
        try:
            return (
                self._follow_the_new(lane) if not lane.backfill else self._follow_the_old(lane, lane.backfill)
            )
        except UnavailableError:
            raise
        except RefusalError as problem:
            self._note_problem(lane, f"Runs are waiting: {problem}.")
            self._resting_until[lane.name] = time.monotonic() + _REST_AFTER_A_PROBLEM_SECONDS
            return False

    def _follow_the_new(self, lane: _Lane) -> bool:
        now = self._database.now_us()
        # A row may become visible some time after the moment that it bears.
        settled, quiet = now - COMMIT_SLACK_US, now - round(INTERVALS.quiet * 10**6)
        if lane.name not in self._positions:
            saved = (self._checkpoints.load(lane.name) or {}).get("after_us", 0)
            self._positions[lane.name] = self._saved[lane.name] = saved
        began = min(to_micros(each.since) for each in lane.evaluators) - 1
        reached, scored = self._score_some(
            lane, "settled", min(max(self._positions[lane.name], began), settled), quiet
        )
        position = self._positions[lane.name] = min(reached, settled)
        if abs(position - self._saved[lane.name]) > _SAVE_EVERY_US:
            self._checkpoints.save(lane.name, {"after_us": position})
            self._saved[lane.name] = position
        return bool(scored.done)

    def _follow_the_old(self, lane: _Lane, backfill: StoredBackfill) -> bool:
        evaluator_id, end = lane.evaluators[0].id, to_micros(backfill.requested_at)
        reached, scored = self._score_some(lane, "arrived", max(backfill.last[0] - 1, 0), end)
        passed = (key for key in scored.done if not scored.first_waiting or key < scored.first_waiting)
        done, last = backfill.done + len(scored.done), max((key[1:] for key in passed), default=backfill.last)
        progress = {"done": done, "total": done if reached == end else max(done, backfill.total)}

        def note(edit: Edit) -> None:
            if edit.get(BACKFILL, evaluator_id) == backfill:
                edit.put(
                    BACKFILL,
                    evaluator_id,
                    backfill.model_copy(update=progress | {"last": last, "finished": reached == end}),
                )

        self._entities.edit(lane.workspace, note)
        return True

    def _score_some(self, lane: _Lane, clock: Clock, after_us: int, up_to_us: int) -> tuple[int, _Scored]:
        """Returns the time until which nothing is due any more, and the runs that it has scored."""
        # Taken out, so that after a failure the runs are looked for again.
        evaluators, steps = self._steps.pop(lane.name, (None, None))
        steps = (
            steps
            if steps and evaluators == lane.evaluators
            else self._steps_from(lane, clock, after_us, up_to_us)
        )
        for reached_us, due in steps:
            if (scored := self._score(lane, due)).done:
                if not scored.first_waiting:
                    self._steps[lane.name] = lane.evaluators, steps
                return reached_us, scored
        # Steps that were found earlier end before `up_to_us`.
        return (
            self._score_some(lane, clock, after_us, up_to_us)
            if evaluators == lane.evaluators
            else (up_to_us, _Scored([]))
        )

    def _steps_from(self, lane: _Lane, clock: Clock, after_us: int, up_to_us: int) -> _Steps:
        settled = self._database.now_us() - COMMIT_SLACK_US
        while after_us < up_to_us and (
            end := self._store.end_of_stretch(lane.workspace, clock, after_us, up_to_us)
        ):
            due = self._due(lane, clock, after_us, end)
            # An undecided run stays due for a backfill, which must pass it all the same.
            left = sorted(key for key in due if not lane.backfill or key[1:] > lane.backfill.last)
            for keys in chunked(left, _RUNS_A_STEP[self._eval_type]):
                yield min(after_us, settled), {key: due[key] for key in keys}
            after_us = end

    def _due(self, lane: _Lane, clock: Clock, after_us: int, up_to_us: int) -> dict[RunKey, list[str]]:
        due: dict[RunKey, list[str]] = defaultdict(list)
        for alike in map_reduce(lane.evaluators, lambda each: (str(each.filters), each.agent_name)).values():
            filters = alike[0].chosen.but(**lane.backfill.filters if lane.backfill else {})
            wishes = [wish_of(each, for_old_runs=bool(lane.backfill)) for each in alike]
            for key, evaluator_ids in self._store.due(
                self._runs.select(lane.workspace, filters), wishes, clock, after_us, up_to_us
            ):
                due[key] += evaluator_ids
        return due

    def _score(self, lane: _Lane, due: dict[RunKey, list[str]]) -> _Scored:
        rows = self._store.scorable(lane.workspace, list(due))
        wanted = {
            Subject(self._runs, lane.workspace, rows[key.run_id]): ids
            for key, ids in due.items()
            if key.run_id in rows
        }
        revisions = {each.id: each.revision for each in lane.evaluators}
        digests = {
            subject: hash(
                (lane.name, subject.key, basis_of(subject.run), *((each, revisions[each]) for each in ids))
            )
            for subject, ids in wanted.items()
        }
        new = {subject: ids for subject, ids in wanted.items() if digests[subject] not in self._just_scored}
        if not new:
            return _Scored([])
        scored = asyncio.run(self._grade_and_store(lane, new))
        self._just_scored.update(dict.fromkeys(map(digests.__getitem__, scored), True))
        self._note_problem(lane, None)
        self._pipeline.refolder.catch_up()

        def keys_of(subjects: set[Subject]) -> list[RunKey]:
            run_ids = {subject.key.trace_id for subject in subjects}
            return [key for key in due if key.run_id.bytes in run_ids]

        return _Scored(keys_of(scored), min(keys_of(new.keys() - scored), default=None))

    async def _grade_and_store(self, lane: _Lane, wanted: dict[Subject, list[str]]) -> set[Subject]:
        graded = []
        for evaluator in lane.evaluators:
            graded += await self._grading.grade(
                lane.workspace, evaluator, [each for each, ids in wanted.items() if evaluator.id in ids]
            )
        await self._grading.store(lane.workspace, graded)
        return {subject for subject, *_ in graded}

    def _note_problem(self, lane: _Lane, problem: str | None) -> None:
        noted = {key: words for workspace, key, words in self._problems() if workspace == lane.workspace}

        def note(edit: Edit) -> None:
            for evaluator in lane.evaluators:
                if noted.get(evaluator.id) != problem:
                    edit.put(PROBLEM, evaluator.id, problem)

        self._entities.edit(lane.workspace, note)
