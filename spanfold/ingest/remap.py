"""Maps stored records again, with today's dialects and prices."""

import time
from collections.abc import Sequence

from msgspec.structs import replace
from opentelemetry.proto.logs.v1.logs_pb2 import LogRecord
from opentelemetry.proto.trace.v1.trace_pb2 import Span

from spanfold.fold.run import parent_named
from spanfold.fold.strays import as_copy
from spanfold.ingest.notes import group_id, pointer
from spanfold.mapping.extract import Knowledge, log_facts, span_facts
from spanfold.mapping.facts import (
    FIRST_SEARCHABLE_REVISION,
    REVISION,
    Facts,
    Rates,
    SkillFacts,
    decode_facts,
    encode_facts,
)
from spanfold.mapping.reading import Reading
from spanfold.mapping.searchable import searchable
from spanfold.mapping.source import Source, log_source, span_source
from spanfold.model.record import Record, StoredRecord
from spanfold.otlp.envelope import read_origin
from spanfold.stages import result_of


def remapped(stored: Sequence[StoredRecord], known: Knowledge) -> list[StoredRecord]:
    """A copy of each record whose facts have changed, which outranks it and keeps its arrival."""
    changed, pointers = [], {}
    for record, stamp, workspace in stored:
        old = decode_facts(record.facts)
        facts, reading, source = _mapped(record, old, known)
        renewed = record._replace(facts=encode_facts(facts))
        if is_of_an_old_format := stamp.revision < FIRST_SEARCHABLE_REVISION:
            texts, shelf = searchable(facts, reading, source)
            renewed = renewed._replace(texts=texts, shelf=shelf)
        if is_of_an_old_format or renewed.facts != record.facts:
            newer = stamp._replace(revision=max(stamp.revision + 1, REVISION))
            changed.append(StoredRecord(renewed, newer, workspace))
        if parent := parent_named(facts):
            pointers[parent, record.trace_id] = StoredRecord(
                pointer(parent, record.trace_id), stamp, workspace
            )
    return changed + list(pointers.values())


def _mapped(record: Record, old: Facts, known: Knowledge) -> tuple[Facts, Reading, Source]:
    origin = read_origin(record.origin)
    if record.is_log:
        log, rank = LogRecord.FromString(record.payload), old.log_position[2] if old.log_position else 0
        mapping = log_facts(log, source := log_source(log, origin, record.payload), known, rank)
    else:
        span = Span.FromString(record.payload)
        mapping = span_facts(span, source := span_source(span, origin, record.payload), known)
    facts, reading = result_of(mapping)
    if old.copied_from is not None:
        facts = as_copy(facts, old.span_id, old.copied_from)
    elif reading.group and group_id(reading.group) != record.trace_id:
        # It was stored under its trace before its dialect knew better, and that trace stays one run.
        facts.role = replace(facts.role, splits=None, begins=None)
    # What was matched on arrival stands: the skills may have been edited since.
    if old.skills and (
        old.skills.named or old.skills.pasted or any(load.bodies for load in old.skills.loads)
    ):
        skills = facts.skills = facts.skills or SkillFacts()
        skills.named, skills.pasted, skills.loads = old.skills.named, old.skills.pasted, old.skills.loads
    return facts, reading, source


def rates_now(provider: str, model: str, known: Knowledge) -> Rates | None:
    """A job for a worker, since only those hold the price tables."""
    return known.prices.find(provider, None, (model, None), (None, None), time.time_ns()).rates_at(1)
