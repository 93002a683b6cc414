"""Processes for heavy reading and exporting, which would otherwise hold up the server's other requests."""

from collections.abc import Callable
from threading import Lock
from typing import TypeVar

from spanfold.config.redaction import Redaction
from spanfold.ingest.workers import Workers
from spanfold.mapping.extract import Knowledge

_Result = TypeVar("_Result")
_LOWEST_PRIORITY = 10


class Helpers:
    """The processes start when they are first needed."""

    def __init__(self, count: int = 2) -> None:
        self._count = count
        self._workers: Workers | None = None
        self._lock = Lock()

    def run(self, job: Callable[[Knowledge], _Result]) -> _Result:
        with self._lock:
            if not (workers := self._workers):
                workers = Workers(self._count, _LOWEST_PRIORITY)
                workers.set_up({}, Redaction())
                self._workers = workers
        return workers.run(job)

    def close(self) -> None:
        with self._lock:
            if self._workers:
                self._workers.close()
