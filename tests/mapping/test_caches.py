"""What a worker remembers changes none of its results."""

import functools
import gc

from spanfold.config.redaction import Redaction
from spanfold.ingest import batch
from spanfold.mapping import searchable
from spanfold.mapping.content.histories import ParsedHistories
from spanfold.mapping.extract import Knowledge
from spanfold.mapping.redaction.redactor import Redactor
from tests.support.folding import PRICES
from tests.support.recordings import EVERY_CASE, SIGNALS


def records_of(case, known):
    return [batch.read_batch(SIGNALS[each.signal], each.protobuf, known).records for each in case.requests]


def test_every_recording_reads_the_same_with_every_cache_off(monkeypatch):
    remembering = Knowledge(PRICES, redactor=Redactor(Redaction()), histories=ParsedHistories())
    forgetful = Knowledge(PRICES, redactor=Redactor(Redaction()))
    with_caches = {case.name: records_of(case, remembering) for case in EVERY_CASE}
    # Frozen objects are not listed.
    gc.unfreeze()
    caches = [
        each
        for each in gc.get_objects()
        if type(each) is functools._lru_cache_wrapper and each.__module__.startswith("spanfold.mapping")
    ]
    gc.freeze()
    assert len(caches) > 15
    add_record = batch._add_record

    def add_afresh(*arguments):
        for each in caches:
            each.cache_clear()
        add_record(*arguments)

    monkeypatch.setattr(batch, "_add_record", add_afresh)
    monkeypatch.setattr(searchable, "in_search_form", lambda texts: searchable._Forms().of(texts))
    assert [case.name for case in EVERY_CASE if records_of(case, forgetful) != with_caches[case.name]] == []
