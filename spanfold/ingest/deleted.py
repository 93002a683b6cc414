"""The ids of the deleted runs, so that what is sent for one is turned down and never reaches the disk."""

from collections.abc import Collection, Sequence
from threading import Lock
from typing import Any

import numpy as np

from spanfold.storage.records.deletions import Deletions, record_key


class DeletedRuns:
    """On a shared store it is a moment behind the other servers.

    A run's tombstone hides what gets through.
    """

    def __init__(self, deletions: Deletions) -> None:
        self._deletions = deletions
        self._count, self._has_records = 0, False
        # Sorted arrays take 16 bytes an id, a sixth of what sets would.
        self._ids: dict[str, np.ndarray[Any, Any]] = {}
        self._lock = Lock()
        self.refresh()

    def refresh(self) -> int:
        """Returns how many there are."""
        with self._lock:
            if (count := self._deletions.count()) != self._count:
                self._has_records = self._deletions.has_records()
                self._ids, self._count = dict(self._deletions.ids()), count
            return count

    def among(self, workspace: str, trace_ids: Collection[bytes]) -> set[bytes]:
        if (deleted := self._ids.get(workspace)) is None:
            return set()
        distinct = list(set(trace_ids))
        wanted = np.array(distinct, "S16")
        nearest = deleted[np.searchsorted(deleted, wanted) % len(deleted)]
        return {distinct[index] for index in np.flatnonzero(nearest == wanted)}

    def places_among(self, workspace: str, trace_ids: Sequence[bytes], record_ids: Sequence[int]) -> set[int]:
        """The places of the records that belong to a deleted run."""
        if workspace not in self._ids:
            return set()
        keys = (
            [record_key(*pair) for pair in zip(trace_ids, record_ids, strict=True)]
            if self._has_records
            else trace_ids
        )
        deleted = self.among(workspace, {*trace_ids, *keys})
        pairs = enumerate(zip(trace_ids, keys, strict=True)) if deleted else ()
        return {place for place, pair in pairs if not deleted.isdisjoint(pair)}
