"""The rows of Parquet, and of the ways in which pandas writes a table as JSON."""

from collections.abc import Callable, Iterator
from datetime import datetime
from typing import IO, Any

from spanfold.importer.items import Row

Recognises = Callable[[dict[str, Any]], bool]


def parquet_rows(file: IO[bytes], recognises: Recognises) -> Iterator[Row] | None:
    """None unless its columns are ones that we know."""
    # Loaded here so that other formats do not wait for Arrow.
    import pyarrow.parquet as pq

    table = pq.ParquetFile(file)
    if not recognises(dict.fromkeys(table.schema_arrow.names)):
        return None
    batches = table.iter_batches(batch_size=64)
    rows = (row for batch in batches for row in batch.to_pylist(maps_as_pydicts="lossy"))
    return (Row(f"row {number}", _plain(row)) for number, row in enumerate(rows, 1))


def _plain(cell: Any) -> Any:
    """As JSON would have it."""
    if isinstance(cell, dict):
        return {_plain(key): _plain(item) for key, item in cell.items()}
    if isinstance(cell, list):
        return [_plain(item) for item in cell]
    if isinstance(cell, bytes):
        return cell.decode(errors="replace")
    return cell.isoformat() if isinstance(cell, datetime) else cell


def json_rows(value: dict[str, Any], recognises: Recognises) -> list[Any] | None:
    """The rows of an API's page or of a dataframe, if they are rows that we know."""
    rows: list[Any]
    if isinstance(data := value.get("data"), list):
        if not data:
            return []
        columns = value.get("columns")
        rows = [
            dict(zip(map(str, columns), row, strict=False))
            if isinstance(columns, list) and isinstance(row, list)
            else row
            for row in data
        ]
    elif not all(isinstance(each, dict) for each in value.values()):
        return None
    elif recognises(value):
        labels = next(iter(value.values()))
        rows = [
            {"index": label} | {name: column.get(label) for name, column in value.items()} for label in labels
        ]
    else:
        rows = [{"index": label} | row for label, row in value.items()]
    return rows if any(isinstance(row, dict) and recognises(row) for row in rows) else None
