"""The rows of CSV, of Parquet, and of the ways in which pandas writes a table as JSON."""

import csv
import json
from collections import deque
from collections.abc import Callable, Iterator
from datetime import datetime
from io import BufferedReader, TextIOWrapper
from typing import IO, Any

from spanfold.importer.items import Bad, Row

Recognises = Callable[[dict[str, Any]], bool]

# One cell may hold a whole conversation.
csv.field_size_limit(2**31 - 1)


def csv_delimiter(head: bytes, recognises: Recognises) -> str | None:
    """None unless the file begins with a header that we know. Spreadsheets may save with any of these."""
    first_line = next(iter(head.decode(json.detect_encoding(head), "replace").splitlines()), "")
    if first_line.lstrip().startswith(("{", "[")):
        return None
    for delimiter in ",;\t":
        if recognises(dict.fromkeys(next(csv.reader([first_line], delimiter=delimiter), []))):
            return delimiter
    return None


def csv_rows(file: BufferedReader, delimiter: str) -> Iterator[Row | Bad]:
    """Closes the file."""
    with TextIOWrapper(file, json.detect_encoding(file.peek(4)[:4]), "surrogateescape") as text:
        header = next(csv.reader(text, delimiter=delimiter))
        lines = _Lines(enumerate(text, 2))
        reader = csv.reader(lines, delimiter=delimiter, strict=True)
        reported_until = 0
        while True:
            lines.taken.clear()
            try:
                if (cells := next(reader, None)) is None:
                    return
                if not any(cells):
                    continue
                if len(cells) != len(header):
                    raise csv.Error(f"it has {len(cells)} cells, and the header has {len(header)}")
                yield Row(f"line {lines.taken[0][0]}", dict(zip(header, cells, strict=True)))
            except csv.Error as error:
                if (number := lines.taken[0][0]) > reported_until:
                    yield Bad(f"line {number}", f"not valid CSV: {error}")
                    reported_until = lines.taken[-1][0] - 1
                # A quote that was left open has swallowed the lines after it, which may be good rows.
                lines.again.extendleft(reversed(lines.taken[1:]))


class _Lines:
    def __init__(self, numbered: Iterator[tuple[int, str]]) -> None:
        self._numbered = numbered
        self.taken: list[tuple[int, str]] = []
        self.again: deque[tuple[int, str]] = deque()

    def __iter__(self) -> "_Lines":
        return self

    def __next__(self) -> str:
        self.taken.append(self.again.popleft() if self.again else next(self._numbered))
        return self.taken[-1][1]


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
