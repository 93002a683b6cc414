"""The parts that ClickHouse found damaged, and the damaged files of the write-ahead log.

ClickHouse moves its parts to `detached/` and opens the rest, without a word.
"""

from typing import NamedTuple

from spanfold.storage.engine.database import Database


class DamagedPart(NamedTuple):
    table: str
    path: str


def damaged_parts(database: Database) -> list[DamagedPart]:
    """A replicated table is left out: it fetches such a part again from another replica."""
    if database.is_replicated:
        return []
    with database.writing() as client:
        rows = client.query(
            "SELECT table, path FROM system.detached_parts "
            "WHERE database = currentDatabase() AND startsWith(ifNull(reason, ''), 'broken') ORDER BY "
            "table, path"
        ).result_rows
    return [DamagedPart(*row) for row in rows] + [
        DamagedPart("log", str(path)) for path in database.damaged_files()
    ]
