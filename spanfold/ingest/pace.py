"""When to fold again. Each round makes a part to merge, which a trickle of records is not worth."""

import time

from spanfold.config.intervals import INTERVALS

# Once the quick rounds are used up, a round that would have to wait this long is part of a trickle.
_TRICKLE_SECONDS = 0.4
_QUICK_ROUNDS = 6
_DOZE_SECONDS = 5
_WATCHED_SECONDS = 30
# A round of this many traces is worth its part. Folding it takes long, so the next one waits less.
_BUSY_TRACES, _BUSY_SECONDS = 300, 1
# With no insert for this long, a burst is taken to have ended. Under load, inserts are large and far apart.
_LULL_SECONDS, _BUSY_LULL_SECONDS = 0.03, 0.15


class Pace:
    def __init__(self, may_doze: bool) -> None:
        self._may_doze = may_doze
        self._steady_round = self._watched_until = 0.0
        self.is_dozing = False
        """Whether the list may be further behind than a reader is promised."""
        self.lull: float | None = _LULL_SECONDS
        """After this many seconds with no insert, the next round comes early. None if it may not."""

    def note_a_read(self) -> None:
        self._watched_until = time.monotonic() + _WATCHED_SECONDS

    def next_round(self, began: float, traces: int) -> float:
        """Takes the start and the size of the last round.

        A few rounds may come early, each after a lull, so that a burst is listed soon after it ends.
        """
        steady = INTERVALS.fold
        if traces >= _BUSY_TRACES:
            self._steady_round, self.is_dozing, self.lull = 0, False, _BUSY_LULL_SECONDS
            return began + min(steady, _BUSY_SECONDS)
        if self.is_dozing:
            self._steady_round = began
        self._steady_round = min(
            max(self._steady_round + steady, began - _QUICK_ROUNDS * steady), began + steady
        )
        is_a_trickle = self._steady_round > began + _TRICKLE_SECONDS
        self.lull = None if is_a_trickle else _LULL_SECONDS
        self.is_dozing = is_a_trickle and self._may_doze and began > self._watched_until
        if is_a_trickle:
            return began + _DOZE_SECONDS if self.is_dozing else self._steady_round
        return began + min(steady, _BUSY_SECONDS)
