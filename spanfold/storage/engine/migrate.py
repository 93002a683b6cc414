"""Applies the numbered files in `migrations/`.

ClickHouse has no transactions for DDL, so each statement there must be safe to run twice, and by two
servers at once.
"""

import re
import time
from pathlib import Path

from clickhouse_connect.driver import Client
from clickhouse_connect.driver.exceptions import DatabaseError

from spanfold.errors import StartupError
from spanfold.storage.engine.database import Database

_MIGRATIONS = Path(__file__).parents[1] / "migrations"
# TABLE_ALREADY_EXISTS, UNFINISHED, DEADLOCK_AVOIDED and CANNOT_ASSIGN_ALTER: another server is there too.
_CLASHES = (57, 341, 473, 517)
_ATTEMPTS = 60
_VERSIONS_TABLE = """
CREATE TABLE IF NOT EXISTS versions (part String, version UInt32, applied_at DateTime DEFAULT now())
ENGINE = MergeTree ORDER BY (part, version)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1
"""


def migrate(database: Database, mapping_revision: int, folder: Path = _MIGRATIONS) -> None:
    files = {int(file.name.partition("_")[0]): file for file in sorted(folder.glob("*.sql"))}
    with database.writing() as client:
        # On a replicated database, even a statement that changes nothing waits for every replica.
        if not client.command("EXISTS TABLE versions"):
            _apply(client, _replicated(_VERSIONS_TABLE) if database.is_replicated else _VERSIONS_TABLE)
        rows = client.query("SELECT part, max(version) FROM versions GROUP BY part").result_rows
        stored = {"schema": 0, "mapping": 0} | {row[0]: row[1] for row in rows}
        known = {"schema": max(files), "mapping": mapping_revision}
        for part, version in stored.items():
            if version > known.get(part, 0):
                raise StartupError(
                    f"the store was written by a newer Spanfold ({part} version {version}; this one knows "
                    f"{known.get(part, 0)}): upgrade Spanfold, or use another --data-dir"
                )

    for number in (number for number in files if number > stored["schema"]):
        # A migration must also see the records that a crash has left in the write-ahead log.
        with database.apart() as client:
            for statement in filter(str.strip, files[number].read_text(encoding="utf-8").split(";\n")):
                _apply(client, _replicated(statement) if database.is_replicated else statement)
        _note(database, "schema", number)
    if mapping_revision > stored["mapping"]:
        _note(database, "mapping", mapping_revision)


def _note(database: Database, part: str, version: int) -> None:
    with database.writing() as client:
        client.command(
            "INSERT INTO versions (part, version) SELECT {part:String}, {version:UInt32}",
            {"part": part, "version": version},
        )


def _replicated(statement: str) -> str:
    """In a Replicated database, each table's path in Keeper follows from its id."""
    return re.sub(r"ENGINE = (\w*MergeTree)", r"ENGINE = Replicated\1", statement)


def _apply(client: Client, statement: str) -> None:
    for attempts_left in reversed(range(_ATTEMPTS)):
        try:
            client.command(statement)
            return
        except DatabaseError as error:
            if error.code not in _CLASHES or not attempts_left:
                raise
            time.sleep(1)
