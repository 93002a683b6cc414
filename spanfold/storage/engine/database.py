"""Connections to ClickHouse: the embedded one, or a server."""

import logging
import shutil
import tempfile
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

import clickhouse_connect
from clickhouse_connect.driver import Client, options
from clickhouse_connect.driver.exceptions import DatabaseError, Error
from clickhouse_connect.driver.httputil import get_pool_manager
from urllib3.exceptions import HTTPError

from spanfold.config.intervals import INTERVALS
from spanfold.errors import DiskFullError, StartupError, TooLargeError, UnavailableError
from spanfold.model.record import TraceKey
from spanfold.model.waiter import current_waiter
from spanfold.storage.engine.pool import Pool
from spanfold.storage.engine.server_checks import count_replicas, prepare
from spanfold.storage.engine.write_ahead import Entry, Rows, WriteAheadLog, in_safe_order

# Or the driver would load pandas, a third of a second's work, to see that an insert is no data frame.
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
_LONG_WORK, _LONG_WORK_SECONDS = 64, 24 * 3600
_SESSION_SETTINGS: dict[str, Any] = {
    # Otherwise an insert is buffered, and "OK" would not mean "on disk".
    "async_insert": 0,
    "session_timezone": "UTC",
    # By default a search for a short or a common word passes the index by, and reads all the text.
    "text_index_like_min_pattern_length": 1,
    "text_index_like_max_postings_to_read": 100_000,
}
# A new part is small enough to be read whole, and gets its indexes when it is merged.
INDEX_LATER = {"materialize_skip_indexes_on_insert": 0}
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
    """Any failure inside `reading` or `writing` comes out as UnavailableError."""

    def __init__(
        self, connect: Callable[..., Client], place: str, is_shared: bool, is_replicated: bool = False
    ) -> None:
        """Use `embedded` or `on_server`."""
        self.place = place
        self.is_shared = is_shared
        """Whether other processes may be writing too."""
        self.is_replicated = is_replicated
        self.make_room: Callable[[], None] = lambda: None
        """Gives up the disk's reserve."""
        self._clock_offset_us = 0
        self._quorum_of: str | None = None
        self._quorum = 0
        self._log: WriteAheadLog | None = None
        self._writers, self._look_ups = Pool(connect, _WRITERS), Pool(connect, _LOOK_UPS)
        # A server answers only when a rewrite has ended, and the driver would give up after 300 s.
        patient = partial(connect, send_receive_timeout=_LONG_WORK_SECONDS) if is_shared else connect
        self._long_work = Pool(patient, _LONG_WORK)
        # ClickHouse holds a query back while one with a lower number runs.
        budget = _READ_SETTINGS | {"max_execution_time": INTERVALS.query}
        self._readers = Pool(connect, _READERS, priority=1, **budget)
        self._searchers = Pool(connect, _SEARCHERS, priority=2, **budget)
        # The embedded engine runs for as long as it has a client.
        with self._writers.lend():
            pass

    @classmethod
    def embedded(cls, data_dir: Path) -> "Database":
        path = data_dir.resolve() / "clickhouse"
        if "?" in str(path):
            raise StartupError(
                f"the data folder {data_dir} has a '?' in its path, which ClickHouse cannot open"
            )
        _stage_inserts_in(data_dir / "staging")
        connect = partial(
            clickhouse_connect.get_client,
            interface="chdb",
            path=str(path),
            # The default hands each small read to another thread on some file systems, at twice the cost.
            settings=_SESSION_SETTINGS | {"local_filesystem_read_method": "pread"},
            chdb_options={"config-file": str(Path(__file__).with_name("embedded.xml"))},
        )
        with opening(str(path)), connect() as first:
            first.command(f"CREATE DATABASE IF NOT EXISTS {DATABASE}")
            return cls(partial(connect, database=DATABASE), str(path), is_shared=False)

    @classmethod
    def on_server(cls, url: str) -> "Database":
        """The URL's path names the database, and its query gives ClickHouse settings."""
        parts = urlsplit(url)
        name, own_settings = unquote(parts.path.strip("/")) or DATABASE, dict(parse_qsl(parts.query))
        place = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}/{name}"
        # The driver would log each failure that we then report ourselves.
        logging.getLogger("clickhouse_connect").setLevel(logging.CRITICAL)
        connect = partial(
            clickhouse_connect.get_client,
            interface=parts.scheme,
            host=parts.hostname,
            port=parts.port,
            username=(user := unquote(parts.username or "default")),
            password=unquote(parts.password or ""),
            # A session would tie each client to one replica, and fail while an earlier query still ran there.
            autogenerate_session_id=False,
            pool_mgr=get_pool_manager(
                maxsize=_READERS + _SEARCHERS + _WRITERS + _LOOK_UPS,
                ca_cert=own_settings.pop("ca_file", None),
            ),
        )
        with opening(place):
            with connect() as first:
                is_replicated, needed = prepare(first, name, user)
            settings = _SESSION_SETTINGS | needed | own_settings
            database = cls(partial(connect, database=name, settings=settings), place, True, is_replicated)
            if is_replicated and "insert_quorum" not in own_settings:
                database._quorum_of = name
            database.follow_the_server()
            return database

    def now_us(self) -> int:
        """On a server, by the server's clock, which is the one that all its writers have in common."""
        return time.time_ns() // 1000 + self._clock_offset_us

    def wait_for_the_others(self) -> None:
        """Call after changing what servers keep in memory, so that the next request finds it on any."""
        if self.is_shared:
            time.sleep(INTERVALS.fresh)

    def follow_the_server(self) -> None:
        """Call every few seconds. Its clock may be set, and it may gain or lose a replica."""
        with self.writing() as client:
            theirs = client.query("SELECT toUnixTimestamp64Micro(now64(6))").result_rows[0][0]
            self._clock_offset_us = theirs - time.time_ns() // 1000
            if self._quorum_of:
                # With fewer than all replicas, a fold on one of the others could miss a record for good.
                self._quorum = count_replicas(client, self._quorum_of)

    def open_the_log(self) -> None:
        """Call once the tables are up to date. Only the embedded store has one."""
        if not self.is_shared:
            self._log = WriteAheadLog(Path(self.place).with_name("log"), self._insert_the_acknowledged)

    def store(self, entry: Entry) -> None:
        """Returns once the rows are on disk. They may not be in their tables before a `flush`."""
        if not self._log:
            self._insert(entry.rows)
            return
        with _failing_as_unavailable():
            self._log.append(entry)

    def flush(self, traces: Collection[TraceKey] | None = None) -> None:
        """Call before reading what `store` may have been given, for those traces or for any."""
        if self._log:
            with _failing_as_unavailable():
                self._log.flush(traces)

    def unflushed_traces(self) -> dict[TraceKey, int]:
        return self._log.traces() if self._log else {}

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
        """For short reads by key, which must not queue behind long searches."""
        with _lend(self._look_ups) as client:
            yield client

    @contextmanager
    def writing(self) -> Iterator[Client]:
        with _lend(self._writers) as client:
            yield self._with_quorum(client)

    @contextmanager
    def apart(self) -> Iterator[Client]:
        """A client of its own, for work that takes long."""
        with _lend(self._long_work) as client:
            yield self._with_quorum(client)

    def close(self) -> None:
        if self._log:
            self._log.close()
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
                # Each block repeats the resources, and by default a large one makes for tiny blocks.
                context.req_block_size = len(columns[0])
                client.insert(data=columns, context=context)

    def _insert_the_acknowledged(self, tables: Sequence[Rows]) -> None:
        """Reading and deleting wait for these, so they may use the disk's reserve."""
        try:
            self._insert(tables)
        except DiskFullError:
            self.make_room()
            self._insert(tables)

    def _kill_the_query_of(self, client: Client) -> None:
        # Should this fail, the query's own limit of time ends it.
        with suppress(UnavailableError), self.looking_up() as other:
            other.command(
                "KILL QUERY WHERE Settings['log_comment'] = {name:String} ASYNC",
                {"name": client.get_client_setting("log_comment")},
            )

    def _with_quorum(self, client: Client) -> Client:
        if self._quorum:
            client.set_client_setting("insert_quorum", self._quorum)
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
def _failing_as_unavailable() -> Iterator[None]:
    try:
        yield
    except (Error, HTTPError, OSError) as error:
        raise as_unavailable(str(error)) from error


@contextmanager
def _lend(pool: Pool) -> Iterator[Client]:
    with _failing_as_unavailable(), pool.lend() as client:
        yield client


def _stage_inserts_in(folder: Path) -> None:
    """The driver writes each insert to a temporary file. After a crash those must not linger in /tmp."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(mode=0o700, exist_ok=True)
    tempfile.tempdir = str(folder)
