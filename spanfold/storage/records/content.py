"""The bytes of one run's records."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any

from clickhouse_connect.driver.exceptions import DatabaseError

from spanfold.errors import TooLargeError
from spanfold.model.record import StoredContent, TraceKey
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

MAX_CONTENT_BYTES = 256 * 2**20

Wanted = Mapping[TraceKey, Collection[int] | None]
"""Of each trace, the given records or else all."""


class ContentReader:
    """For one request. It remembers chunks from one read to the next."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._assembler = Assembler()

    def read(self, wanted: Wanted, limit: int = MAX_CONTENT_BYTES) -> dict[int, StoredContent]:
        """By record id. Raises TooLargeError past the limit of bytes."""
        too_large = TooLargeError(f"this is over the limit of {limit >> 20} MiB of content")
        content, chunked, size = {}, {}, 0
        self._database.flush(wanted)
        with self._database.reading() as client:
            for key, condition, values in _conditions(wanted):
                query = (
                    "SELECT record_id, is_log, origin, payload, chunked_size, shelf, chunk_ids FROM records "
                    f"PREWHERE {condition} SETTINGS max_result_bytes = {limit}"
                )
                try:
                    rows = zip(*read_columns(client, query, values), strict=True)
                except DatabaseError as error:
                    raise too_large if error.code == TOO_MANY_ROWS_OR_BYTES else error from None
                for record_id, is_log, origin, payload, chunked_size, shelf, chunk_ids in rows:
                    # The store holds a resource once, but a response repeats it for each span.
                    size += 0 if record_id in content else len(origin) + len(payload) + chunked_size
                    content[record_id] = StoredContent(is_log, origin, payload)
                    if chunk_ids:
                        chunked[record_id] = Chunked(key, shelf, chunk_ids)
                if size > limit:
                    raise too_large
            payloads = self._assembler.payloads(client, list(chunked.values()))
        for record_id, payload in zip(chunked, payloads, strict=True):
            content[record_id] = content[record_id]._replace(payload=payload)
        return content

    def sizes(self, keys: Collection[TraceKey]) -> dict[int, int]:
        """The bytes of each record of these traces, by its id."""
        sizes: dict[int, int] = {}
        self._database.flush(keys)
        size = "length(origin) + length(payload) + chunked_size"
        with self._database.reading() as client:
            for values in in_groups(keys):
                query = f"SELECT record_id, {size} FROM records PREWHERE {MANY_TRACES}"
                sizes.update(zip(*read_columns(client, query, values), strict=True))
        return sizes


def _conditions(wanted: Wanted) -> Iterator[tuple[TraceKey, str, dict[str, Any]]]:
    for key, record_ids in wanted.items():
        if record_ids is None:
            yield key, ONE_TRACE, one_trace(key)
        else:
            yield from ((key, SOME_RECORDS, values) for values in of_records(key, record_ids))
