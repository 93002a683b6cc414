"""Turns an export request into records, rejecting each one that cannot be kept on its own."""

from collections import Counter
from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from google.protobuf.message import DecodeError
from msgspec import Struct
from msgspec.structs import astuple
from opentelemetry.proto.logs.v1.logs_pb2 import LogRecord
from opentelemetry.proto.metrics.v1.metrics_pb2 import Metric
from opentelemetry.proto.trace.v1.trace_pb2 import ResourceSpans, Span
from xxhash import xxh3_64_intdigest

from spanfold.errors import TooLargeError
from spanfold.fold.run import parent_named
from spanfold.ingest.limits import MAX_REQUEST_BYTES, MAX_REQUEST_RECORDS, REQUEST_TOO_LARGE
from spanfold.ingest.notes import continuation, home_id, pointer
from spanfold.mapping.attribute_names import EVENT_PREFIX, REMARK_EVENTS
from spanfold.mapping.extract import Knowledge, log_facts, log_time, span_facts
from spanfold.mapping.facts import Facts, encode_facts
from spanfold.mapping.faults import log_fault
from spanfold.mapping.interpret import is_wanted
from spanfold.mapping.rules.mappings import Mappings
from spanfold.mapping.scalars import MAX_LABEL_CHARS, as_label
from spanfold.mapping.searchable import Searchable, searchable
from spanfold.mapping.source import log_source, span_source
from spanfold.model.chunking import CHUNK_FROM_BYTES, cut
from spanfold.model.record import Record, RecordColumns
from spanfold.otlp.density import has_too_many_parts, is_too_dense
from spanfold.otlp.envelope import Origin, Request, read_origin, split_request
from spanfold.otlp.json_request import to_protobuf
from spanfold.otlp.rejections import Rejection, Rejections
from spanfold.otlp.signals import LOGS, METRICS, SIGNALS, Signal

_NO_TRACE_ID, _NO_SPAN_ID = bytes(16), bytes(8)
_RECORDS_A_RESOURCE = 1000
_FACTS_BEYOND_THE_BODY_BYTES = 32 * 2**20
_TOO_MANY_RECORDS = f"the request is over the limit of {MAX_REQUEST_RECORDS:,} records; send fewer"

_Groups = list[tuple[bytes, Sequence[bytes]]]


class Read(Struct, gc=False):
    trace_id: bytes
    record_id: int
    facts: Facts
    payload: bytes
    """The record's bytes after masking."""
    searchable: Searchable
    continued_session: bytes | None = None


class _Scope(NamedTuple):
    origin: Origin
    encoded: bytes
    rejections: Rejections


@dataclass(slots=True)
class Batch:
    records: list[Record] = field(default_factory=list)
    rejections: Rejections = field(default_factory=Counter)
    facts_bytes: int = 0
    unmapped: int = 0
    """How many of the records are kept although their dialect failed on them."""
    pointers: dict[tuple[bytes, bytes], Record] = field(default_factory=dict)
    """For each run that names a parent, a record in the parent's trace, by which its fold finds the child."""

    sources: dict[tuple[str, str], Rejections] = field(default_factory=dict)
    """Each service and scope in the request, with what was rejected of it."""

    def add(self, read: Read, origin: bytes) -> None:
        trace_id, record_id, facts, payload, (texts, conversation), continued = astuple(read)
        is_log = facts.log_position is not None
        cuts = cut(payload) if len(payload) >= CHUNK_FROM_BYTES else b""
        self.records.append(
            Record(
                trace_id, record_id, is_log, encode_facts(facts), origin, payload, texts, conversation, cuts
            )
        )
        self.unmapped += facts.unmapped
        self.facts_bytes += len(self.records[-1].facts)
        if facts.labels and (parent := parent_named(facts)) and (parent, trace_id) not in self.pointers:
            self.pointers[parent, trace_id] = pointer(parent, trace_id)
        if continued:
            self.pointers[continued, record_id.to_bytes(8)] = continuation(continued, trace_id, facts.start)

    def rejections_of(self, source: tuple[str, str]) -> Rejections:
        if source not in self.sources:
            self.sources[source] = Counter()
        return self.sources[source]

    def columns(self) -> RecordColumns:
        return RecordColumns.of([*self.records, *self.pointers.values()])


class Decoded(NamedTuple):
    records: RecordColumns
    accepted: int
    rejections: Rejections
    unmapped: int
    sources: dict[tuple[str, str], Rejections]

    def without(self, deleted: Container[int]) -> "Decoded":
        """Takes the places of the records that are to be left out."""
        kept, gone = [], Counter[bytes]()
        for place, record in enumerate(map(Record, *self.records)):
            if place not in deleted:
                kept.append(record)
            elif record.payload:
                gone[record.origin] += 1
        for origin, count in gone.items():
            self.sources[source_of(read_origin(origin))][Rejection.DELETED] += count
        rejections = self.rejections + Counter({Rejection.DELETED: gone.total()})
        return self._replace(
            records=RecordColumns.of(kept), accepted=self.accepted - gone.total(), rejections=rejections
        )


def read_request(
    signal_name: str,
    body: bytes,
    is_json: bool,
    full_runs: Container[bytes],
    mappings: Mappings,
    known: Knowledge,
) -> Decoded:
    signal = next(each for each in SIGNALS if each.name == signal_name)
    if is_json:
        body = to_protobuf(body, signal.request_type, signal.record_type)
    batch = read_batch(signal, body, known._replace(mappings=mappings), full_runs)
    return Decoded(batch.columns(), len(batch.records), batch.rejections, batch.unmapped, batch.sources)


def read_batch(signal: Signal, body: bytes, known: Knowledge, full_runs: Container[bytes] = ()) -> Batch:
    batch, read = Batch(), _LogReader().read if signal is LOGS else read_span
    shape = signal.record_type.DESCRIPTOR
    for encoded, payloads in _groups_within_limits(body):
        if not (scope := _read_scope(batch, known, encoded, len(payloads))):
            continue
        for payload in payloads:
            if signal is METRICS:
                scope.rejections[Rejection.METRICS] += _count_data_points(payload)
            elif is_too_dense(payload, shape):
                scope.rejections[Rejection.TOO_DENSE] += 1
            else:
                _add_record(batch, scope, partial(read, known, payload, scope.origin), full_runs)
            # Each record's facts repeat what its resource declares, such as a long list of skills.
            if batch.facts_bytes > _FACTS_BEYOND_THE_BODY_BYTES + 4 * len(body):
                raise TooLargeError(
                    "what the resource declares, once for each record, is over 32 MiB; send fewer"
                )
    for rejections in filter(None, batch.sources.values()):
        batch.rejections.update(rejections)
    return batch


def _groups_within_limits(body: bytes) -> _Groups:
    if has_too_many_parts(body, Request.DESCRIPTOR):
        raise TooLargeError(_TOO_MANY_RECORDS)
    groups, records, origin_bytes = [], 0, 0
    for origin, payloads in split_request(body):
        groups.append((origin, payloads))
        records += len(payloads)
        # On disk, a new part repeats a resource every few hundred records.
        origin_bytes += len(origin) * (1 + len(payloads) // _RECORDS_A_RESOURCE)
        if records > MAX_REQUEST_RECORDS:
            raise TooLargeError(_TOO_MANY_RECORDS)
        if origin_bytes > MAX_REQUEST_BYTES:
            raise TooLargeError(
                "with its resources counted once a scope and 1,000 records, " + REQUEST_TOO_LARGE
            )
    return groups


def _add_record(
    batch: Batch, scope: _Scope, read: Callable[[], Read | Rejection], full_runs: Container[bytes]
) -> None:
    """Adds it to the batch, or counts it as rejected."""
    try:
        if isinstance(outcome := read(), Rejection):
            scope.rejections[outcome] += 1
        elif outcome.trace_id in full_runs:
            scope.rejections[Rejection.RUN_FULL] += 1
        else:
            batch.add(outcome, scope.encoded)
    except DecodeError:
        scope.rejections[Rejection.MALFORMED] += 1
    except Exception as error:
        log_fault(f"read a record from {scope.origin.scope[:200]!r}, so it was rejected", error)
        scope.rejections[Rejection.FAULT] += 1


def _read_scope(batch: Batch, known: Knowledge, encoded: bytes, records: int) -> _Scope | None:
    """Returns None if the resource or scope is unusable, and counts its records as rejected."""
    if is_too_dense(encoded, ResourceSpans.DESCRIPTOR):
        batch.rejections_of(("", ""))[Rejection.TOO_DENSE] += records
        return None
    try:
        origin = read_origin(encoded := known.redactor.origin(encoded))
    except DecodeError:
        rejection = Rejection.MALFORMED_ORIGIN
    except Exception as error:
        log_fault("redact a resource, so its records were rejected", error)
        rejection = Rejection.FAULT
    else:
        return _Scope(origin, encoded, batch.rejections_of(source_of(origin)))
    batch.rejections_of(("", ""))[rejection] += records
    return None


def source_of(origin: Origin) -> tuple[str, str]:
    return as_label(origin.resource.get("service.name")) or "", origin.scope[:MAX_LABEL_CHARS]


def read_span(known: Knowledge, payload: bytes, origin: Origin) -> Read | Rejection:
    payload = known.redactor.span(span := Span.FromString(payload), payload, origin, known.mappings)
    trace_id, span_id = span.trace_id, span.span_id
    if len(trace_id) != 16 or len(span_id) != 8 or trace_id == _NO_TRACE_ID or span_id == _NO_SPAN_ID:
        return Rejection.NO_IDS
    facts, reading = span_facts(span, source := span_source(span, origin, payload), known)
    home = home_id(reading.home) if reading.home else trace_id
    return Read(home, xxh3_64_intdigest(payload), facts, payload, searchable(facts, reading, source))


class _LogReader:
    """Keeps the request's order among log records whose times cannot tell them apart."""

    def __init__(self) -> None:
        self._at_same_time: Counter[tuple[bytes, int]] = Counter()
        self._identical: Counter[int] = Counter()
        self._first_rank: dict[int, int] = {}

    def read(self, known: Knowledge, payload: bytes, origin: Origin) -> Read | Rejection:
        source = log_source(log := LogRecord.FromString(payload), origin, payload)
        if not is_wanted(source):
            return Rejection.NOT_GENAI
        if (redacted := known.redactor.log(log, payload, origin, known.mappings)) != payload:
            source = log_source(log, origin, payload := redacted)
        # Such an event may stand for a span, so it must be known again after another encoder has written it.
        is_a_step = not source.name.startswith(EVENT_PREFIX) and source.name not in REMARK_EVENTS
        record_id = xxh3_64_intdigest(log.SerializeToString() if is_a_step else payload)
        time = log_time(log)
        rank = self._at_same_time[log.span_id, time]
        copies = self._identical[record_id]
        self._identical[record_id] += 1
        self._at_same_time[log.span_id, time] += 1
        if copies and time % 1_000_000 == 0 and not is_a_step:
            # With a clock this coarse, equal bytes are a message said twice rather than a record sent twice.
            record_id = xxh3_64_intdigest(payload, seed=copies)
        elif copies:
            rank = self._first_rank[record_id]
        self._first_rank.setdefault(record_id, rank)
        facts, reading = log_facts(log, source, known, rank)
        if not reading.home and not source.has_trace:
            return Rejection.NO_TRACE
        continued = home_id(reading.continues_session) if reading.continues_session else None
        home = home_id(reading.home) if reading.home else log.trace_id
        return Read(home, record_id, facts, payload, searchable(facts, reading, source), continued)


def _count_data_points(payload: bytes) -> int:
    try:
        if is_too_dense(payload, Metric.DESCRIPTOR):
            return 1
        metric = Metric.FromString(payload)
    except DecodeError:
        return 1
    kind = metric.WhichOneof("data")
    return len(getattr(metric, kind).data_points) if kind else 0
