"""Which values of a field the runs have."""

from collections.abc import Collection
from typing import Any

from more_itertools import constrained_batches

from spanfold.model.groupings import Grouping
from spanfold.storage.engine.database import PARAMETER_CHARS, Database
from spanfold.storage.runs.filters import Selection, without_searches
from spanfold.storage.runs.groupings import bind, key_of


class ValueStore:
    def __init__(self, database: Database) -> None:
        self._database = database

    def of(self, selection: Selection, field: str) -> set[str]:
        return self._distinct(field, *without_searches(selection))

    def in_use(self, workspace: str, field: str, among: Collection[str]) -> set[str]:
        found = set()
        for some in constrained_batches(among, PARAMETER_CHARS, get_len=lambda text: len(text) + 4):
            values: dict[str, Any] = {"workspace": workspace}
            is_among = f"value IN {bind(values, list(some), 'Array(String)')}"
            found |= self._distinct(field, f"workspace = {{workspace:String}} AND {is_among}", values)
        return found

    def _distinct(self, field: str, condition: str, values: dict[str, Any]) -> set[str]:
        value = key_of(Grouping.read(field), values)
        with self._database.apart() as client:
            rows = client.query(f"SELECT DISTINCT {value} AS value FROM runs FINAL WHERE {condition}", values)
            return {each for (each,) in rows.result_rows if each}
