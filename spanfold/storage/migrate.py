"""Applies the numbered files in `migrations/`.

ClickHouse has no transactions for DDL, so each statement there must be safe to run twice.
"""

from pathlib import Path

from spanfold.errors import StartupError
from spanfold.storage.database import Database

_MIGRATIONS = Path(__file__).with_name("migrations")
_VERSIONS_TABLE = """
CREATE TABLE IF NOT EXISTS versions (part String, version UInt32, applied_at DateTime DEFAULT now())
ENGINE = MergeTree ORDER BY (part, version)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1
"""


def migrate(database: Database, mapping_revision: int, folder: Path = _MIGRATIONS) -> None:
    files = {int(file.name.partition("_")[0]): file for file in sorted(folder.glob("*.sql"))}
    with database.writing() as client:
        client.command(_VERSIONS_TABLE)
        rows = client.query("SELECT part, max(version) FROM versions GROUP BY part").result_rows
        stored = {"schema": 0, "mapping": 0} | {row[0]: row[1] for row in rows}
        known = {"schema": max(files), "mapping": mapping_revision}
        for part, version in stored.items():
            if version > known.get(part, 0):
                raise StartupError(
                    f"the store was written by a newer Spanfold ({part} version {version}; this one knows "
                    f"{known.get(part, 0)}): upgrade Spanfold, or use another --data-dir"
                )

        def note(part: str, version: int) -> None:
            client.command(
                "INSERT INTO versions (part, version) SELECT {part:String}, {version:UInt32}",
                {"part": part, "version": version},
            )

        for number, file in files.items():
            if number > stored["schema"]:
                for statement in file.read_text(encoding="utf-8").split(";\n"):
                    if statement.strip():
                        client.command(statement)
                note("schema", number)
        if mapping_revision > stored["mapping"]:
            note("mapping", mapping_revision)
