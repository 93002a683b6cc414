"""Reports damage to the store, and brings the list back in line with the records that are left."""

import logging
from collections.abc import Callable
from threading import Event

from spanfold.display.units import counted
from spanfold.ingest.refolder import Refolder
from spanfold.model.record import TraceKey
from spanfold.runs.deletion import Deletion
from spanfold.storage.engine.checkpoints import Checkpoints
from spanfold.storage.engine.damage import DamagedPart, damaged_parts
from spanfold.storage.engine.database import Database
from spanfold.storage.engine.removal import Removal
from spanfold.storage.records.deletions import Deletions
from spanfold.storage.records.whole import WholeRecords
from spanfold.storage.runs.table import RunStore

logger = logging.getLogger(__name__)

_TASK = "repair"
_TRACES_A_STEP = 700
_LOSSES = {
    "records": "The spans in it are missing from their runs",
    "chunks": "The large spans that used it are shown without their content",
    "texts": "The `text` filter no longer finds what was in it",
    "sources": "Only counts of rejected records were in it",
    "refusals": "Only counts of refused requests were in it",
    "entities": "Keys, revocations, prompts, skills, manifests, evaluators or alerts may be missing: check "
    "them",
    "log": "The spans in it may be missing from their runs",
    "rewritten_records": "What was masked or retracted may stay on the disk until the store is merged",
    "dataset_rows": "Some rows of datasets are missing",
}


class Repair:
    def __init__(
        self,
        database: Database,
        refolder: Refolder,
        deletion: Deletion,
        removal: Removal,
        is_our_turn: Callable[[], bool],
    ) -> None:
        self._database = database
        self._refolder = refolder
        self._deletion = deletion
        self._removal = removal
        self._is_our_turn = is_our_turn
        self._checkpoints = Checkpoints(database)
        self.damaged: list[DamagedPart] = []
        self.is_done = Event()
        """Set while there is nothing for this process to repair."""
        self._look()

    @property
    def problem(self) -> str | None:
        if not self.damaged:
            return None
        parts = counted(len(self.damaged), "damaged parts")
        return (
            f"the store has {parts}, so some data may be missing. The server's log says where the files are "
            "kept"
        )

    def run(self) -> None:
        if (paths := self._look()) is None:
            return
        Deletions(self._database).note_the_tombstoned()
        self._deletion.finish_deleting(even_if_finished=True)
        self._refolder.generation.begin_next()
        base, whole, after = (
            self._refolder.generation.version_base(),
            WholeRecords(self._database),
            TraceKey("", b""),
        )
        while keys := whole.traces_after(after, _TRACES_A_STEP, None):
            self._refolder.fold_now(keys)
            after = keys[-1]
        # A row that no fold has renewed is of a run whose records are gone.
        RunStore(self._database).remove_rows_before(self._removal, base)
        self._checkpoints.save(_TASK, {"parts": paths})
        self.is_done.set()

    def _look(self) -> list[str] | None:
        """The damaged parts, if they are not those that the last repair was for."""
        found = damaged_parts(self._database)
        for part in set(found) - set(self.damaged):
            loss = _LOSSES.get(part.table, "It is rebuilt from the records")
            place = "the write-ahead log" if part.table == "log" else f"the table {part.table}"
            logger.error("a part of %s is damaged, and is kept in %s. %s.", place, part.path, loss)
        self.damaged, paths = found, [part.path for part in found]
        repaired = (self._checkpoints.load(_TASK) or {}).get("parts", [])
        if set(paths) <= set(repaired) or not self._is_our_turn():
            self.is_done.set()
            return None
        self.is_done.clear()
        return paths
