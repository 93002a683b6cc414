"""Connections to the embedded ClickHouse."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from queue import Empty, LifoQueue

import clickhouse_connect
from clickhouse_connect.driver import Client
from clickhouse_connect.driver.exceptions import Error

from spanfold.errors import StartupError, UnavailableError

DATABASE = "spanfold"

# A client runs one call at a time. Writers have their own, so that readers never hold them up.
_READERS = 4
_WRITERS = 3
_WAIT_SECONDS = 10
_SESSION_SETTINGS = {
    # Otherwise an insert is buffered, and "OK" would not mean "on disk".
    "async_insert": 0,
    "session_timezone": "UTC",
    # By default a search for a short or a common word passes the index by, and reads all the text.
    "text_index_like_min_pattern_length": 1,
    "text_index_like_max_postings_to_read": 100_000,
}


class Database:
    """Any failure inside `reading` or `writing` comes out as UnavailableError."""

    def __init__(self, data_dir: Path) -> None:
        self._path = data_dir.resolve() / "clickhouse"
        if "?" in str(self._path):
            raise StartupError(
                f"the data folder {data_dir} has a '?' in its path, which ClickHouse cannot open"
            )
        _stage_inserts_in(data_dir / "staging")
        self._clients: list[Client] = []
        try:
            with self._connect(None) as first:
                first.command(f"CREATE DATABASE IF NOT EXISTS {DATABASE}")
                self._readers, self._writers = self._pool(_READERS), self._pool(_WRITERS)
        except Error as error:
            self.close()
            raise StartupError(f"cannot open the store in {self._path}: {first_line(error)}") from error

    @contextmanager
    def reading(self) -> Iterator[Client]:
        yield from _lend(self._readers)

    @contextmanager
    def writing(self) -> Iterator[Client]:
        yield from _lend(self._writers)

    def close(self) -> None:
        for client in self._clients:
            client.close()

    def _pool(self, size: int) -> LifoQueue[Client]:
        pool: LifoQueue[Client] = LifoQueue()
        for _ in range(size):
            self._clients.append(self._connect(DATABASE))
            pool.put(self._clients[-1])
        return pool

    def _connect(self, database: str | None) -> Client:
        return clickhouse_connect.get_client(
            interface="chdb",
            path=str(self._path),
            database=database,
            settings=_SESSION_SETTINGS,
            chdb_options={"config-file": str(Path(__file__).with_name("embedded.xml"))},
        )


def first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0]


def _lend(pool: LifoQueue[Client]) -> Iterator[Client]:
    try:
        client = pool.get(timeout=_WAIT_SECONDS)
    except Empty:
        raise UnavailableError("the store is busy; try again") from None
    try:
        yield client
    except (Error, OSError) as error:
        # The cause may quote paths and SQL, so it goes to the log and not to the client.
        raise UnavailableError("the store is unavailable; try again") from error
    finally:
        pool.put(client)


def _stage_inserts_in(folder: Path) -> None:
    """The driver writes each insert to a temporary file. After a crash those must not linger in /tmp."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(mode=0o700, exist_ok=True)
    tempfile.tempdir = str(folder)
