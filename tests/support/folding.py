"""Requests to runs with no server: the same mapping and fold, without the store between them."""

import json
from collections import defaultdict
from dataclasses import replace

from pydantic_core import to_json

from spanfold.fold import in_memory
from spanfold.fold.detail.content import add_content
from spanfold.fold.detail.library import Library
from spanfold.fold.detail.outline import outline
from spanfold.fold.family import join_families
from spanfold.ingest.batch import read_batch
from spanfold.mapping.extract import Knowledge
from spanfold.mapping.facts import REVISION, decode_facts
from spanfold.mapping.prices.book import PriceBook
from spanfold.mapping.rules.mappings import NO_MAPPINGS, mappings_from
from spanfold.model.record import Stamp, StoredContent, StoredRecord, TraceKey
from spanfold.runs.drafting.suggestion import suggest
from tests.support.otlp import traces
from tests.support.recordings import SIGNALS, Sent

PRICES = PriceBook()
KNOWN = Knowledge(PRICES)


class InMemory(in_memory.InMemory):
    def __init__(self):
        super().__init__()
        self.content, self.mappings = defaultdict(dict), NO_MAPPINGS

    def add(self, request, **known):
        sent = request if isinstance(request, Sent) else Sent(request)
        self.mappings = known.get("mappings", NO_MAPPINGS)
        batch = read_batch(SIGNALS[sent.signal], sent.protobuf, KNOWN._replace(**known))
        for record in (*batch.records, *batch.pointers.values()):
            self.facts[TraceKey("w", record.trace_id)].append(
                (record.record_id, 1, 1, REVISION, record.facts)
            )
            self.content[record.trace_id][record.record_id] = StoredContent(
                record.is_log, record.origin, record.payload
            )

    def details(self):
        runs = self.runs()
        families = join_families({key: run.row for key, run in runs.items()}, lambda _: {})
        return {key.trace_id.hex(): self._detail(run, families[key]) for key, run in runs.items()}

    def _detail(self, run, family):
        own = {
            record_id: each for home in run.homes for record_id, each in self.content[home.trace_id].items()
        }
        detail = outline(replace(run, row=family.row), family.children)
        add_content(detail, run, Library(own, run.remarks, self.mappings))
        return json.loads(to_json(detail))


def fold_requests(requests, after_each=False, **known):
    """The detail of every run, by the hex of its id. `after_each` derives the members after each request."""
    store = InMemory()
    for request in requests:
        store.add(request, **known)
        if after_each:
            store.derive_members()
    store.derive_members()
    return store.details()


def fold_one(*requests, **known):
    (run,) = fold_requests(requests, **known).values()
    return run


def fold_spans(*spans, **origin):
    return fold_one(traces(*spans, **origin))


def suggested_for(requests):
    """The drafts for all the services in these requests."""
    sent = [request if isinstance(request, Sent) else Sent(request) for request in requests]
    stored = [
        StoredRecord(record, Stamp(1, 1, REVISION), "w")
        for each in sent
        for record in read_batch(SIGNALS[each.signal], each.protobuf, KNOWN).records
    ]
    services = {decode_facts(each.record.facts).service for each in stored} - {None}
    return mappings_from(tuple(suggest(service, stored, KNOWN) for service in sorted(services)))
