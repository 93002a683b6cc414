"""Requests to runs with no server: the same mapping and fold, without the store between them."""

import json
from collections import defaultdict

from pydantic_core import to_json

from spanfold.fold.detail.content import add_content
from spanfold.fold.detail.outline import outline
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
    """The detail of every trace, by the hex of its id."""
    facts, content = defaultdict(list), defaultdict(dict)
    for request in requests:
        sent = request if isinstance(request, Sent) else Sent(request)
        for record in read_batch(SIGNALS[sent.signal], sent.protobuf, KNOWN._replace(**known)).records:
            facts[record.trace_id].append((record.record_id, 1, 1, REVISION, record.facts))
            content[record.trace_id][record.record_id] = StoredContent(
                record.is_log, record.origin, record.payload
            )
    return {
        trace_id.hex(): _detail(trace_id, stored, content[trace_id]) for trace_id, stored in facts.items()
    }


def _detail(trace_id, stored, content):
    run = fold(TraceKey("w", trace_id), stored)
    add_content(detail := outline(run, []), run, content)
    return json.loads(to_json(detail))


def fold_one(*requests, **known):
    (run,) = fold_requests(requests, **known).values()
    return run


def fold_spans(*spans, **origin):
    return fold_one(traces(*spans, **origin))
