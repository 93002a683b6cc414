"""Batches of runs to make again, and how each new run compares with its original."""

import asyncio
import secrets
from dataclasses import replace
from datetime import UTC, datetime
from uuid import UUID

from more_itertools import chunked
from xxhash import xxh3_64_hexdigest

from spanfold.errors import NotFoundError
from spanfold.evaluation.evaluators.grading import Grading
from spanfold.evaluation.releases.replay_shapes import (
    NewBatch,
    ReplayBatch,
    ReplayLink,
    ReplayTask,
    Submission,
)
from spanfold.model.evaluation import Verdict
from spanfold.model.marks import REPLAY_TASK
from spanfold.model.query import Paging
from spanfold.model.record import to_micros
from spanfold.model.trace import RunSummary
from spanfold.runs.reading import Runs
from spanfold.storage.entities.editing import Edit, Entities
from spanfold.storage.entities.table import Entity

# By its id, and a task by its batch's id and its own.
_BATCH, _TASK = Entity("replay batch", ReplayBatch), Entity(REPLAY_TASK, ReplayTask)


class Replays:
    def __init__(self, entities: Entities, runs: Runs, grading: Grading) -> None:
        self._entities = entities
        self._runs = runs
        self._grading = grading

    def create(self, workspace: str, new: NewBatch) -> ReplayBatch:
        runs = [run.row.summary for run in self._runs.find_each(workspace, new.trace_ids)]

        def create(edit: Edit) -> str:
            batch = _new_batch(
                edit, secrets.token_hex(6), runs[0], new.source_manifest_id, new.target_manifest_id
            )
            tasks = [_new_task(batch.id, run.id) for run in runs]
            edit.read_ahead(_TASK, [(batch.id, task.id) for task in tasks])
            for task in tasks:
                _put(edit, batch.id, task)
            return batch.id

        return self.batch(workspace, self._entities.edit(workspace, create))

    def page(self, workspace: str, paging: Paging) -> tuple[list[ReplayBatch], int]:
        return self._entities.page(_BATCH, workspace, None, paging)

    def batch(self, workspace: str, batch_id: str) -> ReplayBatch:
        if not (batch := self._entities.get(_BATCH, workspace, batch_id)):
            raise NotFoundError("no such replay batch")
        return replace(
            batch,
            tasks=self._with_inputs(
                workspace, list(self._entities.all(_TASK, workspace, [batch_id]).values())
            ),
        )

    def task(self, workspace: str, task_id: str) -> ReplayTask:
        return self._with_inputs(workspace, [self._stored_task(workspace, task_id)])[0]

    async def submit(self, workspace: str, task_id: str, told: Submission) -> ReplayTask:
        task = await self._judged(
            workspace, await asyncio.to_thread(self._stored_task, workspace, task_id), told
        )
        return await asyncio.to_thread(
            self._entities.edit, workspace, lambda edit: _put(edit, task.batch_id, task)
        )

    async def link(self, workspace: str, link: ReplayLink) -> ReplayTask:
        """An agent's links of one day make one batch."""
        original, replayed = [
            (await asyncio.to_thread(self._runs.find, workspace, each)).row.summary
            for each in (link.original_trace_id, link.replayed_trace_id)
        ]
        batch_id = xxh3_64_hexdigest(
            f"{datetime.now(UTC).date()} {original.agent_name} {replayed.manifest_id}".encode()
        )[:12]
        task = await self._judged(
            workspace, _new_task(batch_id, original.id), Submission(replayed_trace_id=replayed.id)
        )

        def add(edit: Edit) -> ReplayTask:
            if not edit.get(_BATCH, batch_id):
                _new_batch(edit, batch_id, original, original.manifest_id, replayed.manifest_id)
            return _put(edit, batch_id, task)

        return await asyncio.to_thread(self._entities.edit, workspace, add)

    async def _judged(self, workspace: str, task: ReplayTask, told: Submission) -> ReplayTask:
        score, verdict, reason = told.eval_score, told.eval_verdict, None
        if verdict is None and score is not None:
            verdict = "pass" if score >= 0.5 else "fail"
        if verdict is None and told.replayed_trace_id and told.status == "completed":
            await self._grading.evaluate(workspace, told.replayed_trace_id, None, "deterministic", None)
            score, verdict, reason = await asyncio.to_thread(
                self._compare, workspace, task.original_trace_id, told.replayed_trace_id
            )
        return replace(
            task,
            status=told.status,
            replayed_trace_id=told.replayed_trace_id,
            eval_score=score,
            eval_verdict=verdict,
            reason=reason,
        )

    def _compare(self, workspace: str, original_id: str, replayed_id: str) -> tuple[float, Verdict, str]:
        new = self._runs.outline(workspace, replayed_id)
        old = [run.row.summary for run in self._runs.find_all(workspace, [original_id])[0]]
        if new.status == "error":
            return 0, "fail", "the replay ended in an error"
        if not new.final_output and any(each.final_output for each in old):
            return 0, "fail", "the original gave an answer, and the replay none"
        score = 1 if new.eval_score is None else new.eval_score
        if failed := [each.name for each in new.eval_scores if each.passed is False and each.in_verdict]:
            return score, "fail", f"the replay failed {', '.join(failed)}"
        return score, "pass", "the replay finished, and no score of it failed"

    def _stored_task(self, workspace: str, task_id: str) -> ReplayTask:
        if not (task := self._entities.get(_TASK, workspace, task_id, task_id.rpartition("-")[2])):
            raise NotFoundError("no such replay task")
        return task

    def _with_inputs(self, workspace: str, tasks: list[ReplayTask]) -> list[ReplayTask]:
        for some in chunked(tasks, 100):
            found, _ = self._runs.find_all(workspace, [task.original_trace_id for task in some])
            runs = {run.row.summary.id: run.row.summary for run in found}
            for task in some:
                run = runs.get(task.original_trace_id)
                task.task_input = {"user_input": run.user_input, "agent_name": run.agent_name} if run else {}
                task.replayability = "replayable" if run and run.user_input else "no_input"
        return tasks


def _new_batch(
    edit: Edit, batch_id: str, first: RunSummary, source: str | None, target: str | None
) -> ReplayBatch:
    batch = ReplayBatch(
        id=batch_id,
        batch_id=batch_id,
        agent_name=first.agent_name,
        source_manifest_id=source,
        target_manifest_id=target,
        created_at=edit.now,
    )
    edit.put(_BATCH, batch_id, batch, position=to_micros(edit.now))
    return batch


def _new_task(batch_id: str, trace_id: str) -> ReplayTask:
    task_id = f"{UUID(trace_id).hex}-{batch_id}"
    return ReplayTask(id=task_id, task_id=task_id, batch_id=batch_id, original_trace_id=trace_id)


def _put(edit: Edit, batch_id: str, task: ReplayTask) -> ReplayTask:
    """Keeps its batch's counts in step."""
    batch = edit.get(_BATCH, batch_id)
    assert batch, "a batch is made before its tasks, and never removed"
    old = edit.get(_TASK, task.id, batch_id)
    for each, sign in ((old, -1), (task, 1)):
        if each:
            batch.total_tasks += sign
            batch.completed_tasks += sign * (each.status != "pending")
            batch.passed_tasks += sign * (each.eval_verdict in ("pass", "keep"))
    batch.status = (
        "completed"
        if batch.completed_tasks == batch.total_tasks
        else "running"
        if batch.completed_tasks
        else "pending"
    )
    edit.put(_BATCH, batch_id, batch, position=to_micros(batch.created_at))
    edit.put(_TASK, task.id, task, batch_id)
    return task
