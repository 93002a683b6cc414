"""The runs in Spanfold's own Parquet, where a large one takes several rows."""

import json
from collections.abc import Iterator
from itertools import groupby
from tempfile import TemporaryFile
from typing import IO, Any

from spanfold.exporter.parquet import PART, PART_COUNT, read_parquet
from spanfold.importer.items import Bad
from spanfold.model.posted import STEP_KEYS
from spanfold.otlp.long_json import ArrayOnDisk

_Row = dict[str, Any]


def parquet_runs(file: IO[bytes]) -> Iterator[tuple[str, _Row] | Bad]:
    """Each with its place. A large run's steps are on disk until the next run is asked for."""
    first_row = 0

    def first_row_of(numbered: tuple[int, _Row]) -> int:
        nonlocal first_row
        number, row = numbered
        first_row = first_row if row.get(PART) and first_row else number
        return first_row

    for number, group in groupby(enumerate(read_parquet(file), 1), first_row_of):
        rows = (row for _, row in group)
        run, place = next(rows), f"row {number}"
        part, count = run.pop(PART, 0), run.pop(PART_COUNT, 1) or 1
        if part:
            yield Bad(place, _out_of_place(run))
            continue
        if count == 1:
            yield place, run | {key: json.loads(cell) for key, cell in run.items() if _is_json(key, cell)}
        else:
            with TemporaryFile() as steps:
                joined = _joined(run, count, rows, steps)
                yield (place, joined) if joined else Bad(place, _out_of_place(run))
        if stray := next((row for row in rows if row.get("id") != run.get("id")), None):
            yield Bad(f"after {place}", _out_of_place(stray))


def _is_json(key: str, cell: Any) -> bool:
    """Another tool may write the steps as lists."""
    return key in STEP_KEYS and isinstance(cell, bytes)


def _joined(run: _Row, count: int, rows: Iterator[_Row], file: IO[bytes]) -> _Row | None:
    """None if a row is missing, as after the file was filtered or sorted."""
    arrays = {key: ArrayOnDisk(file) for key in STEP_KEYS}
    _add_steps(run, arrays)
    for part in range(1, count):
        row = next(rows, {})
        if (row.get("id"), row.get(PART)) != (run.get("id"), part):
            return None
        _add_steps(row, arrays)
    return run | arrays


def _add_steps(row: _Row, arrays: dict[str, ArrayOnDisk]) -> None:
    for key, array in arrays.items():
        array.extend(row.pop(key, None) or b"[]")


def _out_of_place(row: _Row) -> str:
    return f"the rows of the run {row.get('id')} must all be there, together and in the order of `{PART}`"
