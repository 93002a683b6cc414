"""What passes between ingest, mapping and storage."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from itertools import chain
from types import MappingProxyType
from typing import NamedTuple, Self

from spanfold.model.marks import ScoreState
from spanfold.model.step_rows import StepRows
from spanfold.model.trace import RunStatus, RunSummary

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)

# The writers of the records that no sender made: the tombstones of whole runs, and of some records.
TOMBSTONE_WRITER, GAP_WRITER = 0, 2**32 - 1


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
    texts: Mapping[int, bytes] = {}
    """What a search is to find in it, by digest. Of one trace's texts, each is stored once."""
    conversation: int = 0
    """A digest that the turns of one conversation share, or 0."""
    cuts: bytes = b""
    """The payload's chunks, if a worker has found them. In the server that would hold up other threads."""


class RecordColumns(NamedTuple):
    """Records by column, the form in which they pass between processes and into the store."""

    trace_id: Sequence[bytes] = ()
    record_id: Sequence[int] = ()
    is_log: Sequence[bool] = ()
    facts: Sequence[bytes] = ()
    origin: Sequence[bytes] = ()
    payload: Sequence[bytes] = ()
    texts: Sequence[Mapping[int, bytes]] = ()
    conversation: Sequence[int] = ()
    cuts: Sequence[bytes] = ()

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


class Sighting(NamedTuple):
    """What the list knows of a run's calls, by which another trace of the same calls is found."""

    run_id: bytes
    tracer: int
    """A hash of the libraries that traced its calls. One tracer never reports a call twice at one time."""
    reach_us: int
    """How far from its own time it looks for a run that has one of its `ids`."""
    started_us: int
    ended_us: int
    is_bare: bool = False
    """It has model calls only, or tool executions only, and no agent."""
    keys: Sequence[int] = ()
    """Hashes of its calls' response ids, token counts and so on."""
    ids: Sequence[int] = ()
    """The keys that are hashes of an id."""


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
    sighting: Sighting | None = None
    """None for a run that has nothing by which another trace could be joined to it."""
    sources: Mapping[tuple[str, str], int] = MappingProxyType({})
    """How many of its records came from each service and instrumentation scope."""
    unpriced_models: Sequence[str] = ()
    record_ids: Sequence[int] = ()
    """The records that arrived under another id than the run's."""
    steps: StepRows = StepRows()
    evaluated: Sequence[tuple[str, str, ScoreState]] = ()
    """For each score by an evaluator: that one's id, the score's version, and whether it passed."""
    review_marks: Sequence[str] = ()
    last_arrival_us: int = 0
    """When its last span or event arrived. 0 for a run that is complete."""
    group_id: bytes = b""
    """The id under which its session is stored, if it is one of a session's prompts."""
    part_id: bytes = b""
    """The id by which such a run is deleted. Unlike `summary.id`, it is never the session's."""


def from_micros(micros: int) -> datetime:
    return _EPOCH + _MICROSECOND * micros


def to_micros(moment: datetime) -> int:
    return (moment - _EPOCH) // _MICROSECOND
