"""Clients to borrow. Each runs one call at a time, and takes some tens of milliseconds to make."""

import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from threading import Lock, Semaphore

from clickhouse_connect.driver import Client

from spanfold.errors import UnavailableError

_WAIT_SECONDS = 10


class Pool:
    def __init__(self, connect: Callable[[], Client], size: int, **settings: float) -> None:
        """A client with settings also gets a `log_comment` of its own, by which its query can be found."""
        self._connect = connect
        self._settings = settings
        self._places, self._lock = Semaphore(size), Lock()
        self._idle: list[Client] = []
        self._is_closed = False

    @contextmanager
    def lend(self) -> Iterator[Client]:
        if not self._places.acquire(timeout=_WAIT_SECONDS):
            raise UnavailableError("the store is busy; try again")
        try:
            client = self._take()
            try:
                yield client
            finally:
                self._take_back(client)
        finally:
            self._places.release()

    def close(self) -> None:
        """A client that is lent out is closed when it comes back."""
        with self._lock:
            self._is_closed = True
            while self._idle:
                self._idle.pop().close()

    def _take(self) -> Client:
        with self._lock:
            if self._is_closed:
                raise UnavailableError("the server is stopping")
            if self._idle:
                return self._idle.pop()
        client = self._connect()
        for name, value in self._settings.items():
            client.set_client_setting(name, value)
        if self._settings:
            client.set_client_setting("log_comment", secrets.token_hex(8))
        return client

    def _take_back(self, client: Client) -> None:
        with self._lock:
            if self._is_closed:
                client.close()
            else:
                self._idle.append(client)
