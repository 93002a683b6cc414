"""Brings a changed definition of a score to the list, by folding the runs that have that score again."""

import time
from collections.abc import Callable
from datetime import datetime
from functools import partial

from more_itertools import chunked

from spanfold.catalog.scales import CHANGED_SCALE
from spanfold.ingest.refolder import Refolder
from spanfold.storage.engine.database import Database
from spanfold.storage.entities.cache import cached_everywhere
from spanfold.storage.entities.editing import Edit, Entities
from spanfold.storage.runs.scoring import ScoringStore

_RUNS_A_STEP = 700


class Rescaling:
    def __init__(self, database: Database, entities: Entities, refolder: Refolder) -> None:
        self._store = ScoringStore(database)
        self._entities, self._changed = entities, cached_everywhere(entities, CHANGED_SCALE)
        self._refolder = refolder

    def follow(self, pause: Callable[[float], None]) -> None:
        """Runs as a job. After a restart it folds all the runs of an unfinished score again."""
        for workspace, name, changed_at in self._changed():
            # A fold that is still under way may have read the old definition.
            self._entities.wait_for_the_others()
            self._refolder.catch_up()
            # The new rows are folded from no more records than the old, and must win all the same.
            self._refolder.generation.begin_next()
            for keys in self._store.with_the_score(workspace, name):
                for some in chunked(keys, _RUNS_A_STEP):
                    began = time.monotonic()
                    self._refolder.fold_now(some)
                    pause(time.monotonic() - began)
            self._entities.edit(workspace, partial(_finish, name, changed_at))


def _finish(name: str, changed_at: datetime, edit: Edit) -> None:
    if edit.get(CHANGED_SCALE, name) == changed_at:
        edit.delete(CHANGED_SCALE, name)
