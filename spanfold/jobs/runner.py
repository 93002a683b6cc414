"""Runs each job in a thread of its own, again and again, until the server stops."""

import logging
import time
from collections.abc import Callable
from threading import Event, Thread

from spanfold.errors import UnavailableError

logger = logging.getLogger(__name__)

_QUIET_SECONDS = 60
_PAUSE_AFTER_A_FAULT_SECONDS = 5
_STOP_SECONDS = 3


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
        # A daemon, since a peer that never answers must not hold up the exit.
        thread = Thread(
            target=self._repeat,
            args=[0 if at_once else seconds, seconds, what, work, duty],
            name=what,
            daemon=True,
        )
        self._threads.append(thread)
        thread.start()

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

    def _repeat(
        self, wait: float, seconds: float, what: str, work: Callable[[], object], duty: str | None
    ) -> None:
        quiet_until = 0.0
        while not self._stopping.wait(wait):
            wait = seconds
            try:
                if duty is None or self.holds(duty):
                    work()
            except Exception as error:
                wait = max(seconds, _PAUSE_AFTER_A_FAULT_SECONDS) if duty else seconds
                if not self._stopping.is_set() and time.monotonic() >= quiet_until:
                    quiet_until = time.monotonic() + _QUIET_SECONDS
                    logger.error("could not %s, and will try again: %s", what, error.__cause__ or error)
