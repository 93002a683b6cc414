"""The client that waits for the current request, so that work for one that has left can stop."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from threading import Condition

# Work may be between two queries when it is told to stop, so it is told again.
_REMIND_SECONDS = 0.2


class Waiter:
    def __init__(self) -> None:
        self.has_left = False
        self._stops: list[Callable[[], None]] = []
        self._changed = Condition()

    @contextmanager
    def stopping_with(self, stop: Callable[[], None]) -> Iterator[None]:
        """`stop` is never called after the block has ended."""
        with self._changed:
            self._stops.append(stop)
        try:
            yield
        finally:
            with self._changed:
                self._stops.remove(stop)
                self._changed.notify()

    def leave(self) -> None:
        """Returns once the work has stopped."""
        with self._changed:
            self.has_left = True
            while self._stops:
                for stop in self._stops:
                    stop()
                self._changed.wait(_REMIND_SECONDS)


WAITER: ContextVar[Waiter] = ContextVar("waiter")


def current_waiter() -> Waiter:
    """Background work has one that never leaves."""
    return WAITER.get(None) or Waiter()
