"""The traces whose run is behind their records."""

import time
from collections.abc import Collection, Iterable
from itertools import chain

from spanfold.fold.family import GENERATIONS
from spanfold.model.record import TraceKey


class Backlog:
    """Its owner must guard it with a lock."""

    def __init__(self, left_by_a_crash: dict[TraceKey, int], noted_before_us: int) -> None:
        # Both dicts map a trace to the arrival of its oldest unfolded record.
        self._waiting = left_by_a_crash
        self._taken: dict[TraceKey, int] = {}
        self._resting: dict[TraceKey, float] = {}
        self.faulty: set[TraceKey] = set()
        """The traces whose last fold failed."""
        # A trace may be due only because a descendant changed. This says how many generations down.
        self._generations: dict[TraceKey, int] = {}
        self.noted_before_us = noted_before_us

    def __len__(self) -> int:
        return len(self._waiting)

    @property
    def due(self) -> int:
        """At least this many traces are not resting."""
        return len(self._waiting) - len(self._resting)

    def add(self, keys: Iterable[TraceKey], received_us: int) -> None:
        for key in keys:
            self._waiting.setdefault(key, received_us)
            self._generations.pop(key, None)
        self.noted_before_us = received_us + 1

    def adopt(self, unfolded: dict[TraceKey, int]) -> None:
        """Traces whose records this process's writer did not store."""
        for key, since in unfolded.items():
            self._waiting[key] = min(since, self._waiting.get(key, since))
            self._generations.pop(key, None)

    def has_due_before(self, micros: int) -> bool:
        due = (since for key, since in self._waiting.items() if key not in self._resting)
        return any(since <= micros for since in chain(due, self._taken.values()))

    def waiting_before(self, workspace: str, micros: int) -> set[TraceKey]:
        """The workspace's traces with a record from that time or before, resting ones included."""
        every = chain(self._waiting.items(), self._taken.items())
        return {key for key, since in every if since <= micros and key.workspace == workspace}

    def take(self, even_resting: bool) -> list[TraceKey]:
        """The traces to fold now. Each stays in the backlog until it is `done`."""
        now = time.monotonic()
        self._resting = {
            key: until for key, until in self._resting.items() if until > now and not even_resting
        }
        self._taken = self._waiting
        self._waiting = {key: self._taken.pop(key) for key in self._resting if key in self._taken}
        return list(self._taken)

    def take_too(self, keys: Collection[TraceKey]) -> None:
        """Adds these to the round, dated so that whoever waits for the round waits for them too."""
        if keys:
            self._taken |= dict.fromkeys(keys, min(self._taken.values(), default=self.noted_before_us))

    def done(self, key: TraceKey, parents: Iterable[TraceKey] = ()) -> None:
        """The parents inherit the trace's arrival, so that after a crash they are reached through it."""
        # A trace may be folded twice in a round: on account of a member, and in its own turn.
        since = self._taken.pop(key, self.noted_before_us)
        self.faulty.discard(key)
        generation = self._generations.get(key, 0) + 1
        if key not in self._waiting:
            self._generations.pop(key, None)
        for parent in parents if generation <= GENERATIONS else ():
            is_due = parent in self._waiting or parent in self._taken
            self._generations[parent] = min(
                generation, self._generations.get(parent, 0 if is_due else generation)
            )
            self._waiting[parent] = min(since, self._waiting.get(parent, since))

    def put_back_the_rest(self) -> None:
        self._waiting |= {
            key: min(since, self._waiting.get(key, since)) for key, since in self._taken.items()
        }
        self._taken = {}

    def rest(self, key: TraceKey, seconds: float) -> None:
        self._resting[key] = time.monotonic() + seconds

    def wake(self, keys: Iterable[TraceKey]) -> None:
        for key in keys:
            self._resting.pop(key, None)

    def oldest_us(self) -> int | None:
        return min([*self._waiting.values(), *self._taken.values()], default=None)

    def folded_before_us(self) -> int:
        """Every record that arrived before this time is in its run."""
        return min(self.oldest_us() or self.noted_before_us, self.noted_before_us)
