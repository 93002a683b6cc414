"""The `records` table in the order of arrival, for forwarding."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from spanfold.model.record import GAP_WRITER, TOMBSTONE_WRITER, StoredRecord
from spanfold.storage.engine.database import Database
from spanfold.storage.records.whole import ARRIVAL, IN_WORKSPACES, read_pieces

_PLANNED_INSERTS = 5000


class Insert(NamedTuple):
    received_us: int
    writer: int
    records: int


class Arrivals:
    def __init__(self, database: Database, workspaces: list[str]) -> None:
        """Covers those workspaces, or all if none is named."""
        self._database, self._workspaces = database, workspaces

    def after(self, floor_us: int, by_writer: Mapping[int, int], of_logs: bool) -> tuple[list[Insert], bool]:
        """The next inserts in the order of their stamps, and whether those are all that there are now."""
        rows = self._rows(
            f"SELECT {ARRIVAL} AS arrival, writer, count() FROM records "
            f"WHERE received_at > fromUnixTimestamp64Micro({{floor:Int64}}) AND {IN_WORKSPACES} "
            f"AND writer NOT IN {TOMBSTONE_WRITER, GAP_WRITER} AND is_log = {int(of_logs)} "
            "AND arrival > transform(writer, {writers:Array(UInt32)}, {arrivals:Array(Int64)}, toInt64(0)) "
            f"GROUP BY arrival, writer ORDER BY arrival, writer LIMIT {_PLANNED_INSERTS} "
            "SETTINGS max_threads = 1",
            {
                "floor": floor_us,
                "workspaces": self._workspaces,
                "writers": [0, *by_writer],
                "arrivals": [0, *by_writer.values()],
            },
        )
        return [Insert(*row) for row in rows], len(rows) < _PLANNED_INSERTS

    def writers_between(self, after_us: int, up_to_us: int) -> list[int]:
        rows = self._rows(
            "SELECT DISTINCT writer FROM records WHERE received_at > fromUnixTimestamp64Micro({after:Int64}) "
            "AND received_at <= fromUnixTimestamp64Micro({last:Int64})",
            {"after": after_us, "last": up_to_us},
        )
        return [writer for (writer,) in rows]

    def records_of(self, inserts: Sequence[Insert], of_logs: bool) -> Iterator[list[StoredRecord]]:
        condition = (
            "received_at BETWEEN fromUnixTimestamp64Micro({first:Int64}) AND "
            f"fromUnixTimestamp64Micro({{last:Int64}}) AND is_log = {int(of_logs)} "
            f"AND ({ARRIVAL}, writer) IN {{inserts:Array(Tuple(Int64, UInt32))}} AND {IN_WORKSPACES}"
        )
        values = {
            "first": inserts[0].received_us,
            "last": inserts[-1].received_us,
            "inserts": [insert[:2] for insert in inserts],
            "workspaces": self._workspaces,
        }
        with self._database.apart(()) as client:
            yield from read_pieces(client, condition, values)

    def _rows(self, query: str, values: dict[str, Any]) -> Sequence[Sequence[Any]]:
        with self._database.apart() as client:
            return client.query(query, values).result_rows
