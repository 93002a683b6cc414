"""Runs in Parquet: one row a run, with a typed column for each plain field and JSON for the rest.

A run that is too large for one row goes on in further rows, which have only its id and more of its steps.
"""

import json
from collections.abc import Iterable, Iterator
from datetime import datetime
from types import NoneType, UnionType
from typing import IO, Any, Literal, Union, get_args, get_origin, get_type_hints

import pyarrow as pa
import pyarrow.parquet as pq
from more_itertools import chunked

from spanfold.model.flat_steps import column_hints
from spanfold.model.posted import STEP_KEYS
from spanfold.model.trace import RunTrace
from spanfold.otlp import long_lines
from spanfold.otlp.long_json import ArrayOnDisk, read_object

PART, PART_COUNT = "part", "part_count"

_GROUP_BYTES = 8 * 2**20
_BATCH_ROWS = 64
_FLAT_GROUP_ROWS = 20_000
# Arrow's default of 1 looks back too little to find the history that a long run's calls repeat.
_ZSTD_LEVEL = 3
_JSON = pa.json_()
_TYPES = {
    str: pa.string(),
    int: pa.int64(),
    float: pa.float64(),
    bool: pa.bool_(),
    datetime: pa.timestamp("us", "UTC"),
    list[str]: pa.list_(pa.string()),
}


def _column_type(hint: Any) -> Any:
    if get_origin(hint) in (Union, UnionType):
        hint = next(each for each in get_args(hint) if each is not NoneType)
    return pa.string() if get_origin(hint) is Literal else _TYPES.get(hint, _JSON)


_HINTS = get_type_hints(RunTrace) | {"annotations": list, PART: int, PART_COUNT: int}
_SCHEMA = pa.schema([(name, _column_type(hint)) for name, hint in _HINTS.items()])
_COLUMN_TYPES = {column.name: column.type for column in _SCHEMA}
# Statistics and dictionaries of the steps help no query, and would each hold copies of the largest cells.
_SUMMARISED = [
    f"{name}.list.element" if pa.types.is_list(column_type) else name
    for name, column_type in _COLUMN_TYPES.items()
    if name not in STEP_KEYS
]

_Cells = dict[str, Any]


def write_parquet(pieces: Iterable[bytes], file: IO[bytes]) -> None:
    """Takes RunTrace JSON lines, cut anywhere."""
    with pq.ParquetWriter(
        file,
        _SCHEMA,
        compression="zstd",
        compression_level=_ZSTD_LEVEL,
        use_dictionary=_SUMMARISED,
        write_statistics=_SUMMARISED,
    ) as writer:
        rows, size = [], 0
        for line in long_lines.split_lines(pieces):
            for row, row_size in _rows(line):
                rows.append(row)
                if (size := size + row_size) >= _GROUP_BYTES:
                    writer.write_table(_table(rows))
                    rows, size = [], 0
        if rows:
            writer.write_table(_table(rows))


def write_flat_parquet(table: str, pieces: Iterable[bytes], file: IO[bytes]) -> None:
    """Takes the JSON lines of `calls` or `tools`, cut anywhere."""
    types = {name: _column_type(hint) for name, hint in column_hints(table).items()}
    schema = pa.schema((types := types | {"metadata": pa.map_(pa.string(), pa.string())}).items())
    rows = (
        json.loads(line if isinstance(line, bytes) else line.read())
        for line in long_lines.split_lines(pieces)
    )
    with pq.ParquetWriter(file, schema, compression="zstd") as writer:
        for group in chunked(rows, _FLAT_GROUP_ROWS):
            columns = [
                pa.array([_to_cell(kind, row[name]) for row in group], kind) for name, kind in types.items()
            ]
            writer.write_table(pa.table(columns, schema=schema))


def read_parquet(file: IO[bytes]) -> Iterator[dict[str, Any]]:
    """Each row, with its steps left as JSON in UTF-8. Raises ValueError or OSError for a broken file."""
    table = pq.ParquetFile(file, pre_buffer=False, buffer_size=2**20)
    for index in range(table.num_row_groups):
        # Another tool may have written the file again, with far larger groups.
        group = table.metadata.row_group(index)
        rows = min(max(group.num_rows * _GROUP_BYTES // (group.total_byte_size or 1), 1), _BATCH_ROWS)
        for batch in table.iter_batches(rows, [index], use_threads=False):
            for row in _with_steps_as_bytes(batch).to_pylist():
                yield {name: _from_cell(name, cell) for name, cell in row.items()}


def _with_steps_as_bytes(batch: Any) -> Any:
    """One emoji would make Python's text of them four times as large."""
    for index, name in enumerate(batch.schema.names):
        if name in STEP_KEYS and not pa.types.is_nested(batch[name].type):
            batch = batch.set_column(index, name, batch[name].cast(pa.large_binary()))
    return batch


def _rows(line: bytes | IO[bytes]) -> Iterator[tuple[_Cells, int]]:
    """Each with its size, roughly."""
    if isinstance(line, bytes):
        yield _cells(json.loads(line) | {PART: 0, PART_COUNT: 1}), len(line)
        return
    run = read_object(line, STEP_KEYS)
    assert run is not None, "the server gives an object a line"
    arrays = {key: run.pop(key) for key in STEP_KEYS}
    parts = _parts(arrays)
    for number, part in enumerate(parts):
        own = {"id": run["id"]} if number else run | {PART_COUNT: len(parts)}
        steps = {key: b"[%b]" % b",".join(map(arrays[key].text_at, part[key])) for key in STEP_KEYS}
        yield _cells(own | {PART: number}) | steps, long_lines.LINE_BYTES


def _parts(arrays: dict[str, ArrayOnDisk]) -> list[dict[str, list[range]]]:
    """For each row of a large run, the places of its steps."""
    parts: list[dict[str, list[range]]] = [{key: [] for key in arrays}]
    size = 0
    for key, array in arrays.items():
        for place in array.places:
            if size and size + len(place) > long_lines.LINE_BYTES:
                parts.append({key: [] for key in arrays})
                size = 0
            parts[-1][key].append(place)
            size += len(place)
    return parts


def _cells(fields: dict[str, Any]) -> _Cells:
    return {name: _to_cell(column_type, fields.get(name)) for name, column_type in _COLUMN_TYPES.items()}


def _table(rows: list[_Cells]) -> Any:
    columns = [pa.array([row[column.name] for row in rows], column.type) for column in _SCHEMA]
    return pa.table(columns, schema=_SCHEMA)


def _to_cell(column_type: Any, value: Any) -> Any:
    if value is None:
        return None
    if column_type == _JSON:
        return json.dumps(value, ensure_ascii=False).encode()
    return datetime.fromisoformat(value) if column_type == _TYPES[datetime] else value


def _from_cell(name: str, cell: Any) -> Any:
    if isinstance(cell, str) and _COLUMN_TYPES.get(name) == _JSON:
        return json.loads(cell)
    return cell.isoformat() if isinstance(cell, datetime) else cell
