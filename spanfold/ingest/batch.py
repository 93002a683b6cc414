"""Turns an export request into records, rejecting each one that cannot be kept on its own."""

from collections import Counter
from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from google.protobuf.message import DecodeError
from opentelemetry.proto.logs.v1.logs_pb2 import LogRecord
from opentelemetry.proto.metrics.v1.metrics_pb2 import Metric
from opentelemetry.proto.trace.v1.trace_pb2 import Span
from xxhash import xxh3_64_intdigest

from spanfold.errors import TooLargeError
from spanfold.ingest.limits import MAX_REQUEST_BYTES, MAX_REQUEST_RECORDS, MAX_RUN_RECORDS, REQUEST_TOO_LARGE
from spanfold.mapping.extract import Knowledge, is_genai_event, log_facts, log_time, span_facts
from spanfold.mapping.facts import Facts, encode_facts
from spanfold.mapping.fold.run import parent_named
from spanfold.mapping.source import log_source, span_source
from spanfold.model.record import Record, RecordColumns
from spanfold.otlp.envelope import Origin, read_origin, split_request
from spanfold.otlp.json_request import to_protobuf
from spanfold.otlp.signals import LOGS, METRICS, SIGNALS, Signal

_MALFORMED = "malformed (a bad id or field, text that is not UTF-8, or values nested over 32 deep)"
_NO_IDS = "no valid trace id (16 bytes) and span id (8 bytes)"
_NO_TRACE = "a GenAI event with no trace id, so it belongs to no run"
_NOT_GENAI = "not a GenAI event; Spanfold keeps only log records whose event name starts with 'gen_ai.'"
_NOT_KEPT = "Spanfold does not store metrics; set OTEL_METRICS_EXPORTER=none or send them elsewhere"
_RUN_FULL = f"its run is past the limit of {MAX_RUN_RECORDS:,} spans and log records"
_NO_TRACE_ID, _NO_SPAN_ID = bytes(16), bytes(8)


class Read(NamedTuple):
    trace_id: bytes
    record_id: int
    facts: Facts
    payload: bytes
    """As it is to be stored."""


@dataclass(slots=True)
class Batch:
    records: list[Record] = field(default_factory=list)
    rejections: Counter[str] = field(default_factory=Counter)
    pointers: dict[tuple[bytes, bytes], Record] = field(default_factory=dict)
    """For each run that names a parent, a record in the parent's trace, by which its fold finds the child."""

    def add(self, read: Read, origin: bytes) -> None:
        trace_id, record_id, facts, payload = read
        is_log = facts.log_position is not None
        self.records.append(Record(trace_id, record_id, is_log, encode_facts(facts), origin, payload))
        if facts.labels and (parent := parent_named(facts)) and (parent, trace_id) not in self.pointers:
            self.pointers[parent, trace_id] = pointer(parent, trace_id)

    def columns(self) -> RecordColumns:
        return RecordColumns.of([*self.records, *self.pointers.values()])

    def explain(self) -> str:
        return "; ".join(f"{count} rejected: {reason}" for reason, count in self.rejections.items())


def pointer(parent_id: bytes, child_id: bytes) -> Record:
    facts = encode_facts(Facts(b"", 0, child=child_id))
    return Record(parent_id, xxh3_64_intdigest(facts), True, facts, b"", b"")


class Decoded(NamedTuple):
    records: RecordColumns
    accepted: int
    rejected: int
    explanation: str


def read_request(
    signal_name: str, body: bytes, is_json: bool, full_runs: Container[bytes], known: Knowledge
) -> Decoded:
    signal = next(each for each in SIGNALS if each.name == signal_name)
    if is_json:
        body = to_protobuf(body, signal.request_type, signal.record_type)
    batch = read_batch(signal, body, known, full_runs)
    return Decoded(batch.columns(), len(batch.records), batch.rejections.total(), batch.explain())


def read_batch(signal: Signal, body: bytes, known: Knowledge, full_runs: Container[bytes] = ()) -> Batch:
    groups = _groups_within_limits(body)
    batch = Batch()
    read = _LogReader(known).read if signal is LOGS else partial(read_span, known)
    for origin_bytes, payloads in groups:
        if signal is METRICS:
            batch.rejections[_NOT_KEPT] += sum(map(_count_data_points, payloads))
        else:
            _read_scope(batch, read, known, origin_bytes, payloads, full_runs)
    return batch


def _groups_within_limits(body: bytes) -> list[tuple[bytes, Sequence[bytes]]]:
    groups, records, origin_bytes = [], 0, 0
    for origin, payloads in split_request(body):
        groups.append((origin, payloads))
        records += len(payloads)
        origin_bytes += len(origin)
        if records > MAX_REQUEST_RECORDS:
            raise TooLargeError(
                f"the request is over the limit of {MAX_REQUEST_RECORDS:,} records; send fewer"
            )
        if origin_bytes > MAX_REQUEST_BYTES:
            raise TooLargeError("with its resources counted once a scope, " + REQUEST_TOO_LARGE)
    return groups


def _read_scope(
    batch: Batch,
    read: Callable[[bytes, Origin], Read | str],
    known: Knowledge,
    origin_bytes: bytes,
    payloads: Sequence[bytes],
    full_runs: Container[bytes],
) -> None:
    try:
        origin = read_origin(origin_bytes := known.redactor.origin(origin_bytes))
    except DecodeError:
        batch.rejections["its resource or scope is " + _MALFORMED] += len(payloads)
        return
    for payload in payloads:
        try:
            outcome = read(payload, origin)
        except DecodeError:
            outcome = _MALFORMED
        if isinstance(outcome, str):
            batch.rejections[outcome] += 1
        elif outcome.trace_id in full_runs:
            batch.rejections[_RUN_FULL] += 1
        else:
            batch.add(outcome, origin_bytes)


def read_span(known: Knowledge, payload: bytes, origin: Origin) -> Read | str:
    span = Span.FromString(payload := known.redactor.span(payload, origin))
    trace_id, span_id = span.trace_id, span.span_id
    if len(trace_id) != 16 or len(span_id) != 8 or trace_id == _NO_TRACE_ID or span_id == _NO_SPAN_ID:
        return _NO_IDS
    facts = span_facts(span, span_source(span, origin, payload), known)
    return Read(trace_id, xxh3_64_intdigest(payload), facts, payload)


class _LogReader:
    """Keeps the request's order among log records whose times cannot tell them apart."""

    def __init__(self, known: Knowledge) -> None:
        self._known = known
        self._at_same_time: Counter[tuple[bytes, int]] = Counter()
        self._identical: Counter[int] = Counter()
        self._first_rank: dict[int, int] = {}

    def read(self, payload: bytes, origin: Origin) -> Read | str:
        log = LogRecord.FromString(payload := self._known.redactor.log(payload, origin))
        source = log_source(log, origin, payload)
        if not is_genai_event(source):
            return _NOT_GENAI
        if len(log.trace_id) != 16 or log.trace_id == _NO_TRACE_ID:
            return _NO_TRACE
        record_id = xxh3_64_intdigest(payload)
        time = log_time(log)
        rank = self._at_same_time[log.span_id, time]
        copies = self._identical[record_id]
        self._identical[record_id] += 1
        self._at_same_time[log.span_id, time] += 1
        if copies and time % 1_000_000 == 0:
            # With a clock this coarse, equal bytes are a message said twice rather than a record sent twice.
            record_id = xxh3_64_intdigest(payload, seed=copies)
        elif copies:
            rank = self._first_rank[record_id]
        self._first_rank.setdefault(record_id, rank)
        facts = log_facts(log, source, self._known, rank)
        return Read(log.trace_id, record_id, facts, payload)


def _count_data_points(payload: bytes) -> int:
    try:
        metric = Metric.FromString(payload)
    except DecodeError:
        return 1
    kind = metric.WhichOneof("data")
    return len(getattr(metric, kind).data_points) if kind else 0
