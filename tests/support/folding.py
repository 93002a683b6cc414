"""Requests to runs with no server: the same mapping and fold, without the store between them."""

import json
from collections import defaultdict

from pydantic_core import to_json

from spanfold.fold.detail.content import add_content
from spanfold.fold.detail.outline import outline
from spanfold.fold.groups import find
from spanfold.fold.run import fold
from spanfold.ingest.batch import read_batch
from spanfold.mapping.extract import Knowledge
from spanfold.mapping.facts import REVISION
from spanfold.mapping.prices.book import PriceBook
from spanfold.model.record import StoredContent, TraceKey
from tests.support.otlp import traces
from tests.support.recordings import SIGNALS, Sent

PRICES = PriceBook()
KNOWN = Knowledge(PRICES)


def fold_requests(requests, **known):
    """The detail of every run, by the hex of its id. Only a server joins a stray record to its run."""
    facts, content = defaultdict(list), defaultdict(dict)
    for request in requests:
        sent = request if isinstance(request, Sent) else Sent(request)
        batch = read_batch(SIGNALS[sent.signal], sent.protobuf, KNOWN._replace(**known))
        for record in (*batch.records, *batch.pointers.values()):
            facts[record.trace_id].append((record.record_id, 1, 1, REVISION, record.facts))
            content[record.trace_id][record.record_id] = StoredContent(
                record.is_log, record.origin, record.payload
            )

    def load(keys):
        return {key: facts[key.trace_id] for key in keys if key.trace_id in facts}

    whole, groups = find([TraceKey("w", trace_id) for trace_id in facts], load)
    runs = [fold(key, stored) for key, stored in whole.items()]
    runs += [group.fold(part) for group in set(groups.values()) for part in group.shown_parts()]
    return {run.key.trace_id.hex(): _detail(run, content) for run in runs if run}


def _detail(run, content):
    own = {record_id: each for home in run.homes for record_id, each in content[home.trace_id].items()}
    add_content(detail := outline(run, []), run, own)
    return json.loads(to_json(detail))


def fold_one(*requests, **known):
    (run,) = fold_requests(requests, **known).values()
    return run


def fold_spans(*spans, **origin):
    return fold_one(traces(*spans, **origin))
