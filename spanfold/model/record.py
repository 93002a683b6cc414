"""What passes between ingest, mapping and storage."""

from collections.abc import Iterable, Sequence
from datetime import UTC, datetime, timedelta
from itertools import chain
from typing import NamedTuple, Self

from spanfold.model.trace import RunStatus, RunSummary

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)


class TraceKey(NamedTuple):
    workspace: str
    trace_id: bytes


class Record(NamedTuple):
    """One span or log record, ready to store."""

    trace_id: bytes
    record_id: int
    """A digest of the payload: the same on a retry."""
    is_log: bool
    facts: bytes
    origin: bytes
    """The resource and scope, as an OTLP group with no records."""
    payload: bytes
    """The OTLP Span or LogRecord, byte for byte. Empty in a pointer to a child, and in a tombstone."""


class RecordColumns(NamedTuple):
    """Records by column, the form in which they pass between processes and into the store."""

    trace_id: Sequence[bytes] = ()
    record_id: Sequence[int] = ()
    is_log: Sequence[bool] = ()
    facts: Sequence[bytes] = ()
    origin: Sequence[bytes] = ()
    payload: Sequence[bytes] = ()

    @classmethod
    def of(cls, records: Sequence[Record]) -> Self:
        return cls(*zip(*records, strict=True))

    @classmethod
    def join(cls, pieces: Iterable[Self]) -> Self:
        return cls(*(list(chain(*column)) for column in zip(*pieces, strict=True)))


class Stamp(NamedTuple):
    """What all the records of one insert share."""

    writer: int
    received_us: int
    revision: int


StoredFacts = tuple[int, int, int, int, bytes]
"""The record id, the three fields of its stamp, and its facts. A plain tuple, since there are millions."""


class StoredContent(NamedTuple):
    is_log: bool
    origin: bytes
    payload: bytes


class StoredRecord(NamedTuple):
    """A whole row of the store."""

    record: Record
    stamp: Stamp
    workspace: str

    @property
    def key(self) -> TraceKey:
        return TraceKey(self.workspace, self.record.trace_id)


class RunRow(NamedTuple):
    """A folded run, with what the list needs to filter it and to replace its earlier rows."""

    workspace: str
    summary: RunSummary
    child_outcomes: list[tuple[str, RunStatus]]
    version: int
    stale_created_us: list[int]
    """Other arrival times under which an earlier fold may have filed the run."""
    child_ids: Sequence[bytes] = ()
    """The traces in which some record names this one as the parent."""
    parent_ids: Sequence[bytes] = ()
    """The traces that some record of this one names as the parent."""
    record_count: int = 0
    deleted: bool = False


def from_micros(micros: int) -> datetime:
    return _EPOCH + _MICROSECOND * micros


def to_micros(moment: datetime) -> int:
    return (moment - _EPOCH) // _MICROSECOND
