"""A dataset's version as a file."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import asdict
from tempfile import TemporaryFile

from more_itertools import constrained_batches

from spanfold.evaluation.datasets.shapes import DatasetRow

_GROUP_CHARS = 8 * 2**20
_TEXTS = ("id", "trace_id", "agent_name", "input", "expected_output", "messages", "tools")


def as_chat_lines(rows: Iterable[DatasetRow]) -> Iterator[bytes]:
    """Only what fine-tuning takes. A row with no question or no expected output would teach nothing."""
    for row in rows:
        if row.expected_output and len(row.messages) > 1:
            example = {"messages": row.messages} | ({"tools": row.tools} if row.tools else {})
            # As ASCII, since the SDK splits the file at every line break that Unicode has.
            yield json.dumps(example).encode() + b"\n"


def as_parquet(rows: Iterable[DatasetRow]) -> Iterator[bytes]:
    """Every row, with its messages and tools as JSON."""
    # Loaded here so that a server which exports no Parquet never holds Arrow.
    import pyarrow as pa
    import pyarrow.parquet as pq

    schema = pa.schema([*((name, pa.string()) for name in _TEXTS), ("is_corrected", pa.bool_())])
    cells = (
        asdict(row)
        | {name: json.dumps(getattr(row, name), ensure_ascii=False) for name in ("messages", "tools")}
        for row in rows
    )
    with TemporaryFile() as file:
        with pq.ParquetWriter(file, schema, compression="zstd") as writer:
            for group in constrained_batches(
                cells, _GROUP_CHARS, get_len=lambda row: len(row["messages"]), strict=False
            ):
                writer.write_table(pa.Table.from_pylist(list(group), schema))
        file.seek(0)
        yield from iter(lambda: file.read(2**20), b"")
