"""The embedded store's write-ahead log.

An insert into ClickHouse writes a folder of files, which later has to be merged. Appending to one file makes
a request as safe for a small part of the cost, and many requests then share an insert.
"""

import logging
import os
import shutil
import time
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from threading import Condition, Lock, Thread
from typing import Any, NamedTuple

from msgspec import msgpack

from spanfold.config.intervals import INTERVALS
from spanfold.errors import UnavailableError
from spanfold.model.record import TraceKey
from spanfold.storage.engine import log_files

logger = logging.getLogger(__name__)

_FLUSH_BYTES = 24 * 2**20
_WAIT_SECONDS = 5
_SHARED = "origin"


class Rows(NamedTuple):
    table: str
    types: dict[str, str]
    """Each column's name and type."""
    columns: list[list[Any]]
    shared: Sequence[bytes] = ()
    """In a file, the distinct values of the column `origin`, which then holds their places."""


class Entry(NamedTuple):
    """It is stored whole or not at all."""

    rows: list[Rows]
    traces: list[tuple[str, bytes]]
    received_us: int
    """The earliest stamp in it."""


@dataclass
class _Segment:
    path: Path
    began: float = field(default_factory=time.monotonic)
    size: int = 0
    tables: dict[str, Rows] = field(default_factory=dict)
    traces: set[tuple[str, bytes]] = field(default_factory=set)
    received_us: int = 2**63

    def add(self, entry: Entry, size: int) -> None:
        for rows in entry.rows:
            held = self.tables.setdefault(rows.table, rows._replace(columns=[[] for _ in rows.columns]))
            for column, values in zip(held.columns, rows.columns, strict=True):
                column += values
        self.traces.update(entry.traces)
        self.received_us = min(self.received_us, entry.received_us)
        self.size += size


class WriteAheadLog:
    def __init__(self, folder: Path, insert: Callable[[Sequence[Rows]], None]) -> None:
        """Takes up what a crash has left. `insert` must be safe to repeat."""
        self._folder, self._insert = folder, insert
        # On a small disk it must stay well under the reserve that lets it be emptied when the disk is full.
        self._flush_bytes = min(_FLUSH_BYTES, shutil.disk_usage(folder.parent).total // 100)
        folder.mkdir(mode=0o700, exist_ok=True)
        log_files.sync_folder(folder.parent)
        self._segments = [_read(path) for path in sorted(folder.glob("*.log"))]
        self._numbers = count(int(self._segments[-1].path.stem) + 1 if self._segments else 0)
        self._file: int | None = None
        """The last segment's, while that takes entries."""
        self._stopping = False
        self._changed, self._flushing = Condition(), Lock()
        self._thread = Thread(target=self._run, name="flusher")
        self._thread.start()

    def append(self, entry: Entry) -> None:
        """Returns once the entry is on disk. Raises OSError or UnavailableError."""
        data = msgpack.encode(entry._replace(rows=[*map(_packed, entry.rows)]))
        with self._changed:
            if not self._changed.wait_for(lambda: self._size() < 2 * self._flush_bytes, _WAIT_SECONDS):
                raise UnavailableError("the store is behind; try again")
            try:
                self._write(data)
            except OSError:
                # Part of it may be there, and nothing after that could be read.
                self._close_segment()
                raise
            self._segments[-1].add(entry, len(data))
            if len(self._segments) == 1 and (self._size() >= self._flush_bytes or self._size() == len(data)):
                self._changed.notify_all()

    def traces(self) -> dict[TraceKey, int]:
        """The traces in the log, each with a time at or before the arrival of its records here."""
        with self._changed:
            return {TraceKey(*key): each.received_us for each in self._segments[::-1] for key in each.traces}

    def flush(self, traces: Collection[TraceKey] | None = None) -> None:
        """Returns once all that was appended for these traces, or for any, is in its tables."""
        if traces is not None and all(each.traces.isdisjoint(traces) for each in self._segments.copy()):
            return
        with self._flushing:
            with self._changed:
                self._close_segment()
                segments = self._segments.copy()
            for segment in segments:
                # A table is taken out once it has its rows, so that another try does not repeat it.
                for table in sorted(segment.tables, key=in_safe_order):
                    self._insert([segment.tables[table]])
                    del segment.tables[table]
                # On macOS, ClickHouse's syncs leave its files in the drive's cache, which this empties.
                log_files.sync_folder(self._folder)
                segment.path.unlink(missing_ok=True)
                log_files.sync_folder(self._folder)
                with self._changed:
                    self._segments.remove(segment)
                    self._changed.notify_all()

    def close(self) -> None:
        """What cannot be flushed now is taken up at the next start."""
        with self._changed:
            self._stopping = True
            self._changed.notify_all()
        self._thread.join()
        with suppress(UnavailableError, OSError):
            self.flush()

    def _run(self) -> None:
        while self._wait_until_due():
            try:
                self.flush()
            except Exception as error:
                logger.error("could not empty the log, and will try again: %s", error.__cause__ or error)
                with self._changed:
                    self._changed.wait_for(lambda: self._stopping, INTERVALS.check)

    def _wait_until_due(self) -> bool:
        with self._changed:
            while not self._stopping:
                if not self._segments:
                    self._changed.wait()
                    continue
                left = self._segments[0].began + INTERVALS.flush - time.monotonic()
                if (
                    left <= 0
                    or self._size() >= self._flush_bytes
                    or self._file is None
                    or len(self._segments) > 1
                ):
                    return True
                self._changed.wait(left)
            return False

    def _write(self, data: bytes) -> None:
        if self._file is None:
            path = self._folder / f"{next(self._numbers):012d}.log"
            self._file = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
            self._segments.append(_Segment(path))
            log_files.sync_folder(self._folder)
        log_files.append(self._file, data)

    def _close_segment(self) -> None:
        if self._file is not None:
            file, self._file = self._file, None
            os.close(file)
            self._changed.notify_all()

    def _size(self) -> int:
        return sum(segment.size for segment in self._segments)


def in_safe_order(table: str) -> bool:
    """Records go last, so that none is ever there without its chunks and its texts."""
    return table == "records"


def _read(path: Path) -> _Segment:
    segment = _Segment(path)
    for data in log_files.entries(path):
        if data is None:
            log_files.set_aside(path)
        else:
            entry = msgpack.decode(data, type=Entry)
            segment.add(entry._replace(rows=[*map(_unpacked, entry.rows)]), len(data))
    return segment


def _packed(rows: Rows) -> Rows:
    """Many records share one resource, which may be large."""
    if _SHARED not in rows.types:
        return rows
    columns, place = list(rows.columns), list(rows.types).index(_SHARED)
    numbers = {value: number for number, value in enumerate(dict.fromkeys(columns[place]))}
    columns[place] = [*map(numbers.__getitem__, columns[place])]
    return rows._replace(columns=columns, shared=list(numbers))


def _unpacked(rows: Rows) -> Rows:
    if rows.shared:
        place = list(rows.types).index(_SHARED)
        rows.columns[place] = [*map(rows.shared.__getitem__, rows.columns[place])]
    return rows._replace(shared=())
