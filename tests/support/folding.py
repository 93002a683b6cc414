"""Requests to runs with no server: the same mapping and fold, without the store between them."""

import json
from collections import defaultdict
from dataclasses import replace

from pydantic_core import to_json

from spanfold.fold.detail.content import add_content
from spanfold.fold.detail.outline import outline
from spanfold.fold.family import join_families
from spanfold.fold.joins import joins_among
from spanfold.fold.members import changes, fold_alone, fold_runs, gather
from spanfold.fold.sessions import Session, is_a_session
from spanfold.ingest.batch import read_batch
from spanfold.mapping.extract import Knowledge
from spanfold.mapping.facts import REVISION
from spanfold.mapping.prices.book import PriceBook
from spanfold.model.members import OF_A_SESSION
from spanfold.model.record import StoredContent, TraceKey
from tests.support.otlp import traces
from tests.support.recordings import SIGNALS, Sent

PRICES = PriceBook()
KNOWN = Knowledge(PRICES)


class InMemory:
    """Stands where the store does. It has no list to search, so it compares every run with every other."""

    def __init__(self):
        self.facts, self.content, self.members = defaultdict(list), defaultdict(dict), {}

    def add(self, request, **known):
        sent = request if isinstance(request, Sent) else Sent(request)
        batch = read_batch(SIGNALS[sent.signal], sent.protobuf, KNOWN._replace(**known))
        for record in (*batch.records, *batch.pointers.values()):
            self.facts[TraceKey("w", record.trace_id)].append(
                (record.record_id, 1, 1, REVISION, record.facts)
            )
            self.content[record.trace_id][record.record_id] = StoredContent(
                record.is_log, record.origin, record.payload
            )

    def derive_members(self):
        sessions = [Session(key, stored) for key, stored in self.facts.items() if is_a_session(stored)]
        self._replace(True, [member for session in sessions for member in session.members()])
        every = gather(self.facts, self.members_of(self._keys()), self)
        self._replace(False, joins_among([*filter(None, map(fold_alone, every))]))

    def details(self):
        runs = fold_runs(self._keys(), self)
        families = join_families({key: run.row for key, run in runs.items()}, lambda _: {})
        return {key.trace_id.hex(): _detail(run, families[key], self.content) for key, run in runs.items()}

    def facts_of(self, keys):
        return {key: self.facts[key] for key in keys if key in self.facts}

    some_facts_of = facts_of

    def members_of(self, keys):
        found = defaultdict(list)
        for member in self.members.values():
            for end in {member.run, member.source}.intersection(keys):
                found[end].append(member)
        return found

    def _keys(self):
        return [*self.facts, *{member.run for member in self.members.values()} - self.facts.keys()]

    def _replace(self, of_sessions, members):
        before = [each for each in self.members.values() if (each.kind in OF_A_SESSION) == of_sessions]
        self.members |= {member[:4]: member for member in changes(before, members)}


def fold_requests(requests, after_each=False, **known):
    """The detail of every run, by the hex of its id. `after_each` derives the members after each request."""
    store = InMemory()
    for request in requests:
        store.add(request, **known)
        if after_each:
            store.derive_members()
    store.derive_members()
    return store.details()


def _detail(run, family, content):
    own = {record_id: each for home in run.homes for record_id, each in content[home.trace_id].items()}
    add_content(detail := outline(replace(run, row=family.row), family.children), run, own)
    return json.loads(to_json(detail))


def fold_one(*requests, **known):
    (run,) = fold_requests(requests, **known).values()
    return run


def fold_spans(*spans, **origin):
    return fold_one(traces(*spans, **origin))
