"""Gives runs an evaluator's score, whether it is a rule or a judge, and stores that."""

import asyncio
import logging
import time
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache

from pydantic import ValidationError

from spanfold.errors import (
    ConflictError,
    InvalidError,
    NotFoundError,
    RefusalError,
    TooLargeError,
    UnavailableError,
)
from spanfold.evaluation.evaluators.judge import Judge
from spanfold.evaluation.evaluators.kept_topics import KeptTopics
from spanfold.evaluation.evaluators.registry import NOT_OURS_TO_RUN, Evaluators
from spanfold.evaluation.evaluators.rules import apply_rule
from spanfold.evaluation.evaluators.shapes import EvalType, Evaluator, NewEvaluator, Result
from spanfold.evaluation.evaluators.subject import Subject, read_stories
from spanfold.evaluation.evaluators.templates import TEMPLATES
from spanfold.evaluation.records import rules_record, score_records, store_remarks
from spanfold.evaluation.shapes import NewScore, NewScores
from spanfold.ingest.pipeline import Pipeline
from spanfold.insights.stories import Stories
from spanfold.model.marks import EVALUATOR, basis_of
from spanfold.model.query import RunQuery
from spanfold.model.schema import documented
from spanfold.runs.reading import Runs

logger = logging.getLogger(__name__)
_LABELS = {"deterministic": "Rule", "llm_judge": "Judge"}
Graded = tuple[Subject, Evaluator, Result]


@documented
@dataclass(slots=True, kw_only=True)
class Tried:
    trace_id: str
    check: str
    """The score's name."""
    score: float | None
    passed: bool | None
    """Null if it is undecided."""
    reasoning: str
    label: str | None = None


class Grading:
    def __init__(
        self,
        runs: Runs,
        evaluators: Evaluators,
        judge: Judge,
        pipeline: Pipeline,
        stories: Stories,
        topics: KeptTopics,
    ) -> None:
        self._stories, self._topics = stories, topics
        self._runs = runs
        self._evaluators = evaluators
        self._judge = judge
        self._pipeline = pipeline

    async def grade(
        self, workspace: str, evaluator: Evaluator, subjects: list[Subject], context: str | None = None
    ) -> list[Graded]:
        """A judge leaves out the runs that have to wait, and raises ConflictError if it can grade none."""
        if evaluator.eval_type == "sdk":
            raise ConflictError(NOT_OURS_TO_RUN)
        if evaluator.needs_a_story:
            await asyncio.to_thread(read_stories, subjects, self._runs, self._stories)
        if evaluator.eval_type == "llm_judge":
            results = await self._judge.grade(workspace, evaluator, subjects, context)
        elif evaluator.rule == "topics":
            results = await asyncio.to_thread(self._topics.label, workspace, evaluator, subjects)
        else:
            results = await asyncio.to_thread(lambda: {each: _by_rule(evaluator, each) for each in subjects})
        return [(subject, evaluator, result) for subject, result in results.items()]

    async def store(self, workspace: str, graded: list[Graded]) -> None:
        now, records, by_rules = time.time_ns(), [], defaultdict(list)
        # Each run has many rules, and its basis takes longer than most of them.
        basis = cache(lambda subject: basis_of(subject.run))
        for subject, evaluator, (passed, reason, value, chosen) in graded:
            score = {"name": evaluator.name, "score": value, "passed": passed, "reason": reason}
            score |= {
                "label": chosen,
                "category": evaluator.category,
                "eval_version": f"{evaluator.revision}.{basis(subject)}",
            }
            source, label = EVALUATOR + evaluator.id, evaluator.display_name or _LABELS[evaluator.eval_type]
            if evaluator.eval_type == "deterministic":
                by_rules[subject.key].append(score | {"source": source, "source_label": label})
            else:
                new = NewScores(
                    source=source, scores=[NewScore.model_validate(score)], metadata={"source_label": label}
                )
                records += score_records(subject.key, new, now)
        records += [rules_record(key, scores, now) for key, scores in by_rules.items()]
        # A run may have been deleted since, or be full. The others are stored all the same.
        with suppress(ConflictError, TooLargeError):
            await store_remarks(self._pipeline, workspace, records)

    async def trial(self, workspace: str, new: NewEvaluator, limit: int) -> list[Tried]:
        """On the latest runs that it would score. Nothing is stored, but a judge's calls are paid for."""

        def latest() -> list[Subject]:
            page = self._runs.page(workspace, RunQuery(**dict(new.chosen), limit=limit))
            return [Subject.of(self._runs, workspace, run.id) for run in page.traces]

        evaluator = new if isinstance(new, Evaluator) else _unsaved(new, "trial")
        return _as_tried(await self.grade(workspace, evaluator, await asyncio.to_thread(latest)))

    async def evaluate(
        self, workspace: str, trace_id: str, name: str | None, eval_type: EvalType | None, context: str | None
    ) -> list[Tried]:
        """Scores the run now: by that evaluator or template, or else by all that are switched on for it."""
        subject = await asyncio.to_thread(Subject.of, self._runs, workspace, trace_id)
        graded = []
        for evaluator in await asyncio.to_thread(self._chosen_for, subject, name, eval_type):
            graded += await self.grade(workspace, evaluator, [subject], context)
            await self.store(workspace, graded[-1:])
        return _as_tried(graded)

    def _chosen_for(self, subject: Subject, name: str | None, eval_type: EvalType | None) -> list[Evaluator]:
        workspace, run = subject.key.workspace, subject.run
        own = [
            each
            for each in self._evaluators.all(workspace)
            if each.eval_type != "sdk" and each.agent_name in (None, run.agent_name)
        ]
        if name:
            named = next((each for each in own if name in (each.id, each.name)), None) or _from_template(name)
            if not named.enabled:
                raise ConflictError("this evaluator is switched off")
            return [named]
        self._pipeline.refolder.catch_up()

        def is_for_it(evaluator: Evaluator) -> bool:
            filters = evaluator.chosen.but(where=[*evaluator.chosen.where, f"trace_id={run.id}"])
            return not evaluator.filters or bool(self._runs.ids(workspace, filters, 1))

        return [
            each for each in own if each.enabled and eval_type in (None, each.eval_type) and is_for_it(each)
        ]


def _by_rule(evaluator: Evaluator, subject: Subject) -> Result:
    try:
        return apply_rule(evaluator, subject)
    except UnavailableError:
        raise
    except RefusalError as error:
        return Result(None, str(error))
    except Exception:
        # One odd run must not hold up all the runs after it.
        logger.exception("could not apply the rule %s to the run %s", evaluator.rule, subject.run.id)
        return Result(None, "the rule failed on this run, and the server's log says why")


def _from_template(name: str) -> Evaluator:
    """The SDK asks for judges such as `relevance`, and looks for that name in the reply."""
    if not (template_id := next((each for each in (name, f"{name}_judge") if each in TEMPLATES), None)):
        raise NotFoundError("there is no such evaluator or template")
    try:
        return _unsaved(NewEvaluator.model_validate({"template_id": template_id, "name": name}), template_id)
    except ValidationError:
        raise InvalidError(
            "this template needs settings: add it as an evaluator first", "body", "evaluator"
        ) from None


def _unsaved(new: NewEvaluator, evaluator_id: str) -> Evaluator:
    return Evaluator(
        **dict(new), id=evaluator_id, revision=0, created_at=(now := datetime.now(UTC)), since=now
    )


def _as_tried(graded: list[Graded]) -> list[Tried]:
    return [
        Tried(
            trace_id=subject.run.id,
            check=evaluator.name,
            score=result.score,
            passed=result.passed,
            reasoning=result.reason,
            label=result.label,
        )
        for subject, evaluator, result in graded
    ]
