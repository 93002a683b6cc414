"""Connections to ClickHouse. `embedded` and `on_server` add what is particular to each kind of store."""

import time
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

from clickhouse_connect.driver import Client, options
from clickhouse_connect.driver.exceptions import DatabaseError, Error
from urllib3.exceptions import HTTPError

from spanfold.config.intervals import INTERVALS
from spanfold.errors import DiskFullError, StartupError, TooLargeError, UnavailableError
from spanfold.model.record import TraceKey
from spanfold.model.waiter import current_waiter
from spanfold.storage.engine.disk import Disk
from spanfold.storage.engine.pool import Pool
from spanfold.storage.engine.write_ahead import Entry, Rows, in_safe_order

# The driver would otherwise load pandas, a third of a second's work, to see that an insert is no data frame.
vars(options).setdefault("pd", None)

DATABASE = "spanfold"
# On a server, a record is taken to be visible this long after its stamp at the latest. The writer sees to it.
COMMIT_SLACK_US = 120 * 10**6
# A server takes at most 128 KiB in one parameter, and a character can take four bytes.
PARAMETER_CHARS = 25_000

# A client runs one call at a time. Writers have their own, so that readers never hold them up.
_READERS = 4
_SEARCHERS = 2
_WRITERS = 4
_LOOK_UPS = 2
SHORT_WORK_CLIENTS = _READERS + _SEARCHERS + _WRITERS + _LOOK_UPS
_LONG_WORK = 64
SESSION_SETTINGS: dict[str, Any] = {
    # An insert would otherwise be buffered, and "OK" would not mean "on disk".
    "async_insert": 0,
    "session_timezone": "UTC",
    # By default a search for a short or a common word passes the index by, and reads all the text.
    "text_index_like_min_pattern_length": 1,
    "text_index_like_max_postings_to_read": 100_000,
}
# A new part is small enough to be read whole, and gets its indexes when it is merged.
INDEX_LATER = {"materialize_skip_indexes_on_insert": 0}
# Each block repeats its resources, so blocks must not be tiny. The driver copies one several times, so they
# must not be huge either.
_ROWS_A_BLOCK = 1000
_QUERY_MEBIBYTES = 512
_READ_SETTINGS = {
    "max_memory_usage": _QUERY_MEBIBYTES * 2**20,
    "max_bytes_before_external_group_by": _QUERY_MEBIBYTES * 2**20 // 2,
    "max_bytes_before_external_sort": _QUERY_MEBIBYTES * 2**20 // 3,
    # With the default of 1 MB, a query that reads many columns takes only a few thousand rows at a time.
    "preferred_block_size_bytes": 16 * 2**20,
    "low_priority_query_wait_time_ms": 20,
}
# TIMEOUT_EXCEEDED and MEMORY_LIMIT_EXCEEDED.
_OUT_OF_TIME, _OUT_OF_MEMORY = 159, 241
_NO_ROOM = ("No space left on device", "NOT_ENOUGH_SPACE", "Disk quota exceeded")


class Database:
    """Any failure while a client is lent comes out as UnavailableError."""

    commit_slack_us = COMMIT_SLACK_US
    is_replicated = False

    def __init__(self, connect: Callable[..., Client], place: str, patient: Callable[..., Client]) -> None:
        """`patient` makes the clients for work that takes long."""
        self.place = place
        self.disk = Disk()
        self._writers, self._look_ups = Pool(connect, _WRITERS), Pool(connect, _LOOK_UPS)
        self._long_work = Pool(patient, _LONG_WORK)
        # ClickHouse holds a query back while one with a lower number runs.
        budget = _READ_SETTINGS | {"max_execution_time": INTERVALS.query}
        self._readers = Pool(connect, _READERS, priority=1, **budget)
        self._searchers = Pool(connect, _SEARCHERS, priority=2, **budget)

    def now_us(self) -> int:
        return time.time_ns() // 1000

    def wait_for_the_others(self) -> None:
        """Call after changing what servers keep in memory, so that the next request finds it on any."""

    def recall(self, name: str, load: Callable[[], str | None]) -> str | None:
        """A value that is read often. A store with one writer loads it once, and is told of each change."""
        return load()

    def remember(self, name: str, value: str) -> None:
        """Call after storing a new value for `recall`."""

    def store(self, entry: Entry) -> None:
        """Returns once the rows are on disk. `reading_records` and `apart` then see them."""
        self._insert(entry.rows)

    def traces_in_the_log(self) -> dict[TraceKey, int]:
        """The traces with records that no table has yet, each with a time at or before their arrival."""
        return {}

    def damaged_files(self) -> list[Path]:
        return []

    @contextmanager
    def reading_records(
        self, traces: Collection[TraceKey] | None = None, for_writer: bool = False, is_search: bool = False
    ) -> Iterator[Client]:
        """As `reading` or `writing`. The client sees all that was stored for these traces, or for any."""
        self._fill_the_tables(traces)
        with self.writing() if for_writer else self.reading(is_search) as client:
            yield client

    @contextmanager
    def reading(self, is_search: bool = False) -> Iterator[Client]:
        """Each query has a budget of time and memory, and stops when its client leaves."""
        waiter = current_waiter()
        with _lend(self._searchers if is_search else self._readers) as client:
            try:
                with waiter.stopping_with(partial(self._kill_the_query_of, client)):
                    if not waiter.has_left:
                        yield client
                        return
            except DatabaseError as error:
                if not waiter.has_left:
                    _refuse_if_over_budget(error)
                    raise
            raise UnavailableError("the client has left")

    @contextmanager
    def looking_up(self) -> Iterator[Client]:
        """A client for short reads by key, which must not queue behind long searches."""
        with _lend(self._look_ups) as client:
            yield client

    @contextmanager
    def writing(self) -> Iterator[Client]:
        with _lend(self._writers) as client:
            yield self._ready_to_write(client)

    @contextmanager
    def apart(self, traces: Collection[TraceKey] | None = None) -> Iterator[Client]:
        """A client for work that takes long. It sees all that was stored for these traces, or for any."""
        self._fill_the_tables(traces)
        with _lend(self._long_work) as client:
            yield self._ready_to_write(client)

    def close(self) -> None:
        for pool in (self._readers, self._searchers, self._look_ups, self._long_work, self._writers):
            pool.close()

    def _insert(self, tables: Sequence[Rows]) -> None:
        with self.writing() as client:
            for table, types, columns, _ in sorted(tables, key=lambda rows: in_safe_order(rows.table)):
                context = client.create_insert_context(
                    table,
                    list(types),
                    column_type_names=list(types.values()),
                    column_oriented=True,
                    settings=INDEX_LATER,
                )
                context.req_block_size = _ROWS_A_BLOCK
                client.insert(data=columns, context=context)

    def _kill_the_query_of(self, client: Client) -> None:
        # Should this fail, the query's own limit of time ends it.
        with suppress(UnavailableError), self.looking_up() as other:
            other.command(
                "KILL QUERY WHERE Settings['log_comment'] = {name:String} ASYNC",
                {"name": client.get_client_setting("log_comment")},
            )

    def _fill_the_tables(self, traces: Collection[TraceKey] | None) -> None:
        """A store that inserts at once has nothing to do."""

    def _ready_to_write(self, client: Client) -> Client:
        return client


def is_for_lack_of_room(failure: str) -> bool:
    return any(words in failure for words in _NO_ROOM)


def as_unavailable(failure: str) -> UnavailableError:
    """The failure may quote paths and SQL, so it goes to the log and not to the client."""
    if is_for_lack_of_room(failure):
        return DiskFullError("the store's disk is full: free some space on it")
    return UnavailableError("the store is unavailable; try again")


def first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0]


@contextmanager
def opening(place: str) -> Iterator[None]:
    try:
        yield
    except (Error, UnavailableError) as error:
        cause = error.__cause__ if isinstance(error, UnavailableError) and error.__cause__ else error
        raise StartupError(f"cannot open the store in {place}: {first_line(cause)}") from error


def _refuse_if_over_budget(error: DatabaseError) -> None:
    limits = {_OUT_OF_TIME: f"{INTERVALS.query:g} s", _OUT_OF_MEMORY: f"{_QUERY_MEBIBYTES} MiB of memory"}
    if error.code and (limit := limits.get(error.code)):
        advice = "narrow it with a range of time or with more filters"
        raise TooLargeError(f"this query is over the limit of {limit}: {advice}") from None


@contextmanager
def failing_as_unavailable() -> Iterator[None]:
    try:
        yield
    except (Error, HTTPError, OSError) as error:
        raise as_unavailable(str(error)) from error


@contextmanager
def _lend(pool: Pool) -> Iterator[Client]:
    with failing_as_unavailable(), pool.lend() as client:
        yield client
