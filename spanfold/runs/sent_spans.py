"""A run's steps as plain spans, for programs that know traces and not runs."""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple

from more_itertools import constrained_batches, map_reduce
from opentelemetry.proto.logs.v1.logs_pb2 import LogRecord
from opentelemetry.proto.trace.v1.trace_pb2 import ResourceSpans, Span, Status

from spanfold.fold.run import FoldedRun
from spanfold.fold.tree import Node
from spanfold.mapping.facts import Facts
from spanfold.model.record import StoredContent, TraceKey
from spanfold.otlp.jaeger_json import SentSpan
from spanfold.runs.batching import BATCH_BYTES
from spanfold.storage.engine.database import Database
from spanfold.storage.records.content import ContentReader

BODY = "body"
"""The attribute that holds a log record's body."""
_LAST_NANOSECOND = 2**64 - 1


class Step(NamedTuple):
    run: FoldedRun
    node: Node
    logs: list[Facts]

    @property
    def record_ids(self) -> set[int]:
        return {facts.record_id for facts in (self.node.facts, *self.logs)}


def steps_of(run: FoldedRun) -> list[Step]:
    """A log record that names no span of the run goes with the first."""
    if not (nodes := run.tree.nodes):
        return []
    logs = map_reduce(run.logs, lambda log: run.tree.by_id.get(log.span_id, nodes[0]))
    return [Step(run, node, logs.get(node, [])) for node in nodes]


def read_spans(database: Database, steps: list[Step]) -> Iterator[SentSpan]:
    """In the order given, a few MiB at a time. A step that has been purged meanwhile is left out."""
    reader, parse_origin = ContentReader(database), lru_cache(maxsize=64)(ResourceSpans.FromString)
    sizes = reader.sizes({home for step in steps for home in step.run.homes})

    def size(step: Step) -> int:
        return sum(sizes.get(record_id, 0) for record_id in step.record_ids)

    for batch in constrained_batches(steps, BATCH_BYTES, get_len=size, strict=False):
        content = reader.read(_homes(batch))
        for step in batch:
            if own := content.get(step.node.facts.record_id):
                span = _span(step, own)
                logs = ((log, content.get(log.record_id)) for log in step.logs)
                # What a second tracer's span adds to a step is also among the run's logs.
                span.events.extend(_event(log, each) for log, each in logs if each and each.is_log)
                yield SentSpan(span, parse_origin(own.origin))


def _homes(steps: Iterable[Step]) -> dict[TraceKey, set[int]]:
    wanted: dict[TraceKey, set[int]] = {}
    for step in steps:
        for home, record_ids in step.run.homes_of(step.record_ids).items():
            wanted.setdefault(home, set()).update(record_ids)
    return wanted


def _span(step: Step, content: StoredContent) -> Span:
    """The ids, the name, the times and the failure are as Spanfold shows them. The rest is as it was sent."""
    node, facts = step.node, step.node.facts
    span = (
        Span(attributes=_event(facts, content).attributes)
        if content.is_log
        else Span.FromString(content.payload)
    )
    span.trace_id, span.span_id, span.name = step.run.key.trace_id, facts.span_id, facts.name
    # A parent that is in the run, and yet not the node's, was part of a cycle.
    is_cut_off = not node.parent and facts.parent_id in step.run.tree.by_id
    span.parent_span_id = b"" if is_cut_off else facts.parent_id
    span.start_time_unix_nano, span.end_time_unix_nano = max(facts.start, 0), min(facts.end, _LAST_NANOSECOND)
    if facts.error is not None:
        span.status.code, span.status.message = Status.STATUS_CODE_ERROR, span.status.message or facts.error
    elif span.status.code == Status.STATUS_CODE_ERROR:
        span.ClearField("status")
    return span


def _event(facts: Facts, content: StoredContent) -> Span.Event:
    log = LogRecord.FromString(content.payload)
    event = Span.Event(name=facts.name, time_unix_nano=max(facts.start, 0), attributes=log.attributes)
    if log.body.WhichOneof("value"):
        event.attributes.add(key=BODY, value=log.body)
    return event
