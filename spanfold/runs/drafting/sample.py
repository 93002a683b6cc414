"""Some stored records, read again under any mappings. A worker does this, since it has the prices."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

from spanfold.fold.in_memory import InMemory
from spanfold.fold.run import FoldedRun
from spanfold.ingest.remap import mapped_again
from spanfold.mapping.extract import Knowledge
from spanfold.mapping.facts import decode_facts, encode_facts
from spanfold.mapping.reading import Reading
from spanfold.mapping.rules.mappings import Mappings
from spanfold.mapping.source import Source
from spanfold.model.record import StoredRecord
from spanfold.otlp.envelope import read_origin


class Read(NamedTuple):
    runs: list[FoldedRun]
    """They are in the order of their start, and include the traces that are no runs."""
    records: dict[int, tuple[Source, Reading]]


def read_under(mappings: Mappings, stored: Sequence[StoredRecord], known: Knowledge) -> Read:
    store, records = InMemory(), {}
    origin_of, known = cache(read_origin), known._replace(mappings=mappings, histories=None)
    for each in stored:
        record, stamp, _ = each
        facts, reading, source = mapped_again(
            record, origin_of(record.origin), decode_facts(record.facts), known
        )
        store.facts[each.key].append((record.record_id, *stamp, encode_facts(facts)))
        records[record.record_id] = source, reading
    store.derive_members()
    runs = {run.key: run for run in store.runs().values()}
    return Read(sorted(runs.values(), key=lambda run: (run.row.summary.started_at, run.key)), records)
