"""Bounds the bytes of requests that have been let in and not yet answered."""

from threading import Lock
from typing import Self

from spanfold.errors import UnavailableError


class Budget:
    def __init__(self, limit: int) -> None:
        self.used = 0
        self._limit = limit
        self._lock = Lock()

    def check(self, size: int) -> None:
        if self.used + size > self._limit:
            raise UnavailableError("too much is waiting to be stored; try again")

    def take(self, size: int) -> None:
        with self._lock:
            self.check(size)
            self.used += size

    def give_back(self, size: int) -> None:
        with self._lock:
            self.used -= size


class Share:
    """One request's part of the budget. It grows as bytes arrive, so a stalled upload holds only its own."""

    def __init__(self, budget: Budget) -> None:
        self._budget = budget
        self._size = 0

    def check(self, size: int) -> None:
        self._budget.check(size)

    def grow_to(self, size: int) -> None:
        if size > self._size:
            self._budget.take(size - self._size)
            self._size = size

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._budget.give_back(self._size)
        self._size = 0
