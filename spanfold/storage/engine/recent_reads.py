"""Remembers the answers to small queries, each of which would take ClickHouse some milliseconds to plan."""

from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from contextlib import contextmanager, suppress
from threading import Lock

from cachetools import LRUCache

Rows = Sequence[Sequence[str]]
# What Python's objects add to a row's text.
_OVERHEAD_BYTES = 300


class RecentReads:
    """An answer is about one subject, and stands until that changes. So all changes must be made here."""

    def __init__(self, max_bytes: int) -> None:
        self._answers: LRUCache[Hashable, tuple[Rows, int]] = LRUCache(max_bytes, lambda held: held[1])
        self._begun: Counter[Hashable] = Counter()
        self._ended: Counter[Hashable] = Counter()
        self._lock = Lock()

    def answer(self, subject: Hashable, question: str, fetch: Callable[[], Rows]) -> Rows:
        with self._lock:
            key = subject, question, self._begun[subject]
            is_settled = self._begun[subject] == self._ended[subject]
            if held := self._answers.get(key):
                return held[0]
        rows = fetch()
        if is_settled:
            size = len(question) + sum(sum(map(len, row)) + _OVERHEAD_BYTES for row in rows) + _OVERHEAD_BYTES
            # The cache refuses an answer that is larger than itself.
            with self._lock, suppress(ValueError):
                self._answers[key] = rows, size
        return rows

    @contextmanager
    def changing(self, subjects: Collection[Hashable]) -> Iterator[None]:
        """Meanwhile every read of these goes to the store, so that none sees half of the change."""
        with self._lock:
            self._begun.update(subjects)
        try:
            yield
        finally:
            with self._lock:
                self._ended.update(subjects)
