"""Adding scores, decisions and annotations to runs, and reading them back."""

import asyncio
import time
from collections import Counter

from opentelemetry.proto.logs.v1.logs_pb2 import LogRecord

from spanfold.errors import ConflictError, NotFoundError, TooLargeError
from spanfold.evaluation.foreign import ForeignScore
from spanfold.evaluation.records import (
    decision_record,
    foreign_records,
    score_records,
    store_remarks,
)
from spanfold.evaluation.shapes import (
    MAX_BATCH_DECISIONS,
    MAX_MANIFEST_DECISIONS,
    BatchDecisions,
    Decided,
    NewScores,
    RunsToDecide,
    ScoreSheet,
)
from spanfold.fold.decision import COMPAT_SOURCE, breakdown
from spanfold.fold.detail.outline import scores
from spanfold.fold.run import FoldedRun
from spanfold.ingest.pipeline import Pipeline
from spanfold.manifests.compatibility import Compatibility
from spanfold.model.evaluation import Breakdown, Score
from spanfold.model.filters import RunFilters
from spanfold.model.record import TraceKey
from spanfold.model.trace import RunSummary
from spanfold.runs.reading import Runs, parse_key


class Evaluations:
    def __init__(self, runs: Runs, compat: Compatibility, pipeline: Pipeline) -> None:
        self._runs = runs
        self._compat = compat
        self._pipeline = pipeline

    def breakdowns(self, workspace: str, runs: list[tuple[RunSummary, list[Score]]]) -> list[Breakdown]:
        standings = self._compat.of(workspace, [run for run, _ in runs])
        return [breakdown(*run, compat) for run, compat in zip(runs, standings, strict=True)]

    def breakdown(self, workspace: str, trace_id: str) -> Breakdown:
        run = self._runs.find(workspace, trace_id)
        return self.breakdowns(workspace, [(run.row.summary, scores(run))])[0]

    def sheet(self, workspace: str, trace_id: str) -> ScoreSheet:
        found = self.breakdown(workspace, trace_id)
        every = [score for group in found.source_groups for score in group.scores]
        return ScoreSheet(
            trace_id=found.trace_id,
            eval_verdict=found.eval_verdict,
            quality_avg=found.quality_avg,
            compat_avg=found.compat_avg,
            quality_scores=[score for score in every if score.source != COMPAT_SOURCE],
            compatibility_scores=[score for score in every if score.source == COMPAT_SOURCE],
        )

    async def add_scores(self, workspace: str, trace_id: str, new: NewScores) -> RunSummary:
        """With its whole id, the run need not have arrived."""
        run = await asyncio.to_thread(self._run_or_key, workspace, trace_id)
        await store_remarks(self._pipeline, workspace, score_records(run, new, time.time_ns()))
        return (await asyncio.to_thread(self._runs.find, workspace, trace_id)).row.summary

    async def add_foreign(self, workspace: str, scores: list[ForeignScore]) -> list[str | None]:
        """The scores' runs need not have arrived. Returns, for each score, why it was not stored."""
        trace_ids = [score.trace_id.hex() for score in scores]
        runs, _ = await asyncio.to_thread(self._runs.find_all, workspace, trace_ids)
        records = foreign_records(runs, scores)
        if not await self._refusal(workspace, records):
            return [None] * len(records)
        # Storing a record again is harmless, and shows which were refused.
        return [await self._refusal(workspace, [record]) for record in records]

    async def decide(self, workspace: str, trace_id: str) -> Decided:
        return (
            await self._decide(workspace, [await asyncio.to_thread(self._runs.find, workspace, trace_id)])
        )[0]

    async def decide_all(self, workspace: str, chosen: RunsToDecide) -> BatchDecisions:
        trace_ids = chosen.trace_ids or await asyncio.to_thread(
            self._runs.ids,
            workspace,
            RunFilters.given(manifest_id=chosen.manifest_id),
            MAX_MANIFEST_DECISIONS,
        )
        decisions, not_found = [], []
        for start in range(0, len(trace_ids), MAX_BATCH_DECISIONS):
            runs, missing = await asyncio.to_thread(
                self._runs.find_all, workspace, trace_ids[start : start + MAX_BATCH_DECISIONS]
            )
            decisions += await self._decide(workspace, runs)
            not_found += missing
        return BatchDecisions(
            decisions, len(decisions), Counter(each.verdict for each in decisions), not_found
        )

    async def _decide(self, workspace: str, runs: list[FoldedRun]) -> list[Decided]:
        found = await asyncio.to_thread(
            self.breakdowns, workspace, [(run.row.summary, scores(run)) for run in runs]
        )
        records = [
            decision_record(run, each.decision, time.time_ns())
            for run, each in zip(runs, found, strict=True)
            if each.decision != each.eval_verdict
        ]
        await store_remarks(self._pipeline, workspace, records)
        return [
            Decided(
                trace_id=each.trace_id,
                verdict=each.decision,
                quality_avg=each.quality_avg,
                compat_avg=each.compat_avg,
                decision_reasons=each.decision_reasons,
            )
            for each in found
        ]

    def _run_or_key(self, workspace: str, trace_id: str) -> FoldedRun | TraceKey:
        try:
            return self._runs.find(workspace, trace_id)
        except NotFoundError:
            key = parse_key(workspace, trace_id)
            if not key or not any(key.trace_id) or self._pipeline.deleted.among(workspace, [key.trace_id]):
                raise
            return key

    async def _refusal(self, workspace: str, records: list[LogRecord]) -> str | None:
        try:
            await store_remarks(self._pipeline, workspace, records)
        except (ConflictError, TooLargeError) as error:
            return str(error)
        return None
