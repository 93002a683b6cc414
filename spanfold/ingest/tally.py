"""Counts in memory what each sender has had rejected, and when it last sent."""

from collections import Counter
from collections.abc import Mapping
from threading import Lock

from spanfold.errors import UnavailableError
from spanfold.otlp.rejections import Rejections
from spanfold.storage.engine.database import Database
from spanfold.storage.runs.sources import SourceStore

# A sender chooses these names, so their number must be bounded. Past it, rejections count under no name.
_MAX_SOURCES = 2000


class SourceTally:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._unsaved: dict[tuple[str, str, str], tuple[int, Rejections]] = {}
        self._lock, self._saving = Lock(), Lock()

    def note(self, workspace: str, sources: Mapping[tuple[str, str], Rejections]) -> None:
        now_us = self._database.now_us()
        with self._lock:
            for source, rejections in sources.items():
                self._add((workspace, *source), now_us, rejections)

    def save(self) -> None:
        """Call every few seconds, and before the counts are read."""
        with self._saving:
            with self._lock:
                saving, self._unsaved = self._unsaved, {}
            rows = [
                (*key, reason, at_us, count)
                for key, (at_us, rejections) in saving.items()
                for reason, count in [
                    ("", 0),
                    *((each.name.lower(), count) for each, count in rejections.items()),
                ]
            ]
            try:
                SourceStore(self._database).add(rows)
            except UnavailableError:
                with self._lock:
                    for key, (at_us, rejections) in saving.items():
                        self._add(key, at_us, rejections)
                raise

    def _add(self, key: tuple[str, str, str], at_us: int, rejections: Rejections) -> None:
        if key not in self._unsaved and len(self._unsaved) >= _MAX_SOURCES:
            key = (key[0], "", "")
        last_us, earlier = self._unsaved.get(key, (0, Counter()))
        self._unsaved[key] = max(at_us, last_us), earlier + rejections
