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
from spanfold.evaluation.evaluators.registry import BACKFILL, EVALUATOR_ENTITY, PROBLEM, criteria_of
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
"""Each step has the time before which all is scored, and its runs with the ids of the evaluators due."""


class _Task(NamedTuple):
    """Evaluators that go through the runs together, from one saved position.

    A workspace's rules share a task. Each judge has its own, so that its budget stops no other.
    """

    workspace: str
    name: str
    evaluators: list[Evaluator]
    backfill: StoredBackfill | None = None


class _Scored(NamedTuple):
    done: list[RunKey]
    first_waiting: RunKey | None = None
    """The first of the runs that a judge has to come back to."""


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
        self._horizon_us = database.now_us() - COMMIT_SLACK_US
        """Every row that settled before this time was visible when the last round began."""
        self._cleared: dict[str, object] = {}
        """The evaluators and the fingerprint of recent rows with which each task last found nothing due."""
        # A score may never reach its row, as when its run is full. Without this, the run would stay due and
        # a judge would be paid for it again and again.
        self._just_scored: TTLCache[int, bool] = TTLCache(100_000, 3600)

    def work(self, is_our_turn: Callable[[], bool], pause: Callable[[float], None]) -> None:
        """Returns once nothing is due. The tasks take turns, a step each."""
        # Another server may have had the duty since the last time.
        has_more, self._steps = True, {}
        while has_more and is_our_turn():
            has_more = False
            for task, recent in self._tasks_with_news():
                began = time.monotonic()
                has_more |= self._step_unless_resting(task, recent)
                is_under_load = self._eval_type == "deterministic" and self._pipeline.budget.used
                pause((time.monotonic() - began) * _REST_UNDER_LOAD if is_under_load else 0)

    def _tasks_with_news(self) -> Iterator[tuple[_Task, object]]:
        """Yields each task that may have work, with the fingerprint of its workspace's recent rows.

        One query covers all the workspaces. An idle task costs no query, and only has its position moved on.
        """
        tasks, (settled, quiet) = self._tasks(), self._bounds()
        horizon, self._horizon_us = min(self._horizon_us, settled), settled
        fingerprints = self._store.settled_between({task.workspace for task in tasks}, horizon, quiet)
        for task in tasks:
            recent = fingerprints.get(task.workspace)
            has_nothing_new = not recent or self._cleared.get(task.name) == (task.evaluators, recent)
            # A task that is behind the horizon, or has no position yet, has rows that the query left out.
            if has_nothing_new and self._positions.get(task.name, 0) >= horizon:
                self._positions[task.name] = settled
            else:
                yield task, recent

    def _bounds(self) -> tuple[int, int]:
        """Returns the time before which every row is visible, and the time before which rows are scored."""
        now = self._database.now_us()
        # A row may become visible some time after the moment that it bears.
        return now - COMMIT_SLACK_US, now - round(INTERVALS.quiet * 10**6)

    def _tasks(self) -> list[_Task]:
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
            _Task(workspace, f"score {workspace} {name}", each) for (workspace, name), each in enabled.items()
        ] + [
            _Task(
                workspace,
                f"backfill {workspace} {key} {backfill.requested_at}",
                [own[workspace, key]],
                backfill,
            )
            for workspace, key, backfill in self._backfills()
            if not backfill.finished and (workspace, key) in own
        ]

    def _step_unless_resting(self, task: _Task, recent: object) -> bool:
        """Returns whether the task should take another step at once."""
        if self._resting_until.get(task.name, 0) > time.monotonic():
            return False
        try:
            return (
                self._backfill(task, task.backfill) if task.backfill else self._follow_the_new(task, recent)
            )
        except UnavailableError:
            raise
        except RefusalError as problem:
            self._note_problem(task, f"Runs are waiting: {problem}.")
            self._resting_until[task.name] = time.monotonic() + _REST_AFTER_A_PROBLEM_SECONDS
            return False

    def _follow_the_new(self, task: _Task, recent: object) -> bool:
        settled, quiet = self._bounds()
        if task.name not in self._positions:
            saved = (self._checkpoints.load(task.name) or {}).get("after_us", 0)
            self._positions[task.name] = self._saved[task.name] = saved
        began = min(to_micros(each.since) for each in task.evaluators) - 1
        reached, scored = self._score_some(
            task, "settled", min(max(self._positions[task.name], began), settled), quiet
        )
        position = self._positions[task.name] = min(reached, settled)
        if abs(position - self._saved[task.name]) > _SAVE_EVERY_US:
            self._checkpoints.save(task.name, {"after_us": position})
            self._saved[task.name] = position
        self._cleared[task.name] = None if scored.done else (task.evaluators, recent)
        return bool(scored.done)

    def _backfill(self, task: _Task, backfill: StoredBackfill) -> bool:
        evaluator_id, end = task.evaluators[0].id, to_micros(backfill.requested_at)
        reached, scored = self._score_some(task, "arrived", max(backfill.last[0] - 1, 0), end)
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

        self._entities.edit(task.workspace, note)
        return True

    def _score_some(self, task: _Task, clock: Clock, after_us: int, up_to_us: int) -> tuple[int, _Scored]:
        """Returns the time until which nothing is due any more, and the runs that it has scored."""
        # The steps are removed while in use, so that after a failure the runs are looked for again.
        evaluators, steps = self._steps.pop(task.name, (None, None))
        steps = (
            steps
            if steps and evaluators == task.evaluators
            else self._steps_from(task, clock, after_us, up_to_us)
        )
        for reached_us, due in steps:
            if (scored := self._score(task, due)).done:
                if not scored.first_waiting:
                    self._steps[task.name] = task.evaluators, steps
                return reached_us, scored
        # Steps that were kept from an earlier call end before `up_to_us`, so the rest is looked for now.
        return (
            self._score_some(task, clock, after_us, up_to_us)
            if evaluators == task.evaluators
            else (up_to_us, _Scored([]))
        )

    def _steps_from(self, task: _Task, clock: Clock, after_us: int, up_to_us: int) -> _Steps:
        settled = self._database.now_us() - COMMIT_SLACK_US
        while after_us < up_to_us and (
            end := self._store.end_of_batch(task.workspace, clock, after_us, up_to_us)
        ):
            due = self._due(task, clock, after_us, end)
            # An undecided run stays due for a backfill, which must pass it all the same.
            left = sorted(key for key in due if not task.backfill or key[1:] > task.backfill.last)
            for keys in chunked(left, _RUNS_A_STEP[self._eval_type]):
                yield min(after_us, settled), {key: due[key] for key in keys}
            after_us = end

    def _due(self, task: _Task, clock: Clock, after_us: int, up_to_us: int) -> dict[RunKey, list[str]]:
        due: dict[RunKey, list[str]] = defaultdict(list)
        for alike in map_reduce(task.evaluators, lambda each: (str(each.filters), each.agent_name)).values():
            filters = alike[0].chosen.but(**task.backfill.filters if task.backfill else {})
            all_criteria = [criteria_of(each, for_old_runs=bool(task.backfill)) for each in alike]
            for key, evaluator_ids in self._store.due(
                self._runs.select(task.workspace, filters), all_criteria, clock, after_us, up_to_us
            ):
                due[key] += evaluator_ids
        return due

    def _score(self, task: _Task, due: dict[RunKey, list[str]]) -> _Scored:
        rows = self._store.scorable(task.workspace, list(due))
        wanted = {
            Subject(self._runs, task.workspace, rows[key.run_id]): ids
            for key, ids in due.items()
            if key.run_id in rows
        }
        revisions = {each.id: each.revision for each in task.evaluators}
        digests = {
            subject: hash(
                (task.name, subject.key, basis_of(subject.run), *((each, revisions[each]) for each in ids))
            )
            for subject, ids in wanted.items()
        }
        new = {subject: ids for subject, ids in wanted.items() if digests[subject] not in self._just_scored}
        if not new:
            return _Scored([])
        scored = asyncio.run(self._grade_and_store(task, new))
        self._just_scored.update(dict.fromkeys(map(digests.__getitem__, scored), True))
        self._note_problem(task, None)
        self._pipeline.refolder.catch_up()

        def keys_of(subjects: set[Subject]) -> list[RunKey]:
            run_ids = {subject.key.trace_id for subject in subjects}
            return [key for key in due if key.run_id.bytes in run_ids]

        return _Scored(keys_of(scored), min(keys_of(new.keys() - scored), default=None))

    async def _grade_and_store(self, task: _Task, wanted: dict[Subject, list[str]]) -> set[Subject]:
        graded = []
        for evaluator in task.evaluators:
            graded += await self._grading.grade(
                task.workspace, evaluator, [each for each, ids in wanted.items() if evaluator.id in ids]
            )
        await self._grading.store(task.workspace, graded)
        return {subject for subject, *_ in graded}

    def _note_problem(self, task: _Task, problem: str | None) -> None:
        noted = {key: words for workspace, key, words in self._problems() if workspace == task.workspace}

        def note(edit: Edit) -> None:
            for evaluator in task.evaluators:
                if noted.get(evaluator.id) != problem:
                    edit.put(PROBLEM, evaluator.id, problem)

        self._entities.edit(task.workspace, note)
