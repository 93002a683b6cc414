"""Runs each job in a thread of its own, again and again, until the server stops."""

import logging
import time
from collections.abc import Callable
from threading import Event, Thread
from typing import NamedTuple

from spanfold.errors import UnavailableError

logger = logging.getLogger(__name__)

_QUIET_SECONDS = 60
_PAUSE_AFTER_A_FAULT_SECONDS = 5
_STOP_SECONDS = 3


class _Job(NamedTuple):
    what: str
    work: Callable[[], object]
    duty: str | None
    first_wait: float
    seconds: float
    repeats: bool


class Jobs:
    def __init__(self, holds: Callable[[str], bool] = lambda duty: True) -> None:
        """`holds` says whether a duty is this process's, where several share a store."""
        self.holds = holds
        self._stopping = Event()
        self._threads: list[Thread] = []

    def every(
        self,
        seconds: float,
        what: str,
        work: Callable[[], object],
        duty: str | None = None,
        at_once: bool = False,
    ) -> None:
        """Calls `work` that long after each call ends. `what` completes "could not …" in the log."""
        self._start(_Job(what, work, duty, 0 if at_once else seconds, seconds, repeats=True))

    def once(self, what: str, work: Callable[[], object]) -> None:
        """Calls `work` now, and again only if it fails."""
        self._start(_Job(what, work, None, 0, _PAUSE_AFTER_A_FAULT_SECONDS, repeats=False))

    def pause(self, seconds: float) -> None:
        """For a job that has to wait. Raises UnavailableError as soon as the server is stopping."""
        if self._stopping.wait(seconds):
            raise UnavailableError("the server is stopping")

    def stop(self) -> None:
        """Every job is safe to cut short, so one that does not end soon is left behind."""
        self._stopping.set()
        deadline = time.monotonic() + _STOP_SECONDS
        for thread in self._threads:
            thread.join(max(deadline - time.monotonic(), 0))

    def _start(self, job: _Job) -> None:
        # A daemon, since a peer that never answers must not hold up the exit.
        self._threads.append(thread := Thread(target=self._repeat, args=[job], name=job.what, daemon=True))
        thread.start()

    def _repeat(self, job: _Job) -> None:
        wait, quiet_until = job.first_wait, 0.0
        while not self._stopping.wait(wait):
            wait = job.seconds
            try:
                if job.duty is None or self.holds(job.duty):
                    job.work()
                if not job.repeats:
                    return
            except Exception as error:
                wait = max(wait, _PAUSE_AFTER_A_FAULT_SECONDS) if job.duty else wait
                if not self._stopping.is_set() and time.monotonic() >= quiet_until:
                    quiet_until = time.monotonic() + _QUIET_SECONDS
                    logger.error("could not %s, and will try again: %s", job.what, error.__cause__ or error)
