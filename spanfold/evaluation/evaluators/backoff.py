"""When a judge's provider may be called again after it has failed."""

import time
from typing import NamedTuple

from cachetools import TTLCache

from spanfold.config.intervals import INTERVALS
from spanfold.errors import ConflictError
from spanfold.model.evaluation import PASSING_TROUBLE
from spanfold.providers.ask import BrokenOffError, NotTakenError

_LONGEST_OWN_WAIT_SECONDS, _LONGEST_TOLD_WAIT_SECONDS = 300, 3600
# A run that breaks the provider every time must not hold up the runs behind it for good.
_ATTEMPTS_A_RUN = 6


class _Wait(NamedTuple):
    failures: int
    until: float
    reason: str


class Backoff:
    """For one key and model, since that is what a provider limits or refuses."""

    def __init__(self) -> None:
        self._wait: _Wait | None = None
        self._attempts: TTLCache[object, int] = TTLCache(10_000, 24 * 3600)

    @property
    def reason(self) -> str | None:
        """Why the last calls failed, if they did."""
        return self._wait.reason if self._wait else None

    def refuse_while_waiting(self) -> None:
        if self._wait and time.monotonic() < self._wait.until:
            raise ConflictError(self._wait.reason)

    def gives_up_on(self, question: object) -> bool:
        """Counts one more call for it that broke off."""
        self._attempts[question] = attempts = self._attempts.get(question, 0) + 1
        return attempts % _ATTEMPTS_A_RUN == 0

    def note(self, failures: list[NotTakenError | BrokenOffError]) -> None:
        """Call after each round of calls, with the failures of those that are to be made again."""
        if not failures:
            self._wait = None
            return
        count = self._wait.failures + 1 if self._wait else 1
        refusals = [each for each in failures if isinstance(each, NotTakenError)]
        told = max((each.retry_after or 0 for each in refusals), default=0)
        own = min(INTERVALS.judge_retry * 2 ** min(count - 1, 20), _LONGEST_OWN_WAIT_SECONDS)
        lasting = next((each for each in refusals if not each.is_passing), None)
        words = str(lasting or failures[0]).removesuffix(".")
        self._wait = _Wait(
            count,
            time.monotonic() + (min(told, _LONGEST_TOLD_WAIT_SECONDS) or own),
            words if lasting else f"{words}; {PASSING_TROUBLE}",
        )
