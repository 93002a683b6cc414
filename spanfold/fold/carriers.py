"""Chooses one span to carry each call's tokens, for backends that add up spans."""

from collections.abc import Sequence

from spanfold.fold.run import fold
from spanfold.fold.totals import roll_ups_that_count
from spanfold.mapping.facts import Kind, Usage
from spanfold.model.record import StoredFacts, TraceKey


def usage_by_span(key: TraceKey, stored: Sequence[StoredFacts]) -> dict[bytes, Usage | None]:
    """For each span that states usage, what it is to carry.

    None where another span carries the same tokens.
    """
    if not (run := fold(key, stored)):
        return {}
    arrived = {record[0]: record[2] for record in sorted(stored, key=lambda record: -record[2])}
    stating = {
        node: node.facts.call.usage for node in run.tree.nodes if node.facts.call and node.facts.call.usage
    }
    carried = {node: stating[node] for node in roll_ups_that_count(run.tree, run.calls)[0]}
    for call in run.calls:
        # The first to arrive may have been sent on already, when it was the call's only span.
        if spans := [node for node in call.spans if node in stating]:
            first = min(spans, key=lambda node: arrived[node.facts.record_id])
            carried[first] = call.facts.usage or stating[first]
    # A framework's bookkeeping span may repeat a call's tokens, which its dialect does not read.
    told = (node for node in run.tree.nodes if node in stating or node.facts.kind is Kind.OTHER)
    return {node.facts.span_id: carried.get(node) for node in told}
