"""Stored records as OTLP requests."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import groupby
from threading import Lock
from typing import NamedTuple

from spanfold.ingest.decoders import Decoders
from spanfold.mapping.extract import Knowledge
from spanfold.mapping.facts import decode_facts
from spanfold.mapping.genai import with_genai
from spanfold.mapping.posted.spans import SCOPE
from spanfold.model.record import Record, Redaction
from spanfold.otlp.envelope import join_request
from spanfold.otlp.signals import LOGS, TRACES, Signal

# Under gRPC's default limit of 4 MiB, with room for the attributes that may be added.
_REQUEST_BYTES = 2**21
_LOWEST_PRIORITY = 14


class Outgoing(NamedTuple):
    signal: Signal
    records: list[tuple[bytes, bytes]]
    """Each one's origin and payload."""

    def body(self) -> bytes:
        by_origin = defaultdict(list)
        for origin, payload in self.records:
            by_origin[origin].append(payload)
        return join_request(by_origin.items())

    def halves(self) -> list["Outgoing"]:
        middle = len(self.records) // 2
        return [self._replace(records=half) for half in (self.records[:middle], self.records[middle:])]


class Requests:
    """Adding attributes costs as much as ingest does, so a process of its own does it, at a low priority."""

    def __init__(self) -> None:
        self._helper: Decoders | None = None
        self._lock = Lock()

    def of(self, records: Iterable[Record], genai: bool) -> Iterator[Outgoing]:
        """Spans of posted runs always get the GenAI attributes: they have no others."""
        distinct = {(record.trace_id, record.record_id): record for record in records}.values()
        for spans in _in_requests([record] for record in distinct if not record.is_log):
            chosen = [index for index, (origin, _) in enumerate(spans) if genai or SCOPE.encode() in origin]
            changed = self._run(partial(with_genai, [spans[index] for index in chosen])) if chosen else []
            for index, span in zip(chosen, changed, strict=True):
                spans[index] = span
            yield Outgoing(TRACES, spans)
        # Log records with one time are ordered by their request, so they must stay in one, in order.
        logs = sorted(
            ((_place(record), record) for record in distinct if record.is_log), key=lambda each: each[0]
        )
        same_times = ([record for _, record in group] for _, group in groupby(logs, lambda each: each[0][:3]))
        yield from (Outgoing(LOGS, request) for request in _in_requests(same_times))

    def close(self) -> None:
        with self._lock:
            if self._helper:
                self._helper.close()

    def _run(self, job: Callable[[Knowledge], list[tuple[bytes, bytes]]]) -> list[tuple[bytes, bytes]]:
        with self._lock:
            self._helper = helper = self._helper or Decoders({}, Redaction(), 1, _LOWEST_PRIORITY)
        return helper.run(job)


def _place(log: Record) -> tuple[bytes, bytes, int, int, int]:
    facts = decode_facts(log.facts)
    return (
        log.trace_id,
        facts.span_id,
        facts.start,
        facts.log_position[2] if facts.log_position else 0,
        log.record_id,
    )


def _in_requests(groups: Iterable[list[Record]]) -> Iterator[list[tuple[bytes, bytes]]]:
    request: list[tuple[bytes, bytes]] = []
    origins: set[bytes] = set()
    size = 0
    for group in groups:
        if request and size + len(group[0].payload) > _REQUEST_BYTES:
            yield request
            request, origins, size = [], set(), 0
        for record in group:
            size += len(record.payload) + (0 if record.origin in origins else len(record.origin))
            origins.add(record.origin)
            request.append((record.origin, record.payload))
    if request:
        yield request
