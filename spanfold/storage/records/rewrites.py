"""Takes the earlier bytes of rewritten records off the disk.

A record is rewritten by storing it again with its id and a higher revision, which every read prefers.
"""

from collections.abc import Sequence

from spanfold.model.record import StoredRecord, TraceKey
from spanfold.storage.engine.database import COMMIT_SLACK_US, Database
from spanfold.storage.engine.removal import Removal
from spanfold.storage.records.deletions import remove_outdated_rows

_COLUMNS = {
    "workspace": "LowCardinality(String)",
    "trace_id": "FixedString(16)",
    "record_id": "UInt64",
    "revision": "UInt16",
    "at": "DateTime64(6, 'UTC')",
}
_COPY = "workspace, trace_id, record_id, revision"
_TRACES = "SELECT workspace, trace_id FROM rewritten_records"
# A note counts only once its record is stored, so that no purge can take a record's only copy.
_IS_OUTDATED = (
    f"({_COPY}) IN (SELECT workspace, trace_id, record_id, toUInt16(arrayJoin(range(revision))) FROM records "
    f"WHERE ({_COPY}) IN (SELECT {_COPY} FROM rewritten_records))"
)


class Rewrites:
    def __init__(self, database: Database) -> None:
        self._database = database

    def note(self, rewritten: Sequence[StoredRecord]) -> None:
        """Call before they are stored, so that no crash leaves the earlier bytes unknown."""
        now_us = self._database.now_us()
        rows = [(*each.key, each.record.record_id, each.stamp.revision, now_us) for each in rewritten]
        if rows:
            with self._database.writing() as client:
                client.insert(
                    "rewritten_records", rows, list(_COLUMNS), column_type_names=list(_COLUMNS.values())
                )

    def purge(self, removal: Removal) -> list[TraceKey]:
        """Returns the traces that may have chunks which no record uses any more."""
        with self._database.apart() as client:
            if not client.query(f"{_TRACES} LIMIT 1").result_rows:
                return []
            chunked = client.query(
                f"SELECT DISTINCT workspace, trace_id FROM chunks WHERE (workspace, trace_id) IN ({_TRACES})",
                query_formats={"FixedString": "bytes"},
            ).result_rows
        for table in ("texts", "records"):
            removal.remove(table, _IS_OUTDATED, {})
        remove_outdated_rows(removal, _TRACES)
        return [TraceKey(*row) for row in chunked]

    def forget(self, removal: Removal, purge_began_us: int) -> None:
        """Call after a whole purge. A recent note stays, since its record may have been on the way."""
        before = {"at": purge_began_us - COMMIT_SLACK_US}
        removal.remove("rewritten_records", "at < fromUnixTimestamp64Micro({at:Int64})", before)
