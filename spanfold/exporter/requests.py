"""Stored records as OTLP requests."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import groupby
from operator import attrgetter, itemgetter
from typing import NamedTuple

from spanfold.exporter.genai import with_genai
from spanfold.ingest.deleted import DeletedRuns
from spanfold.ingest.helpers import Helpers
from spanfold.mapping.facts import decode_facts
from spanfold.mapping.posted.spans import SCOPE
from spanfold.mapping.rules.mappings import MappingsOf
from spanfold.model.record import Record, StoredRecord
from spanfold.otlp.envelope import join_request
from spanfold.otlp.signals import LOGS, TRACES, Signal
from spanfold.storage.records.table import RecordStore

# Under gRPC's default limit of 4 MiB, with room for the attributes that may be added.
_REQUEST_BYTES = 2**21


class Outgoing(NamedTuple):
    signal: Signal
    records: list[StoredRecord]

    def body(self) -> bytes:
        by_origin = defaultdict(list)
        for record, *_ in self.records:
            by_origin[record.origin].append(record.payload)
        return join_request(by_origin.items())

    def halves(self) -> list["Outgoing"]:
        middle = len(self.records) // 2
        return [self._replace(records=half) for half in (self.records[:middle], self.records[middle:])]

    def without(self, deleted: DeletedRuns) -> "Outgoing":
        ids = (
            [each.record.trace_id for each in self.records],
            [each.record.record_id for each in self.records],
        )
        gone = {name: deleted.places_among(name, *ids) for name in {each.workspace for each in self.records}}
        return self._replace(
            records=[each for place, each in enumerate(self.records) if place not in gone[each.workspace]]
        )


class Requests:
    """Adding attributes costs as much as ingest does, so a process of its own does it, at a low priority."""

    def __init__(self, records: RecordStore, mappings_of: MappingsOf) -> None:
        self._records, self._mappings_of = records, mappings_of
        self._helper = Helpers(1)

    def of(self, stored: Iterable[StoredRecord], genai: bool) -> Iterator[Outgoing]:
        """Spans of posted runs always get the GenAI attributes: they have no others."""
        distinct = {
            (each.workspace, *each.record[:2]): each for each in stored if each.record.payload
        }.values()
        spans = [each for each in distinct if not each.record.is_log]
        traces = self._records.facts_of({each.key for each in spans}) if genai else {}
        for request in _in_requests([each] for each in sorted(spans, key=attrgetter("key"))):
            chosen = [each for each in request if genai or SCOPE.encode() in each.record.origin]
            their_traces = {key: traces[key] for each in chosen if (key := each.key) in traces}
            mappings = {name: self._mappings_of(name) for name in {each.workspace for each in chosen}}
            changed = self._helper.run(partial(with_genai, chosen, their_traces, mappings)) if chosen else []
            yield Outgoing(
                TRACES,
                changed
                + [each for each in request if not genai and SCOPE.encode() not in each.record.origin],
            )
        # Log records with one time are ordered by their request, so they must stay in one, in order.
        logs = sorted(
            ((_place(each.record), each) for each in distinct if each.record.is_log), key=itemgetter(0)
        )
        same_times = ([each for _, each in group] for _, group in groupby(logs, lambda pair: pair[0][:3]))
        yield from (Outgoing(LOGS, request) for request in _in_requests(same_times))

    def close(self) -> None:
        self._helper.close()


def _place(log: Record) -> tuple[bytes, bytes, int, int, int]:
    facts = decode_facts(log.facts)
    return (
        log.trace_id,
        facts.span_id,
        facts.start,
        facts.log_position[2] if facts.log_position else 0,
        log.record_id,
    )


def _in_requests(groups: Iterable[list[StoredRecord]]) -> Iterator[list[StoredRecord]]:
    request: list[StoredRecord] = []
    origins: set[bytes] = set()
    size = 0
    for group in groups:
        if request and size + len(group[0].record.payload) > _REQUEST_BYTES:
            yield request
            request, origins, size = [], set(), 0
        for record, *_ in group:
            size += len(record.payload) + (0 if record.origin in origins else len(record.origin))
            origins.add(record.origin)
        request += group
    if request:
        yield request
