"""The bytes of one run's records."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from operator import itemgetter
from typing import Any

from clickhouse_connect.driver import Client
from clickhouse_connect.driver.exceptions import DatabaseError

from spanfold.errors import TooLargeError
from spanfold.model.record import StoredContent, StoredFacts, TraceKey
from spanfold.storage.engine.database import Database
from spanfold.storage.records.chunks import Assembler, Chunked
from spanfold.storage.records.queries import (
    MANY_TRACES,
    ONE_TRACE,
    SOME_RECORDS,
    TOO_MANY_ROWS_OR_BYTES,
    in_groups,
    of_records,
    one_trace,
    read_columns,
)
from spanfold.storage.records.table import FACTS, RecordStore

MAX_CONTENT_BYTES = 256 * 2**20
_CONTENT = (
    "trace_id AS home, record_id AS id, is_log, origin, payload, chunked_size, shelf, chunk_ids, "
    "revision AS own_revision"
)
_CONTENT_COLUMNS = _CONTENT.count(",") + 1
_Rows = list[tuple[Any, ...]]

Wanted = Mapping[TraceKey, Collection[int] | None]
"""Of each trace, the given records or else all. The traces are of one workspace."""


class ContentReader(RecordStore):
    """A reader serves one request, and remembers chunks from one read to the next."""

    def __init__(self, database: Database, read_ahead_bytes: int = 0) -> None:
        """A single trace's bytes are read with its facts if they fit `read_ahead_bytes`, to save a query."""
        super().__init__(database)
        self._assembler = Assembler()
        self._read_ahead_bytes = read_ahead_bytes
        self._read_ahead: dict[TraceKey, _Rows] = {}

    def facts_of(self, keys: Collection[TraceKey]) -> dict[TraceKey, list[StoredFacts]]:
        if len(keys) == 1 and self._read_ahead_bytes:
            with suppress(TooLargeError), self._database.reading_records(keys) as client:
                (key,) = keys
                rows = _rows(
                    client, f"{_CONTENT}, {FACTS}", ONE_TRACE, one_trace(key), self._read_ahead_bytes
                )
                self._read_ahead[key] = [row[:_CONTENT_COLUMNS] for row in rows]
                return {key: [row[_CONTENT_COLUMNS:] for row in rows]} if rows else {}
        return super().facts_of(keys)

    def read(self, wanted: Wanted, limit: int = MAX_CONTENT_BYTES) -> dict[int, StoredContent]:
        """Gives the content by record id. Raises TooLargeError past the limit of bytes."""
        content, chunked, size = {}, dict[int, Chunked](), 0
        keys = {key.trace_id: key for key in wanted}
        with self._database.reading_records(wanted) as client:
            for rows in self._pieces(client, wanted, limit):
                # The latest revision comes last, since an earlier one may hold what has been taken out.
                for row in sorted(rows, key=itemgetter(-1)):
                    home, record_id, is_log, origin, payload, chunked_size, conversation, chunk_ids, _ = row
                    # The store holds a resource once, but a response repeats it for each span.
                    size += 0 if record_id in content else len(origin) + len(payload) + chunked_size
                    content[record_id] = StoredContent(is_log, origin, payload)
                    chunked.pop(record_id, None)
                    if chunk_ids:
                        chunked[record_id] = Chunked(keys[home], conversation, chunk_ids)
                if size > limit:
                    raise _too_large(limit)
            payloads = self._assembler.payloads(client, list(chunked.values()))
        for record_id, payload in zip(chunked, payloads, strict=True):
            content[record_id] = content[record_id]._replace(payload=payload)
        return content

    def sizes(self, keys: Collection[TraceKey]) -> dict[int, int]:
        """The bytes of each record of these traces, by its id."""
        sizes: dict[int, int] = {}
        size = "length(origin) + length(payload) + chunked_size"
        with self._database.reading_records(keys) as client:
            for values in in_groups(keys):
                query = f"SELECT record_id, {size} FROM records PREWHERE {MANY_TRACES}"
                sizes.update(zip(*read_columns(client, query, values), strict=True))
        return sizes

    def _pieces(self, client: Client, wanted: Wanted, limit: int) -> Iterator[_Rows]:
        some = {}
        for key, record_ids in wanted.items():
            if (rows := self._read_ahead.pop(key, None)) is not None:
                yield [row for row in rows if record_ids is None or row[1] in record_ids]
            elif record_ids is None:
                yield _rows(client, _CONTENT, ONE_TRACE, one_trace(key), limit)
            else:
                some[key] = record_ids
        for values in of_records(some):
            yield _rows(client, _CONTENT, SOME_RECORDS, values, limit)


def _rows(client: Client, columns: str, condition: str, values: dict[str, Any], limit: int) -> _Rows:
    query = f"SELECT {columns} FROM records PREWHERE {condition} SETTINGS max_result_bytes = {limit}"
    try:
        return list(zip(*read_columns(client, query, values), strict=True))
    except DatabaseError as error:
        raise _too_large(limit) if error.code == TOO_MANY_ROWS_OR_BYTES else error from None


def _too_large(limit: int) -> TooLargeError:
    return TooLargeError(f"this is over the limit of {limit >> 20} MiB of content")
