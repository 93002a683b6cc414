"""Runs in Parquet: one row a run, with a typed column for each plain field and JSON for the rest."""

import json
from collections.abc import Iterable, Iterator
from datetime import datetime
from types import NoneType, UnionType
from typing import IO, Any, Literal, Union, get_args, get_origin, get_type_hints

import pyarrow as pa
import pyarrow.parquet as pq

from spanfold.model.trace import RunTrace

_GROUP_BYTES = 32 * 2**20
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


_SCHEMA = pa.schema(
    [(name, _column_type(hint)) for name, hint in (get_type_hints(RunTrace) | {"annotations": list}).items()]
)


def write_parquet(lines: Iterable[bytes], file: IO[bytes]) -> None:
    with pq.ParquetWriter(file, _SCHEMA, compression="zstd") as writer:
        runs, size = [], 0
        for line in lines:
            runs.append(json.loads(line))
            size += len(line)
            if size > _GROUP_BYTES:
                writer.write_table(_table(runs))
                runs, size = [], 0
        if runs:
            writer.write_table(_table(runs))


def read_parquet(file: IO[bytes]) -> Iterator[dict[str, Any]]:
    """Raises ValueError or OSError for a file that is broken."""
    for batch in pq.ParquetFile(file).iter_batches(batch_size=64):
        for row in batch.to_pylist():
            yield {name: _from_cell(name, cell) for name, cell in row.items()}


def _table(runs: list[dict[str, Any]]) -> Any:
    return pa.table(
        [
            pa.array([_to_cell(column.type, run[column.name]) for run in runs], column.type)
            for column in _SCHEMA
        ],
        schema=_SCHEMA,
    )


def _to_cell(column_type: Any, value: Any) -> Any:
    if value is not None and column_type == _JSON:
        return json.dumps(value, ensure_ascii=False)
    return datetime.fromisoformat(value) if column_type == _TYPES[datetime] else value


def _from_cell(name: str, cell: Any) -> Any:
    if isinstance(cell, str) and name in _SCHEMA.names and _SCHEMA.field(name).type == _JSON:
        return json.loads(cell)
    return cell.isoformat() if isinstance(cell, datetime) else cell
