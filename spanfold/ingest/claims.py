"""Lets one request at a time decide whether an id is taken."""

import asyncio
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager

from spanfold.model.record import TraceKey


class Claims:
    """Only the event loop may use it."""

    def __init__(self) -> None:
        self._held: dict[TraceKey, asyncio.Event] = {}

    @asynccontextmanager
    async def hold(self, keys: Collection[TraceKey]) -> AsyncIterator[None]:
        """Waits, and does not refuse: the holder's insert may yet fail, and this one is then the first."""
        while busy := next((self._held[key] for key in keys if key in self._held), None):
            await busy.wait()
        released = asyncio.Event()
        self._held |= dict.fromkeys(keys, released)
        try:
            yield
        finally:
            for key in keys:
                self._held.pop(key, None)
            released.set()
