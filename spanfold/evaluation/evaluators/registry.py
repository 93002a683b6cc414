"""A workspace's evaluators: adding and changing them, and what each has done."""

import secrets
from collections import Counter
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from operator import attrgetter
from typing import Any

from xxhash import xxh3_64_hexdigest

from spanfold.catalog.named import one_named
from spanfold.errors import ConflictError, InvalidError, NotFoundError, TooLargeError
from spanfold.evaluation.evaluators.judge import Judge
from spanfold.evaluation.evaluators.shapes import (
    Agreement,
    Backfill,
    Check,
    Evaluator,
    EvaluatorReport,
    NewEvaluator,
    StoredBackfill,
)
from spanfold.ingest.refolder import Refolder
from spanfold.model.filters import RunFilters
from spanfold.model.marks import ScoreState, score_mark
from spanfold.model.record import from_micros, to_micros
from spanfold.runs.reading import Runs
from spanfold.storage.engine.database import Database
from spanfold.storage.entities.editing import Edit, Entities
from spanfold.storage.entities.table import Entity
from spanfold.storage.runs.scoring import Criteria, ScoringStore

# These entities are all keyed by the evaluator's id.
EVALUATOR_ENTITY = Entity("evaluator", Evaluator, is_cached=True)
BACKFILL = Entity("backfill", StoredBackfill)
PROBLEM = Entity("evaluator problem", str)
TOPIC_MODEL = Entity("topic model", str)
# This holds the last revision of a removed evaluator, so that one added again continues from it.
_REMOVED = Entity("removed evaluator", int)
NOT_OURS_TO_RUN = "this evaluator is a function in the agent's code, which Spanfold cannot run"
_MAX_EVALUATORS = 200
_REPORTED = timedelta(days=30)


class Evaluators:
    def __init__(
        self, database: Database, entities: Entities, runs: Runs, judge: Judge, refolder: Refolder
    ) -> None:
        self._refolder = refolder
        self._database, self._store = database, ScoringStore(database)
        self._entities = entities
        self._runs = runs
        self._judge = judge

    def all(self, workspace: str) -> list[Evaluator]:
        """Returns the evaluators, oldest first."""
        return list(self._entities.all(EVALUATOR_ENTITY, workspace).values())

    def get(self, workspace: str, id_or_name: str) -> Evaluator:
        return one_named(self.all(workspace), id_or_name, "evaluator")

    def reports(self, workspace: str, evaluators: list[Evaluator]) -> list[EvaluatorReport]:
        since_us = to_micros(datetime.now(UTC) - _REPORTED)
        tally = self._store.tally(workspace, since_us) if evaluators else Counter()
        backfills, problems = self._entities.all(BACKFILL, workspace), self._entities.all(PROBLEM, workspace)
        spent, judges_problem = self._judge.budget.today(workspace), self._judge.problem(workspace)

        def report(evaluator: Evaluator) -> EvaluatorReport:
            def runs(state: ScoreState, *opinions: str) -> int:
                return sum(
                    tally[score_mark(evaluator.id, state), each] for each in opinions or ("good", "bad", "")
                )

            agreed, lenient, strict = (
                runs("passed", "good") + runs("failed", "bad"),
                runs("passed", "bad"),
                runs("failed", "good"),
            )
            compared, backfill = agreed + lenient + strict, backfills.get(("", evaluator.id))
            is_at_work = evaluator.enabled or (backfill and not backfill.finished)
            problem = problems.get(("", evaluator.id))
            if evaluator.eval_type == "llm_judge" and judges_problem and not problem:
                problem = f"It cannot score now: {judges_problem}."
            return EvaluatorReport(
                **dict(evaluator),
                passed=runs("passed"),
                failed=runs("failed"),
                labelled=runs("labelled"),
                undecided=runs("undecided"),
                agreement=Agreement(
                    compared=compared,
                    rate=agreed / compared if compared else None,
                    passed_but_bad=lenient,
                    failed_but_good=strict,
                ),
                spent_today_usd=spent.get(evaluator.id, 0),
                backfill=backfill,
                problem=problem if is_at_work else None,
            )

        return [*map(report, evaluators)]

    def awaited(self, workspace: str, filters: RunFilters) -> int:
        """Returns how many of these runs the slowest evaluator has yet to score."""
        among, now_us = self._runs.select(workspace, filters), self._database.now_us()
        counts = (
            self._store.count_due(
                self._runs.select(workspace, each.chosen), criteria_of(each, False), now_us, among
            )
            for each in self.all(workspace)
            if each.enabled and each.eval_type != "sdk"
        )
        return max(counts, default=0)

    def add(self, workspace: str, new: NewEvaluator) -> Evaluator:
        if new.rule == "topics":
            raise InvalidError(
                "topics are found in runs: keep them with `spanfold topics --keep`", "body", "rule"
            )
        self._runs.select(workspace, new.chosen)
        return self._entities.edit(workspace, lambda edit: _add(edit, edit.all(EVALUATOR_ENTITY), new))

    def put_topics(self, workspace: str, new: NewEvaluator, model: str) -> Evaluator:
        """They replace the topics that were kept under the same name."""

        def put(edit: Edit) -> Evaluator:
            every = edit.all(EVALUATOR_ENTITY)
            if old := next((each for each in every if (each.name, each.rule) == (new.name, "topics")), None):
                if new.filters and new.filters != old.filters:
                    raise ConflictError(
                        f"the topics of other runs are kept as {new.name!r}: choose another name, keep the "
                        "topics of all runs, or remove that evaluator"
                    )
                kept = _put(edit, old.model_copy(update=dict(new) | {"revision": old.revision + 1}))
            else:
                kept = _add(edit, every, new)
            edit.put(TOPIC_MODEL, kept.id, model)
            return kept

        return self._entities.edit(workspace, put)

    def register(self, workspace: str, declared: list[NewEvaluator]) -> list[Evaluator]:
        """An agent names the functions in its own code at each start. They replace no evaluator of ours."""

        def register(edit: Edit) -> list[Evaluator]:
            known = {(each.name, each.agent_name): each for each in edit.all(EVALUATOR_ENTITY)}
            for new in declared:
                if not (old := known.get(place := (new.name, new.agent_name))):
                    known[place] = _add(edit, list(known.values()), new)
                elif old.eval_type == "sdk" and (changed := old.model_copy(update=dict(new))) != old:
                    known[place] = _put(edit, changed)
            return [known[new.name, new.agent_name] for new in declared]

        return self._entities.edit(workspace, register)

    def change(self, workspace: str, id_or_name: str, changes: Mapping[str, Any]) -> Evaluator:
        """Raises ValidationError if the result is no evaluator."""
        before = self.get(workspace, id_or_name)
        evaluator_id = before.id

        def change(edit: Edit) -> Evaluator:
            if not (old := edit.get(EVALUATOR_ENTITY, evaluator_id)):
                raise NotFoundError("no such evaluator")
            new = Evaluator.model_validate(dict(old) | dict(changes))
            if "topics" in (old.rule, new.rule) and (new.rule, len(new.labels)) != (
                old.rule,
                len(old.labels),
            ):
                raise InvalidError("topics can be renamed, and not added or taken away", "body", "labels")
            self._runs.select(workspace, new.chosen)
            _refuse_a_duplicate(new, [each for each in edit.all(EVALUATOR_ENTITY) if each.id != old.id])
            new.revision += any(getattr(new, name) != getattr(old, name) for name in Check.model_fields)
            reach = attrgetter("enabled", "filters", "agent_name", "needs_a_row")
            if reach(new) != reach(old) or new.sample_rate > old.sample_rate:
                # A wider evaluator must not score all the old runs that now match, nor skip those that wait.
                new.since = self._waiting_since(workspace, old) or edit.now
            return _put(edit, new)

        changed = self._entities.edit(workspace, change)
        if changed.rule == "topics" and changed.revision != before.revision:
            # A topic under two names would split every chart.
            self.backfill(workspace, changed.id, {})
        return changed

    def remove(self, workspace: str, id_or_name: str) -> Evaluator:
        """The scores that the evaluator gave stay on their runs."""
        evaluator = self.get(workspace, id_or_name)

        def remove(edit: Edit) -> None:
            for kind in (EVALUATOR_ENTITY, BACKFILL, PROBLEM, TOPIC_MODEL):
                edit.delete(kind, evaluator.id)
            edit.put(_REMOVED, evaluator.id, evaluator.revision)

        self._entities.edit(workspace, remove)
        return evaluator

    def backfill(self, workspace: str, id_or_name: str, filters: dict[str, Any]) -> Backfill:
        """Asks for the stored runs to be scored that match both these filters and its own."""
        evaluator, now_us = self.get(workspace, id_or_name), self._database.now_us()
        if evaluator.eval_type == "sdk":
            raise ConflictError(NOT_OURS_TO_RUN)
        if shared := filters.keys() & evaluator.chosen.parameters().keys():
            raise InvalidError(f"the evaluator has a filter on {min(shared)} already", "body", "filters")
        selection = self._runs.select(workspace, evaluator.chosen.but(**filters))
        total = self._store.count_due(selection, criteria_of(evaluator, for_old_runs=True), now_us)
        backfill = StoredBackfill(filters=filters, requested_at=from_micros(now_us), total=total)

        def begin(edit: Edit) -> None:
            edit.put(BACKFILL, evaluator.id, backfill)
            edit.delete(PROBLEM, evaluator.id)

        self._entities.edit(workspace, begin)
        return backfill

    def stop_backfill(self, workspace: str, id_or_name: str) -> None:
        evaluator_id = self.get(workspace, id_or_name).id
        self._entities.edit(workspace, lambda edit: edit.delete(BACKFILL, evaluator_id))

    def _waiting_since(self, workspace: str, evaluator: Evaluator) -> datetime | None:
        if not evaluator.enabled:
            return None
        self._refolder.catch_up()
        selection = self._runs.select(workspace, evaluator.chosen)
        first_us = self._store.first_due_us(selection, criteria_of(evaluator, for_old_runs=False))
        return from_micros(first_us) if first_us else None


def criteria_of(evaluator: Evaluator, for_old_runs: bool) -> Criteria:
    return Criteria(
        evaluator.id,
        evaluator.revision,
        evaluator.sample_rate,
        None if for_old_runs else to_micros(evaluator.since),
        evaluator.needs_a_row,
    )


def _add(edit: Edit, others: list[Evaluator], new: NewEvaluator) -> Evaluator:
    # Any agent can list its functions, which must not use up the room for an admin's evaluators.
    if sum((each.eval_type == "sdk") == (new.eval_type == "sdk") for each in others) >= _MAX_EVALUATORS:
        raise TooLargeError(f"a workspace can have at most {_MAX_EVALUATORS} evaluators")
    _refuse_a_duplicate(new, others)
    # The SDK shows eight characters of an id. The id comes from the name, so that an evaluator that is added
    # again replaces its old scores.
    usual = xxh3_64_hexdigest(repr((new.name, new.agent_name)).encode())[:8]
    own = secrets.token_hex(4) if any(each.id == usual for each in others) else usual
    revision = (edit.get(_REMOVED, own) or 0) + 1
    return _put(edit, Evaluator(**dict(new), id=own, revision=revision, created_at=edit.now, since=edit.now))


def _put(edit: Edit, evaluator: Evaluator) -> Evaluator:
    edit.put(EVALUATOR_ENTITY, evaluator.id, evaluator, position=to_micros(evaluator.created_at))
    return evaluator


def _refuse_a_duplicate(new: NewEvaluator, others: list[Evaluator]) -> None:
    if any((each.name, each.agent_name) == (new.name, new.agent_name) for each in others):
        raise ConflictError(f"there is an evaluator named {new.name} already: give another name")
