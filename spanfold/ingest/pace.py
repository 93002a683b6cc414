"""When to fold again. Each round makes a part to merge, which a trickle of records is not worth."""

import time

from spanfold.config.intervals import INTERVALS

_SHORTEST_SECONDS = 0.4
_QUICK_ROUNDS = 6
_DOZE_SECONDS = 5
_WATCHED_SECONDS = 30


class Pace:
    def __init__(self, may_doze: bool) -> None:
        self._may_doze = may_doze
        self._steady_round = self._watched_until = 0.0
        self.is_dozing = False
        """Whether the list may be further behind than a reader is promised."""
        self.has_rounds_left = True
        """Whether the next round may come early. Not under full load, where large rounds are cheaper."""

    def note_a_read(self) -> None:
        self._watched_until = time.monotonic() + _WATCHED_SECONDS

    def next_round(self, began: float, was_full: bool) -> float:
        """A few rounds may follow each other quickly, so that a burst is listed soon after it ends."""
        steady = INTERVALS.fold
        if was_full:
            self._steady_round = 0
        elif self.is_dozing:
            self._steady_round = began
        self._steady_round = min(
            max(self._steady_round + steady, began - _QUICK_ROUNDS * steady), began + steady
        )
        is_a_trickle = self._steady_round > began + _SHORTEST_SECONDS
        self.has_rounds_left = not (is_a_trickle or was_full)
        self.is_dozing = is_a_trickle and self._may_doze and began > self._watched_until
        return began + _DOZE_SECONDS if self.is_dozing else max(self._steady_round, began + _SHORTEST_SECONDS)
