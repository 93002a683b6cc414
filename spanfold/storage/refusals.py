"""Requests that were refused whole, by their sender."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from spanfold.model.record import from_micros
from spanfold.storage.engine.database import Database

_WEEK_US = 7 * 86_400 * 10**6
_LISTED = 100


class Refused(NamedTuple):
    workspace: str
    key_id: str
    address: str
    user_agent: str
    protocol: str
    reason: str
    message: str


_COLUMNS = ", ".join(Refused._fields)
_TYPES = (
    "LowCardinality(String)", "String", "String", "String", "LowCardinality(String)",
    "LowCardinality(String)", "String", "Date", "Int64", "UInt64",
)  # fmt: skip
_RECENT = f"""
SELECT {_COLUMNS}, max(last_us) AS latest, sum(requests) FROM refusals
WHERE workspace IN {{workspaces:Array(String)}} AND last_us > {{since:Int64}}
GROUP BY {_COLUMNS} ORDER BY latest DESC, {_COLUMNS} LIMIT {_LISTED} BY workspace
"""


class RefusalStore:
    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, counts: Mapping[Refused, tuple[int, int]]) -> None:
        """Takes the time of each one's last request, and how many there were."""
        if rows := [(*each, from_micros(us).date(), us, count) for each, (us, count) in counts.items()]:
            with self._database.writing() as client:
                columns = (*Refused._fields, "day", "last_us", "requests")
                client.insert("refusals", rows, columns, column_type_names=_TYPES)

    def of_the_last_week(self, workspaces: Sequence[str]) -> list[tuple[Refused, int, int]]:
        values = {"workspaces": workspaces, "since": self._database.now_us() - _WEEK_US}
        with self._database.reading() as client:
            return [
                (Refused(*row[:-2]), row[-2], row[-1]) for row in client.query(_RECENT, values).result_rows
            ]
