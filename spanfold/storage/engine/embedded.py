"""The store in the data folder: ClickHouse inside this process, behind a write-ahead log."""

import shutil
import tempfile
from collections.abc import Callable, Collection, Sequence
from functools import partial
from pathlib import Path

import clickhouse_connect

from spanfold.errors import DiskFullError, StartupError
from spanfold.model.record import TraceKey
from spanfold.storage.engine.database import (
    DATABASE,
    SESSION_SETTINGS,
    Database,
    failing_as_unavailable,
    opening,
)
from spanfold.storage.engine.disk import LocalDisk
from spanfold.storage.engine.log_files import DAMAGED
from spanfold.storage.engine.write_ahead import Entry, Rows, WriteAheadLog


class EmbeddedDatabase(Database):
    # Its one writer commits in order. This covers a restart after the clock has gone back.
    commit_slack_us = 10 * 10**6

    def __init__(self, data_dir: Path) -> None:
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
            settings=SESSION_SETTINGS | {"local_filesystem_read_method": "pread"},
            chdb_options={"config-file": str(Path(__file__).with_name("embedded.xml"))},
        )
        self._remembered: dict[str, str | None] = {}
        # The engine runs for as long as it has a client, so the pool gets one before the first is closed.
        with opening(str(path)), connect() as first:
            first.command(f"CREATE DATABASE IF NOT EXISTS {DATABASE}")
            ours = partial(connect, database=DATABASE)
            super().__init__(ours, str(path), patient=ours)
            self.disk = LocalDisk(path, self._largest_part)
        self._log = WriteAheadLog(path.with_name("log"), self._insert_the_acknowledged)

    def recall(self, name: str, load: Callable[[], str | None]) -> str | None:
        return (
            self._remembered[name] if name in self._remembered else self._remembered.setdefault(name, load())
        )

    def remember(self, name: str, value: str) -> None:
        self._remembered[name] = value

    def store(self, entry: Entry) -> None:
        with failing_as_unavailable():
            self._log.append(entry)

    def traces_in_the_log(self) -> dict[TraceKey, int]:
        return self._log.traces()

    def damaged_files(self) -> list[Path]:
        return sorted(Path(self.place).with_name(DAMAGED).glob("*.log"))

    def close(self) -> None:
        self._log.close()
        self.disk.close()
        super().close()

    def _fill_the_tables(self, traces: Collection[TraceKey] | None) -> None:
        with failing_as_unavailable():
            self._log.flush(traces)

    def _insert_the_acknowledged(self, tables: Sequence[Rows]) -> None:
        """Reading and deleting wait for these, so they may use the disk's reserve."""
        try:
            self._insert(tables)
        except DiskFullError:
            self.disk.make_room_to_delete()
            self._insert(tables)

    def _largest_part(self) -> int:
        with self.writing() as client:
            query = (
                "SELECT max(bytes_on_disk) FROM system.parts WHERE database = currentDatabase() AND active"
            )
            return int(client.query(query).result_rows[0][0])


def _stage_inserts_in(folder: Path) -> None:
    """The driver writes each insert to a temporary file. After a crash those must not linger in /tmp."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(mode=0o700, exist_ok=True)
    tempfile.tempdir = str(folder)
