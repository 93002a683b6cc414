"""End users' feedback.

Its key is public, so the reply tells nothing of the run, and every amount is bounded.
"""

import asyncio
import time
from contextlib import suppress
from uuid import UUID

from cachetools import TTLCache

from spanfold.access.keys import Access
from spanfold.errors import ConflictError, TooFrequentError, TooLargeError
from spanfold.evaluation.records import score_records, store_remarks
from spanfold.evaluation.shapes import NewFeedback, NewScore, NewScores
from spanfold.ingest.pipeline import Pipeline
from spanfold.model.record import TraceKey
from spanfold.model.scales import FEEDBACK_SOURCE
from spanfold.runs.reading import Runs

_A_MINUTE_A_KEY, _A_RUN = 600, 100


class Feedback:
    def __init__(self, runs: Runs, pipeline: Pipeline) -> None:
        self._runs = runs
        self._pipeline = pipeline
        # By the key's id. A count is a list, so that raising it does not prolong its minute.
        self._counts: TTLCache[str, list[int]] = TTLCache(100_000, 60)

    async def add(self, by: Access, trace_id: UUID, new: NewFeedback) -> None:
        key, count = TraceKey(by.require("feedback"), trace_id.bytes), self._counts.setdefault(by.key.id, [0])
        count[0] += 1
        if count[0] > _A_MINUTE_A_KEY:
            raise TooFrequentError(
                f"this key is over its limit of {_A_MINUTE_A_KEY} pieces of feedback a minute"
            )
        found = await asyncio.to_thread(self._runs.existing, [key])
        # A run that is full of records would turn down its own spans.
        if sum(each.score.source == FEEDBACK_SOURCE for run in found for each in run.scores) >= _A_RUN:
            return
        name = f"feedback.{new.name}" if new.name else "feedback"
        score = NewScore(name=name, score=new.score, label=new.label, reason=new.comment)
        scores = NewScores(source=FEEDBACK_SOURCE, scores=[score], metadata={"source_label": "End users"})
        with suppress(ConflictError, TooLargeError):
            await store_remarks(self._pipeline, by.workspace, score_records(key, scores, time.time_ns()))
